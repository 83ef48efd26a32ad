"""Checks have no network. So where a repository has no `setup`, the packages that it lacks are installed first."""

import os
import shlex
import shutil
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from hivecenter.worker.checkout.worktrees import Worktree
from hivecenter.worker.sandbox.files import words

# By manifest: what its tool last wrote in the checkout, and by lock file the command that installs.
MANIFESTS = {
    "package.json": (
        "node_modules",
        {
            "pnpm-lock.yaml": "CI=true pnpm install --no-frozen-lockfile",
            "yarn.lock": "yarn install",
            "bun.lock": "bun install",
            "package-lock.json": "npm install --no-save --no-audit --no-fund",
        },
    ),
    "Cargo.toml": ("target", {"Cargo.lock": "cargo fetch"}),
    "go.mod": (None, {"go.sum": "go mod download"}),
    # Maven fetches some plugins only when a test runs, so this runs none of them by selecting a tag that none has.
    "pom.xml": ("target", {"pom.xml": "mvn --batch-mode --quiet --fail-never test -Dgroups=hivecenter.none"}),
}
PYTHON_MANIFESTS = ("pyproject.toml", "requirements*.txt", "requirements/*.txt")
PYTHON_LOCKS = {"uv.lock": "uv sync --quiet --inexact", "poetry.lock": "poetry install --quiet"}
# These run the tests in another environment than their own.
LAUNCHERS = ("uv", "poetry", "pdm", "hatch", "pipenv", "tox", "nox")
FOR_DEVELOPMENT = ("dev", "test", "tests", "testing", "lint")


def installs(worktree: Worktree, checks: Sequence[str]) -> list[str]:
    """A command for each manifest that differs from the checkout's, or that is newer than what is installed there."""
    patterns = [*MANIFESTS, *(lock for _, locks in MANIFESTS.values() for lock in locks), *PYTHON_MANIFESTS]
    patterns += PYTHON_LOCKS
    listed = worktree.git.names("ls-files", "--", *(f":(glob)**/{pattern}" for pattern in patterns))
    # A link could lead anywhere on the host.
    names = [PurePosixPath(name) for name in listed if (worktree.folder / name).resolve() == worktree.folder / name]
    return list(dict.fromkeys([*_by_tool(worktree, names), *_for_python(worktree, names, checks)]))


def _by_tool(worktree: Worktree, names: Sequence[PurePosixPath]) -> Iterator[str]:
    root = worktree.repository.root
    for name in (name for name in names if name.name in MANIFESTS):
        product, locks = MANIFESTS[name.name]
        # A member of a workspace is installed from the folder that has the lock file.
        locked = [(top, lock) for top in name.parents for lock in locks if top / lock in names]
        top, lock = locked[-1 if name.name == "pom.xml" else 0] if locked else (name.parent, list(locks)[-1])
        installed = root / top / product if product else None
        # Nobody installs a manifest that is only a test's fixture, so one below the top must have been in use.
        if top.parts and not (installed and installed.exists()) and not _differs(worktree, name):
            continue
        stale = _is_stale(worktree, name, installed) or (top / lock in names and _differs(worktree, top / lock))
        if stale and _declares_packages(worktree.folder / name) and any(map(shutil.which, locks[lock].split()[:2])):
            yield f"cd ./{shlex.quote(str(top))} && " * bool(top.parts) + locks[lock]


def _declares_packages(manifest: Path) -> bool:
    text = _read(manifest)
    return manifest.name == "pom.xml" or b"ependencies" in text or b"require" in text


def _for_python(worktree: Worktree, names: Sequence[PurePosixPath], checks: Sequence[str]) -> Iterator[str]:
    root = worktree.repository.root
    for lock, command in PYTHON_LOCKS.items():
        if PurePosixPath(lock) in names and shutil.which(tool := command.split()[0]):
            # `uv run` builds the project again in each new worktree, and would then lack the network.
            if tool == "uv" or _is_stale(worktree, PurePosixPath(lock), root / ".venv/bin"):
                yield command
            return
    for name in (name for name in names if any(map(name.match, PYTHON_MANIFESTS))):
        top = name.parent.parent if name.parent.name == "requirements" else name.parent
        venv = virtual_environment(root, root / top, checks)
        packages = next(venv.glob("lib/python*/site-packages"), None) if venv else None
        if not (_is_stale(worktree, name, packages) if packages and not top.parts else _differs(worktree, name)):
            continue
        wanted = ["-r", str(name)] if name.suffix == ".txt" else _requirements(worktree.folder / name, root / name)
        python = shlex.quote(str(venv / "bin/python")) if venv else "python3"
        has_pip = not packages or (packages / "pip").exists() or not shutil.which("uv")
        installer = f"{python} -m pip install --quiet" if has_pip else f"uv pip install --quiet --python {python}"
        if wanted:
            yield f"{installer} {shlex.join(wanted)}"


def virtual_environment(root: Path, project: Path, checks: Sequence[str]) -> Path | None:
    """The one whose program a check runs, or else the project's own."""
    named = (root / os.path.expanduser(word) if "/" in word else word for line in checks for word in words(line))
    folders = [
        Path(program).parent.parent
        for program in map(shutil.which, named)
        if program and Path(program).name not in LAUNCHERS
    ]
    folders += [top / name for top in (project, root) for name in (".venv", "venv")]
    folders += [Path(name) for name in [os.environ.get("VIRTUAL_ENV")] if name]
    return next((folder for folder in folders if (folder / "pyvenv.cfg").exists()), None)


def _requirements(changed: Path, users: Path) -> list[str]:
    """What a pyproject.toml always needs or needs for development, and whatever it adds to another group."""
    known = {each for group in groups_in(_text(users)).values() for each in group}
    return [
        each
        for name, group in groups_in(_text(changed)).items()
        for each in group
        if name in ("", *FOR_DEVELOPMENT) or each not in known
    ]


def groups_in(pyproject: str) -> dict[str, list[str]]:
    """Its extras and dependency groups by name. What it always needs has the empty name."""
    with suppress(ValueError, AttributeError, TypeError):
        data = tomllib.loads(pyproject)
        project = data.get("project", {})
        groups = {"": project.get("dependencies", []), **project.get("optional-dependencies", {})}
        for name, group in data.get("dependency-groups", {}).items():
            groups[name] = [*groups.get(name, ()), *group]
        itself = f"{project.get('name')}["
        return {
            name: [each for each in group if isinstance(each, str) and not each.startswith(("-", itself))]
            for name, group in groups.items()
        }
    return {}


def _is_stale(worktree: Worktree, name: PurePosixPath, installed: Path | None) -> bool:
    if _differs(worktree, name) or not (installed and installed.exists()):
        return True
    # An install changes the folder, or a record of its own at the top of it.
    records = [installed, *(file for file in installed.glob(".*") if file.is_file())]
    return (worktree.repository.root / name).stat().st_mtime > max(file.stat().st_mtime for file in records)


def _differs(worktree: Worktree, name: PurePosixPath) -> bool:
    users = worktree.repository.root / name
    return not users.is_file() or _read(worktree.folder / name) != _read(users)


def _text(file: Path) -> str:
    return _read(file).decode("utf-8-sig", errors="replace")


def _read(file: Path) -> bytes:
    return file.read_bytes() if file.is_file() else b""
