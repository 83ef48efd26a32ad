"""Linking as a hive grows, in this process and on a scratch database.

The entries are the long-horizon generator's notes. Embedding is not what is timed, so each gets the sum of a random
vector for each of its words, which keeps notes with like words near each other.
"""

import time
from collections.abc import Iterator
from functools import cache
from itertools import islice
from unittest.mock import patch
from zlib import crc32

import numpy as np
from more_itertools import chunked

from benchmarks.harness import Result, medians, milliseconds
from benchmarks.recall import DIMENSIONS, notes
from tests.support.server import Server


@cache
def _of_word(word: str) -> np.ndarray:
    return np.random.default_rng(crc32(word.encode())).normal(size=DIMENSIONS) * len(word)


def _vectors(texts: list[str]) -> list[list[float]]:
    return [sum(map(_of_word, text.lower().split())).tolist() for text in texts]


def linking(server: Server) -> Iterator[Result]:
    server.stop()
    from apps.evals import commands
    from apps.llm import embeddings

    with commands.scratch(0, lambda text: None), patch.object(embeddings, "embed_documents", _vectors):
        small, large = _hive(1000), _hive(10_000)
        few, many = medians(3, lambda: _link(small), lambda: _link(large))
    yield Result("Linking 10,000 entries / 1,000", many / few, milliseconds(many, few), at_most=12)


def _hive(size: int) -> int:
    from apps.evals import evaluation
    from apps.hives import hives
    from apps.hives.agents import access
    from apps.hives.schemas import HiveIn
    from apps.memory.entries import write
    from apps.memory.schemas import EntryIn

    owner = hives.create_hive(access.owner(), HiveIn(slug=f"of-{size}"))
    for batch in chunked(islice(notes(), size), 500):
        write.write_batch(owner, [EntryIn(**note) for note in batch])
    evaluation.settle(lambda text: None)
    return owner.hive_id


def _link(hive_id: int) -> float:
    from apps.memory.links import topics
    from apps.memory.links.linker import link_new
    from apps.memory.models import Link, SearchRow

    Link.objects.filter(hive=hive_id).delete()
    SearchRow.objects.filter(hive_id=hive_id).update(linked_with="")
    topics.read.cache_clear()
    started = time.perf_counter()
    while link_new():
        pass
    return time.perf_counter() - started
