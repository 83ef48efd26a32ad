"""Submodules in a worktree. They are filled from the user's own copies. A change may move them but not edit them."""

from contextlib import suppress
from pathlib import Path

from hivecenter.git import Git, GitFailed

GITLINK = "160000"
FETCH_SECONDS = 300


def listed(git: Git) -> dict[str, str]:
    """The commit of each, by its path."""
    rows = (line.partition("\t") for line in git.names("ls-files", "--stage") if line.startswith(GITLINK))
    return {path: facts.split()[1] for facts, _, path in rows}


def fill(folder: Path, checkouts: list[Path]) -> None:
    """One that none of the user's checkouts has stays empty, as it is for them."""
    for path, commit in listed(Git(folder)).items():
        if sources := _copies(path, checkouts):
            git = Git(folder / path)
            git("clone", "--quiet", "--shared", "--no-checkout", "--origin=origin", "--", str(sources[0]), ".")
            if url := Git(sources[0]).maybe("remote", "get-url", "origin"):
                git("remote", "set-url", "--", "origin", url)
            if not git.commit_at(commit):
                with suppress(GitFailed):
                    git("fetch", "--quiet", "origin", commit, timeout=FETCH_SECONDS)
            if not git.commit_at(commit):
                raise GitFailed(f"The submodule {path} lacks the commit {commit[:7]}. Run `git submodule update`.")
            git("checkout", "--quiet", "--detach", commit)
            if (git.folder / ".gitmodules").exists():
                fill(git.folder, sources)


def empty(checkout: Path) -> list[str]:
    return [path for path in listed(Git(checkout)) if not _copies(path, [checkout])]


def edits(folder: Path, path: str, start: str, checkouts: list[Path], products: list[str]) -> list[str]:
    """What was done inside a submodule that a diff of the repository around it cannot hold."""
    git = Git(folder / path)
    if not (git.folder / ".git").exists():
        return [f"{path}/{file.name}" for file in git.folder.glob("*")]
    changed = git.names("diff", "--name-only", "--ignore-submodules=untracked", "HEAD")
    new = git.names("ls-files", "--others", "--exclude-standard", *products)
    head = git("rev-parse", "HEAD")
    known = head == start or any(Git(copy).commit_at(head) for copy in _copies(path, checkouts))
    unpublished = not known and git("rev-list", "--max-count=1", head, "--not", "--remotes")
    return [f"{path}/{name}" for name in (*changed, *new)] + ([f"a new commit in {path}"] if unpublished else [])


def _copies(path: str, checkouts: list[Path]) -> list[Path]:
    return [checkout / path for checkout in checkouts if (checkout / path / ".git").exists()]
