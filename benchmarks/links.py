"""Which of two notes on one topic leads, with the default embedding model and no language model."""

import tomllib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import psycopg

from benchmarks import recall
from benchmarks.harness import Result, fill, share
from tests.support.api import Caller
from tests.support.server import Server, eventually

LABELLED = tomllib.loads(Path(__file__).with_name("links.toml").read_text())
DISTRACTORS = 300
UNLINKED = "SELECT 1 FROM memory_searchrow WHERE linked_with <> %s"

Rows = list[list[str]]


def link_choice(server: Server) -> Iterator[Result]:
    server.stop()
    server.variables["HIVECENTER_EMBEDDING_MODEL"] = recall.MODEL
    server.start()
    for part, rows in LABELLED.items():
        yield from (share(f"{name}, % ({part})", cases) for name, cases in _outcomes(server, **rows).items() if cases)


def _outcomes(server: Server, updates: Rows, asides: Rows, contradictions: Rows) -> dict[str, list[bool]]:
    """The labelled notes stand among the generator's, and all the later ones are written after all the first."""
    human = server.owner.new_hive()
    earlier, later = (human.agent(name, quota=10**6) for name in ("earlier", "later"))
    fill(earlier, islice(recall.notes(), DISTRACTORS))
    for writer, rows, column in (
        (earlier, updates + asides, 0),
        (human, contradictions, 0),
        (later, updates + asides + contradictions, 1),
    ):
        for row in rows:
            writer.write(row[column])
    with psycopg.connect(server.home.database_url, autocommit=True) as database:
        eventually(lambda: not database.execute(UNLINKED, [recall.MODEL]).fetchone(), 600)
    asked = str(human.get("/conflicts", limit=100)["items"])
    return {
        "Updates that lead": [_first(later, question) == new for _, new, question in updates],
        "Notes that lead their aside": [_first(later, question) == old for old, _, question in asides],
        "Human words that lead": [_first(later, question) == hers for hers, _, question in contradictions],
        "Contradictions put to her": [theirs in asked for _, theirs, _ in contradictions],
    }


def _first(reader: Caller, question: str) -> str:
    return str(reader.recalled(question)[0])
