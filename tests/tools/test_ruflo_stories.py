"""Whole sittings, from init to shutdown, as ruflo's skills hold them. No vote names a strategy."""

from tests.support.tools import Ruflo


def seats(hive, proposal):
    shown = hive.get(f"/proposals/{proposal['proposalId']}")["seats"]
    return [(seat["agent"], seat["choice"], seat["relayed_by"]) for seat in shown]


def test_a_council_whose_verdict_outlives_the_shutdown(hive, queen):
    started = queen.do("init", topology="mesh", consensus="byzantine", queenType="strategic", maxAgents=6)
    assert (started["hiveId"], started["consensus"], started["config"]["maxAgents"]) == (hive.slug, "byzantine", 6)
    ids = queen.spawn(4, agentTypes=["researcher", "architect"], prefix="expert")
    proposal = queen.propose("Workers keep their verdicts.", type="council-verdict", timeoutMs=600_000)
    assert (proposal["strategy"], proposal["required"], proposal["totalNodes"]) == ("bft", 3, 4)
    ballots = {"First Expert": True, "Devil's Advocate": False, "Second Expert": True, "Third Expert": True}
    replies = [queen.vote(proposal, voter, vote) for voter, vote in ballots.items()]
    assert [reply["status"] for reply in replies] == ["pending", "pending", "pending", "approved"]
    assert (replies[-1]["result"], replies[-1]["votes"]) == ("approved", {"for": 3, "against": 1})
    verdict = {"outcome": "approved", "dissent": ["Devil's Advocate"]}
    queen.set("verdict", verdict, "consensus")
    assert queen.do("shutdown")["agentsTerminated"] == 4

    assert queen.get("verdict")["value"] == verdict
    assert queen.do("status")["status"] == "offline"
    assert queen.standing(proposal)["result"] == "approved"
    choices = ("approve", "reject", "approve", "approve")
    assert seats(hive, proposal) == [(name, choice, "regina") for name, choice in zip(ids, choices, strict=True)]
    assert [entry["ratified"] for entry in hive.everything("/entries", kind="decision")] == [False, True]


def test_a_byzantine_decision_with_a_two_faced_voter(queen):
    assert queen.do("init", consensus="bft")["consensus"] == queen.do("status")["consensus"] == "bft"
    liar, *honest = queen.spawn(4)
    proposal = queen.propose({"adopt": "postgres"}, type="decision")
    queen.vote(proposal, liar, True)
    assert [queen.refused_vote(proposal, liar, vote) for vote in (False, True)] == ["equivocation"] * 2
    replies = [queen.vote(proposal, voter, True) for voter in honest]
    assert [(reply["votesFor"], reply["resolved"]) for reply in replies] == [(1, False), (2, False), (3, True)]
    assert replies[-1]["value"] == {"adopt": "postgres"}
    listed = queen.do("consensus", action="list")
    assert (listed["pending"], [each["result"] for each in listed["recentHistory"]]) == ([], ["approved"])
    queen.do("shutdown")


def test_a_weighted_implementation_with_a_failed_worker(hive, queen):
    queen.do("init", topology="hierarchical", consensus="weighted", queenId="queen-1")
    coder, tester = queen.spawn(2, agentTypes=["coder", "tester"])
    design = queen.propose("The design", type="design")
    assert design["required"] == 3
    assert [queen.vote(design, voter, False)["status"] for voter in (coder, tester)] == ["pending"] * 2
    decided = queen.vote(design, "queen-1", True)
    assert (decided["result"], decided["votes"]) == ("approved", {"for": 3, "against": 2})
    assert seats(hive, design)[-1] == ("regina", "approve", None)

    queen.set(f"worker-{tester}-status", "absent", "task")
    [retry] = queen.do("spawn", action="retryTask", retryOf=tester)["workers"]
    assert (retry["agentId"], retry["retryOf"], retry["agentType"]) == (f"{tester}-retry-1", tester, "tester")
    merge = queen.propose("Merge it", type="merge")
    assert queen.refused_vote(merge, tester) == "worker_failed"
    assert [queen.vote(merge, voter, True)["status"] for voter in (coder, retry["agentId"])] == ["pending"] * 2
    assert queen.code("shutdown") == "proposals_open"
    assert queen.vote(merge, "queen-1", True)["votes"] == {"for": 5, "against": 0}
    assert queen.do("shutdown")["agentsTerminated"] == 2


def test_a_quorum_review_with_a_reviewer_that_has_its_own_token(hive, queen):
    outsider = Ruflo(hive.agent("outsider"))
    queen.do("init", consensus="quorum")
    first, second = queen.spawn(2, agentType="reviewer")
    assert queen.do("broadcast", message="Review the diff.", priority="high")["recipients"] == 3
    assert [each["message"] for each in outsider.get("broadcasts")["value"]] == ["Review the diff."]
    outsider.set("finding-1", {"severity": "violation"}, "result")
    proposal = queen.propose(queen.get("finding-1")["value"], quorumPreset="unanimous")
    assert queen.refused_vote(proposal, "outsider") == "not_your_seat"
    assert [queen.vote(proposal, voter, True)["status"] for voter in (first, second)] == ["pending"] * 2
    assert outsider.vote(proposal, "outsider", False)["result"] == "rejected"
    assert queen.do("shutdown")["agentsTerminated"] == 2
    assert [agent["name"] for agent in hive.get("/agents")["items"]] == ["owner", "regina", "outsider"]
