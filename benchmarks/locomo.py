"""Recall@10 on LoCoMo (Maharana et al., arXiv 2402.17753) through a real server's REST API, from a file of yours."""

import statistics
import time
from pathlib import Path

from apps.evals import evaluation, locomo
from apps.evals.schemas import Scenario
from benchmarks.harness import Result
from tests.support.api import Caller
from tests.support.server import Server, eventually


def recall_at_ten(file: Path) -> Result:
    with Server() as server:
        del server.variables["HIVECENTER_EMBEDDING_MODEL"]
        owner = server.start().owner
        conversations = [shares(owner.new_hive(), scenario) for scenario in locomo.read(file.read_bytes())]
    every = [share for conversation in conversations for share in conversation]
    each = ", ".join(f"{100 * statistics.mean(conversation):.1f}" for conversation in conversations if conversation)
    detail = f"{len(every)} questions; by conversation {each}"
    return Result("Recall@10 on LoCoMo, in percent", 100 * statistics.mean(every), detail, at_least=82)


def shares(hive: Caller, scenario: Scenario) -> list[float]:
    """For each question, the share of its evidence among the first ten results."""
    asked = zip(scenario.questions, results(hive, scenario), strict=True)
    return [evaluation.evidence_recall(found, question.evidence) for question, found in asked]


def results(hive: Caller, scenario: Scenario) -> list[list[int]]:
    """For each question, the places of the turns that recall gives."""
    speakers = {name: hive.agent(name or "writer", quota=10**6) for name in {turn.speaker for turn in scenario.turns}}
    ids = []
    for turn in scenario.turns:
        time.sleep(0.005)  # One token may make 200 requests a second.
        written = speakers[turn.speaker].write(
            turn.content, thread=turn.thread, observed_at=turn.observed_at.isoformat()
        )
        ids.append(written["id"])
    eventually(lambda: not hive.get()["memory"]["unembedded"], 600)
    recalled = (hive.get("/recall", q=question.text)["items"] for question in scenario.questions)
    return [[ids.index(hit["id"]) for hit in hits] for hits in recalled]
