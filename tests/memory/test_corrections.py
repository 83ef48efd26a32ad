"""What a human has put right stays right, and whoever relied on something that is withdrawn hears of it."""

import pytest

from apps.hives.models import Event, Hive
from apps.memory.entries import upgrades
from apps.memory.models import Entry
from tests.memory.test_consolidation import consolidate, stale  # noqa: F401


@pytest.mark.parametrize("key", ["port", None])
def test_an_agent_does_not_undo_a_correction_by_repeating_itself(hive, key):
    agent = hive.agent("a")
    hive.act("correct", agent.write("The port is 8080.", key=key), content="The port is 9090.")
    again = agent.write("The port is 8080.", key=key)
    assert (again.status, again["status"], hive.contents(kind="fact")) == (200, "superseded", ["The port is 9090."])
    assert "owner, a human, corrected this" in again["warnings"][0] and "9090" in again["warnings"][0]


def test_a_correction_stands_until_a_queen_changes_it(hive):
    agent = hive.agent("a")
    fixed = hive.act("correct", agent.write("8080", key="port"), content="9090")
    assert "stays corrected" in agent.write("7070", key="port")["warnings"][0]
    assert agent.attempt("/entries", kind="fact", content="7071", supersedes=[fixed["id"]]).status == 403
    assert hive.contents(key="port") == ["9090"]
    hive.agent("q", rank="queen").write("6060", key="port")
    assert (agent.write("5050", key="port")["warnings"], hive.contents(key="port")) == ([], ["5050"])


def test_a_humans_plain_write_under_a_key_bars_the_old_value_and_holds_back_a_new_one(hive):
    agent = hive.agent("a")
    agent.write("8080", key="port")
    hive.write("9090", key="port")
    assert (agent.write("8080", key="port")["status"], agent.write("7070", key="port")["status"]) == (
        "superseded",
        "superseded",
    )


def test_a_correction_drops_the_old_data_or_takes_new(hive):
    first = hive.act("correct", hive.write("30 seconds", data={"timeout_seconds": 30}), content="45 seconds")
    assert (first["data"], len(first["warnings"])) == (None, 1)
    assert hive.act("correct", first, content="45 seconds", data={"timeout_seconds": 45})["data"] == {
        "timeout_seconds": 45
    }


@pytest.mark.parametrize("how", ["undo", "retract", "supersede"])
def test_those_who_read_a_summary_hear_when_it_is_withdrawn(hive, stale, how):  # noqa: F811
    keyed = hive.write("The port must be 5432.", kind="context", key="port", tags=["refunds"], ttl_seconds=10**6)
    hive.patch(policy={"stale_after_seconds": 0})
    run = consolidate(hive)
    reader = hive.agent("r")
    summary = reader.entry({"id": run["summaries"][0]})
    if how == "supersede":
        hive.write("The port must be 6432.", key="port")
    else:
        hive.act("pin", summary)
        done = hive.post(f"/consolidations/{run['id']}/undo") if how == "undo" else hive.act("retract", keyed)
        assert done["warnings"] == [f"The summary {summary['label']}, which owner had pinned, is withdrawn."]
    [signal] = reader.contents(kind="signal")
    assert signal.startswith(f"The summary {summary['label']} is withdrawn.")


@pytest.mark.parametrize(("verb", "news"), [("retract", "owner retracted M-1."), ("restore", "owner kept M-1,")])
def test_everyone_who_disputes_is_shown_and_hears_the_outcome(hive, verb, news):
    a, b = hive.workers(2)
    entry = hive.write("Doubtful.")
    a.act("dispute", entry, reason="I saw 24.")
    assert b.act("dispute", entry)["objections"] == [{"by": "w1", "reason": "I saw 24."}, {"by": "w2", "reason": None}]
    hive.act(verb, entry)
    assert [[text[: len(news)] for text in agent.contents(kind="signal")] for agent in (a, b)] == [[news], [news]]


@pytest.mark.parametrize(("verb", "body"), [("correct", {"content": "Right."}), ("retract", {}), ("restore", {})])
def test_a_vote_on_a_dispute_is_cancelled_when_a_human_settles_it(hive, verb, body):
    entry = hive.agent("a").act("dispute", hive.write("Doubtful."))
    proposal = hive.act("vote", entry)
    hive.act(verb, entry, **body)
    assert hive.proposal(proposal)["status"] == "cancelled"


@pytest.mark.parametrize("stored_by_0_1_0", [False, True])
def test_a_dispute_outlasts_its_events(hive, stored_by_0_1_0):
    queen, worker = hive.agent("q", rank="queen"), hive.agent("w")
    open_, settled = (worker.act("dispute", hive.write(text)) for text in ("Open.", "Settled."))
    hive.act("restore", settled)
    for entry in (open_, settled):
        queen.act("retract", entry)
    if stored_by_0_1_0:
        Entry.objects.update(objections=[])
        upgrades.catch_up(Hive.objects.get().id)
    Event.objects.all().delete()
    assert queen.attempt(f"/entries/{open_['id']}/restore").refusal() == (403, "humans_only")
    assert queen.act("restore", settled)["status"] == "active"


def test_a_restore_says_what_happened_and_gives_a_pin_back(hive):
    old = hive.act("retract", hive.write("old", key="k"))
    hive.write("new", key="k")
    assert hive.act("restore", old)["warnings"][0].startswith("M-1 is back only as history: M-2 has replaced it.")
    pinned = hive.act("pin", hive.write("Never on Fridays."))
    assert hive.act("restore", hive.act("retract", pinned))["pin"] == "human"


@pytest.mark.parametrize(("wrong", "right"), [("It carries 10 Mb.", "It carries 10 MB."), ("a:\nb: 1", "a:\n  b: 1")])
def test_letter_case_and_spacing_make_another_claim(hive, wrong, right):
    hive.act("retract", hive.write(wrong))
    written = hive.agent("a").write(right)
    assert (written["status"], "from M-1, which was retracted" in written["warnings"][0]) == ("active", True)
    assert hive.act("correct", hive.write(wrong, thread="t"), content=right)["content"] == right


def test_a_write_supersedes_what_it_names_although_the_clock_went_back(clock, hive):
    old = hive.write("old")
    clock(-3600)
    assert (hive.write("new", supersedes=[old["id"]])["warnings"], hive.contents(kind="fact")) == ([], ["new"])


def test_the_later_write_takes_the_key_although_the_clock_went_back(clock, hive):
    hive.write("old", key="k")
    clock(-3600)
    assert hive.write("new", key="k")["status"] == "active"


def test_a_key_is_one_key_however_it_is_composed_even_if_stored_as_two(hive):
    hive.write("first", key="cafe\u0301", tags=["👩‍💻", "می‌خواهم"])
    hive.write("second", key="caf\u00e9")
    assert hive.contents(key="cafe\u0301") == ["second"]
    third = hive.write("third", key="other")
    Entry.objects.filter(id=third["id"]).update(key="cafe\u0301", tags=["e\u0301"])
    upgrades.catch_up(Hive.objects.get().id)
    assert hive.contents(key="caf\u00e9") == hive.contents(tag="\u00e9") == ["third"]


def test_history_is_paged(hive):
    written = hive.post(
        "/entries/batch", entries=[{"kind": "fact", "key": "k", "content": f"v{n}"} for n in range(105)]
    )
    path = f"/entries/{written['items'][0]['id']}/history"
    first = hive.get(path)
    rest = hive.get(path, versions_cursor=first["next_versions"])
    assert [each["content"] for each in first["versions"] + rest["versions"]] == [f"v{n}" for n in range(104, -1, -1)]
    latest = hive.get(path, limit=1)
    earlier = hive.get(path, limit=1, events_cursor=latest["next_events"])
    assert [page["events"][0]["type"] for page in (latest, earlier)] == ["entry.superseded", "entry.written"]
    assert (rest["next_versions"], earlier["next_events"]) == (None, None)


def test_a_second_correction_reaches_the_readers_of_the_first_text_and_ends_the_first_signal(hive):
    reader = hive.agent("r")
    first = reader.entry(hive.write("The timeout is 30 seconds."))
    typo = hive.act("correct", first, content="The timeout is 450 seconds.")
    hive.act("correct", typo, content="The timeout is 45 seconds.")
    assert reader.contents(kind="signal") == [
        "owner corrected M-2. M-2 had replaced M-1. It now reads, as M-4: “The timeout is 45 seconds.”"
    ]
    assert "450" not in reader.get("/briefing")["text"]


@pytest.mark.parametrize("days", [0, 8])
@pytest.mark.parametrize("how", ["correct", "supersedes", "retract"])
def test_whoever_had_a_text_from_a_signal_hears_when_that_is_withdrawn(clock, hive, how, days):
    reader = hive.agent("r")
    typo = hive.act("correct", reader.entry(hive.write("30 seconds")), content="450 seconds")
    clock(days * 86_400)
    if how == "supersedes":
        hive.write("45 seconds", supersedes=[typo["id"]])
    else:
        hive.act(how, typo, **{"content": "45 seconds"} if how == "correct" else {})
    [signal] = reader.contents(kind="signal")
    assert signal.startswith("owner retracted M-2." if how == "retract" else "owner ") and "as M-2" not in signal
    assert ("“45 seconds”" in signal) == (how != "retract")


def test_an_update_under_a_key_ends_a_signal_that_gave_the_old_value_and_is_otherwise_silent(hive):
    reader = hive.agent("r")
    hive.act("correct", reader.entry(hive.write("30", key="timeout")), content="450")
    reader.entry(hive.write("1", key="retries"))
    hive.write("2", key="retries")
    hive.write("45", key="timeout")
    [signal] = reader.contents(kind="signal")
    assert signal.startswith("owner superseded M-2.") and signal.endswith("“45”")


def test_a_second_retraction_ends_the_signal_that_it_holds_again(hive):
    reader = hive.agent("r")
    hive.act("retract", hive.act("restore", hive.act("retract", reader.entry(hive.write("Wavering.")))))
    assert reader.contents(kind="signal") == ["owner retracted M-1. Do not rely on it: “Wavering.”"]
