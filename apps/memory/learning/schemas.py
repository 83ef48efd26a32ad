from datetime import datetime
from typing import Annotated

from pydantic import BeforeValidator, Field, StringConstraints

from apps.hives.fields import Input, Output, at_most, storable
from apps.hives.vocabulary import Word
from apps.memory.schemas import Moment

MAX_CHARACTERS = 2**20
MAX_SECTIONS = 2000


class LearnIn(Input):
    source: Annotated[
        str,
        StringConstraints(strip_whitespace=True, min_length=1, max_length=1000, pattern=r"^[^\x00-\x1f\x7f]+$"),
        BeforeValidator(storable),
        Field(description="Names the file for good, such as shop/docs/deploying.md."),
    ]
    text: Annotated[
        str,
        BeforeValidator(storable),
        BeforeValidator(at_most(MAX_CHARACTERS, "characters")),
        Field(description="All of the file. An empty text retires what was learned from it."),
    ]
    modified_at: Moment | None = Field(None, description="The `observed_at` of sections that are new to the hive.")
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


class Learned(Output):
    source: str
    dry_run: bool
    sections: list[SectionOut]
    counts: dict[SectionOutcome, int]


class Source(Output):
    source: str
    entries: int
    learned_at: datetime


class Sources(Output):
    items: list[Source]
