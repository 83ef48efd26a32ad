"""Find entries by words and meaning together: live ones for an agent, and any, page by page, for a person."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any
from uuid import UUID

from django.contrib.postgres.aggregates import ArrayAgg
from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.core import paging, transactions
from apps.hives.models import Agent
from apps.hives.vocabulary import Kind
from apps.llm import embeddings
from apps.memory.entries import queries, quotes, read, readers
from apps.memory.links import linker, neighbours, precedence, topics
from apps.memory.links.precedence import Asked, Edge, Note, Order
from apps.memory.models import STATING, Entry
from apps.memory.schemas import Browsed, BrowseQuery, Hit, Recalled, RecallQuery, Related, Scope
from apps.memory.search import clues, indexes, words
from apps.memory.search.index import Only, Reader
from apps.memory.search.ranking import Ranked, Ranking, to_embed
from hivecenter.text import clip

# A result is worth its place with this much of its text.
LEAST = 300

# So many more results than asked for are ordered. If restatements leave too few, then ten times as many.
SPARE = 2
# Among this many of the best results, an entry that is not linked yet is compared at once.
COMPARED = 12
# The links of what is brought along are read in turn, this many times at most.
STEPS = 3
RESTATEMENTS_NAMED = 20

# A writer is shown up to three entries of this relevance, with this much of their text.
MOST, RELATED, SHOWN = 3, 0.35, 1000
# A caller that has other work waits this many seconds for an index that is loading.
BRIEFLY = 1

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
    notes: neighbours.Notes
    order: Order
    asked: Asked
    # The share of the query's weight that each of its terms has.
    weights: Mapping[str, float]

    def coverage(self, entries: Sequence[Entry]) -> float:
        """How much of the query these entries hold between them, from 0 to 1."""
        return sum(self.weights.get(term, 0) for term in {t for entry in entries for t in self.ranks[entry.id].terms})


def recall(reader: Agent, query: RecallQuery) -> Recalled:
    only = Only(query.kind and [query.kind], query.tag, query.author, *queries.period(reader.hive, query))
    found = search(reader, query.q, query.limit, federated=query.scope == Scope.FEDERATED, only=only)
    hits = read.present_as(Hit, reader, found.entries, notes=found.notes)
    for hit in hits:
        restated_by = [note.id for note in found.order.restated_by[found.notes[hit.id]]]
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
    only: Only | None = None,
    within: Q | None = None,
    at_least: float = 0,
    by_meaning: bool = True,
    patience: float = indexes.PATIENCE,
) -> Found:
    """The best live entries of at least this relevance, each with those that its links bring along.

    `within` is for a filter that `only` cannot express. It costs a pass over the hive's entries in PostgreSQL.
    """
    rows = queries.live(reader, federated=federated).filter(within) if within else None
    searched = Search(reader, text, limit, federated, only or Only(), rows, by_meaning=by_meaning, patience=patience)
    for spare in (max(SPARE, COMPARED - limit), 10 * SPARE + limit):
        hits = searched.ranking.best(limit + spare, at_least)
        order = searched.in_order([hit.number for hit in hits], limit)
        if len(order.entries) >= limit or len(hits) < limit + spare:
            break
    entries = searched.fetch([note.number for note in order.entries])
    order.entries = [searched.links.notes[entry.number] for entry in entries]
    notes = {note.id: note for note in order.entries}
    how = searched.trouble is None, bool(searched.replica.gaps), searched.notice
    return Found(entries, _reranked(hits, order), *how, notes, order, searched.asked, searched.ranking.shares)


def related_to(writer: Agent, entry: Entry) -> list[Related]:
    """The live entries on a new entry's topic, which its writer may want to supersede."""
    text = entry.content[: topics.OPENING]
    searched = Search(writer, text, MOST, only=Only(kinds=STATING), like=entry, patience=BRIEFLY)
    # An entry that differs only in its figures is related too, however much of the text those are.
    said = {term for term in searched.ranking.shares if not term.isdigit()}
    near = searched.ranking.best(COMPARED)
    hits = [hit for hit in near if hit.relevance >= RELATED or (said and said <= hit.terms)]
    found = searched.fetch([hit.number for hit in hits[: MOST + SPARE]])
    closest = [other for other in found if other.author_id or other.sources][:MOST]
    return [
        Related.from_row(other, content=clip(quotes.text(writer.hive, other), SHOWN), author=other.author_name)
        for other in readers.tell(writer, closest, "related")
    ]


class Search:
    """The one way to the index. It ranks, and then each entry's own row in PostgreSQL decides whether it is given.

    With `rows`, those are searched, whatever their status. With `like`, the text is that entry's, and it is left out.
    """

    def __init__(
        self,
        reader: Agent,
        text: str,
        limit: int,
        federated: bool = False,
        only: Only = Only(),  # noqa: B008
        rows: QuerySet[Entry] | None = None,
        *,
        like: Entry | None = None,
        by_meaning: bool = True,
        patience: float = indexes.PATIENCE,
    ) -> None:
        transactions.before_slow_work("A search")
        self.reader, self.federated = reader, federated
        self.replica = indexes.current(reader.hive_id, patience)
        now, member = quotes.local(reader.hive, timezone.now()), reader.member
        who = Reader(None if member.sees_all else member.scopes, reader.id, federated)
        numbers = None if rows is None else rows.aggregate(all=ArrayAgg("number", default=[]))["all"]
        with self.replica.held() as index:
            self.index, live = index, index.live(who, now.timestamp())
            self.links = neighbours.Indexed(index, live)
            self.mask = index.narrowed(live if numbers is None else index.among(numbers), only)
            self.mask = self.mask & ~index.among([like.number]) if like else self.mask
            self.query = clues.Query(text, now, [] if like else index.authors_named(text, self.mask))
            self.subject = to_embed(index, self.mask, self.query)
        self.trouble = self._trouble(text) if by_meaning else "The embedding model is still loading."
        vector = None if self.trouble else self._embed(like)
        if vector is None:
            self.trouble = self.trouble or "The embedding model is not downloaded yet."
        else:
            self.replica.embed_fresh(index, self.mask)
        with self.replica.held():
            self.ranking = Ranking(index, index.padded(self.mask), self.query, vector, embeddings.floor(), limit)

    @property
    def notice(self) -> str | None:
        by_words = [f"Searched by words alone. {self.trouble}"] if self.trouble else []
        return " ".join([*by_words, *(f"This is partial. {gap}" for gap in self.replica.gaps)]) or None

    @cached_property
    def asked(self) -> Asked:
        authors, spans, nearness = self.query.authors, self.query.spans, self.query.nearness

        def prefers(one: Note, other: Note) -> bool:
            by_author = bool(authors) and one.author.lower() in authors and other.author.lower() not in authors
            return by_author or (bool(spans) and nearness(one.observed_at) > nearness(other.observed_at))

        return Asked(topics.read(self.query.text).terms, prefers)

    def in_order(self, numbers: Sequence[int], limit: int) -> Order:
        """These results, with what their links bring along. One still names a later entry that a filter keeps out."""
        with self.replica.held():
            ranked = self.links.get(numbers)
            self.links.read_links(ranked)
        self._link_fresh(ranked[:COMPARED])
        with self.replica.held():
            for _ in range(STEPS):
                passing = self.index.padded(self.mask)[self.index.slots(self.links.notes)]
                order = precedence.arrange(ranked, limit, self.asked, {*compress(self.links.notes.values(), ~passing)})
                if not self.links.read_links(order.entries):
                    break
        return order

    def fetch(self, numbers: Sequence[int]) -> list[Entry]:
        """Those of these entries that the reader may rely on."""
        rows = {entry.number: entry for entry in queries.by_number(self.reader.hive_id, numbers)}
        return queries.live_among(self.reader, filter(None, map(rows.get, numbers)), federated=self.federated)

    def _link_fresh(self, notes: Sequence[Note]) -> None:
        if new := {note.id for note in notes if note in self.links.unlinked}:
            by_id, entries = {note.id: note for note in notes}, self.fetch([note.number for note in notes])
            for first, second, likeness, bearing in linker.among(entries, new, self.replica):
                by_id[first].connect(by_id[second], Edge(likeness, None, bearing))

    def _trouble(self, text: str) -> str | None:
        if self.replica.model is None or self.replica.embedder_fault:
            return embeddings.trouble()
        return None if embeddings.understands(text) else "The embedding model does not read this script."

    def _embed(self, like: Entry | None) -> embeddings.Vectors | None:
        if like is None:
            return embeddings.embed_query(self.subject)
        whole, *passages = words.to_embed(like.key, like.content)
        if (vectors := embeddings.embed_fresh([whole[: topics.OPENING] if passages else whole])) is None:
            return None
        with self.replica.held():
            if not passages and self.index.has_text(like.number, like.content):
                self.index.set_vectors([like.number], vectors)
        return vectors[0]


def _reranked(hits: Sequence[Ranked], order: Order) -> dict[UUID, Ranked]:
    """An entry has the score of the result that brought it along, so that scores still fall down the list."""
    ranks, placed = {hit.number: hit for hit in hits}, {}
    for note in order.entries:
        # An entry holds what the restatements that it stands for hold.
        own = [ranks[each.number] for each in (note, *order.restated_by[note]) if each.number in ranks]
        best = max(own, key=lambda rank: rank.coverage) if own else Ranked(note.number, 0, 0, None)
        placed[note.id] = best._replace(number=note.number, score=ranks[order.brought_by[note].number].score)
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
        numbers, notice = _ranked(viewer, query.q, rows, start + query.limit + 1)
        shown = {entry.number: entry for entry in rows.filter(number__in=numbers[start : start + query.limit])}
        page = [shown[number] for number in numbers[start:] if number in shown]
        cursor = str(start + query.limit) if len(numbers) > start + query.limit else None
    return Browsed(items=read.present_all(viewer, page), next=cursor, notice=notice)


def _ranked(viewer: Agent, text: str, rows: QuerySet[Entry], count: int) -> tuple[list[int], str | None]:
    """The first numbers of those rows that match. The server's signals are not in the index, and match literally."""
    searched = Search(viewer, text, RANKED, rows=rows)
    # An agent's signal may hold a withheld secret, which a literal match would give away letter by letter.
    unindexed = Q(kind=Kind.SIGNAL, author=None) if searched.query.terms else Q()
    literally = rows.filter(unindexed, content__icontains=text.strip())
    numbers = [
        *(hit.number for hit in searched.ranking.best(RANKED)),
        *searched.ranking.by_words(count + RANKED),
        *literally.order_by("-number").values_list("number", flat=True)[:count],
    ]
    return list(dict.fromkeys(numbers))[:count], searched.notice
