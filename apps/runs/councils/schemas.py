from typing import Self
from uuid import UUID

from pydantic import Field, model_validator

from apps.decisions.schemas import Options
from apps.hives.fields import Content, Input, Line, Output, Several


class QuestionIn(Input):
    text: Content
    to: Several[Line] | None = Field(None, description="The seats that are asked. All of them by default.")


class FollowUpIn(Input):
    text: Content
    open: bool = Field(False, description="The new question has no options yet.")
    options: Options | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.open and self.options:
            raise ValueError("an open question has no options yet; leave out `options` or `open`")
        return self


class LiveWords(Output):
    words: dict[UUID, str] = Field(description="By step: what each model that is at work has written so far.")
