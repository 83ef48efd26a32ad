"""One entry, opened beside the Memory page's list."""

from typing import Any

from apps.decisions.models import PENDING, Proposal
from apps.hives.agents.audience import PUBLIC
from apps.hives.errors import NotFound
from apps.hives.models import Agent, Event
from apps.memory.consolidations import consolidation
from apps.memory.entries import presenting, queries, reading
from apps.memory.models import Entry
from apps.memory.schemas import HistoryQuery
from apps.panel.display.activity import describe
from apps.panel.display.entries import actions, excerpts
from apps.panel.pages.consolidations import may_undo
from apps.panel.pages.shell import MEMORY_TOPICS
from apps.panel.regions import Parameters, region

FILTERS = ("q", "kind", "status", "tag", "author", "key", "since", "until", "cursor")
# Every link on the page keeps these, so that opening an entry leaves the list as it is.
PLACE = (*FILTERS, "entry")
HISTORY_SHOWN = 20


@region(*MEMORY_TOPICS, "proposal.", reads=(*PLACE, "versions"), personal=True)
def drawer(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    if "entry" not in parameters:
        return {}
    try:
        entry = queries.find(viewer, parameters["entry"])
    except NotFound as missing:
        return {"missing": missing.detail}
    shown = presenting.entry(viewer, entry)
    paged = HistoryQuery(limit=HISTORY_SHOWN, versions_cursor=parameters.get("versions"))
    history = reading.history(viewer, entry.id, paged)
    links: dict[str, list[Any]] = {
        "Newer on the same matter": shown.newer,
        "Conflicts with": shown.conflicts_with,
        "Cites": entry.cites,
        "Summarises": entry.sources,
        "Summarised in": [entry.consolidated_into],
        "Superseded by": [entry.superseded_by],
    }
    linked = excerpts(viewer, (link for each in links.values() for link in each if link))
    made_by = (
        consolidation.of_hive(viewer.hive).filter(summaries__contains=[entry.id]).first() if entry.sources else None
    )
    return {
        "entry": shown,
        "may": actions(viewer, entry),
        "audience": _audience(viewer, entry),
        "history": history,
        "lines": [describe(Event(**dict(event))) for event in history.events],
        "links": [
            (title, found)
            for title, each in links.items()
            if (found := [linked[str(link)] for link in each if str(link) in linked])
        ],
        "vote": Proposal.objects.filter(settles=entry, status__in=PENDING).first(),
        "decision": Proposal.objects.filter(entry=entry).first(),
        "made_by": made_by,
        "may_undo": made_by and may_undo(viewer, made_by),
        # A link to another entry starts at its first versions.
        "place": {name: value for name, value in parameters.items() if name in PLACE},
    }


def _audience(viewer: Agent, entry: Entry) -> str:
    agents = [agent for agent in viewer.hive.agents.present() if not agent.member.sees_all]
    names = [agent.name for agent in agents if agent.member.sees(entry.audience)]
    return "everyone" if PUBLIC in entry.audience else ", ".join([*names, "queens and humans"])
