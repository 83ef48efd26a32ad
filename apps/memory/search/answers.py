"""Answer a question from memory, with citations, or say that memory does not know."""

import json
import re
from collections.abc import Collection, Sequence
from typing import Literal, Self

from django.template.loader import render_to_string
from django.utils import timezone
from pydantic import BaseModel, Field, ValidationInfo, model_validator

from apps.core.fields import MAX_CONTENT, Prose
from apps.hives import ledger, secrets
from apps.hives.models import Agent, Hive
from apps.hives.vocabulary import Kind, Rank
from apps.llm.usage import ModelFailed
from apps.memory.entries import quotes, readers
from apps.memory.models import Entry, EntryStatus
from apps.memory.schemas import Reply
from apps.memory.search import clues, recall, words
from apps.memory.search.index import Only
from apps.memory.search.recall import Found
from hivecenter.text import clip

MOST = 3
# An entry of this relevance answers a question, as does one with all its words.
ANSWERS = 0.7
# An entry of this relevance is offered as the closest, if it has this share of the best score. Words alone need more.
NEAR, NEAR_BY_WORDS, OF_THE_BEST = 0.25, 0.6, 0.7
JOINT = re.compile(r"[?;,？；，、]|\b(?:and|also|as well as)\b|[和と]", re.IGNORECASE)

EVIDENCE = 10
DO_NOT_KNOW = "I don't know: nothing that you can see in this hive's memory answers that."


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
    found = recall.search(actor, question, EVIDENCE, only=Only(kinds=set(Kind) - {Kind.QUESTION}))
    # An observer only reads, and so spends nothing.
    if not (model := actor.hive.policy.model) or not found.entries or not actor.has(Rank.WORKER):
        return _quote(actor, question, found, found.notice)
    try:
        return compose(actor, model, question, found)
    except ModelFailed as failure:
        cause = str(failure) if actor.member.sees_all else failure.brief
        notice = f"{cause} This answer is quoted from memory instead. {found.notice or ''}"
        return _quote(actor, question, found, notice.strip())


def compose(actor: Agent, model: str, question: str, found: Found) -> Reply:
    """A model's answer from what was found."""
    evidence = {entry.label: entry for entry in readers.tell(actor, found.entries, "ask")}
    asked = json.dumps(secrets.masked(actor.hive, question), ensure_ascii=False)
    quoted = quotes.as_quoted(actor.hive, list(evidence.values()), notes=found.notes)
    prompt = f"Today: {quotes.local(actor.hive, timezone.now()):%Y-%m-%d}\nQuestion: {asked}\n\nEntries:\n{quoted}"
    output = ledger.call_model(actor.hive, model, Answered, render_to_string("prompts/ask.txt"), prompt, evidence)
    cited = [evidence[label] for label in dict.fromkeys(output.citations)]
    # A model does not get to hide a later entry, nor to put an agent's word before the human's that it contradicts.
    outranking = {note.id for entry in cited for note in found.notes[entry.id].outranking()}
    standing = [entry for entry in evidence.values() if entry.id in outranking]
    cited = list(dict.fromkeys([*standing, *cited]))
    lines = [*(f"This stands until a human changes it: {_dated(actor.hive, each)}" for each in standing), output.answer]
    passed_over = [entry for entry in with_later(cited, found) if entry not in cited and entry.label in evidence]
    notes = found.notes
    for entry in passed_over:
        when = "Later" if any(notes[entry.id].age > notes[each.id].age for each in cited) else "Earlier"
        lines.append(f"{when}, on the same matter: {_dated(actor.hive, entry)}")
    return _reply("\n".join(lines), [*cited, *passed_over], found, "model", found.notice)


def with_later(entries: Sequence[Entry], found: Found) -> list[Entry]:
    """These entries, each with the later ones on its topic, in the order that recall gave them."""
    rows = {entry.id: entry for entry in found.entries}
    return [rows[each.id] for each in found.order.with_company(found.notes[entry.id] for entry in entries)]


def _quote(actor: Agent, question: str, found: Found, notice: str | None) -> Reply:
    parts = [part for part in JOINT.split(question) if part.strip()][: 2 * MOST]
    chosen, known = _choose(found, [words.terms(part) for part in parts] if len(parts) > 1 else [])
    quoted, hive = readers.tell(actor, chosen, "ask"), actor.hive
    if len(quoted) == 1:
        answer = quotes.text(hive, quoted[0])
        answer = answer if known else f"I don't know for sure. The closest entry is {quoted[0].label}: {answer}"
    else:
        lines = [_lead(entry, quoted[:place], found) + _dated(hive, entry) for place, entry in enumerate(quoted)]
        answer = "\n".join(lines if known else ["I don't know for sure. The closest entries are:", *lines])
    reply = _reply(answer, quoted, found, "extractive", notice)
    return reply.model_copy(update={"known": reply.known and known})


def _choose(found: Found, parts: Sequence[Collection[str]]) -> tuple[list[Entry], bool]:
    """The entries to quote, and whether they answer it. `parts` has the terms of each part of a compound question."""
    ranks = found.ranks
    stating = [entry for entry in found.entries if not clues.is_tentative(entry.content)]
    sure = [
        e
        for e in (*stating, *found.entries)
        if ranks[e.id].complete or (found.by_meaning and ranks[e.id].relevance >= ANSWERS)
    ]
    chain = _chain(found)
    covered = found.coverage(chain)
    if answer := sure[:1] or _one_for_each(found, stating, parts) or (chain if covered > 0.999 else []):
        return _with_rival(_fitted(answer, found), found), True
    least = NEAR if found.by_meaning else NEAR_BY_WORDS
    near = [entry for entry in found.entries if ranks[entry.id].relevance >= least]
    near = [entry for entry in near if ranks[entry.id].score >= OF_THE_BEST * ranks[near[0].id].score]
    return _fitted(chain if covered >= NEAR_BY_WORDS else near[:MOST], found), False


def _fitted(answer: Sequence[Entry], found: Found) -> list[Entry]:
    """At most MOST entries are quoted. Each part of the answer keeps recall's first entry on its topic."""
    everything = with_later(answer, found)
    firsts = [with_later([entry], found)[0] for entry in answer]
    kept = list(dict.fromkeys([*firsts, *everything]))[:MOST]
    return [entry for entry in everything if entry in kept]


def _with_rival(quoted: list[Entry], found: Found) -> list[Entry]:
    """An update in other words has no link, so the best later or human's entry that bears on the question is added."""
    rivals = (entry for entry in found.entries[:MOST] if entry not in quoted and _is_rival(entry, quoted, found))
    if len(quoted) >= MOST or (rival := next(rivals, None)) is None:
        return quoted
    first, note = found.notes[quoted[0].id], found.notes[rival.id]
    leads = note.standing > first.standing and not found.asked.misses(first, note)
    return [rival, *quoted] if leads else [*quoted, rival]


def _is_rival(entry: Entry, quoted: Sequence[Entry], found: Found) -> bool:
    """It is later than these or outranks the first, and holds half of the question's words that the first holds."""
    rank = found.ranks[entry.id]
    first, note = found.notes[quoted[0].id], found.notes[entry.id]
    held, edge = found.ranks[first.id].terms - words.LIGHT, first.links.get(note)
    if note.states_nothing or note.disputed or (edge and edge.relation == "compatible"):
        return False
    if held & first.wording.swapped(note.wording) or found.asked.prefers(first, note):
        return False
    relevant = found.by_meaning and rank.relevance >= NEAR and 2 * len(held & rank.terms) >= max(1, len(held))
    return relevant and (note.standing > first.standing or all(note.age > found.notes[it.id].age for it in quoted))


def _one_for_each(found: Found, entries: Sequence[Entry], parts: Sequence[Collection[str]]) -> list[Entry]:
    """Words that are merely spread over entries answer nothing, so each part needs an entry of its own."""
    chosen = []
    for part in filter(None, (set(part) - words.LIGHT for part in parts)):
        # In "the port and the region of staging", the first part has left its subject to the second.
        fits = (e for e in entries if part <= (held := found.ranks[e.id].terms) and len(held - words.LIGHT) > 1)
        if (entry := next(fits, None)) is None:
            return []
        chosen.append(entry)
    return list(dict.fromkeys(chosen)) if len(set(chosen)) <= MOST else []


def _chain(found: Found) -> list[Entry]:
    """The chain of entries that holds most of the question, if its last step adds to it."""
    by_number = {entry.number: entry for entry in found.entries}
    chains = []
    for entry in found.entries:
        chain = [entry]
        while len(chain) < MOST and (before := by_number.get(found.ranks[chain[0].id].after or 0)):
            chain.insert(0, before)
        if len(chain) > 1 and found.coverage(chain) > found.coverage(chain[:-1]):
            chains.append(chain)
    return max(chains, key=found.coverage, default=[])


def _lead(entry: Entry, above: Sequence[Entry], found: Found) -> str:
    if later := [note.label for note in found.notes[entry.id].newer() if any(note.id == each.id for each in above)]:
        return f"Earlier, and see {later[0]}: "
    follows = any(note.id == entry.id for each in above for note in found.notes[each.id].newer())
    if above and found.notes[entry.id].age > found.notes[above[0].id].age:
        follows = follows or _is_rival(entry, above, found)
    return "Later, on a like matter: " if follows else ""


def _dated(hive: Hive, entry: Entry) -> str:
    day = f"{quotes.local(hive, entry.observed_at):%Y-%m-%d}"
    return f"{clip(quotes.text(hive, entry), MAX_CONTENT)} ({entry.label}, {day})"


def _reply(
    answer: str, cited: Sequence[Entry], found: Found, method: Literal["model", "extractive"], notice: str | None
) -> Reply:
    """An answer that cites nothing is not passed on."""
    doubts = [f"{entry.label} is {entry.status}" for entry in cited if entry.status != EntryStatus.ACTIVE]
    pairs = {frozenset((entry.label, other.label)) for entry in cited for other in found.notes[entry.id].conflicts()}
    doubts += sorted(f"{' and '.join(sorted(pair))} are in conflict" for pair in pairs)
    return Reply(
        answer=answer + "".join(f" ({doubt}.)" for doubt in doubts) if cited else DO_NOT_KNOW,
        known=bool(cited),
        citations=[entry.id for entry in cited],
        method=method,
        notice=notice,
    )
