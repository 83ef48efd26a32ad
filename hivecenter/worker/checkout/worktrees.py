"""A throwaway git worktree for each step, and which of its files are the agent's change."""

import asyncio
import filecmp
import hashlib
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import TypeVar

from filelock import FileLock, Timeout

from hivecenter.git import Git, GitFailed
from hivecenter.worker.checkout import git_folders
from hivecenter.worker.checkout.repository import Repository
from hivecenter.worker.sandbox.engines import release_memory, remove_tree
from hivecenter_client.errors import HiveError

GITLINK = "160000"
FETCH_SECONDS = 300

# What running the tests leaves behind, in a repository that does not ignore it. Files that it tracks still count.
PRODUCTS = [
    f"--exclude={pattern}"
    for pattern in (
        *("__pycache__/", "*.py[co]", "*.egg-info/", ".venv", ".tox/", ".hypothesis/", ".coverage", "htmlcov/"),
        *(".pytest_cache/", ".mypy_cache/", ".ruff_cache/", "node_modules", ".nyc_output/", ".eslintcache"),
        *("*.tsbuildinfo", ".gradle/", "*.class", "*.o", ".DS_Store"),
    )
]
# To find a submodule dirty, git would run inside it, with settings that a command may have written.
CHANGED = ("--name-only", "--ignore-submodules=dirty")


# Submodules in a worktree. They are filled from the user's own copies. A change may move them but not edit them.


def submodules_of(git: Git) -> dict[str, str]:
    """The commit of each, by its path."""
    rows = (line.partition("\t") for line in git.names("ls-files", "--stage") if line.startswith(GITLINK))
    return {path: facts.split()[1] for facts, _, path in rows}


def fill_submodules(folder: Path, commit: str, source: Path, git_dir: Path) -> Git:
    """Checks a commit out from the user's copy. Returns the worker's git for it, whose own folder is `git_dir`."""
    Git(source)("clone", "--quiet", "--bare", "--shared", "--origin=origin", "--", ".", str(git_dir))
    bare = Git(git_dir)
    bare("config", "core.bare", "false")
    bare("config", "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*")
    if url := Git(source).maybe("remote", "get-url", "origin"):
        bare("remote", "set-url", "--", "origin", url)
    common = Git(source).own_file("objects").parent
    git = git_folders.trusted(Git(source), git_folders.settings(bare), common, git_dir, folder)
    if not _obtain(git, commit, commit):
        raise GitFailed(f"The submodule {folder.name} lacks the commit {commit[:7]}. Run “git submodule update”.")
    git("checkout", "--quiet", "--detach", commit)
    return git


def empty_submodules(checkout: Path) -> list[str]:
    return [path for path in submodules_of(Git(checkout)) if not submodule_copies(path, [checkout])]


def submodule_edits(parent: Git, path: str, git: Git | None, products: list[str]) -> list[str]:
    """What was done inside a submodule that a diff of the repository around it cannot hold."""
    folder = parent.folder / path
    if folder.resolve() != folder or not folder.is_dir():
        return []
    if git is None or not (folder / ".git").exists():
        return [f"{path}/{file.name}" for file in folder.iterdir()]
    # The git around it reads which commit is checked out, and runs nothing there.
    with parent.scratch_index() as reader:
        reader("update-index", "--add", "--", path)
        head = submodules_of(reader).get(path, "")
    if not _obtain(git, head):
        return [f"a new commit in {path}"]
    with git.scratch_index(git.own_file("index")) as scratch:
        scratch("read-tree", "--reset", head)
        changed = scratch.names("diff", "--name-only", "--no-ext-diff", "--ignore-submodules=dirty")
        new = scratch.names("ls-files", "--others", "--exclude-standard", *products)
    return [f"{path}/{name}" for name in (*changed, *new)]


def submodule_copies(path: str, checkouts: list[Path]) -> list[Path]:
    return [checkout / path for checkout in checkouts if (checkout / path / ".git").exists()]


def _obtain(git: Git, commit: str, *wanted: str) -> bool:
    """A commit that the user's copy lacks is fetched from where they fetch."""
    if not git.commit_at(commit):
        with suppress(GitFailed):
            bare = Git(git.own_file("objects").parent)
            bare("fetch", "--quiet", "--no-recurse-submodules", "origin", *wanted, timeout=FETCH_SECONDS)
    return bool(git.commit_at(commit))


class CannotCarry(HiveError):
    """The agent did something that a diff would silently lose."""


@dataclass(frozen=True)
class Snapshots:
    git: Git
    start: str
    # The index as it was at the start. The worktree's own is the agent's to change.
    index: Path
    # By path: None for a new file or folder, and for a tracked file the digest with which it counts as unchanged.
    overlooked: Mapping[str, str | None]
    # The worker's git for each submodule that was filled, by its path.
    modules: Mapping[str, Git]

    def changes(self) -> dict[str, str | None]:
        """All that differs from the start now, in the form of `overlooked`."""
        with self.git.scratch_index(self.index) as git:
            new = [name.rstrip("/") for name in git.names("ls-files", "--others", "--directory")]
            changed = {name: self._digest(name) for name in git.names("diff-files", *CHANGED)}
            return changed | dict.fromkeys([*new, *self._submodule_edits(git)])

    def tree(self, only: Sequence[str] = ()) -> str:
        """The start with the agent's changes, or with those to the paths in `only`."""
        with self.git.scratch_index(self.index) as git:
            if not only and (edits := list(filter(self._counts, self._submodule_edits(git)))):
                raise CannotCarry(
                    f"A change cannot hold what was done inside a submodule: {', '.join(edits[:10])}. "
                    "Undo that, and say in your result what the submodule needs."
                )
            changed = git.names("diff-files", *CHANGED)
            new = git.names("ls-files", "--others", "--exclude-standard", *PRODUCTS)
            names = [name for name in (*changed, *new) if self._counts(name) and (not only or _under(name, only))]
            self._refuse_nested([name.rstrip("/") for name in names if name.endswith("/")])
            given = "".join(f"{name.rstrip('/')}\0" for name in names)
            git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", given=given)
            return git("write-tree")

    def _counts(self, name: str) -> bool:
        if digest := self.overlooked.get(name):
            return digest != self._digest(name)
        path = PurePosixPath(name)
        return not any(self.overlooked.get(str(each), "") is None for each in (path, *path.parents))

    def _digest(self, name: str) -> str:
        file = self.git.folder / name
        if file.parent.resolve() != file.parent or not os.path.lexists(file):
            return "no file"
        if file.is_symlink():
            return f"a link to {file.readlink()}"
        return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else "no file"

    def _submodule_edits(self, git: Git) -> list[str]:
        return [
            edit
            for path in dict.fromkeys([*submodules_of(git), *self.modules])
            for edit in submodule_edits(git, path, self.modules.get(path), PRODUCTS)
        ]

    def _refuse_nested(self, repositories: list[str]) -> None:
        """Git would record only the commit of such a folder, and none of its files."""
        for path in repositories:
            if f" {path}\n" not in f"{self.git.maybe('config', '--file', '.gitmodules', '--get-regexp', 'path$')}\n":
                raise CannotCarry(f"{path} is a git repository of its own. Remove {path}/.git to keep its files.")


def _under(name: str, paths: Sequence[str]) -> bool:
    return any(PurePosixPath(name).is_relative_to(path) for path in paths)


# The name of the sandbox's own folder, beside the worktree.
SCRATCH = "sandbox"
PREFIX = "hivecenter-work-"
Result = TypeVar("Result")


@dataclass(frozen=True)
class Worktree:
    """Its `.git` is a repository of its own, for commands. The worker's git never looks at that one."""

    repository: Repository
    folder: Path
    # The worker's own git in this folder, with the user's settings and none that a command could write.
    git: Git
    start: str
    in_use: FileLock
    # The user's name and address, as the text of a git settings file.
    identity: str
    # For each repository that commands see: its list of alternates, and the user's object stores that it names.
    borrowed: dict[Path, list[Path]] = field(default_factory=dict)
    # The worker's git for each submodule that was filled, by its path.
    modules: dict[str, Git] = field(default_factory=dict)
    # What was copied in or made by the set-up, and so is not part of the change.
    overlooked: dict[str, str | None] = field(default_factory=dict)

    @classmethod
    def add(cls, repository: Repository, commit: str) -> "Worktree":
        holder = Path(tempfile.mkdtemp(prefix=PREFIX)).resolve()
        folder, in_use = holder / "files", _lock(holder)
        in_use.acquire()
        try:
            with repository.lock():
                repository.git("worktree", "add", "--detach", "--no-checkout", str(folder), commit)
            git_dir = folder / (folder / ".git").read_text().removeprefix("gitdir: ").removesuffix("\n")
            settings = git_folders.settings(repository.git)
            git = git_folders.trusted(repository.git, settings, repository.common, git_dir.resolve(), folder)
            worktree = cls(repository, folder, git, commit, in_use, git_folders.identity(settings))
            git("reset", "--quiet", "--hard")
            _keep_times(git, repository.root)
            shutil.copy2(git_dir / "index", holder / "index")
            (folder / ".git").unlink()
            worktree.borrowed.update(git_folders.lend(git, settings, repository.common))
            if (folder / ".gitmodules").exists():
                worktree._fill(git, _users_checkouts(repository))
        except (HiveError, OSError):
            _remove(repository, folder)
            raise
        return worktree

    def bring(self, patterns: Sequence[str], but: Sequence[Path] = ()) -> list[Path]:
        """Copies the checkout's files that match, except those in the folders `but`. Returns all that match."""
        found = [source for pattern in patterns for source in sorted(self.repository.root.glob(pattern.rstrip("/")))]
        for source in (source for source in found if not any(map(source.is_relative_to, but))):
            self.copy_in(source, follow=True)
        return found

    def copy_in(self, source: Path, *, follow: bool = False) -> None:
        """Copies a file or folder of the user's checkout. It replaces no file of the commit."""
        name = source.relative_to(self.repository.root)
        if (target := self.folder / name).is_dir() and target.resolve() == target and source.is_dir():
            for child in source.iterdir() if follow and source.name != ".git" else ():
                self.copy_in(child, follow=True)
        elif self.has_room_for(source):
            target.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):  # The user may have deleted it since it was listed.
                if follow and source.is_dir():
                    shutil.copytree(source, target, symlinks=True)
                else:
                    shutil.copy2(source, target, follow_symlinks=follow)
            self.overlooked[name.as_posix()] = None

    def has_room_for(self, path: Path) -> bool:
        """Whether the worktree has nothing at the place of a checkout's file, and no link or file on the way there."""
        target = self.folder / path.relative_to(self.repository.root)
        nearest = next(each for each in (target, *target.parents) if os.path.lexists(each))
        return nearest != target and nearest.is_dir() and nearest.resolve() == nearest and path.name != ".git"

    def stand_in(self, path: Path, link_to: Path | None) -> None:
        """Keeps the place of a checkout's file out of the diff, for a mount or, where there are none, for a link."""
        name = path.relative_to(self.repository.root)
        self.overlooked[name.as_posix()] = None
        if link_to:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).symlink_to(link_to)

    def take_files_of(self, commit: str) -> None:
        """They count as the agent's own edits."""
        self.git("restore", "--source", commit, "--worktree", "--", ".")

    def overlook_changes(self) -> None:
        self.overlooked.update(self._snapshots().changes())

    def diff(self, only: Sequence[str] = ()) -> str:
        """What the agent changed, whether or not it committed it. Ignored files and build products are left out."""
        return self.repository.diff(self.start, self._snapshots().tree(only))

    def remove(self) -> None:
        _remove(self.repository, self.folder)
        self.in_use.release()

    def _snapshots(self) -> Snapshots:
        return Snapshots(self.git, self.start, self.folder.with_name("index"), self.overlooked, self.modules)

    def _fill(self, parent: Git, checkouts: list[Path]) -> None:
        """A submodule that none of the user's checkouts has stays empty, as it is for them."""
        for path, commit in submodules_of(parent).items():
            if sources := submodule_copies(path, checkouts):
                git_dir = self.folder.with_name("modules") / str(len(self.modules))
                git = fill_submodules(parent.folder / path, commit, sources[0], git_dir)
                self.modules[git.folder.relative_to(self.folder).as_posix()] = git
                self.borrowed.update(git_folders.lend(git, git_folders.settings(git), git_dir))
                if (git.folder / ".gitmodules").exists():
                    self._fill(git, sources)


@asynccontextmanager
async def checked_out(repository: Repository, commit: str) -> AsyncIterator[Worktree]:
    made: list[Worktree] = []
    try:
        await to_the_end(lambda: made.append(Worktree.add(repository, commit)))
        yield made[0]
    finally:
        for worktree in made:
            await to_the_end(worktree.remove)


def remove_abandoned(repository: Repository) -> None:
    """Removes the worktrees of a worker that was killed."""
    for folder in filter(_is_ours, repository.checkouts()):
        with suppress(Timeout, PermissionError), _lock(folder.parent):
            _remove(repository, folder)


def _keep_times(git: Git, checkout: Path) -> None:
    """Files at the top that equal the user's get their times, or `make` would take a manifest for new and reinstall."""
    kept = False
    for file in git.folder.iterdir():
        with suppress(OSError):
            if not file.is_symlink() and filecmp.cmp(file, checkout / file.name, shallow=False):
                os.utime(file, ns=((times := (checkout / file.name).stat()).st_atime_ns, times.st_mtime_ns))
                kept = True
    if kept:
        git("update-index", "-q", "--ignore-submodules", "--refresh")


async def to_the_end(work: Callable[[], Result]) -> Result:
    """A thread cannot be cancelled, so a cancelled task waits for it."""
    task = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        return await asyncio.shield(task)
    finally:
        await asyncio.wait([task])


def _is_ours(folder: Path) -> bool:
    return folder.name == "files" and folder.parent.name.startswith(PREFIX)


def _users_checkouts(repository: Repository) -> list[Path]:
    return [repository.root, *(folder for folder in repository.checkouts() if not _is_ours(folder))]


def _lock(holder: Path) -> FileLock:
    return FileLock(holder / "in-use", timeout=0, thread_local=False)


def _remove(repository: Repository, folder: Path) -> None:
    # The files go first: git refuses to remove a worktree that is damaged, but not one that is gone.
    remove_tree(folder)
    with suppress(HiveError, OSError), repository.lock():  # What git still lists goes at the next start.
        repository.git.maybe("worktree", "remove", "--force", "--force", str(folder))
    release_memory(folder.with_name(SCRATCH))
    remove_tree(folder.parent)
