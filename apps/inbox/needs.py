"""What a kind of inbox item declares, and the one shape in which every item is shown."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from apps.backlog import work
from apps.backlog.work import WorkOut
from apps.core.fields import Input, Output
from apps.hives import ledger
from apps.hives.events import EventType
from apps.hives.models import Agent, Event
from apps.hives.vocabulary import Rank
from apps.runs import board
from apps.runs.digests import opening
from apps.runs.models import Run


@dataclass(frozen=True)
class Action:
    """One way to settle an item. The panel shows a button if it has a route, and the terminal its command."""

    # What follows `hivecenter`.
    command: str
    button: str = ""
    # The name of a panel action that takes the item's id.
    route: str = ""
    icon: str = ""
    confirm: str = ""
    # An action that needs a text gives the form field's name, the field's label and the words that send it.
    asks: tuple[str, str, str] | None = None
    # The id that the panel action takes, if that is not the item's.
    subject: str = ""


class NeedOut(Output):
    kind: str = Field("", description="Such as `permission`, `ballot`, `question` or `merge`.")
    heading: str = Field("", description="The kind in words.")
    id: str
    label: str = Field(description="Of the request, proposal, run, entry or item that it is about.")
    title: str
    details: list[str] = Field([], description="All that there is to read before acting, uncut.")
    choices: list[str] = Field([], description="For a ballot, its options. For a conflict, the two entries.")
    run: str | None = Field(None, description="For an item, the label of its run.")
    work: WorkOut | None = Field(None, description="For a run that has ended: its change, evidence and whole cost.")
    commands: list[str] = Field([], description="The `hivecenter` commands that settle it.")
    place: str = Field(description="Its page, under the hive's address in the panel.")
    since: datetime
    deadline: datetime | None = None
    # For the panel's card: `about`, `actions` and whatever the kind's own template reads.
    context: SkipJsonSchema[dict[str, Any]] = Field({}, exclude=True)


def need(about: Any, title: str, details: list[Any], actions: list[Action], **fields: Any) -> NeedOut:
    """`about` is the request, proposal, run, entry or item. Empty details are left out."""
    context = {"about": about, "actions": actions, **fields.pop("context", {})}
    own = {"id": str(about.id), "label": about.label, "since": about.created_at, "context": context}
    commands = [action.command for action in actions]
    return NeedOut(title=title, details=list(filter(None, details)), commands=commands, **own | fields)


# Gives a webhook's headline if the event puts its subject into the inbox, and "" if another message covers it.
Alert = Callable[[Event], str | None]


@dataclass(frozen=True)
class Kind:
    """The panel uses templates/panel/inbox/{name}.html if there is one, and otherwise card.html."""

    name: str
    heading: str
    icon: str
    # An item may give a `kind` and a `heading` of its own, as a run does that today's budget has paused.
    describe: Callable[[Agent, list[Any]], Iterable[NeedOut]]
    query: Callable[[Agent], QuerySet[Any]]
    rank: Rank = Rank.QUEEN
    human: bool = True
    # The label of an optional field whose text goes with any button, as its `reason`.
    note: str = ""
    # These events send the webhook at once. Without them, a round finds the item and sends it a few seconds later.
    alerts: Mapping[type[EventType], Alert] = field(default_factory=dict)
    # Its items are about runs that have ended, and show what came of them.
    shows_work: bool = False
    # Its query reads the database to pick its rows, where the others only filter. `counts.py` then asks it each time.
    picks: bool = False

    def is_for(self, viewer: Agent) -> bool:
        return viewer.has(self.rank) and (viewer.human or not self.human)

    def items(self, viewer: Agent, rows: Iterable[Any]) -> Iterator[NeedOut]:
        items = list(self.describe(viewer, list(rows)))
        for item in _with_work(viewer, items) if self.shows_work else items:
            yield item.model_copy(update={"kind": item.kind or self.name, "heading": item.heading or self.heading})


def _with_work(viewer: Agent, items: list[NeedOut]) -> list[NeedOut]:
    """The writer's account may tell her what to do, so it joins the details whole, and so does all that is open."""
    labels = [label for item in items if (label := item.run or item.label).startswith(Run.PREFIX)]
    runs = Run.objects.filter(hive=viewer.hive, number__in=[int(label.partition("-")[2]) for label in labels])
    found = {each.run: each for each in work.of_runs(runs)}
    for item in items:
        if (done := found.get(item.run or item.label)) is not None:
            account = _unsaid([done.account], item.details)
            summary = _unsaid([done.summary if done.size else None], [*item.details, *account, *map(opening, account)])
            notes = _unsaid(done.open, item.details)
            item.context |= {"own_details": [*item.details, *summary, *account], "notes_open": notes}
            item.work, item.details = done, [*item.context["own_details"], *notes]
    return items


def _unsaid(texts: Iterable[str | None], said: list[str]) -> list[str]:
    words = " ".join(" ".join(said).split())
    return [text for text in texts if text and " ".join(text.split()) not in words]


class InboxQuery(Input):
    limit: int = Field(50, ge=1, le=500, description="Of each kind.")


class InboxOut(Output):
    items: list[NeedOut] = Field(description="The most urgent first.")
    count: int = Field(description="Those that the limit left out are counted too.")


@dataclass(frozen=True)
class Caps:
    """The caps that hold a paused run back now. They may no longer include the one that paused it."""

    own: str | None
    day: str | None
    may_raise_day: bool


def caps_holding(viewer: Agent, runs: list[Run]) -> list[Caps]:
    day = ledger.exhausted(viewer.hive)
    # The second sentence tells a program which field to change, and the form has that field.
    day_in_words = day and day.partition(". ")[0] + "."
    may_raise_day = day is not None and viewer.has(Rank.ADMIN) and not viewer.hive.archived
    return [Caps(board.own_cap_reached(run), day_in_words, may_raise_day) for run in runs]
