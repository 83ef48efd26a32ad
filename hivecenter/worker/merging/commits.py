"""Make the commit that a merge delivers."""

from contextlib import suppress

from hivecenter.errors import CommandFailed
from hivecenter.git import Git, GitFailed
from hivecenter.worker.checkout.repository import Repository, unmerged
from hivecenter.worker.checkout.worktrees import Worktree

SIGNING_SECONDS = 60


def citing(repository: Repository, digest: str, start: str, tip: str) -> str | None:
    """A commit since `start` whose message cites the verdict on this diff: an earlier attempt's, or the user's own."""
    return repository.git("rev-list", "--max-count=1", "--fixed-strings", f"--grep={digest}", f"{start}..{tip}") or None


def replay(worktree: Worktree, commit: str) -> tuple[str, list[str]]:
    """The tree with that commit's change on top, conflict markers included, and the paths that conflict."""
    git, conflicts = worktree.git, []
    try:
        git("cherry-pick", "--no-commit", commit)
    except GitFailed:
        if not (conflicts := unmerged(git)):
            raise
        git("add", "--update")
    tree = git("write-tree")
    # Where git cannot mark a conflict it keeps the base's file, and a writer would never see what was lost.
    changed = git.names("diff-tree", "-r", "--name-only", worktree.start, tree)
    if unmarked := [path for path in conflicts if path not in changed]:
        raise CommandFailed(
            f"The base has changed {', '.join(unmarked)} too, in a way that cannot be merged line by line. "
            "Merge the run's branch with git, or start the run again."
        )
    return tree, conflicts


def in_users_name(repository: Repository, tree: str, parent: str, message: str) -> str:
    """Signed if they sign their commits and the key is at hand. With no identity set, it is Hivecenter's."""
    git = Git(repository.root)
    signs = git.maybe("config", "--type=bool", "commit.gpgSign") == "true"
    for signing in ("--gpg-sign", "--no-gpg-sign")[not signs :]:
        with suppress(GitFailed):
            arguments = ("-c", "user.useConfigOnly=true", "commit-tree", signing, "-p", parent, tree)
            return git(*arguments, given=message, timeout=SIGNING_SECONDS)
    return repository.commit(tree, parent, message)
