"""What is sent to learn a file of notes, and what comes back."""

from datetime import datetime
from typing import Annotated

from pydantic import BeforeValidator, Field, StringConstraints

from apps.core.fields import Input, Output, at_most, storable
from apps.hives.vocabulary import Word
from apps.memory.schemas import Moment

MAX_CHARACTERS = 2**20
MAX_MARKS, MAX_MISSING = 100, 2000
Name = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=1000, pattern=r"^[^\x00-\x1f\x7f]+$"),
    BeforeValidator(storable),
]


class OriginIn(Input):
    name: Annotated[Name, Field(description="What the sources of its files start with.")]
    marks: list[Name] = Field(max_length=MAX_MARKS, description="What its clones are recognised by.")


class Lines(Input):
    count: int = Field(ge=1, le=MAX_CHARACTERS, description="How many lines in a row.")
    changed_at: Moment


class LearnIn(Input):
    verbatim = ("source", "text", "missing")

    source: Annotated[Name, Field(description="Names the file for good, such as shop/docs/deploying.md.")]
    text: Annotated[
        str,
        BeforeValidator(storable),
        BeforeValidator(at_most(MAX_CHARACTERS, "characters")),
        Field(description="All of the file. An empty text retires what was learned from it."),
    ]
    modified_at: Moment | None = Field(None, description="When the file last changed. It dates what has no other date.")
    history: list[Lines] = Field(
        [], description="When the lines last changed, from the first on, as `git blame` tells."
    )
    missing: list[Name] = Field(
        [],
        max_length=MAX_MISSING,
        description="Sources whose files are gone. If this file is new and is one of them, it takes over the entries.",
    )
    repository: OriginIn | None = Field(None, description="The one that holds the file. It keeps that name.")
    dry_run: bool = False


class SectionOutcome(Word):
    ADDED = "added"
    UPDATED = "updated"
    UNCHANGED = "unchanged"
    RETIRED = "retired"
    SKIPPED = "skipped"


class SectionOut(Output):
    title: str
    outcome: SectionOutcome
    entry: str | None = Field(None, description="The entry's label. A preview has none for what it would write.")
    note: str | None = Field(None, description="Why it was skipped, or that a secret in it was masked.")

    def skip(self, why: str) -> None:
        self.outcome, self.note = SectionOutcome.SKIPPED, why


class Learned(Output):
    source: str
    dry_run: bool
    sections: list[SectionOut]
    counts: dict[SectionOutcome, int]
    moved_from: str | None = Field(description="The source whose entries this one took over.")
    recognised: int = Field(description="How many of the source's earlier entries the text still holds, word for word.")


class Source(Output):
    source: str
    entries: int
    learned_at: datetime


class OriginOut(Output):
    name: str
    marks: list[str]


class Sources(Output):
    items: list[Source]
    repositories: list[OriginOut]
