"""The base that a run starts from once pull requests have been merged. The user's own branch is never moved."""

from asyncio import to_thread
from collections.abc import Sequence

from hivecenter.git import GitFailed
from hivecenter.text import one_line
from hivecenter.worker.checkout.repository import Repository
from hivecenter.worker.checkout.worktrees import checked_out
from hivecenter.worker.merge.remotes import Remotes
from hivecenter.worker.rests import Rest
from hivecenter_client.errors import HiveError


def _ref(base: str) -> str:
    """It is where the remote's base was last seen."""
    return f"refs/hivecenter-pulled/{base}"


def fetch(remotes: Remotes) -> None:
    if theirs := remotes.fetch(remotes.target, remotes.base_there):
        remotes.git.maybe("update-ref", _ref(remotes.base), theirs)


async def holding(repository: Repository, merges: Sequence[str]) -> str:
    """The base's tip or, while that lacks one of these commits, the remote's with any local commits merged in."""
    git, tip = repository.git, await to_thread(repository.tip)
    if not (theirs := await to_thread(_ahead, repository, tip, merges)):
        return tip
    if await to_thread(git.contains, theirs, tip):
        return theirs
    async with checked_out(repository, tip) as worktree:
        try:
            await to_thread(worktree.git, "merge", "--no-verify-signatures", "--no-commit", "--no-ff", theirs)
        except GitFailed as error:
            raise HiveError(
                f"{repository.base} lacks a pull request that was merged, and its own commits conflict with the "
                f"remote's. Pull it, and start again. Git says: {one_line(str(error), 500)}"
            ) from error
        tree = await to_thread(worktree.git, "write-tree")
    both = await to_thread(git, "commit-tree", "--no-gpg-sign", "-p", tip, "-p", theirs, "-m", "Pull the base", tree)
    # No branch of the user's will ever hold this commit, and the run needs it after its own branch is deleted.
    await to_thread(git, "update-ref", f"refs/hivecenter-bases/{both}", both)
    return both


def _ahead(repository: Repository, tip: str, merges: Sequence[str]) -> str | None:
    git, seen = repository.git, _ref(repository.base)
    if not (lacking := [commit for commit in merges if not git.contains(tip, commit)]):
        return None
    try:
        fetch(Remotes(git, repository.base))
    except HiveError as error:
        if not all(git.contains(seen, commit) for commit in lacking):
            cause = one_line(str(error), 500)
            raise Rest(f"{repository.base} lacks a pull request that was merged. Pull it. {cause}") from error
    return git.commit_at(seen) if any(git.contains(seen, commit) for commit in lacking) else None


def require_pulled(repository: Repository, base: str, tip: str, start: str) -> None:
    """A change that was written on the remote's base may need what the local one lacks."""
    shared = repository.git.maybe("merge-base", start, _ref(base))
    if shared and not repository.git.contains(tip, shared):
        raise HiveError(f"It builds on a pull request that {base} here lacks. Pull, and merge again.")
