"""The inbox, "Needs you": how each kind of item is shown."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet
from django.template.loader import render_to_string

from apps.decisions import presenting
from apps.decisions.ballot_box import BallotBox
from apps.decisions.models import Proposal
from apps.hives.database import paging
from apps.hives.models import Agent
from apps.memory.models import Entry
from apps.panel.display import caps
from apps.panel.display.entries import listed
from apps.panel.pages import backlog, conflicts
from apps.panel.pages.shell import INBOX_TOPICS
from apps.panel.regions import Parameters, common_context, region
from apps.permissions.models import PermissionRequest
from apps.reports.inbox.contents import Inbox, plans_of
from apps.runs.models import Run
from apps.runs.output.presenting import briefs
from apps.runs.queries import active

SHOWN_OF_EACH = 20

Contexts = list[dict[str, Any]]


@dataclass(frozen=True)
class ItemKind:
    # The field of `Inbox` that holds the items.
    field: str
    # In templates/panel/inbox/.
    template: str
    # Gives the template's context for each item.
    present: Callable[[Agent, QuerySet[Any]], Contexts]


def _permissions(viewer: Agent, requests: QuerySet[PermissionRequest]) -> Contexts:
    light = requests.select_related("step__run").defer("step__input", "step__prompt", "step__run__diff")
    return [{"asked": asked} for asked in light]


def _proposals(viewer: Agent, proposals: QuerySet[Proposal]) -> Contexts:
    waiting = {run.awaited_id: run for run in active(viewer.hive).exclude(awaited=None).only("number", "awaited")}
    shown = presenting.proposals(viewer, BallotBox.of_all(proposals))
    return [{"proposal": proposal, "run": waiting.get(proposal.id)} for proposal in shown]


def _runs(viewer: Agent, runs: QuerySet[Run]) -> Contexts:
    rows = list(runs)
    plans = plans_of(rows)
    return [
        {"run": run, "plan": plans.get(run.id), "caps": held}
        for run, held in zip(briefs(rows), caps.holding(viewer, rows), strict=True)
    ]


def _entries(viewer: Agent, entries: QuerySet[Entry]) -> Contexts:
    return [{"entry": entry, "may": may} for entry, may in listed(viewer, entries)]


# Most urgent first.
ITEM_KINDS = (
    ItemKind("permissions", "permission", _permissions),
    ItemKind("secrets", "secret", conflicts.secret_cards),
    ItemKind("ballots", "ballot", _proposals),
    ItemKind("sign_offs", "sign_off", _proposals),
    ItemKind("runs", "run", _runs),
    ItemKind("questions", "question", _entries),
    ItemKind("disputes", "dispute", _entries),
    ItemKind("conflicts", "conflict", conflicts.conflict_cards),
    ItemKind("items", "item", backlog.in_inbox),
)


@region("hive.", *INBOX_TOPICS, reads=("cursor",), personal=True)
def needs(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    inbox, common = Inbox.of(viewer), common_context(viewer)
    # An inbox is worked off from the top, so a page is a number of items to skip.
    start = paging.position(parameters.get("cursor", "0"), last=10**6)
    kinds = () if viewer.hive.archived else ITEM_KINDS
    items = [
        render_to_string(f"panel/inbox/{kind.template}.html", common | context)
        for kind in kinds
        for context in kind.present(viewer, getattr(inbox, kind.field)[start : start + SHOWN_OF_EACH])
    ]
    counts = [getattr(inbox, kind.field).count() for kind in kinds]
    more = sum(max(0, count - start - SHOWN_OF_EACH) for count in counts)
    return {"items": items, "count": sum(counts), "more": f"{more} more", "next": more and start + SHOWN_OF_EACH}
