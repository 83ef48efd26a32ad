"""Find entries by words and meaning together: live ones for an agent, and any, page by page, for a person."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import UUID

from django.contrib.postgres.search import SearchQuery, SearchRank
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from apps.core import paging, transactions
from apps.hives.models import Agent
from apps.hives.vocabulary import Kind
from apps.llm import embeddings
from apps.memory.entries import queries, quotes, read, readers
from apps.memory.links import neighbours, precedence, topics
from apps.memory.links.linker import STATES_SOMETHING
from apps.memory.links.precedence import Neighbourhood, Note
from apps.memory.models import LIVE, Entry, EntryStatus, SearchRow
from apps.memory.schemas import Browsed, BrowseQuery, EntryQuery, Hit, Recalled, RecallQuery, Related, Scope
from apps.memory.search import candidates, clues, words
from apps.memory.search.index import Index
from apps.memory.search.ranking import Ranked
from hivecenter.text import clip

# A result is worth its place with this much of its text.
LEAST = 300

# How many more results than asked for are ranked, to fill the places that restatements leave.
SPARE = 10
RESTATEMENTS_NAMED = 20

# A writer is shown three related entries out of the twelve best results, with this much of their text.
MOST, LOOKED_AT, SHOWN = 3, 12, 1000

# This many results come in recall's order. Whatever else holds a word of the query follows them.
RANKED = 100


@dataclass(frozen=True)
class Found:
    # Their data is fetched when it is first used.
    entries: list[Entry]
    ranks: dict[UUID, Ranked]
    by_meaning: bool
    partial: bool
    # Why meaning played no part, or what was out of reach.
    notice: str | None
    around: Neighbourhood = field(default_factory=lambda: Neighbourhood({}))
    order: precedence.Order = field(default_factory=precedence.Order)
    # The share of the query's weight that each of its terms has.
    weights: Mapping[str, float] = field(default_factory=dict)

    def coverage(self, entries: Sequence[Entry]) -> float:
        """How much of the query these entries hold between them, from 0 to 1."""
        return sum(self.weights.get(term, 0) for term in {t for entry in entries for t in self.ranks[entry.id].terms})


def recall(reader: Agent, query: RecallQuery) -> Recalled:
    within = queries.filters(EntryQuery(kind=query.kind, tag=query.tag, author=query.author))
    within &= queries.observed(reader.hive, query)
    found = search(reader, query.q, query.limit, federated=query.scope == Scope.FEDERATED, within=within)
    hits = read.present_as(Hit, reader, found.entries, around=found.around)
    for hit in hits:
        restated_by = found.order.restated_by[hit.id]
        hit.score = round(found.ranks[hit.id].score, 4)
        hit.restatements, hit.restated_by = len(restated_by), restated_by[:RESTATEMENTS_NAMED]
    method = "words+meaning" if found.by_meaning else "words"
    reply = Recalled(items=hits, method=method, partial=found.partial, notice=found.notice)
    if query.max_chars:
        _fit(reply, query.max_chars)
    given = {hit.id for hit in reply.items}
    told = {entry.id for entry in readers.tell(reader, [each for each in found.entries if each.id in given], "recall")}
    reply.items = [hit for hit in reply.items if hit.id in told]
    return reply


def search(
    reader: Agent,
    text: str,
    limit: int,
    *,
    federated: bool = False,
    within: Q | None = None,
    relevant_only: bool = False,
    plain: bool = False,
    by_meaning: bool = True,
) -> Found:
    """`relevant_only` leaves out the weak matches that fill a list. `plain` follows no links and no chains."""
    transactions.before_slow_work("A search")
    everything = queries.live(reader, federated=federated)
    live = everything.filter(within or Q())
    query, authors = candidates.parse(reader, live, text)
    trouble = embeddings.trouble() if by_meaning else "The embedding model is still loading."
    if not trouble and not embeddings.understands(text):
        trouble = "The embedding model does not read this script."
    vector = None if trouble else embeddings.embed_query(clues.without_names(text, authors))
    index = Index(reader.hive_id, vector)
    searching = candidates.Search(query, index, live, queries.reach(reader, federated=federated))
    ranked, weights = searching.rank(limit, chains=not plain)
    ranked = [hit for hit in ranked if hit.bears or not relevant_only][: limit + SPARE * (not plain)]
    hits = queries.with_small_data(live.filter(number__in=[hit.number for hit in ranked]))
    rows = {entry.number: entry for entry in hits}
    entries = [rows[hit.number] for hit in ranked if hit.number in rows]
    ranks = {rows[hit.number].id: hit for hit in ranked if hit.number in rows}
    notices = []
    if vector is None:
        notices.append(f"Searched by words alone. {trouble or 'The embedding model is not downloaded yet.'}")
    if index.missing:
        notices.append(f"This is partial: {index.missing} of {len(index.shards)} search shards did not answer.")
    found = Found(entries, ranks, vector is not None, index.missing > 0, " ".join(notices) or None, weights=weights)
    if plain:
        return found
    unfiltered = _fetcher(everything) if within else None
    entries, around, order = neighbours.in_order(entries, _asked(query), limit, _fetcher(live), unfiltered=unfiltered)
    return replace(found, entries=entries, ranks=_reranked(entries, ranks, order), around=around, order=order)


def related_to(writer: Agent, entry: Entry) -> list[Related]:
    """The live entries on a new entry's topic, which its writer may want to supersede. Fresh ones are embedded here."""
    text = entry.content[: topics.OPENING]
    found = search(writer, text, LOOKED_AT, within=STATES_SOMETHING & ~Q(id=entry.id), plain=True)
    similarities = {other.id: found.ranks[other.id].similarity for other in found.entries}
    if found.by_meaning and (fresh := [other for other in found.entries if similarities[other.id] is None]):
        cosines = embeddings.similarities(text, [other.content[: topics.OPENING] for other in fresh])
        similarities |= dict(zip((other.id for other in fresh), cosines, strict=False))
    nearby = [topics.Nearby(topics.read(other.content), similarities[other.id]) for other in found.entries]
    closest = [found.entries[place] for place in topics.same_topic(topics.read(text), nearby)[:MOST]]
    return [
        Related.from_row(other, content=clip(quotes.text(writer.hive, other), SHOWN), author=other.author_name)
        for other in readers.tell(writer, closest, "related")
    ]


def _asked(query: clues.Query) -> precedence.Asked:
    def prefers(one: Note, other: Note) -> bool:
        by_author = clues.by(one.author) in query.authors and clues.by(other.author) not in query.authors
        return by_author or query.nearness(one.observed_at) > query.nearness(other.observed_at)

    return precedence.Asked(topics.read(query.text).terms, prefers)


def _fetcher(live: QuerySet[Entry]) -> neighbours.Fetch:
    return lambda ids: queries.with_small_data(live.filter(queries.with_ids(ids)))


def _reranked(entries: Sequence[Entry], ranks: dict[UUID, Ranked], order: precedence.Order) -> dict[UUID, Ranked]:
    """An entry has the score of the result that brought it along, so that scores still fall down the list."""
    placed = {}
    for entry in entries:
        brought_by = ranks[order.brought_by[entry.id]]
        # An entry holds what the restatements that it stands for hold.
        own = [ranks[each] for each in (entry.id, *order.restated_by[entry.id]) if each in ranks]
        best = max(own, key=lambda rank: rank.coverage, default=Ranked(entry.number, 0, 0, None))
        placed[entry.id] = replace(best, number=entry.number, score=brought_by.score)
    return placed


def _fit(reply: Recalled, budget: int) -> None:
    """The first results stay, and share the room. The very first is given whatever the size, with its text cut."""
    hits, reply.items = reply.items, []
    bare = [_size(hit.model_copy(update={"content": "", "data": None}).model_dump(mode="json")) + 2 for hit in hits]
    wanted = [_size(hit.content) + (0 if hit.data is None else _size(hit.data)) for hit in hits]
    room, count = budget - _size(reply.model_dump(mode="json")) - 3, 0
    least = [size + min(want, LEAST) for size, want in zip(bare, wanted, strict=True)]
    while count < len(hits) and sum(least[: count + 1]) <= room:
        count += 1
    # An older entry does not stay without the later one.
    while count > 1 and any(hit.id in kept.newer for kept in hits[:count] for hit in hits[count:]):
        count -= 1
    count = max(count, min(1, len(hits)))
    room -= sum(bare[:count])
    for done, place in enumerate(sorted(range(count), key=lambda place: wanted[place])):
        share = max(room // (count - done), min(budget, LEAST) // 4)
        if wanted[place] > share:
            _cut(hits[place], share)
        room -= min(wanted[place], share)
    reply.items, reply.omitted = hits[:count], len(hits) - count


def _cut(hit: Hit, size: int) -> None:
    hit.truncated, hit.data = True, None
    if _size(hit.content) > size:
        text = hit.content[:size]
        while (excess := _size(text) + 1 - size) > 0:
            text = text[: -max(1, excess // 6)]
        hit.content = text + "…"


def _size(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False))


def browse(viewer: Agent, query: BrowseQuery) -> Browsed:
    """Unlike an agent, a person is shown the facts that wait for confirmation, and every restatement."""
    wanted = queries.filters(query) & queries.observed(viewer.hive, query)
    if query.status:
        rows = queries.matching(viewer, query).filter(wanted)
    else:
        rows = queries.visible(viewer).filter(queries.unexpired(timezone.now()), wanted)
    notice, by_label = None, rows if query.status else queries.visible(viewer).filter(wanted)
    if query.q is None:
        page, cursor = paging.cut(rows, query, "-number")
    elif named := list(by_label.filter(Entry.called(query.q))):
        page, cursor = named, None
    else:
        start = paging.position(query.cursor or "0", 10**9)
        best, notice = _ranked(viewer, query, query.q, rows, wanted)
        page = best[start : start + query.limit + 1]
        others = _holding(viewer, rows.exclude(id__in=[entry.id for entry in best]), query.q)
        skipped = max(0, start - len(best))
        page += others[skipped : skipped + query.limit + 1 - len(page)]
        page, cursor = page[: query.limit], str(start + query.limit) if len(page) > query.limit else None
    return Browsed(items=read.present_all(viewer, page), next=cursor, notice=notice)


def _ranked(
    viewer: Agent, query: BrowseQuery, text: str, rows: QuerySet[Entry], wanted: Q
) -> tuple[list[Entry], str | None]:
    """Recall knows only what is live. An entry that it cannot know goes first if it holds every word."""
    inactive = rows.filter(~Q(status=EntryStatus.ACTIVE) | queries.overdue(timezone.now()))
    unknown = inactive.exclude(Exists(queries.live(viewer).filter(id=OuterRef("id"))))
    exact = list(_holding(viewer, unknown, text, every=True)[:RANKED])
    if query.status not in (None, "all", *LIVE):
        return exact, None
    status = Q(status=query.status) if query.status in LIVE else Q()
    found = search(viewer, text, RANKED, within=wanted & status, plain=True)
    whole = [entry for entry in found.entries if found.ranks[entry.id].complete]
    return [*whole, *exact, *(entry for entry in found.entries if entry not in whole)], found.notice


def _holding(viewer: Agent, rows: QuerySet[Entry], text: str, *, every: bool = False) -> QuerySet[Entry]:
    literally = Q(content__icontains=text.strip())
    if not (terms := candidates.terms(text)):
        return rows.filter(literally).order_by("-number")
    sought = Lexemes((" & " if every else " | ").join(map(words.quoted, terms)))
    indexed = SearchRow.objects.filter(hive_id=viewer.hive_id, words=sought).values("entry_id")
    # The server's signals are not in the index.
    signals = Entry.objects.filter(literally, hive_id=viewer.hive_id, kind=Kind.SIGNAL, search=None).values("id")
    found = rows.filter(id__in=indexed.union(signals, all=True))
    return found.alias(rank=SearchRank(F("search__words"), sought)).order_by(F("rank").desc(nulls_last=True), "-number")


class Lexemes(SearchQuery):
    """A query whose words are stemmed already."""

    template = "%(expressions)s::tsquery"
