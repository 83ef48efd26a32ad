PYTHON ?= python3
BIN := .venv/bin

.PHONY: run demo quick test lint bench faults local-model providers pins reference

run: .venv/installed
	@exec $(BIN)/hivecenter up $(ARGS)

demo: .venv/installed
	@exec $(BIN)/hivecenter up --demo $(ARGS)

quick: .venv/installed
	$(BIN)/pytest -n 2 --dist loadfile --quick $(ARGS)

# The tests of a whole server often wait for it, so two cores have room for four workers.
test: .venv/installed
	$(BIN)/pytest -n 4 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	HIVECENTER_SECRET_KEY=only-for-type-checks $(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed
	$(BIN)/python -m benchmarks $(ARGS)

faults: .venv/installed
	$(BIN)/python -m tests.faults $(ARGS)

local-model: .venv/installed
	@$(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.txt gguf ml-dtypes safetensors
	$(BIN)/python -m benchmarks.local_model $(ARGS)

providers: .venv/installed
	$(BIN)/python -m benchmarks.providers $(ARGS)

reference: .venv/installed
	$(BIN)/python -m tests.manual.reference

pins: .venv/installed
	$(BIN)/uv pip compile $(ARGS) --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		--output-file requirements.txt pyproject.toml

.venv/installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 15) or sys.exit("Hivecenter needs Python 3.11 to 3.14. Try: make PYTHON=python3.12")'
	@echo "Installing Python packages into .venv (about a minute, once)"
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --disable-pip-version-check --requirement requirements.txt \
		|| { echo "The pinned versions could not be installed, so pip now chooses ones that are built for this machine." \
		&& $(BIN)/pip install --quiet --disable-pip-version-check --prefer-binary --editable ".[dev]"; }
	@$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --editable .
	@touch $@
