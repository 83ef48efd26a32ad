"""Run git, untouched by the user's hooks and diff settings."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from hivecenter.errors import CommandFailed

# These would aim git at the checkout, wherever it runs.
LOCATORS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "apply.whitespace=nowarn", "apply.ignoreWhitespace=no")
IDENTITY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "Hivecenter"), ("EMAIL", "hivecenter@localhost"))
}


class GitFailed(CommandFailed):
    pass


def git_bytes(folder: Path, *arguments: str, given: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:

    inherited = {name: value for name, value in os.environ.items() if name not in (*LOCATORS, "GIT_DIFF_OPTS")}
    command = ["git", "-C", str(folder), *(word for setting in SETTINGS for word in ("-c", setting)), *arguments]
    try:
        # In a session of its own, Ctrl-C does not cut it off half-way.
        result = subprocess.run(
            command,
            input=given,
            capture_output=True,
            env={**inherited, **IDENTITY, "LC_ALL": "C", **(env or {})},
            start_new_session=True,
            check=False,
        )
    except FileNotFoundError as error:
        raise GitFailed("git was not found. Install it.") from error
    if result.returncode:
        raise GitFailed(" ".join(result.stderr.decode(errors="replace").split()))
    return result.stdout


def git(folder: Path, *arguments: str, given: str = "", env: Mapping[str, str] | None = None) -> str:
    return os.fsdecode(git_bytes(folder, *arguments, given=given.encode(), env=env)).removesuffix("\n")
