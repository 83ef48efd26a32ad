"""A hive's policy and an agent's write policy. Only departures from these defaults are stored."""

import re
from typing import Annotated, Any

from pathspec import GitIgnoreSpec
from pydantic import Field, field_validator

from apps.core.fields import Amount, Content, Count, Input, Label, Line, Positive, Prose, Seconds, Several, TimeZone
from apps.hives.vocabulary import Kind, Secrets
from hivecenter.durations import HOUR, MINUTE

LIFETIMES: dict[Kind, float | None] = dict.fromkeys(Kind) | {
    Kind.TASK: 30 * MINUTE,
    Kind.CONTEXT: HOUR,
    Kind.SIGNAL: HOUR,
    Kind.METRIC: HOUR,
    Kind.QUESTION: 2 * HOUR,
    Kind.ERROR: 24 * HOUR,
}


class Policy(Input):
    ttl_seconds: dict[Kind, Seconds | None] = Field(LIFETIMES, description="By kind; null is for good.")
    max_pinned: Count = Field(50, description="How many entries may be pinned.")
    max_auto_pins_per_agent: Count = Field(
        10, description="How many of one agent's entries may be pinned automatically."
    )
    stale_after_seconds: Amount = Field(
        4 * HOUR, description="The age at which a short-lived entry may be consolidated."
    )
    consolidate_every_seconds: Seconds = Field(30 * MINUTE, description="The time between consolidations.")
    consolidate_above: Count = Field(
        20, description="With more stale entries than this, a consolidation starts at once."
    )
    consolidate_min: Count = Field(5, description="With fewer stale entries than this, a consolidation does nothing.")
    purge_after_seconds: Seconds = Field(
        30 * 24 * HOUR, description="How long expired entries are kept, unless something cites them."
    )
    keep_events_seconds: Seconds = Field(90 * 24 * HOUR, description="How long events are kept.")
    confirmations_required: Count = Field(
        0, description="How many agents must confirm a worker's fact before it counts."
    )
    lease_seconds: Seconds = Field(60, description="How long an agent keeps a step without a heartbeat.")
    model: Label | None = Field(
        None, description="The model that writes summaries, answers questions and finds conflicts."
    )
    daily_tokens: Count = Field(10_000_000, description="Once this is reached, no model call starts on that UTC day.")
    daily_usd: Amount = Field(50, description="Once this is reached, no model call starts on that UTC day.")
    trigger_paths: dict[Line, Several[Label] | None] = Field({}, description="Glob to dimensions; null removes one.")
    personas: dict[Label, Content | None] = Field({}, description="For councils: name to method; null removes one.")
    council_protocol: Content | None = Field(None, description="Replaces the built-in rules of debate.")
    violations_block: bool = Field(True, description="A confirmed correctness violation blocks a change.")
    time_zone: TimeZone = Field("UTC", description="For dates in queries, schedules and reports.")
    secrets: Secrets = Field(Secrets.WITHHOLD, description="What happens to an entry that holds a credential.")
    small_change_lines: Count = Field(200, description="A change of more lines gets the full review.")
    small_change_files: Count = Field(5, description="A change of more files gets the full review.")
    pull_request_rounds: Count = Field(3, description="How many fix rounds a pull request's feedback may start.")
    max_active_items: Positive = Field(3, description="How many backlog items may run at once.")

    @field_validator("trigger_paths")
    @classmethod
    def _usable_globs(cls, paths: dict[str, list[str] | None]) -> dict[str, list[str] | None]:
        for glob in paths:
            try:
                patterns = GitIgnoreSpec.from_lines([glob]).patterns
            except re.error as error:
                raise ValueError(f"{glob!r} is not a glob: {error.msg}") from None
            if not any(pattern.include for pattern in patterns):
                raise ValueError(f"{glob!r} would match nothing; write globs as in .gitignore, without “!” or “#”")
        return paths

    def merged(self, changes: "Policy") -> "Policy":
        given = changes.model_dump(exclude_unset=True)
        paths = self.trigger_paths | given.get("trigger_paths", {})
        personas = self.personas | given.get("personas", {})
        return self.model_copy(
            update=given
            | {
                "ttl_seconds": self.ttl_seconds | given.get("ttl_seconds", {}),
                "trigger_paths": {glob: dimensions for glob, dimensions in paths.items() if dimensions},
                "personas": {name: method for name, method in personas.items() if method},
            }
        )

    def departures(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)


class WritePolicy(Input):
    kinds: Annotated[Several[Kind], Field(min_length=1)] = Field(
        [kind for kind in Kind if kind != Kind.SYSTEM],
        description="The kinds of entry that it may write. A queen's default has them all.",
    )
    max_entries_per_session: Positive = Field(
        20, description="New entries under one session label or, without one, in any hour."
    )
    writes_on: Prose | Several[Line] | None = Field(
        None, description="Advice on when to write, which its briefing shows."
    )
    entry_format: Prose | None = Field(None, description="Advice on how to write, which its briefing shows.")
    reads_every_seconds: Seconds | None = Field(
        None, description="How often it reads memory. The spec warns if consolidation is rarer."
    )

    @field_validator("kinds", mode="before")
    @classmethod
    def _no_wildcard(cls, kinds: Any) -> Any:
        if kinds == "*" or (isinstance(kinds, list) and "*" in kinds):
            raise ValueError("a wildcard is not allowed; list the kinds, or leave the field out for the default")
        return kinds

    @property
    def occasions(self) -> str | None:
        return "; ".join(self.writes_on) if isinstance(self.writes_on, list) else self.writes_on
