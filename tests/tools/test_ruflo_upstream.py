"""Calls as upstream ruflo 3.42.5 defines them, where they differ from the fork's."""

from tests.support.tools import Tools


def test_upstreams_own_tools_are_listed_for_those_who_ask(queen):
    more = Tools(queen.caller, "upstream").listed().keys() - queen.listed().keys()
    assert more == {"hive-mind_optimize-memory", "memory_retrieve", "memory_list", "memory_delete"}


def test_a_value_needs_no_type_and_lasts(queen):
    stored = queen.do("memory", action="set", key="plan", value='{"steps": 2}')
    assert (stored["type"], stored["expiresAt"]) == ("knowledge", None)
    assert queen.get("plan")["value"] == '{"steps": 2}'
    assert [hit["key"] for hit in queen.call("memory_search", query="steps", namespace="hive-memory")["results"]] == [
        "plan"
    ]


def test_the_token_from_init_is_passed_on_to_join_vote_and_leave(queen):
    token = {"hiveToken": queen.do("init", topology="mesh", consensus="quorum")["hiveToken"]}
    queen.do("join", agentId="scout", **token)
    ballot = {"proposalId": queen.propose()["proposalId"], "voterId": "scout", "vote": True}
    assert queen.do("consensus", action="vote", **ballot, **token)["status"] == "approved"
    queen.do("leave", agentId="scout", **token)


def test_stored_values_are_retrieved_listed_and_deleted_by_namespace(queen):
    place = {"key": "retry", "namespace": "patterns"}
    queen.call("memory_store", **place, value={"times": 3}, provenance_type="agent_output")
    queen.call("memory_store", key="retry", value="Elsewhere.")
    assert queen.call("memory_retrieve", **place)["value"] == {"times": 3}
    listed = queen.call("memory_list", namespace="patterns")
    assert (listed["total"], listed["entries"][0]["key"], queen.call("memory_list")["total"]) == (1, "retry", 2)
    assert queen.call("memory_delete", **place)["deleted"] is True
    assert queen.call("memory_retrieve", **place)["found"] is False
    assert queen.call("memory_retrieve", key="retry")["value"] == "Elsewhere."


def test_optimizing_drops_only_what_is_empty(queen):
    for key, value in {"none": None, "empty": {}, "zero": 0, "text": "{}"}.items():
        queen.set(key, value)
    assert queen.do("optimize-memory")["removed"] == 2
    assert queen.do("memory", action="list")["keys"] == ["zero", "text"]
