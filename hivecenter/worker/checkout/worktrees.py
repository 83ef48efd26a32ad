"""A throwaway git worktree for each step."""

import shutil
import tempfile
from asyncio import to_thread
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from hivecenter.worker.checkout.repository import Repository
from hivecenter.worker.git import GitFailed, git

PREFIX = "hivecenter-work-"


@dataclass(frozen=True)
class Worktree:
    repository: Repository
    folder: Path
    # Found at the start, because the agent can change the file that points to it.
    git_dir: str
    start: str
    in_use: FileLock

    @classmethod
    def add(cls, repository: Repository, commit: str) -> "Worktree":
        holder = Path(tempfile.mkdtemp(prefix=PREFIX)).resolve()
        folder, in_use = holder / "files", _lock(holder)
        in_use.acquire()
        try:
            with repository.lock():
                git(repository.root, "worktree", "add", "--detach", str(folder), commit)
        except GitFailed:
            shutil.rmtree(holder)
            raise
        return cls(repository, folder, git(folder, "rev-parse", "--absolute-git-dir"), commit, in_use)

    def diff(self) -> str:
        """Everything that differs from the start and is not ignored, whether or not the agent committed it."""
        here = {"GIT_DIR": self.git_dir, "GIT_WORK_TREE": str(self.folder)}
        git(self.folder, "add", "--all", env=here)
        return self.repository.diff(self.start, git(self.folder, "write-tree", env=here))

    def remove(self) -> None:
        _remove(self.repository, self.folder)
        self.in_use.release()


@asynccontextmanager
async def checked_out(repository: Repository, commit: str) -> AsyncIterator[Worktree]:
    worktree = await to_thread(Worktree.add, repository, commit)
    try:
        yield worktree
    finally:
        await to_thread(worktree.remove)


def remove_abandoned(repository: Repository) -> None:
    """Those of a worker that was killed."""
    with repository.lock():
        lines = git(repository.root, "worktree", "list", "--porcelain").splitlines()
    for folder in (Path(line.removeprefix("worktree ")) for line in lines if line.startswith("worktree ")):
        if folder.name == "files" and folder.parent.name.startswith(PREFIX):
            with suppress(Timeout, PermissionError), _lock(folder.parent):
                _remove(repository, folder)


def _lock(holder: Path) -> FileLock:
    return FileLock(holder / "in-use", timeout=0, thread_local=False)


def _remove(repository: Repository, folder: Path) -> None:
    # The files go first: git refuses to remove a worktree that is damaged, but not one that is gone.
    shutil.rmtree(folder, ignore_errors=True)
    with repository.lock(), suppress(GitFailed):
        git(repository.root, "worktree", "remove", "--force", "--force", str(folder))
    shutil.rmtree(folder.parent, ignore_errors=True)
