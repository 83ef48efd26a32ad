"""Changes to a parsed settings file, each of which can be taken back without disturbing what the user added since."""

from collections.abc import MutableMapping
from dataclasses import dataclass
from typing import Any

from hivecenter.rest import CONNECTION

Settings = MutableMapping[str, Any]


@dataclass(frozen=True)
class Entry:
    """One named entry of a table. An entry that it displaced comes back."""

    table: str
    name: str
    value: dict[str, Any]

    def apply(self, settings: Settings) -> None:
        _part(settings, self.table, {})[self.name] = self.value

    def revert(self, settings: Settings, original: Settings) -> None:
        table = _part(settings, self.table, {})
        if self.name in original.get(self.table, {}):
            table[self.name] = original[self.table][self.name]
        else:
            table.pop(self.name, None)
        _prune(settings, self.table, original)


@dataclass(frozen=True)
class Member:
    """One word in a list."""

    key: str
    word: str

    def apply(self, settings: Settings) -> None:
        if self.word not in (words := _part(settings, self.key, [])):
            words.append(self.word)

    def revert(self, settings: Settings, original: Settings) -> None:
        if self.word in (words := _part(settings, self.key, [])) and self.word not in original.get(self.key, []):
            words.remove(self.word)
        _prune(settings, self.key, original)


@dataclass(frozen=True)
class Hook:
    """One command hook, in the shape that Claude Code and Codex share. It replaces that of an earlier `connect`."""

    event: str
    matcher: str | None
    handler: dict[str, Any]

    def apply(self, settings: Settings) -> None:
        groups = self._groups(settings)
        if not any(self.handler in _part(group, "hooks", []) for group in groups):
            self._remove(groups)
            groups.append(({"matcher": self.matcher} if self.matcher else {}) | {"hooks": [self.handler]})

    def revert(self, settings: Settings, original: Settings) -> None:
        self._remove(self._groups(settings))
        _prune(settings["hooks"], self.event, original.get("hooks", {}))
        _prune(settings, "hooks", original)

    def _groups(self, settings: Settings) -> list[Settings]:
        return _part(_part(settings, "hooks", {}), self.event, [])

    def _remove(self, groups: list[Settings]) -> None:
        for group in list(groups):
            handlers = _part(group, "hooks", [])
            others = [each for each in handlers if not str(each.get("command")).startswith(f"{CONNECTION}=")]
            group["hooks"] = others
            if handlers and not others:
                groups.remove(group)


Edit = Entry | Member | Hook


def _part(settings: Settings, key: str, empty: Any) -> Any:
    part = settings.setdefault(key, empty)
    if not isinstance(part, MutableMapping if empty == {} else list):
        raise ValueError(f"`{key}` must be {'an object' if empty == {} else 'a list'}")
    return settings[key]


def _prune(settings: Settings, key: str, original: Settings) -> None:
    if not settings[key] and key not in original:
        del settings[key]
