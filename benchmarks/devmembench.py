"""Read DevMemBench (prosperitypirate/codexfi): coding conversations, and questions labelled with those that answer.

`python -m benchmarks.devmembench FOLDER` measures recall on it through a real server's REST API.
"""

import json
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean

from apps.evals.schemas import Question, Scenario, Turn
from benchmarks.locomo import results
from tests.support.server import Server

WAYS = ("messages", "threads", "conversations")


def read(folder: Path, way: str) -> Scenario:
    """A question's evidence is every turn of its conversations, and its category is the place of the first of those."""
    sessions, asked = (json.loads((folder / name).read_bytes()) for name in ("sessions.json", "questions.json"))
    turns = [(session["sessionId"], turn) for session in sessions for turn in _turns(session, way)]
    places = {session["sessionId"]: str(place) for place, session in enumerate(sessions)}
    questions = [
        Question(
            places[each["haystackSessionIds"][0]] if each["haystackSessionIds"] else "0",
            each["question"],
            each["groundTruth"],
            tuple(place for place, (session, _) in enumerate(turns) if session in each["haystackSessionIds"]),
        )
        for each in asked
    ]
    return Scenario(tuple(turn for _, turn in turns), tuple(questions))


def _turns(session: dict, way: str) -> Iterator[Turn]:
    day = datetime.fromisoformat(session["metadata"]["date"]).replace(tzinfo=UTC)
    texts = [message["content"] for message in session["messages"]]
    for text in ["\n".join(texts)] if way == "conversations" else texts:
        yield Turn(text, day, thread=session["sessionId"] if way == "threads" else None)


def main(folder: Path) -> None:
    with Server() as server:
        del server.variables["HIVECENTER_EMBEDDING_MODEL"]
        owner = server.start().owner
        for way in WAYS:
            scenario = read(folder, way)
            asked = [
                pair
                for pair in zip(scenario.questions, results(owner.new_hive(), scenario), strict=True)
                if pair[0].evidence
            ]
            first, three = (
                100 * fmean(bool(set(found[:k]) & set(each.evidence)) for each, found in asked) for k in (1, 3)
            )
            print(f"As {way}: first result {first:.1f}, first three {three:.1f}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
