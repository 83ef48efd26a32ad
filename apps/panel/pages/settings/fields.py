"""The forms of the Settings page as data: each field shows a value of the hive, and reads it back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import reduce
from typing import Any

from apps.core.errors import BadInput
from apps.hives.models import Hive
from apps.hives.schemas import HiveChanges, HiveOut
from apps.hives.vocabulary import Kind, QueenType, Secrets, Strategy, Topology
from apps.panel import forms
from hivecenter.durations import spell


class Style(StrEnum):
    TEXT = auto()
    PROSE = auto()
    NUMBER = auto()
    DURATION = auto()
    LIFETIME = auto()
    CHOICE = auto()
    MODEL = auto()
    ZONE = auto()
    FLAG = auto()


MEANS_NONE = {Style.LIFETIME: (forms.FOR_GOOD, "forever", "for ever"), Style.MODEL: ("",), Style.PROSE: ("",)}


@dataclass(frozen=True)
class Setting:
    # Where it is in the hive's JSON, with dots.
    path: str
    label: str
    style: Style = Style.NUMBER
    choices: Sequence[str] = ()
    # The palette finds it by its label, by its path and by these.
    words: str = ""

    def show(self, hive: Mapping[str, Any]) -> str | bool:
        value: Any = reduce(lambda within, name: within[name], self.path.split("."), hive)
        if value is None:
            return forms.FOR_GOOD if self.style == Style.LIFETIME else ""
        if self.style in (Style.DURATION, Style.LIFETIME):
            return spell(value)
        return f"{value:,.13g}" if self.style == Style.NUMBER else value

    def read(self, text: str | bool) -> Any:
        if isinstance(text, bool) or self.style == Style.FLAG:
            return bool(text)
        text = text.replace("\r\n", "\n").strip()
        if text.lower() in MEANS_NONE.get(self.style, ()):
            return None
        if not text:
            raise BadInput("invalid_input", f"{self.label}: must not be blank.")
        if self.style in (Style.DURATION, Style.LIFETIME):
            return forms.seconds(text, self.label)
        return forms.number(text) if self.style == Style.NUMBER else text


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
            Setting("name", "Name", Style.TEXT, words="rename the title"),
            Setting("max_agents", "Most workers"),
            Setting("topology", "Who sees a worker's entries", Style.CHOICE, list(Topology)),
            Setting("strategy", "How votes are counted", Style.CHOICE, list(Strategy)),
            Setting("queen_type", "How the queen plans", Style.CHOICE, list(QueenType)),
            Setting("policy.time_zone", "Time zone", Style.ZONE, words="timezone"),
            Setting("policy.model", "Model for summaries and answers", Style.MODEL),
        ),
    ),
    "budget": Form(
        "Daily budget",
        "Reaching either pauses the runs. A day ends at midnight UTC.",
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
            Setting("policy.consolidate_above", "Stale entries that start a consolidation"),
            Setting("policy.consolidate_min", "Fewest entries to consolidate"),
            Setting("policy.purge_after_seconds", "Keep expired entries for", Style.DURATION),
            Setting("policy.keep_events_seconds", "Keep the timeline for", Style.DURATION),
            Setting("policy.secrets", "Secrets in what agents write", Style.CHOICE, list(Secrets)),
        ),
    ),
    "lifetimes": Form(
        "How long entries live",
        f"Such as 30 min, 4 h, 7 d or “{forms.FOR_GOOD}”.",
        tuple(Setting(f"policy.ttl_seconds.{kind}", kind.capitalize(), Style.LIFETIME) for kind in Kind),
    ),
    "runs": Form(
        "Runs",
        "",
        (
            Setting("policy.lease_seconds", "A step's lease, without a heartbeat", Style.DURATION),
            Setting("policy.max_active_items", "Backlog items that run at once"),
            Setting("policy.small_change_lines", "Most changed lines for a single reviewer"),
            Setting("policy.small_change_files", "Most changed files for a single reviewer"),
            Setting("policy.pull_request_rounds", "Most fix rounds for a pull request"),
            Setting("policy.violations_block", "A confirmed correctness violation blocks a change", Style.FLAG),
        ),
    ),
    "councils": Form(
        "Councils",
        "Left blank, the built-in rules of debate apply.",
        (Setting("policy.council_protocol", "Rules of debate, for every seat's prompt", Style.PROSE),),
    ),
}
SETTINGS = {setting.path: setting for form in FORMS.values() for setting in form.settings}


def shown(hive: Hive) -> dict[str, str | bool]:
    """Each setting's value as its form shows it, by its path."""
    values = HiveOut.model_validate(hive).model_dump(mode="json")
    return {path: setting.show(values) for path, setting in SETTINGS.items()}


def changes(posted: Mapping[str, Any]) -> HiveChanges:
    nested: dict[str, Any] = {}
    for path in (path for path in SETTINGS if path in posted):
        *parents, name = path.split(".")
        within = reduce(lambda outer, parent: outer.setdefault(parent, {}), parents, nested)
        within[name] = SETTINGS[path].read(posted[path])
    return HiveChanges.model_validate(nested)
