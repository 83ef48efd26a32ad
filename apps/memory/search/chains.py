"""Follow the best results to entries that the query does not mention: by a rare name in them, or a short thread.

"Who manages the author of the client?" finds "Ada wrote the client", and her name finds "Ada reports to Bo".
"""

import re
from collections.abc import Mapping, Sequence

from django.db.models import Q, QuerySet
from django.db.models.functions import Left

from apps.memory.entries.queries import numbered
from apps.memory.links.claims import OPENING, STOP
from apps.memory.models import Entry
from apps.memory.search import clues, words
from apps.memory.search.ranking import Candidate, Ranked
from apps.memory.search.shards.searching import Index

# A chain starts at so many of the best results, if they score this share of the very best, and takes so many steps.
STARTS, NEARLY, STEPS = 3, 0.8, 2
# A name in more entries than this is a topic, and a longer thread is a conversation. Neither leads anywhere.
RARE, SHORT_THREAD = 4, 6
MOST_NAMES, MOST_FOUND = 8, 5
NAME = re.compile(
    r"\b(?:[A-Z][a-z]+(?: [A-Z][a-z]+)+"  # Ada Berg
    r"|\d+(?:\.\d+){3}"  # 192.0.2.7
    r"|[A-Za-z]\w*(?:[-_./]\w+)+|[a-z]+[A-Z]\w+"  # svc-export, renderFooter
    r"|(?=\w*\d)(?=\w*[A-Za-z])\w{4,}"  # R2041
    r"|(?P<single>[A-Z][A-Za-z]{2,}))\b"
)


def names_in(text: str) -> list[str]:
    found = []
    for name in NAME.finditer(text):
        first, _, rest = name[0].partition(" ")
        found.append(rest if first.lower() in STOP else name[0])
    return [name for name in dict.fromkeys(found) if name]


def follow(
    query: clues.Query,
    ranked: Sequence[Ranked],
    described: Mapping[int, Candidate],
    index: Index,
    live: QuerySet[Entry],
    reach: Q,
) -> dict[int, int]:
    """For each entry that a chain reaches, the entry before it. Earlier steps come first."""
    if not ranked or len(query.terms) < 2:
        return {}
    starts = [described[hit.number] for hit in ranked[:STARTS] if hit.score >= NEARLY * ranked[0].score]
    steps = _thread(starts[0], live)
    if any(hit.complete for hit in ranked[:STARTS]):
        return steps
    texts = {start.number: start.text for start in starts if not start.conversational}
    tried = set(texts)
    asked = query.text.lower()
    for _ in range(STEPS):
        sought = {name: number for number, text in reversed(texts.items()) for name in names_in(text)}
        names = [name for name in reversed(sought) if name.lower() not in asked][:MOST_NAMES]
        holders = index.holding(reach, [words.for_query(name) for name in names], 3 * RARE)
        wanted = live.filter(numbered({number for found in holders for number in found}))
        contents = dict(wanted.values_list("number", Left("content", OPENING))) if any(holders) else {}
        texts = {}
        for name, found in zip(names, holders, strict=True):
            spelt = re.compile(rf"(?<![\w-]){re.escape(name)}(?![\w-])")
            holding = [number for number in found if spelt.search(contents.get(number, ""))]
            for number in holding if len(holding) <= RARE and len(found) < 3 * RARE else ():
                if number not in tried and len(steps) < MOST_FOUND:
                    tried.add(number)
                    steps.setdefault(number, sought[name])
                    texts[number] = contents[number]
    return steps


def _thread(best: Candidate, live: QuerySet[Entry]) -> dict[int, int]:
    if best.previous is None and best.next is None:
        return {}
    members = list(
        live.filter(thread=best.thread).order_by("-number").values_list("number", flat=True)[: SHORT_THREAD + 1]
    )
    return {number: best.number for number in members if number != best.number} if len(members) <= SHORT_THREAD else {}
