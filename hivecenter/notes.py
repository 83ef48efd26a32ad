"""Find the files of notes that `hivecenter learn` is asked for, and give each the name under which a hive knows it."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from hivecenter import projects
from hivecenter.errors import CommandFailed
from hivecenter.git import Git
from hivecenter.limits import MAX_BODY_BYTES

SUFFIXES = (".md", ".markdown", ".mdx", ".mdc")
# Other hidden folders are passed over.
HIDDEN_NOTES = (".claude", ".codex", ".cursor", ".gemini", ".github", ".opencode")
OTHERS_CODE = ("node_modules", "vendor", "site-packages", "venv")


@dataclass(frozen=True)
class NoteFile:
    source: str
    # It may be gone. Then it reads as empty, which retires its entries.
    path: Path

    @property
    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def read(self) -> str:
        if self.size > MAX_BODY_BYTES // 4:
            raise CommandFailed(f"It has {self.size:,} bytes, which is too large for notes. Split it.")
        try:
            return self.path.read_text("utf-8-sig") if self.size else ""
        except UnicodeDecodeError as error:
            raise CommandFailed(f"It is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error
        except OSError as error:
            raise CommandFailed(f"It cannot be read: {error.strerror}.") from error


def source_of(path: Path) -> str:
    """The repository's name and the path within it, which every clone agrees on. Otherwise the whole path."""
    repository = projects.root(path)
    name = Path(projects.name(repository), path.relative_to(repository)) if repository else path
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="replace"))


def gather(paths: Sequence[Path], known: Sequence[str]) -> list[NoteFile]:
    """Each file once, and those of the `known` sources under these paths that no longer exist."""
    files: dict[str, Path] = {}
    for given in paths:
        path = given.expanduser().resolve()
        source = source_of(path)
        found = _under(path) if path.is_dir() else [path] if path.is_file() else []
        here = {source_of(file): file for file in found}
        below = {
            each: path / each.removeprefix(source).lstrip("/") for each in known if f"{each}/".startswith(f"{source}/")
        }
        gone = {each: file for each, file in below.items() if each not in here and not file.exists()}
        if not (here or gone):
            raise CommandFailed(f"{given} holds no Markdown file." if path.is_dir() else f"There is no file {given}.")
        files |= here | gone
    return [NoteFile(source, path) for source, path in files.items()]


def _under(folder: Path) -> list[Path]:
    """Less what git ignores, unless the folder itself is ignored. A link counts as the file that it leads to."""
    files, git = list(_walk(folder)), Git(folder)
    if projects.root(folder) and git.maybe("check-ignore", "--quiet", ".") is None:
        ignored = git.maybe("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory") or ""
        left_out = {folder / name for name in ignored.split("\0") if name}
        files = [file for file in files if left_out.isdisjoint((file, *file.parents))]
    return sorted({file.resolve() for file in files if file.is_file()})


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name in HIDDEN_NOTES or not (name[0] == "." or name in OTHERS_CODE)]
        yield from (Path(parent, name) for name in names if name.lower().endswith(SUFFIXES))
