"""Merge edits into a program's settings file, and take them out again. Texts go in and out; None is no file."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import tomlkit

from hivecenter.connecting.edits import Edit, Settings
from hivecenter.errors import CommandFailed

BOM = "\ufeff"


@dataclass(frozen=True)
class SettingsFile:
    name: str
    edits: Sequence[Edit]

    def merged(self, text: str | None) -> str:
        def apply(settings: Settings) -> None:
            for edit in self.edits:
                edit.apply(settings)

        return self._changed(text or "", apply)

    def unmerged(self, text: str, original: str | None) -> str | None:
        def revert(settings: Settings) -> None:
            for edit in self.edits:
                edit.revert(settings, self.parsed(original or ""))

        rest = self._changed(text, revert)
        return None if original is None and rest.strip() in ("", "{}") else rest

    def parsed(self, text: str) -> Settings:
        text = text.removeprefix(BOM)
        settings = tomlkit.parse(text) if self.name.endswith(".toml") else json.loads(text.strip() or "{}")
        if not isinstance(settings, dict):
            raise ValueError("it must hold an object")
        return settings

    def _changed(self, text: str, change: Callable[[Settings], None]) -> str:
        """In the file's own indentation and line ends."""
        try:
            settings = self.parsed(text)
            change(settings)
        except (ValueError, AttributeError, RecursionError, tomlkit.exceptions.TOMLKitError) as error:
            raise CommandFailed(f"Cannot understand {self.name}: {error}. Repair it; nothing was changed.") from error
        if settings == self.parsed(text):
            return text
        if self.name.endswith(".toml"):
            new = tomlkit.dumps(settings).replace("\r\n", "\n")
        else:
            indent = re.search(r'^([ \t]+)"', text, re.MULTILINE)
            new = json.dumps(settings, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"
        return new.replace("\n", "\r\n") if "\r\n" in text else new


@dataclass(frozen=True)
class OwnFile:
    """A file that is wholly ours."""

    name: str
    text: str

    def merged(self, text: str | None) -> str:
        return self.text

    def unmerged(self, text: str, original: str | None) -> str | None:
        return original


File = SettingsFile | OwnFile


def read(project: str, name: str) -> str | None:
    path = Path(project, name)
    try:
        return path.read_bytes().decode() if path.exists() else None
    except (OSError, UnicodeDecodeError) as error:
        raise CommandFailed(f"Cannot read {name} as UTF-8 text: {error}. Nothing was changed.") from error


def write(project: str, name: str, text: str | None) -> None:
    """In place, so that a link stays a link and the mode stays. A folder goes with its last file."""
    path = Path(project, name)
    if text is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(errors="backslashreplace"))
        return
    path.unlink(missing_ok=True)
    for folder in (Path(project, parent) for parent in Path(name).parents[:-1]):
        if folder.is_dir() and not folder.is_symlink() and not any(folder.iterdir()):
            folder.rmdir()
