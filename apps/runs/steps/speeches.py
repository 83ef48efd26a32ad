"""What a seat says: its opening, rebuttals and ballot. The validators' context is the step's input."""

from collections import Counter, defaultdict
from typing import Annotated, Self

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from apps.core.fields import Content, Input, Line, Prose
from apps.core.messages import Message, literal, mention
from apps.decisions.rules.tally import ABSTAIN
from apps.hives.vocabulary import Word, fold

MAX_REPLIES = 25
MAX_OPTIONS = 26
PLAIN_MARKS = str.maketrans("‘’“”", "''\"\"")


class Dissent(Word):
    HOLD = "hold"
    WITHDRAW = "withdraw"


def _one_of(word: str, choices: list[str]) -> str:
    if match := next((choice for choice in choices if fold(choice) == fold(word)), None):
        return match
    raise ValueError(f"must be one of: {', '.join(choices)}")


def _option(word: str, info: ValidationInfo) -> str:
    return _one_of(word, (info.context or {})["options"])


def _option_or_abstention(word: str, info: ValidationInfo) -> str:
    return _one_of(word, [*(info.context or {})["options"], ABSTAIN])


def _plain(text: str) -> str:
    """A faithful quotation may be wrapped differently, or have its quotation marks curled."""
    return " ".join(text.translate(PLAIN_MARKS).split())


Stance = Annotated[Line, AfterValidator(_option)]
Choice = Annotated[Line, AfterValidator(_option_or_abstention)]


Risk = Annotated[Prose | None, Field(description="The main risk of your own choice.", exclude_if=lambda risk: not risk)]


class Answer(Input):
    """A seat's answer to an open question, formed alone."""

    answer: Content = Field(description="What you would do, in one sentence.")
    argument: Content
    risk: Risk = None


class FramedOption(Input):
    title: Line
    answers: list[Line] = Field(min_length=1, description="The ids of the answers that it stands for.")


class Frame(Input):
    """The distinct options among the answers."""

    options: list[FramedOption] = Field(min_length=1, max_length=MAX_OPTIONS)

    @model_validator(mode="after")
    def _nothing_dropped(self, info: ValidationInfo) -> Self:
        ids = [answer["id"] for answer in (info.context or {})["answers"]]
        for option in self.options:
            option.answers = [label.upper() for label in option.answers]
        given = Counter(label for option in self.options for label in option.answers)
        faults = {
            "is left out": [label for label in ids if label not in given],
            "stands more than once": [label for label in ids if given[label] > 1],
            "is no answer's id": [label for label in given if label not in ids],
        }
        if words := [f"{', '.join(labels)} {fault}" for fault, labels in faults.items() if labels]:
            raise ValueError(f"each answer's id must stand in exactly one option, and {'; '.join(words)}")
        titles = [fold(option.title) for option in self.options]
        if ABSTAIN in titles or len(set(titles)) < len(titles):
            raise ValueError(
                Message(
                    "the titles must differ, and none may be ", literal("abstain"), "; merge options that are the same"
                )
            )
        return self


class Position(Input):
    """A seat's first view, formed alone."""

    stance: Stance
    argument: Content
    risk: Risk = None


class Reply(Input):
    to: Line = Field(description="The name of the seat that is answered.")
    quote: Content = Field(description="Its words, copied exactly.")
    reply: Content

    @model_validator(mode="after")
    def _really_said(self, info: ValidationInfo) -> Self:
        given = info.context or {}
        said: dict[str, list[str]] = defaultdict(list)
        for position in given["positions"]:
            said[position["agent"]] += filter(None, map(position.get, ("answer", "argument", "risk")))
        for rebuttal in given["rebuttals"]:
            said[rebuttal["agent"]] += [each["reply"] for each in rebuttal["replies"]]
        peer = next((name for name in said if name.casefold() == self.to.casefold()), None)
        if peer is None:
            raise ValueError(Message(mention("to"), f" must name a seat that has spoken: {', '.join(said)}"))
        quote = _plain(self.quote).strip('"').strip()
        if not quote or not any(quote in _plain(passage) for passage in said[peer]):
            raise ValueError(
                Message(
                    f"{peer} did not say what ", mention("quote"), " holds; copy one unbroken passage of theirs exactly"
                )
            )
        self.to = peer
        return self


class Rebuttal(Input):
    """A seat's answers to its peers, and where it stands now."""

    stance: Stance
    replies: list[Reply] = Field(max_length=MAX_REPLIES)
    dissent: Dissent | None = Field(None, description="For the devil's advocate.")


class Ballot(Input):
    """A seat's vote."""

    choice: Choice
    rationale: Content
    dissent: Dissent | None = Field(None, description="The devil's advocate must state it.")

    @model_validator(mode="after")
    def _advocate_concludes(self, info: ValidationInfo) -> Self:
        if not (info.context or {}).get("devils_advocate"):
            self.dissent = None
        elif self.dissent is None:
            raise ValueError(Message("as the devil's advocate, give ", mention("dissent"), " as hold or withdraw"))
        return self
