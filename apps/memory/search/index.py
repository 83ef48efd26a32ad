"""One hive's entries as arrays in memory: their attributes, their terms and their vectors.

An entry has a slot, which is its place in every array. Slot 0 stands for no entry, and nobody sees it. Terms are kept
as hashes, which hold only within one process.
"""

import sys
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from math import inf
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from apps.memory.search import clues, words

Slots = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Floats = NDArray[np.floating[Any]]

# Merging more postings than this at once would hold up the process.
LARGEST_SEGMENT = 1_000_000


class Document(NamedTuple):
    """What the index is told of an entry. Times are in seconds since 1970."""

    number: int
    content: str
    observed: float
    author: str = ""
    thread: str | None = None
    # Its key and data, which are searched along with the content.
    more: str = ""
    tags: Sequence[str] = ()
    kind: str = "fact"
    audience: Sequence[str] = ()
    author_id: int = 0
    expires: float = inf
    live: bool = True
    trusted: bool = True
    federated: bool = False
    confirmed: bool = False
    disputed: bool = False
    # The index only keeps this, for `links.neighbours`.
    record: bytes | None = None


@dataclass(frozen=True)
class Reader:
    # None for someone who sees every audience.
    scopes: Collection[str] | None = None
    id: int = -1
    federated: bool = False


@dataclass(frozen=True)
class Only:
    """The filters that the index applies by itself."""

    kinds: Collection[str] | None = None
    tag: str | None = None
    author: str | None = None
    since: datetime | None = None
    until: datetime | None = None


class Columns:
    """Arrays of one length, which grow together."""

    def __init__(self, **types: Any) -> None:
        self.size = 0
        self.arrays: dict[str, NDArray[Any]] = {name: np.zeros(16, kind) for name, kind in types.items()}

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.arrays[name][: self.size]

    def extend(self, count: int) -> int:
        """Add rows of zeros, and return the place of the first."""
        size = self.size + count
        # A search may read meanwhile, so an array is filled before it is published, and the size comes last.
        for name, array in self.arrays.items():
            if len(array) < size:
                grown = np.zeros((size + size // 4, *array.shape[1:]), array.dtype)
                grown[: len(array)] = array
                self.arrays[name] = grown
        self.size = size
        return size - count

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays.values())


class Codes(dict[Any, int]):
    """A small number for each distinct value."""

    def __missing__(self, value: Hashable) -> int:
        return self.setdefault(value, len(self))


class Postings:
    """For each term, the slots that hold it and how often. New ones form a sorted segment, and small segments merge."""

    def __init__(self) -> None:
        self.segments: list[tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.uint8]]] = []

    def add(self, first: int, counted: Sequence[Counter[str]]) -> None:
        terms = np.fromiter(map(hash, chain.from_iterable(counted)), np.int64)
        slots = np.repeat(np.arange(first, first + len(counted), dtype=np.int32), [len(each) for each in counted])
        counts = np.fromiter(chain.from_iterable(each.values() for each in counted), np.int32).clip(max=255)
        new: Sequence[NDArray[Any]] = terms, slots, counts.astype(np.uint8)
        while self.segments and len(self.segments[-1][0]) < min(4 * len(new[0]) + 1, LARGEST_SEGMENT - len(new[0])):
            last: Sequence[NDArray[Any]] = self.segments.pop()
            new = [np.concatenate([older, new[place]]) for place, older in enumerate(last)]
        order = np.argsort(new[0], kind="stable")
        self.segments.append((new[0][order], new[1][order], new[2][order]))

    def find(self, terms: Sequence[str | int], mask: Mask) -> list[tuple[Slots, NDArray[np.uint8]]]:
        """The slots within `mask` that hold each term, which may be given as its hash."""
        sought = np.array([hash(term) if isinstance(term, str) else term for term in terms], np.int64)
        parts: list[list[tuple[Slots, NDArray[np.uint8]]]] = [[] for _ in terms]
        for held, slots, counts in self.segments if terms else ():
            starts, ends = held.searchsorted(sought).tolist(), held.searchsorted(sought, "right").tolist()
            for part, start, end in zip(parts, starts, ends, strict=True):
                if start < end or not part:
                    part.append((slots[start:end], counts[start:end]))
        found: list[tuple[Slots, NDArray[np.uint8]]] = []
        for part in parts:
            holders = np.concatenate([slots for slots, _ in part], dtype=np.intp)
            seen = mask[holders]
            found.append((holders[seen], np.concatenate([counts for _, counts in part])[seen]))
        return found

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for segment in self.segments for array in segment)


class Vectors:
    """Each dimension is kept twice: as a bit, to scan all vectors, and as a byte, to compare the nearest."""

    def __init__(self, dimensions: int) -> None:
        self.signs = [f"signs {place}" for place in range(-(-dimensions // 64))]
        signs = dict.fromkeys(self.signs, np.uint64)
        self.rows = Columns(slot=np.int32, number=np.int64, scale=np.float32, bytes=(np.int8, (dimensions,)), **signs)
        self.rows.extend(1)

    def add(self, slots: Slots, numbers: Slots, vectors: Floats) -> int:
        first = self.rows.extend(len(slots))
        exact = vectors.astype(np.float32)
        rounded = np.rint(exact * (127 / np.abs(exact).max(axis=1, keepdims=True).clip(min=1e-9)))
        self.rows["slot"][first:], self.rows["bytes"][first:] = slots, rounded
        self.rows["number"][first:] = numbers
        self.rows["scale"][first:] = 1 / np.linalg.norm(rounded, axis=1).clip(min=1)
        for name, column in zip(self.signs, self._signs(exact).T, strict=True):
            self.rows[name][first:] = column
        return first

    def unit(self, rows: Slots) -> Floats:
        return self.rows["bytes"][rows] * self.rows["scale"][rows, None]

    def cosines(self, rows: Slots, vector: Floats) -> Floats:
        # A matrix product would wake the threads of BLAS, which cost more than they save here.
        return np.vecdot(self.rows["bytes"].take(rows, axis=0).astype(np.float32), vector) * self.rows["scale"][rows]

    def nearest(self, vector: Floats, mask: Mask, count: int) -> Slots:
        """The rows within `mask` that share most signs with the vector."""
        shared = np.ones(self.rows.size, np.int16)
        for name, signs in zip(self.signs, ~self._signs(vector[None])[0], strict=True):
            shared += np.bitwise_count(self.rows[name] ^ signs)
        return highest(shared * mask.take(self.rows["slot"]), count, self.rows["number"])

    def _signs(self, vectors: Floats) -> NDArray[np.uint64]:
        bits = np.zeros((len(vectors), 64 * len(self.signs)), bool)
        bits[:, : vectors.shape[1]] = vectors > 0
        return np.packbits(bits, axis=1).view(np.uint64)


class Index:
    """It is not safe for several threads at once."""

    def __init__(self) -> None:
        flags = ("live", "trusted", "federated", "confirmed", "disputed", "tells_time", "tentative", "has_subject")
        self.entries = Columns(
            **dict.fromkeys(("number", "author_id", "digest", "text", "thread"), np.int64),
            **dict.fromkeys(("author", "kind", "audience", "length", "vector", "vectors", "size"), np.int32),
            **dict.fromkeys(("observed", "expires"), np.float64),
            **dict.fromkeys(flags, np.bool_),
            names=(np.int64, (clues.MOST_NAMES,)),
            record=object,
        )
        self.entries.extend(1)
        self.by_number = Columns(slot=np.int32)
        self.by_number.extend(1)
        self.authors, self.kinds, self.audiences, self.threads = Codes(), Codes(), Codes(), Codes({None: 0})
        self.postings = Postings()
        self.postings.add(0, [])
        self.vectors: Vectors | None = None

    @property
    def nbytes(self) -> int:
        vectors = self.vectors.rows.nbytes if self.vectors else 0
        objects = int(self.entries["size"].sum()) + 100 * len(self.threads)
        return self.entries.nbytes + self.by_number.nbytes + self.postings.nbytes + vectors + objects

    def slots(self, numbers: Iterable[int]) -> Slots:
        """An unknown number has the slot 0."""
        wanted = np.fromiter(numbers, np.int64)
        return self.by_number["slot"][wanted * (wanted < self.by_number.size)]

    def among(self, numbers: Iterable[int]) -> Mask:
        mask = np.zeros(self.entries.size, bool)
        mask[self.slots(numbers)] = True
        mask[0] = False
        return mask

    def padded(self, mask: Mask) -> Mask:
        """An earlier mask, without the entries that have come since."""
        return mask if len(mask) == self.entries.size else np.pad(mask, (0, self.entries.size - len(mask)))

    def has_text(self, number: int, content: str) -> bool:
        return bool(self.entries["text"][self.slots([number])[0]] == hash(content))

    def authors_named(self, text: str, mask: Mask) -> list[str]:
        """The agents that the text names, and that wrote something within the mask."""
        named = [(name, code) for name, code in self.authors.items() if name and clues.names(text, name)]
        # A name without any term, such as "a", is too common a word to mean the agent.
        return [name for name, code in named if words.terms(name) and mask[self.entries["author"] == code].any()]

    def put(self, documents: Sequence[Document]) -> None:
        """Add entries, or bring them up to date. One whose text has changed gets a new slot, and has no vector."""
        if not documents:
            return
        columns = dict(zip(Document._fields, zip(*documents, strict=True), strict=True))
        digests = np.array([hash((each.content, each.more, *each.tags)) for each in documents])
        slots = self.slots(columns["number"])
        new = np.flatnonzero(self.entries["digest"][slots] != digests)
        if len(new):
            self.remove(slots[new])
            slots[new] = self._add([documents[place] for place in new.tolist()])
        self.by_number.extend(max(0, max(columns["number"]) + 1 - self.by_number.size))
        self.by_number["slot"][list(columns["number"])] = slots
        values = columns | {
            "digest": digests,
            "record": np.array(columns["record"], object),
            "size": [sys.getsizeof(record) for record in columns["record"]],
            "author": [self.authors[name.lower()] for name in columns["author"]],
            "kind": [self.kinds[kind] for kind in columns["kind"]],
            "audience": [self.audiences[tuple(scopes)] for scopes in columns["audience"]],
            "thread": [self.threads[thread and hash(thread)] for thread in columns["thread"]],
        }
        for name in values.keys() & self.entries.arrays.keys():
            self.entries[name][slots] = values[name]

    def remove(self, slots: Slots) -> None:
        self.by_number["slot"][self.entries["number"][slots]] = 0
        for column in ("number", "live", "record", "size"):
            self.entries[column][slots] = 0

    def set_vectors(self, numbers: Sequence[int], vectors: Floats) -> None:
        """An entry's vectors stand together: first that of its whole text, and then those of its passages.

        Vectors follow from the text, so an entry that has them keeps them.
        """
        slots = self.slots(numbers)
        wanted = (slots > 0) & (self.entries["vector"][slots] == 0)
        if wanted.any():
            self.vectors = self.vectors or Vectors(vectors.shape[1])
            first = self.vectors.add(slots[wanted], self.entries["number"][slots[wanted]], vectors[wanted])
            owners, starts, counts = np.unique(slots[wanted], return_index=True, return_counts=True)
            self.entries["vector"][owners], self.entries["vectors"][owners] = first + starts, counts

    def visible(self, reader: Reader) -> Mask:
        """The entries of any status whose audience holds the reader."""
        known = self.entries["number"] > 0
        sees = [reader.scopes is None or any(scope in reader.scopes for scope in each) for each in self.audiences]
        if all(sees):
            return known
        return known & (np.take(sees, self.entries["audience"]) | (self.entries["federated"] & reader.federated))

    def live(self, reader: Reader, now: float) -> Mask:
        """What the reader may rely on now. Another's unconfirmed fact is not part of it."""
        trusted = self.entries["trusted"] | (self.entries["author_id"] == reader.id)
        return self.visible(reader) & self.entries["live"] & (self.entries["expires"] > now) & trusted

    def narrowed(self, mask: Mask, only: Only) -> Mask:
        if only.kinds is not None:
            mask = mask & np.take([kind in only.kinds for kind in self.kinds] or [False], self.entries["kind"])
        if only.author is not None:
            mask = mask & (self.entries["author"] == self.authors.get(only.author.lower(), -1))
        if only.since:
            mask = mask & (self.entries["observed"] >= only.since.timestamp())
        if only.until:
            mask = mask & (self.entries["observed"] <= only.until.timestamp())
        if only.tag is not None:
            [(tagged, _)] = self.postings.find([f"tag {only.tag}"], mask)
            mask = np.zeros_like(mask)
            mask[tagged] = True
        return mask

    def _add(self, documents: Sequence[Document]) -> Slots:
        first, counted, lengths = self.entries.extend(len(documents)), [], []
        names, has_subject = self.entries["names"], self.entries["has_subject"]
        for slot, each in enumerate(documents, first):
            terms = words.indexed(" ".join([each.content, each.more, *each.tags]))
            # A name or a tag is filed like a term. It holds a space, so no word can be taken for it.
            # In a conversation, most lone words with a capital only start a sentence or greet someone.
            leads = clues.names_in(each.content) if each.thread else clues.leads_in(each.content)
            named = [f"name {name}" for name in leads]
            names[slot, : len(named)] = [hash(name) for name in named]
            has_subject[slot] = any(map(clues.is_subject, named))
            counted.append(Counter([*terms, *named, *(f"tag {tag}" for tag in each.tags)]))
            lengths.append(len(terms))
        self.postings.add(first, counted)
        self.entries["text"][first:] = [hash(each.content) for each in documents]
        self.entries["length"][first:] = lengths
        self.entries["tells_time"][first:] = [clues.tells_time(each.content) for each in documents]
        self.entries["tentative"][first:] = [clues.is_tentative(each.content) for each in documents]
        return np.arange(first, self.entries.size)


def highest(values: NDArray[Any], count: int, numbers: Slots) -> Slots:
    """The places of the highest values above 0, in no order. Of equals, those with the highest numbers are taken."""
    # A sample gives a bar that spares the selection most of the values.
    sample = np.sort(values[::16])[-(count // 8 + 8) :]
    places = np.flatnonzero(values >= sample[0]) if len(sample) and sample[0] > 0 else None
    if places is None or len(places) < count:
        places = np.flatnonzero(values > 0)
    if len(places) <= count:
        return places
    kept = values[places]
    bar = np.sort(kept)[-count]
    above, equal = places[kept > bar], places[kept == bar]
    return np.concatenate([above, equal[np.argsort(numbers[equal])[len(above) - count :]]])
