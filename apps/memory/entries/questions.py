"""Questions to the humans, and their answers."""

from uuid import UUID

from apps.hives.agents.presence import Activity
from apps.hives.errors import Conflict
from apps.hives.events.changes import changing
from apps.hives.models import Agent, Hive
from apps.hives.vocabulary import Kind, Rank, State
from apps.memory.entries import citations, queries, storing
from apps.memory.entries.drafting import draft, signed
from apps.memory.models import Entry
from apps.memory.schemas import EntryOut


def answer(actor: Agent, reference: str | UUID, content: str) -> Entry:
    """The answer is a fact that cites the question, addressed to the asker."""
    actor.require(Rank.WORKER, "answer a question to the humans", human=True)
    with changing(actor) as change:
        question = queries.find_live(actor, reference, change.now, "answered")
        if not question.asks_humans or question.author is None:
            raise Conflict("not_a_question", f"{question.label} is not a question addressed to `humans`.")
        if question.answered_by:
            raise Conflict("already_answered", f"{question.label} has its answer. Correct that entry to change it.")
        reply = draft(
            change,
            Kind.FACT,
            content,
            **signed(actor),
            data={"question": question.excerpt},
            cites=[question.id],
            tags=question.tags,
            thread=question.thread,
            to=[question.author_name.lower()],
            audience=[question.author.member.scope],
        )
        storing.add(change, reply)
        citations.note(change, actor, reply.cites, by_decision=False, citing=reply)
    return reply


def is_settled(entry: EntryOut) -> bool:
    """Whether someone who waits on this entry has anything left to wait for."""
    return entry.kind != Kind.QUESTION or entry.answer is not None or entry.status not in ("active", "disputed")


def askers(hive: Hive) -> dict[int, Activity]:
    return {
        question.author_id: Activity(State.WAITING, f"{question.label} · For an answer")
        for question in queries.open_questions(hive).only("number", "author")
        if question.author_id
    }
