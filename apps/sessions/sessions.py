"""A connected program's sessions: record and list them, brief them, and ask them to save what they learned."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import F, QuerySet
from django.template.loader import render_to_string
from django.utils import timezone
from pydantic import Field

from apps.core import paging
from apps.core.fields import Input, Label, Line, Output, Prose
from apps.core.paging import Page, PageQuery
from apps.hives.models import Agent
from apps.hives.vocabulary import Kind, Rank, Topology
from apps.llm import embeddings
from apps.memory.briefings import briefing
from apps.memory.entries import queries, quotes
from apps.memory.models import Entry
from apps.memory.schemas import BriefingQuery
from apps.sessions.models import ConnectedSession
from hivecenter.text import clip

MOST_KNOWN, MOST_SHOWN = 2000, 10
KEPT_FOR = timedelta(days=7)

_loader = ThreadPoolExecutor(1, "warming")
_loading: Future[embeddings.Vectors | None] | None = None


class SessionIn(Input):
    session: Line | None = Field(None, description="The program's id for the session. Without one, none is recorded.")
    program: Label | None = None
    repository: Line | None = None


class StartIn(SessionIn):
    max_chars: int = Field(9000, ge=100, le=1_000_000)


class PromptIn(SessionIn):
    verbatim = ("prompt",)

    known: list[UUID] = Field([], max_length=MOST_KNOWN, description="The entries that the session already has.")
    prompt: Prose = Field(description="It is searched for, and not stored.")


class StopIn(SessionIn):
    tool: Line = Field("remember", description="The tool with which the agent saves.")
    headless: bool = Field(False, description="The session's last message is read by a script.")


class Addition(Output):
    text: str = Field(description="For the agent. Empty if there is nothing to say.")
    entries: list[UUID] = Field([], description="What to add to `known` once the text has reached the agent.")


class GivenEntry(Output):
    id: UUID
    label: str
    excerpt: str


class SessionOut(Output):
    id: UUID
    label: str = Field(description="The `session` of the entries that it was asked to save.")
    agent: str
    program: str | None
    repository: str | None
    prompts: int
    started_at: datetime
    last_seen_at: datetime
    asked_to_save_at: datetime | None
    saved: int = Field(description="How many entries it wrote when asked.")
    given: list[GivenEntry] = Field(description="The first ten of what it was last given.")
    given_count: int
    given_with: str | None = Field(description="`briefing` or `prompt`.")
    given_at: datetime | None


def start(actor: Agent, spec: StartIn) -> Addition:
    """Give the briefing. Only the entries that it shows whole count as known, so a prompt can bring the others."""
    session = seen(actor, spec)
    model_is_ready(0)
    brief = briefing.brief(actor, BriefingQuery(max_chars=spec.max_chars), spec.repository)
    note_given(session, brief.entries, "briefing")
    shown = Entry.objects.filter(id__in=brief.entries).only("content", "kind")
    whole = [each.id for each in shown if each.kind == Kind.SIGNAL or clip(each.content, 2000) in brief.text]
    return Addition(text=brief.text, entries=whole)


def stop(actor: Agent, spec: StopIn) -> Addition:
    """Ask the agent to save what it learned. The text is empty for an agent whose write would be refused."""
    session = seen(actor, spec)
    if session is None or not _may_write_facts(actor):
        return Addition(text="")
    ConnectedSession.objects.filter(id=session.id).update(asked_to_save_at=timezone.now())
    context = {"session": session, "tool": spec.tool, "headless": spec.headless}
    return Addition(text=render_to_string("prompts/save.txt", context).strip())


def seen(actor: Agent, spec: SessionIn, prompts: int = 0) -> ConnectedSession | None:
    """Like an agent's `last_seen_at`, this takes no lock and leaves no event."""
    if spec.session is None or actor.hive.archived_at:
        return None
    now = timezone.now()
    about = spec.model_dump(include={"program", "repository"}, exclude_none=True) | {"last_seen_at": now}
    session, new = ConnectedSession.objects.get_or_create(
        agent=actor, key=spec.session, defaults=about | {"hive": actor.hive, "started_at": now, "prompts": prompts}
    )
    if new:
        ConnectedSession.objects.filter(hive=actor.hive, last_seen_at__lt=now - KEPT_FOR).delete()
    else:
        ConnectedSession.objects.filter(id=session.id).update(**about, prompts=F("prompts") + prompts)
    return session


def note_given(session: ConnectedSession | None, entries: Sequence[UUID], given_with: str) -> None:
    if session and entries:
        given = {"given": list(entries), "given_with": given_with, "given_at": timezone.now()}
        ConnectedSession.objects.filter(id=session.id).update(**given)


def listing(reader: Agent, query: PageQuery) -> Page[SessionOut]:
    """Humans and queens see every session, and any other agent its own. The most recently active comes first."""
    first = paging.position(query.cursor or "0")
    rows = list(_visible(reader).order_by("-last_seen_at", "id")[first : first + query.limit + 1])
    following = str(first + query.limit) if len(rows) > query.limit else None
    return Page[SessionOut](items=_present(reader, rows[: query.limit]), next=following)


def model_is_ready(seconds: float) -> bool:
    """Wait this long for the embedding model. It loads in the background, as that takes longer than a hook waits."""
    global _loading
    if embeddings.model_name() is None:
        return True
    # No vector means that the model was not downloaded yet.
    if _loading is None or (_loading.done() and _loading.result() is None):
        _loading = _loader.submit(embeddings.embed_query, "A first query")
    return bool(wait([_loading], seconds).done)


def _may_write_facts(agent: Agent) -> bool:
    barred_by_topology = agent.hive.topology_in_force == Topology.STAR and not agent.is_queen
    return agent.has(Rank.WORKER) and Kind.FACT in agent.write_policy.kinds and not barred_by_topology


def _visible(reader: Agent) -> QuerySet[ConnectedSession]:
    sessions = ConnectedSession.objects.select_related("agent").filter(
        hive_id=reader.hive_id, agent__removed_at=None, last_seen_at__gte=timezone.now() - KEPT_FOR
    )
    return sessions if reader.member.sees_all else sessions.filter(agent=reader)


def _present(reader: Agent, sessions: Sequence[ConnectedSession]) -> list[SessionOut]:
    entries = queries.visible(reader).defer("data")
    given = {
        entry.id: GivenEntry.from_row(entry, excerpt=clip(quotes.text(reader.hive, entry), 200))
        for entry in entries.filter(id__in={each for session in sessions for each in session.given[:MOST_SHOWN]})
    }
    theirs = entries.filter(
        author__in={session.agent_id for session in sessions}, session__in=[session.label for session in sessions]
    )
    saved = Counter(theirs.values_list("session", flat=True))
    return [
        SessionOut.from_row(
            session,
            agent=session.agent.name,
            saved=saved[session.label],
            given=[given[each] for each in session.given[:MOST_SHOWN] if each in given],
            given_count=len(session.given),
        )
        for session in sessions
    ]
