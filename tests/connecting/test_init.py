import json
import os
import plistlib
import shlex
import shutil
import subprocess
import tomllib

import pytest

from hivecenter.git import Git
from hivecenter.worker.checks import proposals
from hivecenter.worker.checks.checker import CheckResult
from hivecenter.worker.checks.scripts import Tree
from tests.connecting.conftest import Project
from tests.work.rig import NO_USER_SETTINGS

INIT = ("init", "--yes", "--no-sandbox")
UNITTEST = "import unittest\n\nclass T(unittest.TestCase):\n    def test_it(self): pass\n"
PIP = ".venv/bin/python -m pip install --quiet"
NPM = "npm install --no-save --no-audit --no-fund"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Leaves few programs on the PATH, and adds stand-ins that do nothing."""
    (folder := tmp_path / "bin").mkdir()
    for name in ("git", "make", "sh", "false", "true"):
        (folder / name).symlink_to(shutil.which(name))
    for name, value in (NO_USER_SETTINGS | {"PATH": str(folder)}).items():
        monkeypatch.setenv(name, value)
    return lambda *names: [(folder / name).symlink_to(folder / "true") for name in names]


@pytest.fixture
def owner(server, hive, monkeypatch):
    """No hive is named."""
    monkeypatch.delenv("HIVECENTER_HIVE")
    return server.owner


def package(**scripts):
    return json.dumps({"scripts": scripts})


def pyproject(*lines):
    return "\n".join(['[project]\nname = "a"', *lines])


@pytest.mark.parametrize(
    ("files", "tools", "install_line", "checks"),
    [
        ({"test_a.py": UNITTEST}, "", None, {"tests": "python3 -m unittest"}),
        ({"tests/test_a.py": UNITTEST}, "", None, {"tests": "python3 -m unittest discover -s tests"}),
        ({"tests/test_a.py": UNITTEST + "def test_b(): pass"}, "", None, {"tests": "python3 -m pytest"}),
        (
            {"requirements.txt": "", "requirements-dev.txt": "ruff", "requirements-docs.txt": "", "a_test.py": ""},
            "",
            f"{PIP} -r requirements-dev.txt -r requirements.txt pytest",
            {"tests": ".venv/bin/python -m pytest", "lint": ".venv/bin/python -m ruff check ."},
        ),
        (
            {"pyproject.toml": pyproject('optional-dependencies.test = ["pytest"]', "[build-system]"), "test_a.py": ""},
            "uv",
            f"{PIP} -e '.[test]'",
            {"tests": ".venv/bin/python -m pytest"},
        ),
        (
            {"pyproject.toml": pyproject('[dependency-groups]\ntests = ["pytest>8"]'), "uv.lock": "", "test_a.py": ""},
            "uv",
            "uv sync --quiet --inexact --group tests",
            {"tests": "uv run --no-sync python -m pytest"},
        ),
        (
            {"pyproject.toml": '[tool.poetry.group.dev.dependencies]\npytest = "*"', "test_a.py": ""},
            "poetry",
            "poetry install --quiet",
            {"tests": "poetry run python -m pytest"},
        ),
        (
            {"requirements.txt": "django", "manage.py": "", "app/tests.py": ""},
            "",
            f"{PIP} -r requirements.txt",
            {"tests": ".venv/bin/python manage.py test"},
        ),
        ({"package.json": package(test='echo "Error: no test specified" && exit 1')}, "", NPM, {}),
        (
            {"package.json": "\ufeff" + package(test="jest --watch", **{"test:ci": "jest"}), "yarn.lock": ""},
            "yarn",
            "yarn install",
            {"tests": "yarn run test:ci"},
        ),
        (
            {"package.json": package(test="vitest", lint="eslint ."), "pnpm-lock.yaml": ""},
            "pnpm",
            "CI=true pnpm install --no-frozen-lockfile",
            {"tests": "pnpm test", "lint": "pnpm run lint"},
        ),
        ({"package.json": package(test="jest"), "bun.lockb": ""}, "bun", "bun install", {"tests": "bun run test"}),
        (
            {"my app/package.json": package(test="jest"), "examples/package.json": package(test="jest")},
            "",
            f"cd './my app' && {NPM}",
            {"tests": "cd './my app' && npm test"},
        ),
        (
            {"Cargo.toml": "[workspace]", "ci/test_release.py": ""},
            "",
            "cargo fetch",
            {"tests": "cargo test --offline --workspace"},
        ),
        (
            {"go.mod": "", "Makefile": "test: all\r\n"},
            "",
            "go mod download",
            {"tests": "make test", "vet": "go vet ./..."},
        ),
        ({"Makefile": "test := 1\ncheck:\n"}, "", None, {"tests": "make check"}),
    ],
)
def test_a_projects_own_files_say_how_it_is_installed_and_checked(project, install, files, tools, install_line, checks):
    install(*tools.split())
    for name, text in files.items():
        project.write(name, text)
    project.commit()
    [(plan, *_)] = proposals.candidates(Tree(Git(project.path), "HEAD"), project.path).values()
    assert (plan.setup[-1] if plan.setup else None, plan.checks) == (install_line, checks)


@pytest.mark.parametrize(
    ("failing", "written"),
    [
        ("", {"setup": ["install"], "checks": {"tests": "first", "lint": "lint"}}),
        ("first lint", {"setup": ["install"], "checks": {"tests": "second"}}),
        ("first second", {"setup": ["install"], "checks": {"tests": "first", "lint": "lint"}}),
        ("install", {"checks": {"tests": "first", "lint": "lint"}}),
    ],
)
def test_what_fails_today_is_left_out_except_for_the_tests(failing, written):
    def run(plan):
        steps = {"setup": "install"} if plan.setup and "install" in failing else plan.checks
        return [
            CheckResult(name, line, "failed" if line in failing else "passed", 0, 0, "") for name, line in steps.items()
        ]

    plans = [proposals.Plan(["install"], {"tests": line, "lint": "lint"}) for line in ("first", "second")]
    hosts = {"sandbox": {"setup_hosts": ["crates.test"]}} if "setup" in written else {}
    text = proposals.written("a", {"node": proposals.best(plans, run)}, {"crates.test"})
    assert tomllib.loads(text) == {"name": "a"} | written | hosts


def test_it_commits_only_its_file_and_running_it_again_keeps_everything(owner, project, command, install, monkeypatch):
    install("opencode")
    project.write("Makefile", "test:\n\tfalse\n")
    project.write("AGENTS.md", "# Ports\n\nStaging is on port 6432.\n")
    (project.path / "adr").mkdir(), (diary := project.path.with_name("diary.md")).write_text("# Staging\n\nPrivate.\n")
    (project.path / "adr/1.md").symlink_to(diary)
    project.commit()
    project.write("staged", "hers")
    project.git("add", "staged")

    said = command(*INIT)
    assert "The checks fail today" in said and said.endswith("Next: hivecenter work --no-sandbox\n")
    assert project.git("show", "--format=%an", "--name-only").split() == [b"Hivecenter", b"hivecenter.toml"]
    assert project.git("diff", "--cached", "--name-only") == b"staged\n"
    file = project.path / "hivecenter.toml"
    assert tomllib.loads(file.read_text()) == {"name": "my project", "checks": {"tests": "make test"}}

    file.write_text(file.read_text().replace("make test", "true") + "# Mine\n")
    before = project.files(), command("hive", "list"), command("agent", "list")
    assert "fail today" not in command(*INIT)
    assert (project.files(), command("hive", "list"), command("agent", "list")) == before
    head = project.git("rev-parse", "HEAD")
    project.path = project.path.rename(project.path.with_name("moved"))
    monkeypatch.chdir(project.path)
    assert "Using my-project" in command(*INIT) and project.git("rev-parse", "HEAD") == head
    assert "6432" in (found := command("recall", "staging")) and "Private" not in found


def test_what_is_missing_is_named_with_its_remedy(owner, project, command, install, tmp_path, monkeypatch):
    hives = command("hive", "list")
    assert "Give --yes" in command("init")
    assert "Choose one of claude" in command(*INIT, "--agent", "cursor")
    project.write("hivecenter.toml", "cheks = 1")
    assert "“cheks” is not one of its keys" in command(*INIT)
    (project.path / "hivecenter.toml").unlink()
    project.write("package.json", "{,}")
    project.commit()
    assert "package.json cannot be read" in command(*INIT)
    (empty := tmp_path / "empty").mkdir()
    monkeypatch.chdir(empty)
    assert "Run `git init`" in command(*INIT)
    subprocess.run(["git", "init", "-q"], check=True)
    assert "has no commit yet" in command(*INIT)
    assert command("hive", "list") == hives

    install("claude")
    monkeypatch.chdir((odd := Project(tmp_path / '日本 "語"')).path)
    said = command(*INIT)
    assert said.startswith("failed: 1") and "No tests were found" in said
    assert "Next: npm install -g @agentclientprotocol/claude-agent-acp" in said
    assert tomllib.loads(odd.git("show", "HEAD:hivecenter.toml").decode()) == {"name": '日本 "語"', "checks": {}}


def test_in_a_terminal_she_chooses_and_can_decline(owner, project, command, install, monkeypatch):
    install("opencode", "codex-acp")
    monkeypatch.setattr("hivecenter.cli.init.has_terminal", lambda: True)
    said = command("init", "--no-sandbox", stdin="opencode\nchosen-by-her\ntrue\ny\nn\nn\n")
    assert "Created chosen-by-her" in said and "will run opencode" in said and "Next: git add hivecenter.toml" in said
    assert project.git("status", "--porcelain") == b"?? hivecenter.toml\n"
    assert tomllib.loads((project.path / "hivecenter.toml").read_text())["checks"] == {"tests": "true"}


def test_a_workers_unit_has_its_path_and_branch_and_no_secret(owner, command, install, tmp_path, monkeypatch):
    monkeypatch.chdir((project := Project(tmp_path / "100% $mine")).path)
    assert "Name a coding agent" in command("service", "--worker")
    command(*INIT, "--command", "true --key not-to-be-printed", "--hive", "weekend")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "not-to-be-printed")
    unit, job = (command("service", "--worker", "--for", each) for each in ("systemd", "launchd"))
    assert "not-to-be-printed" not in unit + job and owner.token not in unit + job

    words = ["work", "--repo", str(project.path), "--base", "main", "--hive", "weekend"]
    settings = [line.partition("=")[::2] for line in unit.splitlines()]
    assert shlex.split(dict(settings)["ExecStart"])[4:] == [each.replace("% $", "%% $$") for each in words]
    assert {("Restart", "always"), ("Environment", f'"PATH={os.environ["PATH"]}"')} <= set(settings)
    started = plistlib.loads(job.encode())["ProgramArguments"]
    assert started[8:] == words
    (tmp_path / "a home/worker-env").write_text("# Keys\nKEY=a $b; c")
    assert subprocess.check_output([*started[:4], "sh", "-c", 'echo "$KEY"'], text=True) == "a $b; c\n"


def test_hives_agents_models_and_pins_need_no_curl(hive, command, provider):
    assert json.loads(command("hive", "create", "By-Command", "--strategy", "quorum", "--json"))["slug"] == "by-command"
    assert "exists already" in command("hive", "create", "by-command")
    assert "by-command" in command("hive", "list")

    mock = provider.endpoint("", "anthropic")["base_url"]
    command("model", "add", "keyless", "--provider", "anthropic", "--base-url", mock, "--key-env", "NO_SUCH_KEY")
    assert "the server lacks NO_SUCH_KEY" in command("model", "list")
    assert command("model", "test", "keyless").startswith("failed: 1\nkeyless failed.")
    provider.says({"findings": []})
    assert json.loads(command("model", "test", hive.use_model(provider), "--json"))["ok"] is True

    assert command("agent", "add", "coder", "--role", "coder").startswith("hc_")
    assert "coder worker, coder, idle" in " ".join(command("agent", "list").split())

    label = hive.write("Prices are cents.")["label"]
    assert [json.loads(command(verb, label, "--json"))["pinned"] for verb in ("pin", "unpin")] == [True, False]
