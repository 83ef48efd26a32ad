import pytest


def decide(hive, voter, choice="approve", **fields):
    return voter.vote(hive.propose(**fields), choice)


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"options": ["only"]}, "invalid_input"),
        ({"options": [str(n) for n in range(27)]}, "invalid_input"),
        ({"options": ["a-b", "A_B"]}, "invalid_input"),
        ({"options": ["yes", "Abstain"]}, "invalid_input"),
        ({"timeout_seconds": 0}, "invalid_input"),
        ({"strategy": "quorum", "voters": []}, "empty_electorate"),
        ({"voters": ["ghost"]}, "unknown_agent"),
        ({"voters": ["watcher"]}, "observer_cannot_vote"),
        ({"preset": "unanimous"}, "wrong_strategy"),
        ({"term": 1}, "wrong_strategy"),
        ({"strategy": "raft", "queen": "owner"}, "wrong_strategy"),
        ({"cites": ["M-9"]}, "unknown_citation"),
        ({"supersedes": "D-9"}, "unknown_proposal"),
    ],
)
def test_a_bad_proposal_is_refused_with_its_cause(hive, fields, code):
    hive.agent("w")
    hive.agent("watcher", rank="observer")
    assert hive.attempt("/proposals", question="?", **fields).refusal() == (422, code)
    assert hive.get("/proposals")["items"] == []


def test_with_no_workers_only_the_queen_can_sit(hive):
    for strategy in ("quorum", "raft", "byzantine", "gossip", "crdt"):
        assert hive.attempt("/proposals", question="?", strategy=strategy).refusal() == (422, "empty_electorate")
    assert decide(hive, hive)["winner"] == "approve"


def test_naming_a_voter_twice_gives_one_seat(hive):
    hive.workers(3)
    assert hive.propose(strategy="quorum", voters=["w1", "W1", "w2"])["total_weight"] == 2


def test_the_threshold_can_be_seen_beforehand_with_a_warning(hive):
    hive.workers(3)
    threshold = hive.post("/proposals/threshold")
    assert (threshold["required"], threshold["total_weight"], "without the queen" in threshold["warning"]) == (
        4,
        6,
        True,
    )
    hive.agent("w4")
    assert hive.post("/proposals/threshold")["warning"] is None
    assert hive.events("proposal.") == []


def test_a_decision_is_a_ratified_entry_with_the_dissent_word_for_word(hive):
    a, b, c = hive.workers(3)
    objection = "No.\r\n\r\n  It *will* lose data. " + "x" * 15_000
    proposal = a.propose("Drop the table?", value={"table": "t"})
    b.vote(proposal, "reject", rationale=objection)
    c.vote(proposal, "approve", rationale="Fine.")
    entry = a.get(f"/entries/{hive.vote(proposal, 'approve')['entry']}")
    assert (entry["kind"], entry["ratified"], entry["expires_at"]) == ("decision", True, None)
    assert entry["content"].startswith("Approved: Drop the table?") and objection in entry["content"]
    assert entry["data"]["dissent"] == [{"agent": "w2", "choice": "reject", "rationale": objection}]
    assert (entry["data"]["value"], entry["data"]["absent"]) == ({"table": "t"}, ["w1"])
    assert a.attempt(f"/entries/{entry['id']}/retract").status == 403


def test_a_decision_has_the_queens_reason_first_and_then_the_winners_conditions(hive):
    a, b, c = hive.workers(3)
    proposal = a.propose("Drop the table?")
    b.vote(proposal, "reject", rationale="It will lose data.")
    c.vote(proposal, "approve", rationale="Only after a backup.")
    entry = hive.entry({"id": hive.vote(proposal, "approve", rationale="Nobody reads it.")["entry"]})
    assert entry["content"].split("\n\n")[2:] == [
        "Reason from owner: Nobody reads it.",
        "Reason from w3: Only after a backup.",
        "Dissent from w2 (reject): It will lose data.",
    ]
    assert [voice["agent"] for voice in entry["data"]["reasons"]] == ["owner", "w3"]


def test_a_rejection_is_stored_as_not_approved_with_the_tally(hive):
    decide(hive, hive, "reject", question="Rewrite it all?")
    [content] = hive.contents(kind="decision")
    assert content.startswith("Not approved: Rewrite it all?") and "0 for, 3 against" in content


def test_a_worker_who_picks_the_voters_or_the_strategy_gets_only_advice(owner):
    hive = owner.new_hive(strategy="quorum")
    a, b = hive.workers(2)
    for result in (decide(a, a, voters=["w1"]), b.vote(decide(a, a, strategy="raft"), "approve")):
        assert (result["winner"], result["advisory"], result["ratified"]) == ("approve", True, False)
        entry = hive.get(f"/entries/{result['entry']}")
        assert (entry["ratified"], entry["content"][:22]) == (False, "Advisory, not ratified")
    assert a.propose(voters=["w2", "w1"], strategy="quorum", preset="unanimous")["advisory"] is False
    assert decide(hive, a, voters=["w1"], strategy="raft")["ratified"] is True


def test_a_winning_tally_waits_for_a_human_to_ratify_it(clock, hive):
    worker, queen = hive.agent("w"), hive.agent("q", rank="admin")
    waiting = decide(worker, hive, sign_off=True)
    clock(10**6)
    assert (hive.proposal(waiting)["status"], hive.contents()) == ("awaiting_sign_off", [])
    for verb in ("ratify", "veto"):
        assert queen.attempt(f"/proposals/{waiting['id']}/{verb}").refusal() == (403, "humans_only")
        assert hive.human(verb, "observer").attempt(f"/proposals/{waiting['id']}/{verb}").refusal() == (
            403,
            "rank_too_low",
        )
    assert queen.attempt(f"/proposals/{waiting['id']}/cancel").refusal() == (409, "wrong_status")
    assert worker.vote(waiting, "reject")["seats"][0]["late"] is True
    ratified = hive.post(f"/proposals/{waiting['id']}/ratify", reason="Go.")
    assert (ratified["status"], ratified["ratified"], ratified["closed_by"]) == ("decided", True, "owner")
    assert hive.post(f"/proposals/{waiting['id']}/ratify") == ratified
    assert hive.attempt(f"/proposals/{waiting['id']}/veto").refusal() == (409, "wrong_status")
    assert "Signed off by owner. Go." in hive.contents()[0]


def test_a_human_may_veto_anything_still_open_but_ratify_only_a_winner(hive):
    pending = hive.propose()
    assert hive.attempt(f"/proposals/{pending['id']}/ratify").refusal() == (409, "wrong_status")
    for proposal in (pending, decide(hive, hive, sign_off=True)):
        vetoed = hive.post(f"/proposals/{proposal['id']}/veto", reason="No.")
        assert (vetoed["status"], vetoed["winner"], vetoed["reason"], vetoed["my_choices"]) == (
            "vetoed",
            None,
            "No.",
            [],
        )
    assert hive.contents() == []


def test_its_proposer_or_a_queen_may_cancel_it(hive):
    a, b = hive.workers(2)
    first, second = a.propose(), a.propose()
    assert b.attempt(f"/proposals/{first['id']}/cancel").status == 403
    a.post(f"/proposals/{first['id']}/cancel")
    hive.agent("q", rank="queen").post(f"/proposals/{second['id']}/cancel")
    assert len(hive.get("/proposals", status="Cancelled")["items"]) == 2
    assert hive.vote(first, "approve")["status"] == "cancelled"


def test_raft_terms_only_rise_and_one_proposal_is_open_in_each(owner):
    hive = owner.new_hive(strategy="raft")
    hive.agent("w")
    assert [hive.propose()["term"], hive.propose(term=7)["term"], hive.propose()["term"]] == [1, 7, 8]
    assert hive.attempt("/proposals", question="?", term=6).refusal() == (409, "stale_term")
    assert hive.attempt("/proposals", question="?", term=8).refusal() == (409, "term_in_use")


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_later_terms_decision_supersedes_earlier_ones_of_its_type(owner, order):
    hive = owner.new_hive(strategy="raft")
    worker = hive.agent("w")
    decide(hive, worker, question="Other", type="region")
    proposals = [hive.propose(f"Leader {name}", type="leader") for name in "AB"]
    for index in order:
        worker.vote(proposals[index], "approve")
    assert sorted(content.split("\n")[0] for content in hive.contents()) == ["Approved: Leader B", "Approved: Other"]
    earlier = hive.proposal(proposals[0])
    assert (earlier["status"], earlier["winner"], earlier["superseded_by"]) == (
        "decided",
        "approve",
        proposals[1]["id"],
    )


def test_a_new_proposal_visibly_supersedes_an_old_one_only_by_a_binding_decision(hive):
    worker = hive.agent("w")
    old = decide(hive, hive, question="Use Redis?")
    assert hive.attempt("/proposals", question="?", supersedes=hive.propose()["id"]).refusal() == (409, "still_open")
    decide(worker, worker, question="Use files?", strategy="quorum", supersedes=old["label"])
    decide(hive, hive, "reject", question="Use paper?", supersedes=old["label"])
    assert hive.proposal(old)["superseded_by"] is None
    reversal = decide(hive, hive, "reject", question="use redis?", supersedes=old["label"])
    assert (hive.proposal(old)["superseded_by"], hive.proposal(old)["winner"]) == (reversal["id"], "approve")
    assert hive.get(f"/entries/{old['entry']}")["status"] == "superseded"


def test_retracting_a_cited_entry_flags_the_proposal(hive):
    entry = hive.write("The disk is full.")
    proposal = hive.propose(cites=[entry["label"]])
    hive.act("retract", entry)
    assert (hive.proposal(proposal)["flagged"], hive.proposal(proposal)["retracted_cites"]) == (True, [entry["id"]])
    assert [event["subject"] for event in hive.events("proposal.flagged")] == [proposal["id"]]


def test_workers_alone_cannot_supersede_a_decision_that_a_human_pinned(owner):
    hive = owner.new_hive(strategy="quorum")
    worker = hive.agent("w")
    old = decide(hive, worker, question="Use Redis?")
    hive.post(f"/entries/{old['entry']}/pin")
    decide(worker, worker, question="Lunch?", supersedes=old["id"])
    assert hive.proposal(old)["superseded_by"] is None
    new = decide(hive, worker, question="Use PostgreSQL?", supersedes=old["id"])
    assert [entry["id"] for entry in hive.get("/entries", pinned="true")["items"]] == [new["entry"]]


def test_an_absent_queen_is_named_and_her_late_ballot_changes_no_record(clock, hive):
    worker = hive.agent("w")
    proposal = decide(worker, worker)
    clock(3600)
    for view in (hive.proposal(proposal), hive.vote(proposal, "approve")):
        assert (view["headline"], view["absent"]) == ("No quorum. Absent: the queen", [])


def test_voters_may_not_use_up_everyone_who_could_be_queen(hive):
    assert hive.attempt("/proposals", question="?", voters=["owner"]).refusal() == (422, "no_queen_left")


def test_a_term_is_decided_once(owner):
    hive = owner.new_hive(strategy="raft")
    decide(hive, hive.agent("w"), term=5)
    assert hive.attempt("/proposals", question="?", term=5).refusal() == (409, "term_in_use")


def test_cancelling_a_sealed_proposal_reveals_no_ballot(hive):
    a, b = hive.workers(2)
    proposal = b.vote(a.propose(sealed=True), "approve", rationale="Secretly.")
    assert a.post(f"/proposals/{proposal['id']}/cancel")["seats"][1]["choice"] is None
    assert a.events("proposal.closed")[0]["data"]["tally"] == {}


def test_a_decision_whose_record_was_corrected_is_still_superseded(hive):
    hive.patch(strategy="quorum")
    voter = hive.agent("a")
    first = decide(hive, voter, question="Use Redsi?")
    hive.act("correct", {"id": first["entry"]}, content="Approved: Use Redis?")
    second = decide(hive, voter, question="Use PostgreSQL?", supersedes=first["id"])
    assert [entry["id"] for entry in hive.everything("/entries", kind="decision")] == [second["entry"]]
