"""The forms of the Settings page as data: each field shows a value of the hive, and reads it back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import reduce
from typing import Any

from apps.hives.durations import spell
from apps.hives.errors import BadInput
from apps.hives.models import Hive
from apps.hives.schemas import HiveChanges, HiveOut
from apps.hives.vocabulary import Kind, QueenType, Strategy, Topology
from apps.panel import typed


class Style(StrEnum):
    TEXT = auto()
    PROSE = auto()
    NUMBER = auto()
    DURATION = auto()
    LIFETIME = auto()
    CHOICE = auto()
    MODEL = auto()


@dataclass(frozen=True)
class Setting:
    # Where it is in the hive's JSON, with dots.
    path: str
    label: str
    style: Style = Style.NUMBER
    choices: Sequence[str] = ()

    def show(self, hive: Mapping[str, Any]) -> str:
        value: Any = reduce(lambda within, name: within[name], self.path.split("."), hive)
        if value is None:
            return typed.FOR_GOOD if self.style == Style.LIFETIME else ""
        if self.style in (Style.DURATION, Style.LIFETIME):
            return spell(value)
        return f"{value:,.13g}" if self.style == Style.NUMBER else value

    def read(self, text: str) -> Any:
        if (self.style, text.lower()) in ((Style.LIFETIME, typed.FOR_GOOD), (Style.MODEL, ""), (Style.PROSE, "")):
            return None
        if not text:
            raise BadInput("invalid_input", f"{self.label}: must not be blank.")
        if self.style in (Style.DURATION, Style.LIFETIME):
            return typed.seconds(text, self.label)
        return typed.number(text) if self.style == Style.NUMBER else text


@dataclass(frozen=True)
class Form:
    title: str
    hint: str
    settings: tuple[Setting, ...]


FORMS = {
    "hive": Form(
        "This hive",
        "",
        (
            Setting("name", "Name", Style.TEXT),
            Setting("max_agents", "Most workers"),
            Setting("topology", "Who sees a worker's entries", Style.CHOICE, list(Topology)),
            Setting("strategy", "How votes are counted", Style.CHOICE, list(Strategy)),
            Setting("queen_type", "How the queen plans", Style.CHOICE, list(QueenType)),
            Setting("policy.lease_seconds", "A step's lease", Style.DURATION),
            Setting("policy.model", "Model for summaries and answers", Style.MODEL),
        ),
    ),
    "budget": Form(
        "Daily budget",
        "Reaching either pauses the runs, and tells you.",
        (Setting("policy.daily_usd", "USD a day"), Setting("policy.daily_tokens", "Tokens a day")),
    ),
    "memory": Form(
        "Memory",
        "",
        (
            Setting("policy.max_pinned", "Most pins"),
            Setting("policy.max_auto_pins_per_agent", "Automatic pins for each agent"),
            Setting("policy.confirmations_required", "Confirmations that a worker's fact needs"),
            Setting("policy.stale_after_seconds", "Stale after", Style.DURATION),
            Setting("policy.consolidate_every_seconds", "Consolidate every", Style.DURATION),
            Setting("policy.consolidate_above", "Consolidate at once above"),
            Setting("policy.consolidate_min", "Fewest entries to consolidate"),
            Setting("policy.purge_after_seconds", "Keep expired entries for", Style.DURATION),
        ),
    ),
    "lifetimes": Form(
        "How long entries live",
        f"Such as 30 min, 4 h, 7 d or “{typed.FOR_GOOD}”.",
        tuple(Setting(f"policy.ttl_seconds.{kind}", kind.capitalize(), Style.LIFETIME) for kind in Kind),
    ),
    "councils": Form(
        "Councils",
        "Left blank, the built-in rules of debate apply.",
        (Setting("policy.council_protocol", "Rules of debate, for every seat's prompt", Style.PROSE),),
    ),
}
SETTINGS = {setting.path: setting for form in FORMS.values() for setting in form.settings}


def filled_in(hive: Hive) -> list[tuple[str, Form, list[tuple[Setting, str]]]]:
    values = HiveOut.model_validate(hive).model_dump(mode="json")
    return [(name, form, [(each, each.show(values)) for each in form.settings]) for name, form in FORMS.items()]


def changes(posted: Mapping[str, Any]) -> HiveChanges:
    nested: dict[str, Any] = {}
    for path in (path for path in SETTINGS if path in posted):
        *parents, name = path.split(".")
        within = reduce(lambda outer, parent: outer.setdefault(parent, {}), parents, nested)
        within[name] = SETTINGS[path].read(posted[path].replace("\r\n", "\n").strip())
    return HiveChanges.model_validate(nested)
