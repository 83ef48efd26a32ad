"""Questions to the humans, and their answers."""

from uuid import UUID

from apps.hives.agents.audience import Member
from apps.hives.agents.presence import Activity
from apps.hives.events.changes import changing
from apps.hives.models import Agent, Hive
from apps.hives.vocabulary import Kind, Rank, State
from apps.memory.entries import allowed, citations, queries, storing
from apps.memory.entries.drafting import draft, signed
from apps.memory.models import Entry
from apps.memory.schemas import EntryOut
from apps.memory.secrets import flags


def answer(actor: Agent, reference: str | UUID, content: str) -> Entry:
    """The answer is a fact that cites the question, addressed to the asker."""
    actor.require(Rank.WORKER, "answer a question to the humans", human=True)
    with changing(actor) as change:
        question = queries.find(actor, reference)
        allowed.answer(actor, question)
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
            audience=[Member(question.author_id or 0).scope],
        )
        flags.screen(change, reply, flags.kind_in(content))
        storing.add(change, reply)
        flags.announce_found(change, reply)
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
