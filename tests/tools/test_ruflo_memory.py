import json
import time

import pytest

from tests.support.server import eventually
from tests.support.tools import Ruflo

VALUES = [
    *("text", "text ", "a\nb", "a\r\nb", "", " ", "null", None, "1", 1, True, 0, False, 1.5, [], {}, "{}"),
    *({"b": [None, {"ü": "世界"}], "a": 2**63}, "x" * 20_000, ["y" * 20_000]),
]
LIFETIMES = {"context": 3_600_000, "task": 1_800_000, "metric": 3_600_000, "error": 86_400_000}


def test_any_json_comes_back_equal_also_under_one_key_in_turn(queen):
    for value in VALUES:
        queen.set("k", value)
        got = queen.get("k")
        assert got["exists"] and json.dumps(got["value"], sort_keys=True) == json.dumps(value, sort_keys=True)


def test_types_keep_their_names_and_lifetimes_and_share_one_space_of_keys(queen):
    for name in ("knowledge", "result", "consensus", "system", *LIFETIMES):
        stored, got = queen.set("k", "v", name), queen.get("k")
        assert (got["type"], got["ttlMs"], got["expiresAt"]) == (name, LIFETIMES.get(name), stored["expiresAt"])
    assert got["expiresAt"] == pytest.approx(time.time() * 1000 + 86_400_000, abs=600_000)
    queen.set("other", "v")
    assert queen.do("memory", action="list")["keys"] == ["k", "other"]
    assert queen.do("memory", action="list", type="error")["count"] == 1


def test_a_given_lifetime_holds_even_for_the_same_value(queen):
    queen.set("k", "v")
    assert queen.set("k", "v", ttlMs=20)["ttlMs"] == 20
    eventually(lambda: not queen.get("k")["exists"])
    assert queen.do("memory", action="list")["keys"] == []


def test_a_key_can_be_set_again_after_delete_but_not_after_a_retraction(hive, queen):
    queen.set("k", "v")
    assert [queen.do("memory", action="delete", key="k")["deleted"] for _ in range(2)] == [True, False]
    assert (queen.get("k")["exists"], hive.recalled("v")) == (False, [])
    queen.set("k", "v")
    assert queen.get("k")["value"] == "v"
    hive.act("retract", hive.get("/entries", key="k")["items"][0])
    assert queen.code("memory", action="set", key="k", value="v", type="knowledge") == "not_stored"


def test_a_worker_is_held_to_the_hives_rules(hive, queen):
    worker, other = Ruflo(hive.agent("w", quota=1)), Ruflo(hive.agent("other"))
    queen.set("plan", "v")
    assert worker.code("memory", action="delete", key="plan") == "rank_too_low"
    assert worker.code("memory", action="set", key="plan", value="v", type="knowledge", ttlMs=1) == "rank_too_low"
    assert worker.code("memory", action="set", key="k", value="v", type="system") == "rank_too_low"
    queen.do("init", topology="hierarchical")
    worker.set("mine", "private")
    assert (other.get("mine")["exists"], queen.get("mine")["exists"]) == (False, True)
    assert other.call("memory_search", query="private")["total"] == 0
    assert worker.code("memory_store", key="k", value="v") == "quota_exceeded"
    queen.do("init", topology="ring")
    assert other.code("broadcast", message="Hello") == "topology_forbids"


@pytest.mark.parametrize(
    "changes", [{"type": "rumour"}, {"ttlMs": -1}, {"ttlMs": "soon"}, {"key": ""}, {"value": "\x00"}]
)
def test_a_bad_set_stores_nothing(hive, queen, changes):
    arguments = {"action": "set", "key": "k", "value": "v", "type": "knowledge"} | changes
    assert next(iter(changes)) in queen.refused("hive-mind_memory", **arguments)["error"]
    assert hive.contents() == []


def test_the_same_broadcast_twice_is_delivered_twice(hive, queen):
    worker = hive.agent("w")
    ids = {queen.do("broadcast", message="Stop.", fromId="owner")["messageId"] for _ in range(2)}
    assert set(worker.get("/briefing")["entries"]) == ids and len(ids) == 2
    assert [each["value"] for each in queen.call("memory_search", query="stop")["results"]] == ["Stop."] * 2
    assert {each["fromId"] for each in Ruflo(worker).get("broadcasts")["value"]} == {"regina"}


def test_search_keeps_namespaces_apart_and_sees_hive_memory(hive, queen):
    def found(**arguments):
        results = queen.call("memory_search", query="cache policy", **arguments)["results"]
        return sorted((each["namespace"], each["key"], json.dumps(each["value"])) for each in results)

    stored = queen.call("memory_store", key="k", value={"cache": "policy"}, namespace="patterns")
    assert stored == {"success": True, "key": "k", "namespace": "patterns", "stored": True}
    queen.call("memory_store", key="k", value="my cache policy", namespace="patterns", scope="agent", scope_id="a")
    queen.set("k", "the cache")
    shared, scoped = ("patterns", "k", '{"cache": "policy"}'), ("patterns", "k", '"my cache policy"')
    assert found() == [("default", "k", '"the cache"'), scoped, shared]
    assert found(namespace="patterns") == [shared]
    assert found(scope="agent", scope_id="a") == [scoped]
    assert found(threshold=0.9) == [scoped, shared]
    assert queen.do("memory", action="list")["keys"] == ["k"]
    assert queen.code("memory_store", key="k", value="new", namespace="patterns", upsert=False) == "key_taken"
