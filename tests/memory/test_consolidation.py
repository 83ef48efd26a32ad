import pytest
from django.db import connection

from apps.memory import digest, tasks
from apps.memory.models import Consolidation
from tests.support.provider import HANG, Failure

HOUR = 3600


def notes(agent, count, topic="refunds", **fields):
    entries = [{"kind": "context", "content": f"Note {n} on {topic}.", "tags": [topic]} | fields for n in range(count)]
    return agent.post("/entries/batch", entries=entries)["items"]


def consolidate(hive, **body):
    run = hive.post("/consolidations", **body)
    tasks.consolidate(run["id"])
    return hive.get(f"/consolidations/{run['id']}")


def statuses(hive, entries):
    return {hive.entry(entry)["status"] for entry in entries}


@pytest.fixture
def stale(clock, hive):
    """Six entries that are old but have not expired."""
    entries = notes(hive, 6, ttl_seconds=100 * HOUR)
    clock(4 * HOUR)
    return entries


def test_each_topic_becomes_one_lasting_fact_with_its_sources(clock, hive):
    refunds = [
        *notes(hive, 3, confidence=0.9),
        hive.write("We decided to retry twice.", kind="task", tags=["refunds", "retry"], confidence=0.4),
    ]
    notes(hive, 2, "login")
    clock(HOUR)
    assert hive.get()["memory"]["stale"] == 6
    run = consolidate(hive)
    assert (run["status"], run["method"], len(run["summaries"])) == ("done", "extractive", 2)
    [summary] = hive.get("/entries", tag="refunds")["items"]
    assert (summary["kind"], summary["author"], summary["pinned"], summary["expires_at"]) == (
        "fact",
        "consolidation-agent",
        False,
        None,
    )
    assert (summary["tags"], summary["confidence"], summary["sources"]) == (
        ["refunds", "retry"],
        0.4,
        [entry["id"] for entry in refunds],
    )
    assert summary["content"] == "Extractive digest of 4 entries: Note 2 on refunds. We decided to retry twice."
    assert (statuses(hive, refunds), hive.get()["memory"]["stale"]) == ({"consolidated"}, 0)
    clock(400 * 24 * HOUR)
    tasks.purge()
    assert statuses(hive, refunds) == {"consolidated"}


def test_what_must_never_be_summarised_is_not_stale(clock, owner):
    hive = owner.new_hive(policy={"confirmations_required": 1})
    worker = hive.agent("w")
    hive.write("for good")
    hive.write("question", kind="question")
    hive.write("metric", kind="metric")
    worker.write("unconfirmed", ttl_seconds=5)
    hive.act("pin", hive.write("pinned", kind="task"))
    hive.act("retract", hive.write("retracted", kind="task"))
    worker.act("dispute", hive.write("disputed", kind="task"))
    hive.write("superseded", kind="task", key="a")
    hive.write("its successor", key="a")
    hive.write("superseded after it expired", kind="task", key="b")
    clock(5 * HOUR)
    tasks.expire_due()
    hive.write("its successor", key="b")
    hive.write("fresh", kind="error")
    assert hive.get()["memory"]["stale"] == 0


def test_with_fewer_than_five_it_does_nothing(clock, hive):
    notes(hive, 4)
    clock(HOUR)
    run = consolidate(hive)
    assert (run["status"], run["summaries"], "5 stale" in run["detail"]) == ("done", [], True)
    assert hive.attempt(f"/consolidations/{run['id']}/undo").refusal() == (409, "nothing_to_undo")


def test_beat_starts_one_every_30_minutes_and_at_once_above_twenty(clock, owner):
    hive = owner.new_hive()

    def triggers():
        tasks.start_consolidations()
        tasks.start_consolidations()
        for run in hive.everything("/consolidations"):
            tasks.consolidate(run["id"])
        return [run["trigger"] for run in hive.everything("/consolidations")]

    notes(hive, 20, ttl_seconds=1)
    clock(1799)
    assert triggers() == []
    clock(1)
    assert triggers() == ["schedule"]
    notes(hive, 21, "more", ttl_seconds=1)
    clock(1)
    assert triggers() == ["threshold", "schedule"]


def test_a_preview_changes_nothing(hive, stale):
    run = consolidate(hive, dry_run=True)
    assert (run["summaries"], run["preview"][0]["sources"]) == ([], [entry["id"] for entry in stale])
    assert (statuses(hive, stale), len(hive.contents())) == ({"active"}, 6)


def test_undo_brings_the_sources_back_for_good(hive, stale):
    run = consolidate(hive)
    assert hive.agent("w").attempt(f"/consolidations/{run['id']}/undo").status == 403
    assert hive.post(f"/consolidations/{run['id']}/undo")["status"] == "undone"
    assert set(hive.contents()) == {entry["content"] for entry in stale}
    assert consolidate(hive)["summaries"] == []


def test_a_model_writes_the_summary_from_quoted_sources(hive, stale, provider):
    hive.use_model(provider)
    provider.says({"summary": "Refunds were reviewed six times."})
    assert consolidate(hive)["method"] == "model"
    assert hive.contents() == ["Refunds were reviewed six times."]
    assert '"text": "Note 5 on refunds."' in provider.requests[0].text
    assert hive.get()["spent_today"].items() >= {"calls": 1, "tokens": 120, "cost_usd": None, "failure": None}.items()


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Failure(500), "HTTP 500"),
        (HANG, "no answer within"),
        ("I like turtles", "invalid output"),
        ("", "invalid output"),
        ({"summary": "  "}, "blank"),
        ({"summary": "?!"}, "words"),
        ({"summary": "a\x00b"}, "NUL"),
        ({"summary": "One. Two. Three."}, "two sentences"),
    ],
)
def test_a_failed_or_empty_summary_changes_nothing_and_a_good_one_can_be_undone(hive, stale, provider, answer, cause):
    hive.act("pin", hive.write("A pin.", kind="task"))
    before = hive.everything("/entries", status="all")
    hive.use_model(provider, timeout_seconds=0.5 if answer is HANG else 60)
    provider.says(answer)
    run = consolidate(hive)
    assert (run["status"], run["summaries"]) == ("failed", [])
    assert cause in run["detail"]
    assert cause in hive.events("model.failed")[0]["data"]["cause"]
    assert hive.everything("/entries", status="all") == before
    hive.use_model(provider)
    provider.says({"summary": "All is well."})
    hive.post(f"/consolidations/{consolidate(hive)['id']}/undo")
    assert hive.everything("/entries") == before


def test_a_broken_model_is_not_called_over_and_over(clock, hive, provider):
    hive.use_model(provider)
    provider.says(Failure(500))
    for topic in range(11):
        notes(hive, 2, f"topic{topic}", ttl_seconds=1)
    for _ in range(20):
        clock(5)
        tasks.start_consolidations()
        tasks.consolidate(Consolidation.objects.latest("number").id)
    assert (Consolidation.objects.count(), len(provider.requests)) == (1, 3)


def test_an_idle_hive_and_a_spent_budget_call_no_model(hive, stale, provider):
    hive.use_model(provider)
    hive.patch(policy={"daily_tokens": 0})
    assert "has used today's" in consolidate(hive)["detail"]
    hive.patch(policy={"daily_tokens": 1000, "stale_after_seconds": 10**6})
    assert consolidate(hive)["status"] == "done"
    assert provider.requests == []


@pytest.mark.parametrize("verb", ["pin", "retract", "dispute"])
def test_a_source_that_changes_while_the_model_writes_voids_the_summary(hive, stale, provider, verb):
    def meddle(request):
        hive.act(verb, stale[0])  # It would wait for ever if the hive were locked.
        connection.close()
        return {"summary": "It quotes note 0."}

    hive.use_model(provider)
    provider.answer = meddle
    assert consolidate(hive)["summaries"] == []
    assert statuses(hive, stale[1:]) == {"active"}


def test_a_consolidation_whose_worker_died_is_taken_over_once(clock, hive, stale, provider):
    run = hive.post("/consolidations")

    def outlast_the_lease(request):
        provider.says({"summary": "The second worker's."})
        clock(600)
        tasks.consolidate(run["id"])
        connection.close()
        return {"summary": "The first worker's."}

    hive.use_model(provider)
    provider.answer = outlast_the_lease
    tasks.consolidate(run["id"])
    assert hive.contents() == ["The second worker's."]
    assert len(hive.events("consolidation.done")) == 1


def test_retracting_a_source_withdraws_the_summary_and_tells_its_readers(hive, stale):
    [summary] = consolidate(hive)["summaries"]
    reader = hive.agent("r")
    reader.get("/briefing")
    proposal = hive.propose(cites=[summary])
    hive.act("retract", stale[5])
    assert hive.get(f"/entries/{summary}")["status"] == "retracted"
    assert (statuses(hive, stale[:5]), hive.proposal(proposal)["flagged"]) == ({"active"}, True)
    assert "M-7" in reader.contents(kind="signal")[0]
    [again] = consolidate(hive)["summaries"]
    assert "Note 5" not in hive.get(f"/entries/{again}")["content"]


def test_a_new_value_withdraws_the_summary_of_the_old_one(clock, hive):
    notes(hive, 4)
    hive.write("The port must be 5432.", kind="context", key="port", tags=["refunds"])
    clock(HOUR)
    consolidate(hive)
    assert "5432" in hive.recalled("port")[0]
    hive.write("The port must be 6432.", key="port")
    assert hive.recalled("port") == ["The port must be 6432."]


def test_the_digest_keeps_outcomes_and_drops_progress_and_repeats():
    texts = [
        "Starting on the migration.",
        "Migration 40% done.",
        "The API depends on the migration.",
        "Tests failed on build 8. Tests failed on build 8.",
        "Still looking at logs.",
    ]
    assert (
        digest.digest(texts)
        == "Extractive digest of 5 entries: The API depends on the migration. Tests failed on build 8."
    )


@pytest.mark.parametrize("pair", [("It needs Python >= 3.12.", "It needs Python < 3.12."), ("Use C++.", "Use C#?")])
def test_the_digest_quotes_both_of_two_look_alikes_as_they_were_written(pair):
    assert digest.digest(pair) == f"Extractive digest of 2 entries: {' '.join(pair)}"


def test_groups_never_mix_audiences_or_grow_without_bound():
    entries = [digest.Stale(n, ("a",), "big", 10) for n in range(450)]
    entries += [digest.Stale(topic + who, (who,), topic, 10) for who in "ab" for topic in ("x", "y")]
    groups = list(digest.groups(entries))
    assert [len(group) for group in groups] == [200, 200, 50, 2, 2]
    assert all(len({entry.audience for entry in group}) == 1 for group in groups)


@pytest.mark.parametrize("summarised_first", [False, True])
def test_a_lapsed_copy_does_not_bring_a_retracted_claim_back(clock, owner, summarised_first):
    hive = owner.new_hive(policy={"consolidate_min": 1})
    hive.write("Bob caused the outage.", kind="error", ttl_seconds=1)
    clock(2)
    if summarised_first:
        consolidate(hive)
    hive.act("retract", hive.write("Bob caused the outage.", kind="error"))
    consolidate(hive)
    assert hive.contents() == []


def test_the_digest_keeps_a_lesson_or_writes_nothing(clock, hive):
    lesson = "table layout is quadratic; split at 100 rows"
    chatter = ["Looking into the slow export.", "Thanks, will do.", "OK!", "Still on it.", "Got it, thanks"]
    for topic, texts in (
        ("pdf", [chatter[0], lesson, "Merged.", "Thanks, will do.", "Shipped in 4.12.1."]),
        ("chat", chatter),
    ):
        for text in texts:
            hive.write(text, kind="context", thread=topic)
    clock(HOUR)
    consolidate(hive)
    assert hive.contents() == [f"Extractive digest of 5 entries: {lesson}. Shipped in 4.12.1."]
    assert hive.get()["memory"]["stale"] == 0
