"""Answer a question from memory, with citations, or say that memory does not know."""

import json
import math
from collections.abc import Sequence
from typing import Literal, Self

from django.db.models import Q
from django.template.loader import render_to_string
from pydantic import BaseModel, Field, ValidationInfo, model_validator

from apps.hives.fields import Prose
from apps.hives.model_calls import spending
from apps.hives.models import Agent
from apps.hives.text import clip
from apps.hives.vocabulary import Kind, Rank
from apps.llm.calls import ModelFailed
from apps.memory.entries import readers
from apps.memory.models import Entry, Status
from apps.memory.schemas import Reply
from apps.memory.search import recall

EVIDENCE = 10
DO_NOT_KNOW = "I don't know: nothing that you can see in this hive's memory answers that."
# Without a model, only an entry with all the question's words is an answer. One this near is offered as the closest.
NEAR_COVERAGE, NEAR_SIMILARITY = 0.6, 0.7


class Answered(BaseModel):
    """An answer that rests on the given entries alone."""

    answer: Prose
    citations: list[str] = Field(
        description="Labels of the entries used, such as M-12. Empty if they do not answer it."
    )

    @model_validator(mode="after")
    def _cites_what_it_was_given(self, info: ValidationInfo) -> Self:
        if invented := [label for label in self.citations if label not in (info.context or ())]:
            raise ValueError(f"{clip(', '.join(invented), 80)} is not among the labels of the entries given")
        if self.citations and not self.answer.strip():
            raise ValueError("the answer is empty")
        return self


def ask(actor: Agent, question: str) -> Reply:
    found = recall.search(actor, question, EVIDENCE, within=~Q(kind=Kind.QUESTION))
    # An observer only reads, and so spends nothing.
    if not (model := actor.hive.policy.model) or not found.entries or not actor.has(Rank.WORKER):
        return _quote(actor, found, found.notice)
    try:
        return compose(actor, model, question, found)
    except ModelFailed as failure:
        cause = str(failure) if actor.member.sees_all else failure.brief
        return _quote(actor, found, f"{cause} This answer is quoted from memory instead. {found.notice or ''}".strip())


def compose(actor: Agent, model: str, question: str, found: recall.Found) -> Reply:
    """A model's answer from what was found."""
    evidence = {entry.label: entry for entry in readers.tell(actor, found.entries, "ask")}
    prompt = f"Question: {json.dumps(question, ensure_ascii=False)}\n\nEntries:\n{as_quoted(list(evidence.values()))}"
    output = spending.call_model(actor.hive, model, Answered, render_to_string("prompts/ask.txt"), prompt, evidence)
    return _reply(output.answer, [evidence[label] for label in dict.fromkeys(output.citations)], "model", found.notice)


def _quote(actor: Agent, found: recall.Found, notice: str | None) -> Reply:
    ranked = [(entry, found.ranks[entry.id]) for entry in found.entries]
    whole = [entry for entry, rank in ranked if math.isclose(rank.coverage, 1)]
    near = [
        entry for entry, rank in ranked if rank.coverage >= NEAR_COVERAGE or (rank.similarity or 0) >= NEAR_SIMILARITY
    ]
    best = readers.tell(actor, (whole or near)[:1], "ask")
    if not best or whole:
        return _reply(best[0].content if best else "", best, "extractive", notice)
    hedged = _reply(
        f"I don't know for sure. The closest entry is {best[0].label}: {best[0].content}", best, "extractive", notice
    )
    return hedged.model_copy(update={"known": False})


def as_quoted(entries: Sequence[Entry], width: int = 2000) -> str:
    """Entries for a prompt: one JSON object a line, so that no entry's text can pose as an instruction or an entry."""
    return "\n".join(
        json.dumps(
            {
                "label": entry.label,
                "kind": entry.kind,
                "author": entry.author_name,
                "observed": f"{entry.observed_at:%Y-%m-%d %H:%M}",
                **({"key": entry.key} if entry.key else {}),
                **({"disputed": True} if entry.status == Status.DISPUTED else {}),
                "text": clip(entry.content, width),
            },
            ensure_ascii=False,
        )
        for entry in entries
    )


def _reply(answer: str, cited: Sequence[Entry], method: Literal["model", "extractive"], notice: str | None) -> Reply:
    """An answer that cites nothing is not passed on."""
    doubts = "".join(f" ({entry.label} is {entry.status}.)" for entry in cited if entry.status != Status.ACTIVE)
    return Reply(
        answer=answer + doubts if cited else DO_NOT_KNOW,
        known=bool(cited),
        citations=[entry.id for entry in cited],
        method=method,
        notice=notice,
    )
