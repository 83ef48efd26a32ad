from pydantic import Field

from apps.hives.fields import Content, Input, Output


class Erasure(Input):
    text: Content


class Erased(Output):
    entries: list[str] = Field(description="The labels of the entries that were removed or changed.")
    places: dict[str, int] = Field(description="How many rows of each table were changed.")
    beyond_reach: list[str] = Field(description="Where a copy may remain, and what to do about it.")
    warnings: list[str]
