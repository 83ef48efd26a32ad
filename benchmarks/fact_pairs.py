"""Outdated facts, on labelled pairs of notes from a file of yours: `python -m benchmarks.fact_pairs FILE`.

The file has the tab-separated columns label, first and second. A label is conflict, same or compatible.
"""

import argparse
import csv
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import psycopg

from benchmarks.harness import Result
from tests.support.api import Caller
from tests.support.server import Server, eventually

UNJUDGED = "SELECT count(*) FROM memory_link WHERE relation IS NULL AND likeness <> 'same'"


@dataclass(frozen=True)
class Pair:
    label: str
    first: dict
    second: dict


def written(hive: Caller, file: Path, later_by: Caller | None = None) -> list[Pair]:
    """Every first note, and then every second, in one hive."""
    with file.open(encoding="utf-8-sig", newline="") as lines:
        rows = list(csv.DictReader(lines, delimiter="\t"))
    firsts = [hive.write(row["first"]) for row in rows]
    seconds = [(later_by or hive).write(row["second"]) for row in rows]
    eventually(lambda: not hive.get()["memory"]["unembedded"], 600)
    return [Pair(row["label"].strip().lower(), *two) for row, *two in zip(rows, firsts, seconds, strict=True)]


def without_a_model(hive: Caller, pairs: Sequence[Pair]) -> Iterator[Result]:
    def recalled(entry: dict) -> dict[str, dict]:
        return {hit["id"]: hit for hit in hive.get("/recall", q=entry["content"])["items"]}

    outdated = [pair for pair in pairs if pair.label == "conflict"]
    named = sum(
        pair.second["id"] in found and pair.second["id"] in hive.entry(pair.first)["newer"]
        for pair in outdated
        for found in [recalled(pair.first)]
    )
    detail = f"{named} of {len(outdated)}"
    yield Result("Outdated facts with their successor, in percent", 100 * named / len(outdated), detail, at_least=92.5)
    alike = [entry for pair in pairs if pair.label == "compatible" for entry in (pair.first, pair.second)]
    places = [list(found).index(entry["id"]) if entry["id"] in (found := recalled(entry)) else None for entry in alike]
    detail = f"of {len(alike)} notes; {places.count(0)} come first for their own words"
    yield Result("Look-alikes lost", places.count(None), detail, at_most=0)


def against_a_human(hive: Caller, file: Path) -> Iterator[Result]:
    """A human writes each first note and a worker each second, in a hive with no model."""
    pairs = written(hive, file, hive.agent("worker", quota=10**6))
    asked = {(each["older"]["id"], each["newer"]["id"]) for each in eventually(lambda: hive.everything("/conflicts"))}
    for label in ("conflict", "same", "compatible"):
        raised = [(pair.first["id"], pair.second["id"]) in asked for pair in pairs if pair.label == label]
        share, detail = 100 * sum(raised) / (len(raised) or 1), f"{sum(raised)} of {len(raised)}; {len(asked)} in all"
        yield Result(f"Pairs labelled {label} that a human is asked about, in percent", share, detail)


def judged(server: Server, hive: Caller, pairs: Sequence[Pair], url: str, seconds: float) -> Iterator[Result]:
    server.owner.post("/models", name="local", provider="vllm", model="local", base_url=url)
    hive.patch(policy={"model": "local"})
    deadline = time.monotonic() + seconds
    with psycopg.connect(server.home.database_url, autocommit=True) as database:
        while database.execute(UNJUDGED).fetchone()[0] and time.monotonic() < deadline:
            time.sleep(5)
        rows = database.execute("SELECT first_id::text, second_id::text, relation FROM memory_link").fetchall()
    labels = {(pair.first["id"], pair.second["id"]): pair.label for pair in pairs}
    said = [(labels.get((first, second), "unrelated"), relation) for first, second, relation in rows if relation]
    right = said.count(("conflict", "conflict"))
    marked, real = (sum(both[side] == "conflict" for both in said) for side in (1, 0))
    table = "; ".join(f"{said.count(both)} {both[0]} as {both[1]}" for both in sorted(set(said)))
    yield Result("The judge's precision, in percent", 100 * right / (marked or 1), f"{right} of {marked} marked")
    yield Result("The judge's recall, in percent", 100 * right / (real or 1), f"{right} of {real} that it judged")
    yield Result("Linked pairs that it judged", len(said), f"of {len(rows)}: {table}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fact_pairs")
    parser.add_argument("file", type=Path)
    parser.add_argument("--judge", metavar="URL", help="also have the model of this OpenAI-compatible server judge")
    parser.add_argument("--seconds", type=float, default=3600, help="how long the judge may take")
    options = parser.parse_args()
    with Server() as server:
        del server.variables["HIVECENTER_EMBEDDING_MODEL"]
        hive = server.start().owner.new_hive()
        pairs = written(hive, options.file)
        for result in (*without_a_model(hive, pairs), *against_a_human(server.owner.new_hive(), options.file)):
            print(result, flush=True)
        for result in judged(server, hive, pairs, options.judge, options.seconds) if options.judge else ():
            print(result, flush=True)


if __name__ == "__main__":
    main()
