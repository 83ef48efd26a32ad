"""A throwaway git worktree for each step."""

import asyncio
import shutil
import stat
import tempfile
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from hivecenter.git import Git, GitFailed
from hivecenter.worker.checkout import submodules
from hivecenter.worker.checkout.repository import Repository
from hivecenter.worker.checkout.snapshots import Snapshots

PREFIX = "hivecenter-work-"


@dataclass(frozen=True)
class Worktree:
    repository: Repository
    folder: Path
    # Found at the start, because the agent can change the file that points to it.
    git_dir: str
    start: str
    in_use: FileLock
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
            worktree = cls(repository, folder, Git(folder)("rev-parse", "--absolute-git-dir"), commit, in_use)
            worktree.git("reset", "--quiet", "--hard")
            shutil.copy2(Path(worktree.git_dir, "index"), holder / "index")
            if (folder / ".gitmodules").exists():
                submodules.fill(folder, _users_checkouts(repository))
        except GitFailed:
            _remove(repository, folder)
            raise
        return worktree

    @property
    def git(self) -> Git:
        return Git(self.folder, {**self.repository.git.env, "GIT_DIR": self.git_dir, "GIT_WORK_TREE": str(self.folder)})

    def bring(self, patterns: Sequence[str]) -> None:
        """Copies files from the user's checkout. None replaces a file of the commit, or follows a link in it."""
        root = self.repository.root
        for source in (source for pattern in patterns for source in sorted(root.glob(pattern.rstrip("/")))):
            self._copy(source, self.folder / source.relative_to(root))

    def overlook_changes(self) -> None:
        self.overlooked.update(self._snapshots().changes())

    def diff(self, only: Sequence[str] = ()) -> str:
        """What the agent changed, whether or not it committed it. Ignored files and build products are left out."""
        return self.repository.diff(self.start, self._snapshots().tree(only))

    def remove(self) -> None:
        _remove(self.repository, self.folder)
        self.in_use.release()

    def _snapshots(self) -> Snapshots:
        index, checkouts = self.folder.with_name("index"), _users_checkouts(self.repository)
        return Snapshots(self.git, self.start, index, self.overlooked, checkouts)

    def _copy(self, source: Path, target: Path) -> None:
        if target.is_symlink() or not target.resolve().is_relative_to(self.folder) or source.name == ".git":
            return
        if target.is_dir() and source.is_dir():
            for child in source.iterdir():
                self._copy(child, target / child.name)
        elif not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copytree(source, target, symlinks=True) if source.is_dir() else shutil.copy2(source, target)
            self.overlooked[target.relative_to(self.folder).as_posix()] = None


@asynccontextmanager
async def checked_out(repository: Repository, commit: str) -> AsyncIterator[Worktree]:
    made: list[Worktree] = []
    try:
        await _to_the_end(lambda: made.append(Worktree.add(repository, commit)))
        yield made[0]
    finally:
        for worktree in made:
            await _to_the_end(worktree.remove)


def remove_abandoned(repository: Repository) -> None:
    """Those of a worker that was killed."""
    for folder in filter(_is_ours, repository.checkouts()):
        with suppress(Timeout, PermissionError), _lock(folder.parent):
            _remove(repository, folder)


async def _to_the_end(work: Callable[[], None]) -> None:
    """A thread cannot be cancelled, so a task that is must wait for it."""
    task = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        await asyncio.shield(task)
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
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # Some tools, such as Go, leave read-only folders.
        for each in (each for each in folder.rglob("*") if each.is_dir() and not each.is_symlink()):
            with suppress(OSError):
                each.chmod(stat.S_IRWXU)
        shutil.rmtree(folder, ignore_errors=True)
    with repository.lock():
        repository.git.maybe("worktree", "remove", "--force", "--force", str(folder))
    shutil.rmtree(folder.parent, ignore_errors=True)
