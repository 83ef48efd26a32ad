import json
import random

import pytest

from apps.memory import tasks

TOPOLOGIES = ["mesh", "hierarchical", "hierarchical-mesh", "ring", "star", "adaptive"]
GROUPS = {"w1": "red", "w2": "red", "w3": "blue", "w4": None}


def team(owner, topology, **fields):
    hive = owner.new_hive(topology=topology, **fields)
    agents = {name: hive.agent(name, group=group, quota=1000) for name, group in GROUPS.items()}
    return hive, agents | {
        "queen": hive.agent("queen", rank="queen", quota=1000),
        "watcher": hive.agent("watcher", rank="observer"),
    }


def expected_audience(topology, author, kind, confidence, to):
    """A second, naive reading of the rules."""
    everyone = {*GROUPS, "watcher"}
    ring = list(GROUPS)
    if author == "queen" or topology == "mesh":
        seen = everyone
    elif topology == "hierarchical":
        seen = {author}
    elif topology == "ring":
        seen = {author, ring[(ring.index(author) + 1) % len(ring)]}
    elif kind == "fact" and confidence >= 0.9:
        seen = everyone
    else:
        seen = {author} | {name for name, group in GROUPS.items() if group and group == GROUPS[author]}
    return (seen & {author, *to} if to else seen) | {"queen"}


@pytest.mark.parametrize(("seed", "topology"), list(enumerate(TOPOLOGIES)))
def test_no_read_reveals_an_entry_outside_its_audience(clock, owner, provider, topology, seed):
    rng = random.Random(f"{topology}{seed}")
    hive, agents = team(owner, topology, policy={"consolidate_min": 1})
    written = []
    for number in range(24):
        author = "queen" if topology == "star" else rng.choice([*GROUPS, *GROUPS, "queen"])
        kind, confidence = rng.choice(["fact", "fact", "context", "decision"]), rng.choice([0.5, 0.89, 0.9])
        to = rng.sample([*GROUPS, "humans"], rng.choice([0, 0, 1, 2]))
        secret = f"zq{chr(97 + number)}xv"
        known = [entry["id"] for entry, _, seen in written if author in seen]
        entry = agents[author].write(
            f"{rng.choice(['', '', 'PINNED: '])}The harbour code is {secret}.",
            kind=kind,
            confidence=confidence,
            to=to,
            key=rng.choice([None, None, "shared"]),
            thread=rng.choice([None, "thread"]),
            tags=[secret],
            cites=rng.sample(known, min(len(known), 1)),
            related=True,
        )
        hidden = {other["id"] for other, _, seen in written if author not in seen}
        assert hidden.isdisjoint(other["id"] for other in entry["related"])
        written.append((entry, secret, expected_audience(topology, author, kind, confidence, to)))

    def check_every_read():
        for name, agent in agents.items():
            listed = agent.everything("/entries", status="all")
            originals = {entry["id"] for entry, _, _ in written}
            assert {entry["id"] for entry in listed} & originals == {
                entry["id"] for entry, _, seen in written if name in seen
            }
            reads = [
                listed,
                agent.get("/recall", q="harbour code " + " ".join(secret for _, secret, _ in written), limit=100),
                agent.get("/briefing", max_chars=100_000),
                agent.get("/briefing", q="harbour code"),
                agent.post("/ask", question="What is the harbour code?"),
                agent.get("/spec"),
                agent.get("/consolidations"),
                agent.get("/proposals"),
                agent.events(),
                agent.get("/conflicts", limit=500),
                [agent.get(f"/entries/{entry['id']}/history") for entry in listed[:4]],
            ]
            text = json.dumps(reads)
            for entry, secret, seen in written:
                if name not in seen:
                    assert secret not in text and entry["id"] not in text
                    assert agent.send("GET", f"/entries/{entry['id']}").status == 404

    # All of them are on one matter, and a mock model finds every pair in conflict.
    hive.use_model(provider)
    provider.answer = lambda request: {
        "judgements": [{"pair": n, "reason": "", "relation": "conflict"} for n in range(9)]
    }
    tasks.embed_new()
    tasks.judge_links()
    hive.patch(policy={"model": None})
    assert hive.get("/conflicts")["items"] and any(entry["newer"] for entry in hive.everything("/entries"))
    check_every_read()
    hive.propose(cites=[entry["id"] for entry, _, _ in written])
    clock(3600)
    tasks.expire_due()
    for dry_run in (True, False):
        tasks.consolidate(hive.post("/consolidations", dry_run=dry_run)["id"])
    assert hive.contents(author="consolidation-agent")
    for entry, _, _ in rng.sample(written, 4):
        hive.act("retract", entry, reason="Wrong.")
    hive.patch(topology="mesh")
    check_every_read()


def test_in_a_star_only_queens_write(owner):
    _, agents = team(owner, "star")
    assert agents["w1"].attempt("/entries", kind="fact", content="x").refusal() == (403, "topology_forbids")


def test_a_ring_refuses_a_workers_broadcast_and_lets_an_entry_be_passed_on(owner):
    hive, agents = team(owner, "ring")
    assert agents["w1"].attempt("/entries", kind="signal", content="x", to="all").refusal() == (403, "topology_forbids")
    agents["w1"].write("Pass it on.")
    assert agents["w2"].write("Pass it on.").status == 201
    hive.delete("/agents/w4")
    agents["w3"].write("Round to the first.")
    assert agents["w3"].contents() == ["Round to the first.", "Pass it on."]
    assert "Round to the first." in agents["w1"].contents()


def test_a_writer_is_warned_when_the_topology_keeps_an_entry_from_its_recipient(owner):
    _, agents = team(owner, "hierarchical")
    assert agents["w1"].write("Psst.", to=["w2", "queen"])["warnings"] == [
        "The hierarchical topology keeps this entry from w2."
    ]


def test_federated_recall_adds_other_groups_facts_and_nothing_else(owner):
    hive, agents = team(owner, "hierarchical-mesh")
    agents["w1"].write("Red fact about harbours.")
    agents["w1"].write("Red context about harbours.", kind="context")
    agents["w1"].write("Red whisper about harbours.", to=["w2"])
    hive.patch(topology="hierarchical")
    agents["w1"].write("Private fact about harbours.")
    assert agents["w3"].recalled("harbours") == []
    assert agents["w3"].recalled("harbours", scope="Federated") == ["Red fact about harbours."]
    assert owner.new_hive().agent("a").recalled("harbours", scope="federated") == []


def test_humans_see_everything_whatever_their_rank(owner):
    hive, agents = team(owner, "hierarchical")
    agents["w1"].write("Private.", to=["w1"])
    assert hive.human("ann", "observer").contents() == ["Private."]
    assert agents["w2"].get()["memory"]["active"] == 0


def test_a_new_agent_under_an_old_name_does_not_inherit_its_entries(owner):
    hive, agents = team(owner, "hierarchical")
    agents["w1"].write("Private.")
    hive.delete("/agents/w1")
    assert hive.agent("w1").contents() == []
