from tests.support.api import at_once
from tests.support.tools import Ruflo


def closed(queen, proposal):
    queen.caller.get(f"/proposals/{proposal['proposalId']}", wait=50, until_closed=True)
    return queen.standing(proposal)


def test_an_unknown_voter_keeps_its_seat_and_nobody_gets_one_that_does_not_exist(queen):
    queen.do("init", consensus="raft")
    first, second, third = queen.spawn(3)
    one, two = queen.propose(), queen.propose(quorumPreset="unanimous")
    assert (one["term"], two["term"], two["required"]) == (1, 2, 2)
    queen.vote(one, first, True)
    assert queen.vote(two, "Ada", False)["seat"] == second
    assert queen.vote(two, "ada", False)["votesAgainst"] == 1
    assert queen.refused_vote(two, second, True) == "already_voted"
    assert [queen.vote(one, voter, False)["seat"] for voter in ("Bea", "Ada")] == [third, second]
    assert queen.refused_vote(two, "Cy") == "no_seat"
    [newcomer] = queen.spawn(1)
    assert [queen.refused_vote(two, voter) for voter in ("Cy", newcomer, "regina")] == ["no_seat"] * 3


def test_simultaneous_voters_get_a_seat_each(queen):
    queen.do("init", consensus="quorum")
    ids = queen.spawn(4)
    proposal = queen.propose(quorumPreset="unanimous")
    replies = at_once(lambda voter=voter: queen.vote(proposal, voter, True) for voter in "abcdabcd")
    taken = [reply["seat"] for reply in replies]
    assert taken[:4] == taken[4:] and sorted(taken[:4]) == ids
    assert queen.standing(proposal)["votes"] == {"for": 4, "against": 0}


def test_only_the_queen_who_spawned_a_seat_relays_for_it(hive, queen):
    worker, rival = Ruflo(hive.agent("w")), Ruflo(hive.agent("rival", rank="queen"))
    queen.do("init", consensus="weighted", queenId="q")
    seat, promoted = queen.spawn(2)
    hive.post(f"/agents/{promoted}/token")
    proposal = worker.propose()
    assert [worker.refused_vote(proposal, voter) for voter in (seat, "q", "made-up")] == ["rank_too_low"] * 3
    assert [rival.refused_vote(proposal, voter) for voter in (seat, "q")] == ["not_your_seat"] * 2
    assert rival.refused_vote(proposal, "made-up") == "no_seat"
    assert [queen.refused_vote(proposal, voter) for voter in ("w", promoted, "owner")] == ["not_your_seat"] * 3
    assert queen.standing(proposal)["votesFor"] == 0
    assert worker.vote(proposal, None, True)["seat"] == "w"
    assert queen.vote(proposal, "q", True)["result"] == "approved"
    assert queen.vote(proposal, seat, False)["late"] is True


def test_a_vote_takes_its_strategy_from_the_proposal(queen):
    queen.do("init", consensus="raft")
    first, *_ = queen.spawn(3)
    proposal = queen.propose(strategy="byzantine", term=7)
    ballot = {"proposalId": proposal["proposalId"], "voterId": first, "vote": True}
    reply = queen.do("consensus", action="vote", strategy="quorum", unheardOf=1, **ballot)
    assert (reply["strategy"], reply["required"], "term" in reply) == ("bft", 3, False)
    assert queen.code("consensus", action="vote", proposalId=proposal["proposalId"], voterId=first) == "invalid_input"


def test_a_timeout_is_enforced_and_names_the_absent(queen):
    queen.do("init", consensus="quorum")
    ids = queen.spawn(3)
    outcome = closed(queen, queen.propose(timeoutMs=1))
    assert (outcome["status"], outcome["absentVoters"]) == ("failed-quorum-not-reached", ids)
    assert queen.vote(outcome, ids[0], True)["status"] == "failed-quorum-not-reached"


def test_gossip_needs_turnout_and_settles_when_all_agree(queen):
    queen.do("init", consensus="gossip")
    ids = queen.spawn(4)
    lonely, agreed = queen.propose(roundTimeoutMs=1), queen.propose(roundTimeoutMs=600_000)
    queen.vote(lonely, ids[0], True)
    outcome = closed(queen, lonely)
    assert (outcome["status"], outcome["settled"], outcome["exhausted"]) == ("failed-quorum-not-reached", False, True)
    outcome = [queen.vote(agreed, voter, True) for voter in ids][-1]
    assert [outcome[name] for name in ("status", "settled", "gossipRound", "gossipBound")] == ["approved", True, 1, 2]


def test_a_crdt_tie_does_not_approve_and_a_snapshot_adds_no_votes(queen):
    queen.do("init", consensus="crdt")
    first, second = queen.spawn(2)
    proposal = queen.propose({"q": 1}, roundTimeoutMs=1)
    ballot = {"proposalId": proposal["proposalId"], "voterId": first, "vote": True}
    reply = queen.do("consensus", action="vote", crdtSnapshot={"votes": {"counts": {second: 1}}}, **ballot)
    assert (reply["crdtState"]["votes"], reply["crdtApprovers"]) == ({"counts": {first: 1}}, [first])
    queen.vote(proposal, second, False)
    outcome = closed(queen, proposal)
    assert (outcome["status"], outcome["crdtVerdict"]) == ("rejected", None)


def test_a_forced_shutdown_cancels_and_keeps_the_ballots(hive, queen):
    queen.do("init", consensus="quorum")
    queen.spawn(3)
    proposal = queen.propose()
    queen.vote(proposal, "Ada", True)
    assert queen.do("shutdown", force=True)["graceful"] is True
    kept = hive.get(f"/proposals/{proposal['proposalId']}")
    assert (kept["status"], kept["tally"]["approve"]) == ("cancelled", 1)
    assert queen.code("spawn") == queen.code("consensus", action="propose") == "shut_down"
    queen.do("init")
    [seat] = queen.spawn(1)
    assert queen.vote(queen.propose(), "Ada", True)["seat"] == seat == "hive-worker-4"
