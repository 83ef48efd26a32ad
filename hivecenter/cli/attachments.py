"""`--file`: texts that a run's agents get to read."""

from pathlib import Path
from typing import Annotated

import typer

from hivecenter.errors import CommandFailed

MOST_FILES, MOST_BYTES = 20, 2 * 2**20

FilesOption = Annotated[
    list[Path] | None,
    typer.Option("--file", exists=True, dir_okay=False, help="A text file for the agents to read. Repeatable."),
]


def attachments(files: list[Path] | None) -> list[dict[str, str]] | None:
    """Each goes by its own name, or by its path where two have the same name."""
    files = list(dict.fromkeys(files or ()))
    if len(files) > MOST_FILES:
        raise CommandFailed(f"--file was given {len(files)} times, and a run takes {MOST_FILES} files. Join some.")
    names, room, attached = [file.name for file in files], MOST_BYTES, []
    for file in files:
        with file.open("rb") as stream:
            content = stream.read(room + 1)
        if (room := room - len(content)) < 0:
            raise CommandFailed(f"With {file}, the files are larger than 2 MiB in all. Attach the parts that matter.")
        attached.append({"name": file.name if names.count(file.name) == 1 else str(file), "text": _text(file, content)})
    return attached or None


def _text(file: Path, content: bytes) -> str:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise CommandFailed(f"{file} is not UTF-8 text. Save it as that, or attach a text version of it.")
    if not text.strip():
        raise CommandFailed(f"{file} is empty. Leave it out.")
    return text
