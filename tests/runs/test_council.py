import json
import re

import pytest

from apps.runs.team import personas
from apps.runs.team.personas import Candidate
from tests.support.panel import browser_of
from tests.support.runs import FAIL, OUTPUTS, ballot, claim, fresh, play, report, start, transcript

OBJECTION = "It doubles the *write* load | and <b>nobody</b> has\n\ntested that."
PARTS = ["Panel", "Agenda", "Positions", "Discussion", "Vote table", "Findings", "Verdict", "Signatures"]


def council(hive, **fields):
    return start(hive, "council", "Move the keys?", **fields)


def page_of(hive, run):
    return browser_of().get(f"/h/{hive.slug}/runs/{run['id']}/").text


def votes(**choices):
    return {f"ballot:{name}": ballot(choice) for name, choice in choices.items()}


def test_the_record_holds_the_dissent_word_for_word_whatever_the_synthesis_says(hive):
    team, run = hive.workers(5), council(hive, strategy="quorum")
    steps = play(team, {"ballot:w5": ballot("reject", OBJECTION, "hold"), "synthesize": {"summary": "All agreed."}})
    assert [step["kind"] for step in steps] == [*["position"] * 5, *["rebuttal"] * 5, *["ballot"] * 5, "synthesize"]
    assert {step.by.name for step in steps if step["input"]["devils_advocate"]} == {"w5"}
    run = fresh(hive, run)
    verdict, [vote], text = run["verdict"], run["votes"], transcript(hive, run)
    assert (verdict["outcome"], verdict["winner"], vote["tally"]) == ("decided", "approve", {"approve": 4, "reject": 1})
    assert verdict["summary"] == f"Approved 4 to 1.\n\nDissent from w5 (reject): {OBJECTION}\n\nAll agreed."
    assert OBJECTION in hive.contents(kind="decision")[0] and OBJECTION in text and vote["ratified"]
    assert "Reason from w1, w2, w3, w4: It is sound." in hive.contents(kind="decision")[0]
    assert re.findall("^## (.+)", text, re.MULTILINE) == PARTS


def test_two_of_four_seats_time_out_and_no_survivor_speaks_for_the_council(hive, team, wait):
    run, survivors = council(hive, strategy="quorum"), team[1:3]
    for _ in range(4):
        play(survivors, {"synthesize": {"summary": "The council agrees."}})
        wait(20, *survivors)
    verdict = fresh(hive, run)["verdict"]
    assert (verdict["outcome"], verdict["winner"], verdict["absent"]) == ("no_quorum", None, ["w1", "w4"])
    assert verdict["summary"] == "No quorum. Absent: w1, w4."
    assert "w1 was not heard from" in verdict["notes"][0] and hive.contents(kind="decision") == []
    timeline = browser_of().get(f"/h/{hive.slug}/timeline/").text
    assert "found nobody for" in timeline and "failed at" not in timeline


def test_a_seat_that_only_writes_entries_does_not_hold_the_council_up(hive, team, wait):
    scribe = hive.agent("scribe")
    run = start(hive, "council", strategy="quorum", rounds=0)
    for _ in ("position", "ballot"):
        play(team)
        wait(20, scribe, *team)
    play(team)
    assert fresh(hive, run)["verdict"].items() >= {"outcome": "decided", "absent": ["scribe"]}.items()


@pytest.mark.parametrize("flow", ["queen", "review", "council", "decision", "implementation"])
def test_every_flow_ends_when_one_seat_is_silent(hive, wait, flow):
    silent, *others = hive.workers(6)
    run = start(hive, flow)
    for _ in range(4):
        play(others)
        wait(20, *others)
    verdict = fresh(hive, run)["verdict"]
    assert verdict["outcome"] in ("pass", "pass_with_notes", "decided")
    assert verdict["absent"] == ([] if flow in ("queen", "review") else [silent.name])


def everything_readable(reader, run):
    run = fresh(reader, run)
    steps = [reader.get(f"/steps/{step['id']}") for step in run["steps"]]
    reads = [reader.get(path) for path in ("/runs", "/proposals", "/briefing", "/agents", "/entries")]
    return json.dumps([run, steps, reads, reader.events(), transcript(reader, run)])


def test_what_is_sealed_reaches_no_agent_by_any_read_or_prompt(hive):
    (first, second), spy = hive.workers(2), hive.agent("spy", rank="queen")
    run = council(hive, rounds=0)
    step = claim(first)
    first.post(f"/steps/{step['id']}/heartbeat", attempt=1, progress="SECRET progress")
    report(first, step, {"stance": "reject", "argument": "SECRET position"})
    step = claim(second)
    assert "SECRET" not in step["prompt"] + everything_readable(second, run) + everything_readable(spy, run)
    assert "SECRET position" in transcript(hive, run)
    report(second, step, OUTPUTS["position"])
    play([first], {"ballot": ballot("reject", "HIDDEN ballot")})
    step = claim(second)
    assert "SECRET position" in step["prompt"] and "HIDDEN" not in step["prompt"]
    report(second, step, ballot("approve"))
    assert fresh(second, run)["status"] == "waiting" and fresh(second, run)["votes"][0]["tally"] == {}
    assert "HIDDEN" not in everything_readable(second, run) + everything_readable(spy, run)
    spy.post(f"/runs/{run['id']}/cancel")
    assert fresh(hive, run)["votes"][0]["status"] == "cancelled" and "HIDDEN" not in everything_readable(spy, run)


def test_a_rebuttal_must_quote_what_that_peer_really_said(hive):
    first, second = hive.workers(2)
    run = council(hive, rounds=2)
    said = {"position:w2": {"stance": "Reject", "argument": "It isn’t cheap.\nIt needs a second server."}}
    step = play([first, second], said, until="rebuttal")[-1]

    def rebut(to, quote):
        return report(
            first, step, {"stance": "approve", "replies": [{"to": to, "quote": quote, "reply": "We have one."}]}
        )

    assert step["input"]["positions"][1] == {"agent": "w2", **said["position:w2"], "stance": "reject"}
    for to, quote in (("w2", "It needs ten servers."), ("w2", "It is cheap."), ("w3", "It is cheap."), ("w2", '""')):
        assert rebut(to, quote).status == 422
    assert rebut("W2", '"It isn\'t cheap. It needs"').status == 200
    answer = {"stance": "approve", "replies": [{"to": "w1", "quote": "We have one.", "reply": "Then I agree."}]}
    play([first, second], {"rebuttal:2:w2": answer})
    assert "### Round 2" in transcript(hive, run) and "Then I agree." in transcript(hive, run)


def test_a_note_sent_during_the_positions_is_in_every_rebuttal(hive, team):
    run, steps = council(hive), [claim(agent) for agent in team]
    hive.post(f"/runs/{run['id']}/notes", text="Say how we would roll back.")
    for agent, step in zip(team, steps, strict=True):
        report(agent, step, OUTPUTS["position"])
    assert all("Say how we would roll back." in claim(agent)["prompt"] for agent in team)


def test_the_devils_advocate_must_hold_or_withdraw_and_a_held_dissent_is_kept(hive, team):
    run = council(hive, rounds=0, devils_advocate="W1")
    step = play(team, until="ballot")[-1]
    assert "hold or withdraw" in report(team[0], step, {"choice": "approve", "rationale": "Fine."})["detail"]
    assert "must be one of" in report(team[0], step, ballot("maybe"))["detail"]
    report(team[0], step, ballot("approve", "I go along, but it is untested.", "hold"))
    play(team)
    run, stand = fresh(hive, run), "also voted for approve, but holds its objection"
    assert [(voice["agent"], voice["in_words"]) for voice in run["verdict"]["dissent"]] == [("w1", stand)]
    assert run["verdict"]["summary"] == f"Approved 4 to 0.\n\nw1 {stand}: I go along, but it is untested.\n\nAll done."
    assert "No seat voted against approve." in run["brief"]
    for text in (run["brief"], transcript(hive, run), page_of(hive, run)):
        assert stand in text and not re.search("dissents|Dissent from|its dissent", text)


def test_a_seats_step_is_retried_only_by_that_seat(hive, team):
    council(hive)
    report(team[0], claim(team[0]), FAIL)
    play(team[1:])
    assert (claim(team[0])["key"], hive.events("worker.failed")[0]["actor"]) == ("position:w1", "w1")


def test_the_run_waits_for_the_queen_with_no_deadline_and_an_absent_seat_cannot_slip_in(hive, team, clock, wait):
    run = council(hive, rounds=0)
    play(team, votes(w3="reject") | {"ballot:w4": FAIL})
    clock(10 * 86400)
    wait(5)
    run = fresh(hive, run, wait=30)
    [vote] = run["votes"]
    assert (run["status"], run["awaited"], vote["deadline"]) == ("waiting", vote["id"], None)
    assert [choice["effect"] for choice in vote["my_choices"]] == ["Passes with 5", "Fails with 2", "Fails with 2"]
    assert team[3].vote(vote, "approve")["seats"][3]["late"] and fresh(hive, run)["status"] == "waiting"
    assert hive.attempt(f"/runs/{run['id']}/resume").status == 409
    hive.vote(vote, "approve", rationale="Do it.")
    assert "Do it." in play(team)[-1]["prompt"]
    assert fresh(hive, run)["verdict"]["summary"].startswith("Approved 5 to 1.")


def test_a_queens_ballot_that_leaves_it_open_ends_it_as_no_quorum(hive, team):
    run = start(hive, "decision")
    play(team, {"ballot": FAIL} | votes(w1="approve"))
    hive.vote(fresh(hive, run)["votes"][0], "abstain")
    assert fresh(hive, run)["verdict"]["outcome"] == "no_quorum"


@pytest.mark.parametrize(("verb", "outcome", "winner"), [("ratify", "decided", "approve"), ("veto", "vetoed", None)])
def test_a_sign_off_holds_the_run_for_a_human(hive, team, verb, outcome, winner):
    run = start(hive, "decision", strategy="bft", sign_off=True)
    play(team)
    hive.post(f"/proposals/{fresh(hive, run)['awaited']}/{verb}")
    verdict = fresh(hive, run)["verdict"]
    assert (verdict["outcome"], verdict["winner"]) == (outcome, winner)


@pytest.mark.parametrize("strategy", ["weighted", "byzantine", "raft", "quorum", "gossip", "crdt"])
def test_a_decision_counts_every_ballot_and_gives_every_rationale(hive, strategy):
    team, run = hive.workers(6), start(hive, "decision", options=["Redis", "PostgreSQL"], strategy=strategy)
    steps = play(
        team, {"ballot": lambda step: ballot("redis" if step.by.name == "w6" else "postgresql", step.by.name * 2)}
    )
    assert steps[0]["output_schema"]["properties"]["choice"]["enum"] == ["Redis", "PostgreSQL", "abstain"]
    run = fresh(hive, run)
    assert (run["verdict"]["winner"], run["votes"][0]["tally"]) == ("PostgreSQL", {"Redis": 1, "PostgreSQL": 5})
    assert all(agent.name * 2 in run["verdict"]["summary"] for agent in team)


def test_seats_are_frozen_and_a_workers_handpicked_council_only_advises(hive, team):
    run = start(team[0], "decision", agents=["w1", "w2", "w3"], strategy="quorum")
    hive.delete("/agents/w3")
    impostor = hive.agent("w3")
    assert [step.by.name for step in play([*team[:2], impostor])] == ["w1", "w2"]
    [vote] = fresh(hive, run)["votes"]
    assert (vote["total_weight"], vote["absent"], vote["winner"], vote["ratified"]) == (3, ["w3"], "approve", False)


def test_a_hive_has_its_own_personas_and_protocol(hive):
    hive.patch(policy={"personas": {"Lawyer": "Read the contract first."}, "council_protocol": "Be <brief>."})
    team = [hive.agent("a"), hive.agent("b", persona="A sceptical accountant"), hive.agent("c", persona="Operator")]
    hive.agent("d", persona="Devil's Advocate")
    seats = council(hive)["seats"]
    assert [seat["persona"] for seat in seats] == ["lawyer", "A sceptical accountant", "operator", "devils-advocate"]
    prompt = claim(team[0])["prompt"]
    assert "Read the contract first." in prompt and "Be <brief>." in prompt and "disagree usefully" not in prompt


@pytest.mark.parametrize("size", [2, 9, 25])
def test_one_seat_is_the_devils_advocate_and_personas_repeat_only_when_they_must(size):
    seats = personas.deal([Candidate(str(number)) for number in range(size)], {})
    assert sum(seat.devils_advocate for seat in seats) == 1
    assert len({seat.method for seat in seats}) == min(size, len(personas.PERSONAS))


@pytest.mark.parametrize(
    ("agents", "lead"), [(None, "Approved"), (["w1", "w2"], "Advisory, not ratified. A worker chose the voters.")]
)
def test_a_workers_vote_advises_only_if_it_chose_the_seats(hive, team, agents, lead):
    hive.patch(strategy="quorum")
    hive.human("ada", "worker")
    run = start(team[0], "decision", agents=agents)
    play(team)
    assert fresh(hive, run)["verdict"]["summary"].startswith(lead)


def test_a_vote_that_is_sent_back_seats_the_workers_of_today(hive):
    first, run = hive.agent("first"), start(hive, "decision", strategy="quorum")
    play([first])
    hive.delete("/agents/first")
    hive.agent("second")
    assert [seat["agent"] for seat in hive.post(f"/runs/{run['id']}/send-back", text="Again.")["seats"]] == ["second"]


def test_a_weighted_run_must_leave_someone_for_the_queens_seat(hive, team):
    refused = hive.attempt("/runs", flow="council", objective="Move?", agents=["w1", "owner"])
    assert refused.refusal() == (422, "no_queen_left")


@pytest.mark.parametrize(
    ("flow", "field", "value"),
    [
        ("implementation", "seats", 7),
        ("queen", "strategy", "quorum"),
        ("council", "dimensions", ["style"]),
        ("decision", "devils_advocate", "w1"),
    ],
)
def test_a_field_that_the_flow_would_ignore_is_refused(hive, flow, field, value):
    assert f"{field} does not apply" in hive.attempt("/runs", flow=flow, objective="x", **{field: value})["detail"]


def split(hive, team, choices, **fields):
    """A council of those seats, which have voted. A dash is a seat that is absent."""
    options, seats = fields.pop("options", list("abcde")), team[: len(choices)]
    run = council(hive, rounds=0, options=options, agents=[each.name for each in seats], **fields)
    cast = {
        f"ballot:{seat.name}": FAIL if choice == "-" else ballot(choice)
        for seat, choice in zip(seats, choices, strict=True)
    }
    play(seats, cast | {"position": {"stance": options[0], "argument": "It is cheap."}})
    return fresh(hive, run)


def test_where_the_seats_are_split_the_queen_decides_under_every_strategy(hive):
    team = hive.workers(5)
    for fields, choices, hers, headline in [
        ({"strategy": "weighted"}, "abcde", "c", "Decided for c by the queen's casting vote"),
        ({"strategy": "weighted"}, "abcd-", "e", "Decided for e by the queen's casting vote"),
        ({"strategy": "weighted"}, "aab", "a", "Decided for a with 5 of 6"),
        ({"strategy": "quorum", "preset": "unanimous"}, "ab", "b", "Decided for b by the queen's casting vote"),
        ({"strategy": "byzantine"}, "ab", "a", "Decided for a by the queen's casting vote"),
        ({"strategy": "raft"}, "ab", "abstain", "Deadlocked: no option won"),
        ({"strategy": "crdt"}, "ab", "b", "Decided for b by the queen's casting vote"),
        (
            {"strategy": "gossip", "options": ["approve", "reject"]},
            ["approve", "reject"],
            "reject",
            "Not approved by the queen's casting vote",
        ),
    ]:
        run = split(hive, team, choices, **fields)
        [need] = hive.get("/inbox")["items"]
        assert (run["status"], need["id"]) == ("waiting", run["awaited"]), fields
        assert "option that you choose wins" in need["details"][-1]
        assert team[0].attempt(f"/proposals/{run['awaited']}/votes", choice=hers).status in (200, 409)
        assert hive.vote(run["votes"][0], hers)["headline"] == headline
        play(team[:1])
        assert headline in fresh(hive, run)["verdict"]["summary"]
    assert split(hive, team, "aab", strategy="quorum")["votes"][0]["headline"] == "Decided for a with 2 of 3"
    assert split(hive, team, "a--", strategy="quorum")["verdict"]["outcome"] == "no_quorum"


@pytest.mark.parametrize("pauses", ["run", "hive", "run and hive", "run and budget"])
def test_a_vote_on_a_paused_council_says_so_and_leaves_a_way_on(hive, team, pauses):
    run = split(hive, team, "ab", strategy="weighted")
    paths = [f"/runs/{run['id']}"] * ("run" in pauses) + [""] * ("hive" in pauses)
    for path in paths:
        hive.post(f"{path}/pause")
    if "budget" in pauses:
        hive.patch(policy={"daily_tokens": 0})
    hive.vote(run["votes"][0], "a")
    held = {"hive": "The hive is paused.", "run and hive": "R-1 is paused. So is the hive."}.get(
        pauses, "R-1 is paused."
    )
    [need], page = hive.get("/inbox")["items"], page_of(hive, run)
    assert (need["kind"], fresh(hive, run)["held"], len(need["commands"])) == ("held", held, len(paths))
    assert f"{held} The vote stands" in page and "summing it up" not in page
    for shown in (page, browser_of().get(f"/h/{hive.slug}/").text):
        assert ("Raise and resume" in shown) == ("budget" in pauses)
    hive.patch(policy={"daily_tokens": 10**6})
    for path in paths:
        hive.post(f"{path}/resume")
    step = claim(team[0])
    assert "w1 is summing it up." in transcript(hive, run) and hive.get("/inbox")["items"] == []
    report(team[0], step, OUTPUTS["synthesize"])
    assert fresh(hive, run)["verdict"]["winner"] == "a"


def test_a_note_says_who_got_it(hive, team):
    run = council(hive, rounds=0, agents=["w1", "w2"], strategy="weighted")

    def send(**to):
        return hive.post(f"/runs/{run['id']}/notes", text="Mind the cost.", **to)["in_words"]

    assert send(to=["w1", "w3"]) == (
        "It has reached nobody yet. w3 has no seat in R-1. "
        "It goes to w1 with the next step or heartbeat, if there is one."
    )
    play(team[:2])
    assert send() == (
        "It has reached nobody yet. The seats had voted before it was sent. "
        "A seat gets it now only if it is asked a question or sums up."
    )
    hive.post(f"/runs/{run['id']}/cancel")
    words = ["It reached w1. w3 has no seat in R-1.", "It reached nobody. The seats had voted before it was sent."]
    assert [note["in_words"] for note in fresh(hive, run)["notes"]] == words
    for text in (transcript(hive, run).replace("\\", ""), page_of(hive, run)):
        assert all(each in text for each in words) and " told " not in text
