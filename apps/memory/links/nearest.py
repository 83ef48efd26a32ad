"""Find the entries nearest in meaning to many entries at once."""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from apps.llm import embeddings
from apps.memory.search.shards.searching import Index

# An entry is compared with so many of the hive's latest, and keeps so many of the nearest.
WINDOW, NEAREST = 100_000, 32
# Vectors that differ in more than this share of their signs are too far apart to be worth fetching.
FARTHEST = 0.42


class Vectors:
    """Picks by the signs of the vectors, as recall does, and then compares the vectors themselves."""

    def __init__(self, hive_id: int, model: str) -> None:
        self.index = Index(hive_id, None)
        self.model = model
        self.fetched: dict[int, NDArray[np.float16]] = {}

    @property
    def partial(self) -> bool:
        return self.index.missing > 0

    @cached_property
    def _signs(self) -> tuple[NDArray[np.int64], NDArray[np.uint64]]:
        """The number of each row, and a column of its signs. A long note has several rows."""
        rows = self.index.signs(self.model, WINDOW)
        return np.array([number for number, _ in rows]), _columns([signs for _, signs in rows])

    def nearest(self, numbers: Sequence[int]) -> dict[int, dict[int, float | None]]:
        """For each entry, the others with their cosine similarity."""
        self._fetch(numbers)
        numbers = [number for number in numbers if number in self.fetched]
        if not numbers or not len(self._signs[0]):
            return {}
        picked = self._pick(numbers)
        self._fetch({other for others in picked.values() for other in others})
        return {number: self._compare(number, others) for number, others in picked.items()}

    def _pick(self, numbers: Sequence[int]) -> dict[int, list[int]]:
        everyone, theirs = self._signs
        ours = _columns([np.packbits(self.fetched[number] > 0).tobytes() for number in numbers])
        limit = FARTHEST * len(self.fetched[numbers[0]])
        picked = {}
        for place, number in enumerate(numbers):
            distances = np.bitwise_count(theirs ^ ours[:, place : place + 1]).sum(axis=0, dtype=np.int32)
            near = np.argpartition(distances, min(NEAREST, len(distances) - 1))[: NEAREST + 1]
            picked[number] = sorted(set(everyone[near[distances[near] <= limit]].tolist()) - {number})
        return picked

    def _compare(self, number: int, others: Sequence[int]) -> dict[int, float | None]:
        if not (others := [other for other in others if other in self.fetched]):
            return {}
        cosines = np.array([self.fetched[other] for other in others], np.float32) @ self.fetched[number].astype(
            np.float32
        )
        calibrated = embeddings.calibration()
        return {other: calibrated(cosine) for other, cosine in zip(others, cosines.tolist(), strict=True)}

    def _fetch(self, numbers: Collection[int]) -> None:
        for number, raw in self.index.vectors(self.model, [n for n in numbers if n not in self.fetched]):
            vector = np.frombuffer(raw, ">f2").astype(np.float32)
            self.fetched[number] = (vector / (np.linalg.norm(vector) or 1)).astype(np.float16)


def _columns(signs: Sequence[bytes]) -> NDArray[np.uint64]:
    width = -(-len(signs[0]) // 8) if signs else 1
    padded = b"".join(each.ljust(8 * width, b"\0") for each in signs)
    return np.ascontiguousarray(np.frombuffer(padded, np.uint64).reshape(-1, width).T)
