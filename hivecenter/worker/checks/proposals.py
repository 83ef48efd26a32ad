"""The checks and the set-up that a repository's own files suggest, and the `hivecenter.toml` that holds them."""

import json
import posixpath
import re
import shlex
import shutil
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import tomlkit

from hivecenter import file_roles
from hivecenter.worker.checks.checker import SETUP, CheckResult
from hivecenter.worker.checks.dependencies import FOR_DEVELOPMENT, MANIFESTS, PYTHON_LOCKS, PYTHON_MANIFESTS, groups_in
from hivecenter.worker.checks.scripts import TASK_FILES, Tree
from hivecenter_client.errors import HiveError

TESTS = "tests"
# A manifest in one of these does not make a part of the project.
SIDE_FOLDERS = (*file_roles.TEST_FOLDERS, "doc*", "example*", "sample*", "demo*", "bench*", "vendor", "website", ".*")
MOST_PARTS = 6
# This installs what a pyproject.toml lists, for a project that is not itself a package.
LISTED = """{python} -c "import tomllib; p = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
print(*p.get('dependencies', []), {extras}sep='\\n')" | {pip} -r /dev/stdin"""


@dataclass(frozen=True)
class Plan:
    """One way to set up and check one part of a repository."""

    setup: Sequence[str] = ()
    checks: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Part:
    """The root of a commit, or a folder in it that has a manifest of its own."""

    tree: Tree
    checkout: Path
    folder: str = ""

    def text(self, name: str) -> str:
        path = posixpath.join(self.folder, name)
        return self.tree.text(self.tree.target(path) or path)

    def files(self, *globs: str) -> list[str]:
        top = posixpath.join(self.folder, "")
        names = (path.removeprefix(top) for path in self.tree.entries if path.startswith(top))
        return [name for name in names if file_roles.named([name], globs)]

    def table(self, name: str, parse: Callable[[str], Any]) -> dict[str, Any]:
        try:
            return dict(parse(text)) if (text := self.text(name)).strip() else {}
        except (ValueError, TypeError, RecursionError) as error:
            path = posixpath.join(self.folder, name)
            raise HiveError(f"{path} cannot be read: {error}. Correct it, and commit.") from error

    def placed(self, plan: Plan) -> Plan:
        go = f"cd {shlex.quote(f'./{self.folder}')} && " * bool(self.folder)
        return Plan([go + line for line in plan.setup], {name: go + line for name, line in plan.checks.items()})


def _python(part: Part) -> Iterator[Plan]:
    project = part.table("pyproject.toml", tomllib.loads)
    groups, tools = groups_in(part.text("pyproject.toml")), project.get("tool", {})
    lists = [name for name in part.files(*PYTHON_MANIFESTS[1:]) if _is_for_development(name)]
    packaged = "build-system" in project or bool(part.files("setup.py") or (groups.get("") and part.files("src/*")))
    extras = [name for name in project.get("project", {}).get("optional-dependencies", ()) if name in FOR_DEVELOPMENT]
    legacy = part.text("setup.py") + part.text("setup.cfg")
    extras += [name for name in FOR_DEVELOPMENT if re.search(rf"""\b{name}["']? ?[:=]""", legacy)]
    named = [name for name in project.get("dependency-groups", ()) if name in FOR_DEVELOPMENT]
    declared = [each for name in ("", *FOR_DEVELOPMENT) for each in groups.get(name, ())]
    declared += [*map(part.text, lists), *re.findall(r"\w+", str(tools.get("poetry", "")))]

    def declares(package: str) -> bool:
        return any(re.search(rf"(?im)(?:^|\r){package}(?![\w.-])", text) for text in declared)

    runner = _python_runner(part, "pytest" in tools or declares("pytest"))
    checks = {TESTS: runner} if runner else {}
    if declares("ruff"):
        checks["lint"] = "-m ruff check ."
    lacking = ["pytest"] if runner == "-m pytest" and not declares("pytest") else []

    def plan(python: str, *setup: str) -> Plan:
        return Plan(setup, {name: f"{python} {arguments}" for name, arguments in checks.items()})

    options = "".join([*(f" --extra {name}" for name in extras), *(f" --group {name}" for name in named)])
    if part.files("uv.lock") and shutil.which("uv"):
        added = [f"uv pip install --quiet {name}" for name in lacking]
        yield plan("uv run --no-sync python", PYTHON_LOCKS["uv.lock"] + options, *added)
    if (part.files("poetry.lock") or "poetry" in tools) and shutil.which("poetry"):
        added = [f"poetry run pip install --quiet {name}" for name in lacking]
        install = PYTHON_LOCKS["poetry.lock"] + "".join(f" --extras {name}" for name in extras)
        yield plan("poetry run python", install, *added)

    here = part.checkout / part.folder
    own = next((name for name in (".venv", "venv") if (here / name / "pyvenv.cfg").exists()), None)
    python = f"{own or '.venv'}/bin/python"
    pip, create = f"{python} -m pip install --quiet", [f"(test -x {python} || python3 -m venv {own or '.venv'})"]
    if own and not any((here / own).glob("lib/python*/site-packages/pip")):
        create.append(f"{python} -m ensurepip")
    if named:  # Older ones do not know dependency groups.
        create.append(f"{pip} 'pip>=25.1'")
    wanted = [*(word for name in lists for word in ("-r", name)), *(f"--group={name}" for name in named), *lacking]
    if packaged:
        itself = f".[{','.join(dict.fromkeys(extras))}]" if extras else "."
        yield plan(python, *create, f"{pip} {shlex.join(['-e', itself, *wanted])}")
    if "project" in project:
        more = "".join(f"*p['optional-dependencies']['{name}'], " for name in extras if name in groups)
        yield plan(
            python, *create, f"{LISTED.format(python=python, extras=more, pip=pip)} {shlex.join(wanted)}".strip()
        )
    elif lists:
        yield plan(python, *create, f"{pip} {shlex.join(wanted)}")
    yield plan(python if own else "python3")
    if lacking and not (lists or packaged or "project" in project):
        yield plan(python, *create, f"{pip} {shlex.join(wanted)}")


def _is_for_development(requirements: str) -> bool:
    """Lists such as `requirements-docs.txt` and `requirements/gpu.txt` are left out."""
    words = set(re.findall("[a-z]+", requirements.lower()))
    return words <= {"requirements", "txt", "base", "common", "development", "local", *FOR_DEVELOPMENT}


def _python_runner(part: Part, asks_for_pytest: bool) -> str | None:
    """Python's arguments. unittest passes over plain functions and nested folders, so it serves only simple cases."""
    tests = [name for name in part.files("*.py") if file_roles.named([Path(name).name], ("test*.py", "*_test.py"))]
    if not tests:
        return None
    if asks_for_pytest or part.files("pytest.ini", "conftest.py", "*/conftest.py"):
        return "-m pytest"
    if part.files("manage.py"):
        return "manage.py test"
    folder, *others = {posixpath.dirname(name) for name in tests}
    if others or not all(fnmatchcase(Path(name).name, "test*") and _is_unittest(part.text(name)) for name in tests):
        return "-m pytest"
    top = " -t ." * bool(part.files(f"{folder}/__init__.py"))
    return f"-m unittest discover -s {shlex.quote(folder)}{top}" if folder else "-m unittest"


def _is_unittest(source: str) -> bool:
    return "TestCase" in source and not re.search(r"(?m)pytest|^(?:async )?def test", source)


def _node(part: Part) -> Iterator[Plan]:
    package, locks = part.table("package.json", json.loads), MANIFESTS["package.json"][1]
    # Each install is named by its manager, which stands after any variable.
    installs = {re.sub(r"^\w+=\w+ ", "", line).split()[0]: (lock, line) for lock, line in locks.items()}
    chosen = [str(package.get("packageManager")).partition("@")[0]]
    chosen += [name for name, (lock, _) in installs.items() if part.files(f"{lock}*")]
    manager = next((name for name in chosen if name in installs and shutil.which(name)), "npm")
    scripts = package["scripts"] if isinstance(package.get("scripts"), dict) else {}

    def commands(*names: str) -> Iterator[str]:
        for name in names:
            # `npm init` writes a test script that only fails, and one that watches never ends.
            if (line := str(scripts.get(name, "")).strip()) and not re.search(
                r"no test specified|--watch(?:All)?(?!\S)", line
            ):
                run = f"{manager} test" if name == "test" and manager != "bun" else f"{manager} run {name}"
                yield "CI=true " * ("-scripts" in line) + run

    tests = list(commands("test", "test:ci", "test:run", "test:unit", "unit", "tests-only"))
    suspects = [name for name in part.files("*js") if file_roles.is_test(name)][:20]
    if not tests and any("node:test" in part.text(name) for name in suspects):
        tests = ["node --test"]
    others = {"lint": next(commands("lint"), ""), "types": next(commands("typecheck", "type-check"), "")}
    others = {name: line for name, line in others.items() if line}
    setup = [installs[manager][1]]
    yield from [Plan(setup, {TESTS: line} | others) for line in tests] or [Plan(setup, others)]
    if tests and (build := next(commands("build"), None)):
        yield Plan(setup, {TESTS: f"{build} && {tests[0]}"} | others)


def _cargo(part: Part) -> Iterator[Plan]:
    workspace = " --workspace" * ("workspace" in part.table("Cargo.toml", tomllib.loads))
    yield Plan(list(MANIFESTS["Cargo.toml"][1].values()), {TESTS: f"cargo test --offline{workspace}"})


def _go(part: Part) -> Iterator[Plan]:
    yield Plan(list(MANIFESTS["go.mod"][1].values()), {TESTS: "go test ./...", "vet": "go vet ./..."})


def _maven(part: Part) -> Iterator[Plan]:
    yield Plan(list(MANIFESTS["pom.xml"][1].values()), {TESTS: "mvn --batch-mode --offline test"})


LANGUAGES = {
    "node": (_node, ("package.json",)),
    "rust": (_cargo, ("Cargo.toml",)),
    "go": (_go, ("go.mod",)),
    "java": (_maven, ("pom.xml",)),
    "python": (_python, ("pyproject.toml", "setup.py", "requirements.txt")),
}


def candidates(tree: Tree, checkout: Path) -> dict[str, list[Plan]]:
    """By the name of each part of a repository: the plans to try for it, the likeliest first."""
    root = Part(tree, checkout)
    found: dict[str, list[Plan]] = {}
    for language, (plans, manifests) in LANGUAGES.items():
        folders = {posixpath.dirname(path) for path in tree.entries if posixpath.basename(path) in manifests}
        below = sorted(each for each in folders if "/" not in each and not file_roles.named([each], SIDE_FOLDERS))
        # Python needs no manifest to have tests, but beside another language they are likely to be a helper's.
        for folder in [""] if "" in folders or (language == "python" and not (below or found)) else below:
            part = replace(root, folder=folder)
            try:
                proposed = [part.placed(plan) for plan in plans(part)]
            except (AttributeError, TypeError) as error:
                raise HiveError(f"{posixpath.join(folder, manifests[0])} has a value of the wrong type.") from error
            if any(plan.setup or plan.checks for plan in proposed):
                found[f"{language}-{folder}".strip("-")[:40]] = proposed
    found = dict(list(found.items())[:MOST_PARTS])
    recipes = next(filter(None, map(root.text, TASK_FILES["make"])), "")
    if target := next(
        (name for name in ("test", "tests", "check") if re.search(rf"(?m)^{name} ?:(?!=)", recipes)), None
    ):
        first = [plans[0] for plans in found.values()]
        setup = [line for plan in first for line in plan.setup]
        venv = re.search(r"^(\.?venv)/bin/python -m pip|^uv sync", "\n".join(setup), re.MULTILINE)
        make = (f'PATH="$PWD/{venv[1] or ".venv"}/bin:$PATH" ' if venv else "") + f"make {target}"
        if len(found) == 1:  # The target is how the project's own people run the tests.
            next(iter(found.values())).insert(0, Plan(setup, {**first[0].checks, TESTS: make}))
        else:
            found["make"] = [Plan(setup, {TESTS: make})]
    return found


@dataclass(frozen=True)
class Trial:
    plan: Plan
    # None if the plan was not tried.
    results: Sequence[CheckResult] | None = None

    @property
    def failed(self) -> list[str]:
        """The names of the checks that did not pass, or could not run."""
        passed = self.plan.checks if self.results is None else [each.name for each in self.results if each.passed]
        return [name for name in self.plan.checks if name not in passed]

    @property
    def was_set_up(self) -> bool:
        return all(result.name != SETUP for result in self.results or ())


def best(plans: Sequence[Plan], run: Callable[[Plan], Sequence[CheckResult]]) -> Trial:
    """The first plan whose tests pass. If there is none, it is the first in which they at least ran."""
    trials = []
    for plan in plans:
        trials.append(trial := Trial(plan, results := run(plan)))
        if trial.was_set_up and (TESTS not in trial.failed or any(each.status == "timed_out" for each in results)):
            return trial
    if not any(each.was_set_up for each in trials):  # A set-up that fails would stop every step.
        return best([replace(plans[0], setup=())], run)
    return min(trials, key=lambda each: (TESTS not in each.plan.checks, not each.was_set_up))


def written(name: str, trials: Mapping[str, Trial], setup_hosts: Iterable[str]) -> str:
    """Tests count even if they fail today, or nothing would test a change. Another failing check is a comment."""
    setup = tomlkit.array().multiline(True)
    setup.extend(dict.fromkeys(line for trial in trials.values() for line in trial.plan.setup))
    lines = [_line("name", name)]
    if setup:
        lines += ["", "# These run in each new worktree, and install what a change depends on."]
        lines += [_line("setup", setup)]
    lines += ["", "# Every change must pass these. They run in a sandbox, without the network.", "[checks]"]
    several = sum(bool(trial.plan.checks) for trial in trials.values()) > 1
    for part, trial in trials.items():
        for check, command in trial.plan.checks.items():
            line = _line(f"{part}-{check}" if several else check, command)
            lines += [f"# {line}  # Left out, because it failed." if check in trial.failed and check != TESTS else line]
    if not any(TESTS in trial.plan.checks for trial in trials.values()):
        lines += ['# tests = "the command that runs your tests"']
    if setup:
        lines += [
            "",
            "[sandbox]",
            "# The set-up runs a change's scripts. It reaches your package sources and these hosts.",
        ]
        lines += [_line("setup_hosts", sorted(setup_hosts))]
    return "\n".join(lines) + "\n"


def _line(key: str, value: object) -> str:
    return tomlkit.dumps({key: value}).strip()
