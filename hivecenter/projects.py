"""A repository's name, found without running git, since a hook has no time for that."""

from contextlib import suppress
from pathlib import Path

from hivecenter_client import checkouts

root = checkouts.root


def given_name(repository: Path) -> str | None:
    if (config := repository / "hivecenter.toml").is_file():
        import tomllib

        with suppress(OSError, ValueError):
            if isinstance(given := tomllib.loads(config.read_text("utf-8-sig")).get("name"), str):
                return given.strip()
    return None


def name(repository: Path) -> str:
    """The one in `hivecenter.toml`, or else its folder's. A linked worktree has that of its main checkout."""
    return given_name(repository) or checkouts.main(repository).name
