"""The git checkout around a folder. It is found without running git, since a hook has no time for that."""

import os
from pathlib import Path


def root(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), None)  # noqa: PTH110


def git_folder(checkout: Path) -> Path:
    """The one that all the worktrees of a repository share."""
    folder = checkout / ".git"
    for pointer in ("", "commondir"):
        if (file := folder / pointer).is_file():
            folder = file.parent / os.fsdecode(file.read_bytes()).removeprefix("gitdir: ").rstrip("\r\n")
    return folder.resolve()


def main(checkout: Path) -> Path:
    """The checkout that a linked worktree belongs to. A bare repository has none, so each worktree stands alone."""
    shared = git_folder(checkout)
    return shared.parent if shared.name == ".git" else checkout
