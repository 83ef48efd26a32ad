"""Open questions, the queen's brief, her questions and her follow-ups."""

import json

import pytest
from markdown_it import MarkdownIt

from tests.support.runs import FAIL, ballot, claim, fresh, play, report, start, transcript

QUESTION = "Where should idempotency keys live?"
ANSWERS = {
    "answer:w1": {"answer": "In PostgreSQL", "argument": "One transaction.", "risk": "More load on the primary."},
    "answer:w2": {"answer": "In the main database", "argument": "Nothing is evicted."},
    "answer:w3": {"answer": "In PostgreSQL", "argument": "One store less."},
    "answer:w4": {"answer": "In Redis", "argument": "It is there already."},
}


def frame(step):
    ids = {"PostgreSQL": [], "Redis": []}
    for each in step["input"]["answers"]:
        ids["Redis" if "Redis" in each["answer"] else "PostgreSQL"].append(each["id"])
    return {"options": [{"title": title, "answers": found} for title, found in ids.items() if found]}


def first_option(**fields):
    return lambda step: (
        {name: value or step["input"]["options"][0] for name, value in fields.items()}
        | ({"replies": []} if step["kind"] == "rebuttal" else {})
    )


OPEN = ANSWERS | {
    "answer": {"answer": "In PostgreSQL", "argument": "One transaction."},
    "frame": frame,
    "rebuttal": first_option(stance=None),
    "ballot": first_option(choice=None, rationale="It is safest.", dissent="withdraw"),
}


def readable(reader, run):
    run = fresh(reader, run)
    steps = [reader.get(f"/steps/{step['id']}") for step in run["steps"]]
    return json.dumps([run, steps, reader.get("/proposals"), reader.events(), transcript(reader, run)])


def test_an_open_question_is_answered_alone_framed_without_names_and_then_debated(hive, team):
    run = start(hive, "council", QUESTION, open=True, strategy="quorum")
    assert run["options"] is None
    framing = play(team, OPEN, until="frame")[-1]
    assert [sorted(each) for each in framing["input"]["answers"]] == [["answer", "argument", "id"]] * 4
    assert not any(name in framing["prompt"] for name in ("w1", "w2", "w3", "w4", "architect"))
    others = [seat for seat in fresh(framing.by, run)["seats"] if seat["agent"] != framing.by.name]
    assert [seat["answer"]["said"] for seat in others] == [None] * 3
    report(framing.by, framing, frame(framing))
    steps = play(team, OPEN)
    assert [step["kind"] for step in steps] == [*["rebuttal"] * 4, *["ballot"] * 4, "synthesize"]
    assert f"Your seat: {steps[0].by.name}" in steps[0]["prompt"]
    run = fresh(hive, run)
    assert (run["options"], run["verdict"]["winner"]) == (["PostgreSQL", "Redis"], "PostgreSQL")
    assert [seat["answer"]["said"]["stance"] for seat in run["seats"]] == [*["PostgreSQL"] * 3, "Redis"]
    assert "**w4** went from Redis to PostgreSQL in round 1:\n\n> It is safest." in run["brief"]
    assert "**Main risk**, from w1:\n\n> More load on the primary." in run["brief"]


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"One": ["A1", "A2", "A3"]}, "A4 is left out"),
        ({"One": ["A1", "A2", "A3"], "Two": ["A3", "a4"]}, "A3 stands more than once"),
        ({"One": ["A1", "A2", "A3", "A4", "A5"]}, "A5 is no answer's id"),
        ({"One": ["A1", "A2"], "ONE": ["A3", "A4"]}, "titles must differ"),
        ({"One": ["A1", "A2", "A3", "A4"], "Invented": []}, "at least 1"),
    ],
)
def test_a_frame_that_drops_doubles_or_invents_an_answer_is_refused(hive, team, options, fault):
    start(hive, "council", QUESTION, open=True)
    step = play(team, OPEN, until="frame")[-1]
    output = {"options": [{"title": title, "answers": ids} for title, ids in options.items()]}
    assert fault in report(step.by, step, output)["detail"]


def test_with_no_framer_each_distinct_answer_is_an_option(hive, team):
    run = start(hive, "council", QUESTION, open=True, strategy="quorum")
    play(team, OPEN | {"frame": FAIL})
    assert fresh(hive, run)["options"] == ["In PostgreSQL", "In the main database", "In Redis"]


def test_with_no_answer_nothing_is_decided(hive, team):
    run = start(hive, "council", QUESTION, open=True)
    play(team, {"answer": FAIL})
    assert fresh(hive, run)["verdict"]["outcome"] == "no_quorum" and "No seat answered" in transcript(hive, run)


def test_when_all_agree_the_devils_advocate_still_argues_against_it(hive, team):
    run = start(hive, "council", QUESTION, open=True, strategy="quorum", rounds=0)
    objection = {"stance": "Something else", "argument": "Nobody has measured the load."}
    steps = play(team, OPEN | {"answer:w4": ANSWERS["answer:w3"], "position": objection})
    [against] = [step for step in steps if step["kind"] == "position"]
    assert against.by.name == "w4" and "strongest honest case against it" in against["prompt"]
    assert all("Nobody has measured" in step["prompt"] for step in steps if step["kind"] == "ballot")
    assert fresh(hive, run)["options"] == ["PostgreSQL", "Something else"]


def test_an_open_question_takes_no_options_and_only_a_council_has_one(hive, team):
    for fields in ({"flow": "council", "options": ["a", "b"]}, {"flow": "decision"}):
        assert hive.attempt("/runs", objective="x", open=True, **fields).status == 422


DISSENT = "HIDDEN: it *doubles* the load.\n\n# Nobody <b>tested</b> it."


@pytest.fixture
def five(hive):
    return hive.workers(5)


@pytest.fixture
def waiting(hive, five):
    """A vote of 4 to 1, which needs 5 of 8."""
    run = start(hive, "council", "Move the keys?", rounds=0)
    play(five, {"ballot:w5": ballot("reject", DISSENT, "hold")})
    return fresh(hive, run)


def test_the_queen_has_the_brief_before_she_votes_and_no_agent_has(hive, five, waiting):
    brief = waiting["brief"]
    assert waiting["status"] == "waiting" and DISSENT in brief
    assert "### approve\n\nVoted for by w1, w2, w3, w4.\n\n**Best case**, from w1:\n\n> It is cheap." in brief
    assert "**w5** went from approve to reject at the ballot" in brief
    assert fresh(five[0], waiting)["brief"] is None
    html = MarkdownIt().render(brief + transcript(hive, waiting))
    assert "<b>" not in html and "<em>" not in html and "<h1>Nobody" not in html


def test_a_seat_that_is_questioned_may_change_its_ballot_and_the_vote_still_waits_for_her(hive, five, waiting):
    asked = hive.post(f"/runs/{waiting['id']}/ask", text="Would a load test do?", to="W5")
    assert asked["status"] == "running"
    assert hive.attempt(f"/runs/{waiting['id']}/ask", text="And?").refusal() == (409, "not_waiting")
    [step] = play(five, {"ballot": ballot("approve", "SECRET: yes, it would.")})
    assert step.by.name == "w5" and "Would a load test do?" in step["prompt"] and DISSENT in step["prompt"]
    run = fresh(hive, waiting)
    assert (run["status"], run["votes"][0]["tally"]) == ("waiting", {"approve": 5, "reject": 0})
    assert run["questions"][0]["answers"]["w5"]["said"]["rationale"] == "SECRET: yes, it would."
    assert (
        "from reject to approve after the queen's question" in run["brief"] and "### Dissent\n\nNone." in run["brief"]
    )
    assert "SECRET" not in readable(five[0], run) and "HIDDEN" not in readable(five[0], run)
    hive.vote(run["votes"][0], "approve", rationale="Test it first.")
    assert "Would a load test do?" in play(five)[-1]["prompt"]
    assert fresh(hive, run)["verdict"]["summary"] == "Approved 8 to 0.\n\nAll done."
    text = transcript(hive, run)
    order = ["**Approved 8 to 0.**", "> Test it first.", "The reasons", "The dissent", "> Would a load", "## Panel"]
    assert sorted(order, key=text.index) == order


def test_a_ballot_that_stands_keeps_its_first_reason_and_a_silent_seat_keeps_its_ballot(hive, five, waiting):
    hive.post(f"/runs/{waiting['id']}/ask", text="Sure?")
    steps = play(five, {"ask:1:w5": ballot("reject", "Quite sure.", "hold"), "ask:1:w1": FAIL})
    assert not any("HIDDEN" in step["prompt"] for step in steps if step.by.name != "w5")
    hive.vote(waiting["votes"][0], "approve")
    play(five)
    verdict = fresh(hive, waiting)["verdict"]
    assert ([voice["rationale"] for voice in verdict["dissent"]], verdict["absent"]) == ([DISSENT], [])
    assert verdict["summary"].startswith("Approved 7 to 1.")


def test_she_may_vote_without_waiting_for_the_answers(hive, five, waiting):
    hive.post(f"/runs/{waiting['id']}/ask", text="Sure?")
    report(five[0], claim(five[0]), ballot("reject"))
    late = claim(five[1])
    hive.vote(waiting["votes"][0], "approve")
    assert report(five[1], late, ballot("reject")).status == 409
    assert [step["kind"] for step in play(five)] == ["synthesize"]
    run = fresh(hive, waiting)
    assert (run["votes"][0]["tally"]["reject"], run["seats"][0]["ballot"]["said"]["choice"]) == (1, "approve")


def test_changed_ballots_change_what_waits_for_her_sign_off(hive, five):
    run = start(hive, "council", "Move?", rounds=0, strategy="quorum", sign_off=True)
    play(five)
    hive.post(f"/runs/{run['id']}/ask", text="And the cost?", to=["w1", "w2", "w3"])
    play(five, {"ballot": ballot("reject")})
    run = fresh(hive, run)
    assert (run["status"], run["votes"][0]["winner"], run["awaited"]) == ("waiting", "reject", run["votes"][0]["id"])


def test_a_question_needs_a_seat_and_a_follow_up_an_ended_council(hive, five, waiting):
    assert "The seats are w1" in hive.attempt(f"/runs/{waiting['id']}/ask", text="?", to=["owner"])["detail"]
    assert hive.attempt(f"/runs/{waiting['id']}/follow-up", text="?").refusal() == (409, "run_active")


def test_a_follow_up_knows_the_debate_and_the_files(hive, team):
    files = [{"name": "load.txt", "text": "420 a second."}]
    run = start(hive, "council", "Move the keys?", attachments=files)
    play(team, {"ballot:w4": ballot("reject", "Untested.", "hold")})
    hive.vote(fresh(hive, run)["votes"][0], "approve", rationale="Worth the risk.")
    play(team)
    later = hive.post(f"/runs/{run['id']}/follow-up", text=QUESTION, open=True)
    assert (later.status, later["follows"], later["objective"]) == (201, run["id"], QUESTION)
    for step in (step for step in play(team, OPEN) if step["seat"]):
        assert all(words in step["prompt"] for words in ("Move the keys?", "Untested.", "Worth the risk.", "420 a"))
    assert "It was followed up in R-2" in transcript(hive, run) and "load.txt" in transcript(hive, later)


def test_a_follow_up_unseals_nothing(hive, five, waiting):
    hive.post(f"/runs/{waiting['id']}/cancel")
    hive.post(f"/runs/{waiting['id']}/follow-up", text="When?", options=["Now", "Later"])
    prompt = claim(five[0])["prompt"]
    assert "It is cheap." in prompt and "HIDDEN" not in prompt


def test_a_veto_of_seats_that_agree_leaves_no_dissent(hive, five):
    run = start(hive, "council", "Move?", rounds=0, strategy="quorum", sign_off=True)
    play(five)
    hive.post(f"/proposals/{fresh(hive, run)['awaited']}/veto", reason="Not this year.")
    assert fresh(hive, run)["verdict"]["dissent"] == []
    assert "**owner** vetoed it:\n\n> Not this year." in transcript(hive, run)


def test_a_council_whose_seats_have_gone_ends_with_her_vote(hive, five, waiting, clock):
    clock(3600)
    hive.vote(waiting["votes"][0], "approve")
    run = fresh(hive, waiting)
    assert (run["status"], run["verdict"]["winner"], run["verdict"]["notes"]) == ("done", "approve", [])


def test_a_superseded_decision_says_so(hive, team):
    run = start(hive, "council", "Move?", rounds=0, strategy="quorum")
    play(team)
    later = hive.propose(strategy="quorum", supersedes="D-1")
    for agent in team[:3]:
        agent.vote(later, "approve")
    assert "no longer stands. It was superseded by D-2" in transcript(hive, run)
