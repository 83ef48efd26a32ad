"""Without a model, choose the entries to quote in answer to a question."""

import re
from collections.abc import Collection, Sequence

from apps.memory.links import claims
from apps.memory.models import Entry
from apps.memory.search.recall import Found

MOST = 3
# Only entries with all the question's words are an answer. One this near is offered as the closest.
NEAR_COVERAGE, NEAR_SIMILARITY = 0.6, 0.7
JOINT = re.compile(r"[?;,？；，、]|\b(?:and|also|as well as)\b|[和と]", re.IGNORECASE)


def parts_of(question: str) -> list[str]:
    return [part for part in JOINT.split(question) if part.strip()][: 2 * MOST]


def choose(found: Found, parts: Sequence[Collection[str]]) -> tuple[list[Entry], bool]:
    """The entries, and whether they answer it. `parts` has the terms of each part of a question that has several."""
    stating = [entry for entry in found.entries if not claims.is_tentative(entry.content[: claims.OPENING])]
    whole = [entry for entry in (*stating, *found.entries) if found.ranks[entry.id].complete]
    chain = _chain(found)
    covered = found.coverage(chain)
    if answer := whole[:1] or _one_for_each(found, stating, parts) or (chain if covered > 0.999 else []):
        return _fitted(answer, found), True
    near = [
        entry
        for entry in found.entries
        if (rank := found.ranks[entry.id]).coverage >= NEAR_COVERAGE or (rank.similarity or 0) >= NEAR_SIMILARITY
    ]
    return _fitted(chain if covered >= NEAR_COVERAGE else near[:1], found), False


def with_later(entries: Sequence[Entry], found: Found) -> list[Entry]:
    """These, each with the later entries on its matter, in the order that recall gave them."""
    chosen: list[Entry] = []
    for entry in entries:
        wanted = {entry.id}
        for _ in range(MOST):
            wanted |= {note.id for each in wanted for note in found.around.newer(each)}
        for other in found.entries:
            if other not in chosen and not wanted.isdisjoint([other.id, *found.order.restated_by[other.id]]):
                chosen.append(other)
    return chosen


def _fitted(answer: Sequence[Entry], found: Found) -> list[Entry]:
    """Where there is no room for all, each part of the answer keeps the first that recall gave on its matter."""
    everything = with_later(answer, found)
    firsts = [with_later([entry], found)[0] for entry in answer]
    kept = list(dict.fromkeys([*firsts, *everything]))[:MOST]
    return [entry for entry in everything if entry in kept]


def _one_for_each(found: Found, entries: Sequence[Entry], parts: Sequence[Collection[str]]) -> list[Entry]:
    """Words that are merely spread over entries answer nothing, so each part needs an entry of its own."""
    chosen = []
    for part in filter(None, (set(part) - claims.LIGHT for part in parts)):
        # In "the port and the region of staging", the first part has left its subject to the second.
        fits = (e for e in entries if part <= (held := found.ranks[e.id].terms) and len(held - claims.LIGHT) > 1)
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
