"""ruflo's archive and the single-file store. Both samples are made up."""

import copy
import gzip
import json
import random
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest
import time_machine

from apps.hives.models import Agent
from apps.mcp.ruflo import consensus, inputs, memory, tools
from apps.memory.entries.values import value_of
from apps.memory.models import Entry
from tests.support.archives import attempt_import, exported, imported, mutate, parsed, row_counts

NOW = datetime(2026, 3, 1, 12, tzinfo=UTC)
EARLIER, LATER = "2026-03-01T11:59:58.000Z", "2026-03-01T12:30:00.000Z"
MS = int(NOW.timestamp() * 1000)
PROMPT = "  Lead the hive.\r\n" + "Be brief. " * 2000 + "\n"
MANIFEST = [
    {"id": "w-1", "type": "coder", "manifest": {"joinedAt": EARLIER, "role": "worker", "mood": "calm"}},
    {"id": "w-2", "type": "monitor"},
    {"id": "w-3", "type": "tester"},
]
TYPED = ("value", "type", "ttlMs", "expiresAt")
VALUES = {"text": "port 6432", "object": {"a": [1, 2.5]}, "nothing": None, "zero": 0, "blank": "", "word": "null"}


def stored(value, type="knowledge", ttl=None):
    times = {"createdAt": MS - 1000, "updatedAt": MS - 1000}
    return {"value": value, "type": type, "ttlMs": ttl, "expiresAt": ttl and MS - 1000 + ttl} | times


def pending(strategy, votes, **fields):
    about = {"type": strategy, "value": {"ship": strategy}, "proposedBy": "system", "proposedAt": EARLIER}
    return {"proposalId": f"p-{strategy}", "strategy": strategy, "votes": votes, "timeoutAt": LATER} | about | fields


def closed(result, votes, **fields):
    return {"proposalId": "p", "type": "api", "result": result, "votes": votes, "decidedAt": EARLIER} | fields


RUFLO = {
    "schemaVersion": 1,
    "hiveState": {
        "topology": "hierarchical-mesh",
        "consensusStrategy": "byzantine",
        "config": {"maxAgents": 9},
        "queen": {"agentId": "queen-1"},
        "workers": ["w-1", "w-2", "w-3", "w-3-retry-1"],
        "workerMeta": {"w-3": {"failedAt": MS - 5000, "retryOf": None}, "w-3-retry-1": {"retryOf": "w-3"}},
        "consensus": {
            "history": [
                closed("approved", {"for": 2, "against": 1}, strategy="quorum"),
                closed("failed-quorum-not-reached", {"for": 0, "against": 0}, term=1, absentVoters=["w-1", "w-3"]),
            ],
            "pending": [
                pending("bft", {"w-1": True}, byzantineVoters=["w-2"]),
                pending("weighted", {"queen-1": True, "Ada": False}),
                pending("gossip", {"w-1": True}, roundTimeoutMs=5000),
                pending("crdt", {"w-1": False}),
                pending("raft", {"w-2": True, "queen-1": True}, term=2, timeoutAt=EARLIER),
            ],
        },
        "sharedMemory": {key: stored(value) for key, value in VALUES.items()}
        | {"soon": stored("gone soon", "context", 60_000), "bare": ["an", "older", "hive"]},
    },
    "queenPrompt": PROMPT,
    "queenType": "tactical",
    "workerManifest": MANIFEST,
    "timestamp": EARLIER,
}


def record(number, category, content, written_at, expires_at=None, pinned=False, author="ops"):
    times = {"written_at": written_at, "expires_at": expires_at}
    about = {"author": author, "category": category, "content": content, "pinned": pinned, "relevance_tags": ["db"]}
    return {"id": f"00000000-0000-4000-8000-00000000000{number}"} | about | times


STORE = {
    "schema_version": "1.0",
    "entries": [
        record(1, "fact", "Genève listens on 6432.", "2026-03-01T09:00:00"),
        record(2, "task-update", "Done.", "2026-03-01 09:10:00.120000", "2026-03-01T09:40:00.120000", author="QA Lead"),
        record(3, "Signal", "Slow disks.", "2026-03-01T11:15:00+02:00", "2026-03-01T12:15:00+02:00", pinned=True),
        record(4, "fact", "A summary.", "2026-03-01T10:00:00Z", author="consolidation-agent"),
    ],
}


@pytest.fixture(autouse=True)
def noon():
    with time_machine.travel(NOW, tick=False):
        yield


def values(hive):
    return {entry.key: value_of(entry) for entry in Entry.objects.filter(hive__slug=hive.slug)}


def test_ruflos_hive_comes_with_its_settings_workers_and_values(owner):
    hive = imported(owner, gzip.compress(json.dumps(RUFLO).encode()))
    settings = [hive.get()[name] for name in ("topology", "strategy", "queen_type", "max_agents", "paused")]
    assert settings == ["hierarchical-mesh", "byzantine", "tactical", 9, True]
    assert [(agent["name"], agent["rank"], agent["role"]) for agent in hive.everything("/agents")] == [
        ("queen-1", "queen", None),
        ("w-1", "worker", "coder"),
        ("w-2", "worker", None),
        ("w-3-retry-1", "worker", "tester"),
        ("owner", "admin", None),
    ]
    assert hive.report["without_token"] == ["queen-1"]
    assert hive.contents(key="hive-mind/queen-prompt") == [PROMPT]
    assert values(hive) == VALUES | {
        "hive-mind/queen-prompt": PROMPT,
        "hive-mind/worker-manifest": MANIFEST,
        "soon": "gone soon",
        "bare": ["an", "older", "hive"],
    }
    (soon,) = hive.everything("/entries", key="soon")
    assert (soon["kind"], soon["ttl_seconds"], soon["expires_at"]) == ("context", 60, "2026-03-01T12:00:59Z")


def test_ruflos_votes_keep_their_counts_and_invent_no_voter(owner):
    hive = imported(owner, RUFLO)
    approved, silent, bft, weighted, gossip, crdt, raft = hive.everything("/proposals")[::-1]
    assert (approved["headline"], approved["ratified"]) == ("Approved 2 to 1", False)
    assert [seat["agent"] for seat in approved["seats"]] == [f"unnamed-voter-{number}" for number in (1, 2, 3)]
    assert (silent["status"], silent["absent"]) == ("no_quorum", ["w-1", "w-3"])
    assert [(seat["choice"], seat["equivocating"]) for seat in bft["seats"]][:2] == [("approve", False), (None, True)]
    assert (weighted["status"], weighted["tally"]) == ("open", {"approve": 3, "reject": 1})
    assert weighted["seats"][0]["rationale"] == "Cast under the name Ada."
    assert (gossip["round"], crdt["crdt"]["votes"]) == (1, {"w-1": 1})
    assert (raft["status"], raft["tally"]["approve"]) == ("no_quorum", 1)
    assert hive.report["warnings"] == [
        "Open votes that are past their deadline, and close now: 1.",
        "Ballots that are left out, since they have no seat: 1.",
    ]


def test_ruflos_tools_work_on_the_hive_and_on_a_copy_of_it(owner):
    copied = imported(owner, exported(imported(owner, RUFLO)))
    queen = Agent.objects.get(hive__slug=copied.slug, name="queen-1")
    for key in (*VALUES, "soon"):
        got, given = memory.get(queen, inputs.Memory(action="get", key=key)), RUFLO["hiveState"]["sharedMemory"][key]
        assert [got[name] for name in TYPED] == [given[name] for name in TYPED]
    status = tools.status(queen, inputs.Status())
    assert [(worker["type"], worker["status"]) for worker in status["workers"]] == [
        ("coder", "idle"),
        ("monitor", "idle"),
        ("tester", "failed"),
        ("tester", "idle"),
    ]
    ballot = {"action": "vote", "proposalId": "D-4", "vote": True, "voterId": "w-2"}
    assert consensus.vote(queen, inputs.Consensus.model_validate(ballot))["result"] == "approved"


def test_a_hive_goes_back_to_ruflo_as_it_came(owner):
    hive = imported(owner, RUFLO)
    back = parsed(exported(hive, "ruflo"))
    state, given = back["hiveState"], RUFLO["hiveState"]
    assert [back[part] for part in ("schemaVersion", "queenPrompt", "workerManifest")] == [1, PROMPT, MANIFEST]
    assert (state["workers"], state["workerMeta"]["w-3"]) == (given["workers"], given["workerMeta"]["w-3"])
    for key in (*VALUES, "soon"):
        assert state["sharedMemory"][key] == given["sharedMemory"][key]
    assert [(each["result"], each["votes"]) for each in state["consensus"]["history"]] == [
        (each["result"], each["votes"]) for each in given["consensus"]["history"]
    ]
    assert state["consensus"]["pending"][0]["byzantineVoters"] == ["w-2"]
    assert values(imported(owner, back)) == values(hive)


def test_any_hive_makes_an_archive_that_ruflo_accepts(hive):
    (worker,) = hive.workers(1, role="coder")
    worker.write("No key.", "signal")
    hive.write("Not a manifest.", key="hive-mind/worker-manifest")
    hive.act("retract", worker.write("Wrong.", key="wrong"))
    hive.propose(options=["red", "blue"])
    archive = parsed(exported(hive, "ruflo"))
    shared = archive["hiveState"]["sharedMemory"]
    assert (shared["M-1"]["value"], shared["M-1"]["type"], "wrong" in shared) == ("No key.", "context", False)
    assert [(each["id"], each["type"]) for each in archive["workerManifest"]] == [("w1", "coder")]
    assert archive["hiveState"]["consensus"] == {"pending": [], "history": []}
    assert imported(hive, archive).contents(key="hive-mind/queen-prompt") == [archive["queenPrompt"]]


def test_a_store_keeps_its_authors_times_and_pins_and_goes_back_as_it_came(owner):
    hive = imported(owner, STORE)
    entries = hive.everything("/entries", status="all")[::-1]
    assert [(each["author"], each["kind"], each["status"], each["pinned"], each["created_at"]) for each in entries] == [
        ("ops", "fact", "active", False, "2026-03-01T09:00:00Z"),
        ("QA Lead", "task", "expired", False, "2026-03-01T09:10:00.120000Z"),
        ("ops", "signal", "active", True, "2026-03-01T09:15:00Z"),
        ("consolidation-agent", "fact", "active", False, "2026-03-01T10:00:00Z"),
    ]
    assert hive.report["without_token"] == ["ops", "qa-lead"]
    assert hive.recalled("Genève") == ["Genève listens on 6432."]

    back = json.loads(exported(hive, "store"))
    same = ("id", "author", "content", "pinned", "relevance_tags")
    assert [[each[name] for name in same] for each in back["entries"]] == [
        [each[name] for name in same] for each in STORE["entries"]
    ]
    assert [(each["category"], each["expires_at"]) for each in back["entries"]][1:3] == [
        ("task-update", "2026-03-01T09:40:00.120000Z"),
        ("signal", None),
    ]


def test_a_fault_in_another_tools_file_is_named_in_that_files_words(owner):
    before = row_counts()
    for file, words in [
        (RUFLO | {"queenPrompt": " "}, "queenPrompt:"),
        ({name: part for name, part in RUFLO.items() if name != "hiveState"}, "hiveState: required"),
        (RUFLO | {"hiveState": {"sharedMemory": []}}, "hiveState.sharedMemory: must be a JSON object"),
        (RUFLO | {"hiveState": {"sharedMemory": {"k": stored(1, "gossip")}}}, "hiveState.sharedMemory.k.type:"),
        (STORE | {"entries": [*STORE["entries"], record(5, "fact", "Late.", "1/2/26")]}, "entries.4.written_at:"),
        (STORE | {"entries": STORE["entries"] * 2}, "entries.4.id:"),
        ({"schema_version": "1.0"}, "entries: required"),
    ]:
        assert attempt_import(owner, file)["detail"].startswith(words)
    assert attempt_import(owner, STORE, slug="")["detail"].startswith("slug: required")
    assert row_counts() == before


def test_the_manuals_examples_import(owner):
    manual = (Path(__file__).parents[2] / "docs/archives.md").read_text()
    hives = [imported(owner, example.encode()) for example in re.findall(r"```json\n(.*?)```", manual, re.DOTALL)]
    assert [hive.contents() for hive in hives] == [["The port is 6432."], ["Backups run at 02:00."]]


def test_a_fuzzed_file_of_another_tool_is_imported_or_refused(owner):
    chance, outcomes = random.Random(7), set()
    for sample in [RUFLO, STORE] * 10:
        edited = copy.deepcopy(sample)
        what = mutate(edited, chance)
        outcomes.add(attempt_import(owner, edited).status)
        assert outcomes <= {201, 422}, what
    assert outcomes == {201, 422}


def test_through_ruflo_the_queens_ballot_stays_hers_and_no_vote_loses_a_safeguard(hive):
    first, *_ = hive.workers(4)
    hive.vote(hive.propose("Ship it?"), "approve")
    hive.propose("Sealed?", sealed=True)
    hive.propose("Signed off?", sign_off=True)
    first.propose("Advisory?", voters=["w1", "w2"])
    [proposal] = imported(hive, exported(hive, "ruflo")).everything("/proposals")
    assert [seat["queen"] for seat in proposal["seats"] if seat["voted"]] == [True]
