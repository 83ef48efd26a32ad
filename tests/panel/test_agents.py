from types import SimpleNamespace

import pytest

from apps.hives.vocabulary import Topology
from apps.panel import topology


def test_quota_use_counts_the_past_hour_and_the_latest_session(clock, hive):
    busy, _ = hive.agent("busy", quota=5), hive.agent("quiet")
    busy.write("Too old.")
    clock(1800)
    for number, session in enumerate((None, None, "zulu", "alpha", "alpha", "alpha")):
        busy.write(f"Note {number}.", session=session)
    clock(1800)
    assert hive.get("/quotas")["items"] == [
        {"name": "busy", "quota": 5, "past_hour": 2, "session": "alpha", "in_session": 3},
        {"name": "quiet", "quota": 20, "past_hour": 0, "session": None, "in_session": 0},
    ]


def test_a_revoked_agent_keeps_its_place_and_returns_with_a_new_token(hive):
    agent = hive.agent("a")
    assert agent.send("DELETE", "/agents/a/token").refusal() == (403, "rank_too_low")
    hive.delete("/agents/a/token")
    assert agent.send("GET", "").refusal() == (401, "invalid_token")
    agent.token = hive.post("/agents/a/token")["token"]
    assert agent.write("Back.")["author"] == "a"
    assert hive.send("DELETE", "/agents/owner/token").refusal() == (409, "not_an_agent")


@pytest.mark.parametrize(
    ("shape", "links"), [("mesh", 10), ("hierarchical-mesh", 3), ("ring", 5), ("hierarchical", 0), ("star", 0)]
)
def test_the_picture_links_the_workers_who_read_each_other(shape, links):
    workers = [SimpleNamespace(name="w", group=group) for group in ("api", "db", "api", None, "api")]
    assert len(topology.draw(Topology(shape), workers).links) == links
    assert topology.draw(Topology(shape), []).links == []
