"""What a run does when its provider is busy, cuts a prompt or charges for it, and whom it seats."""

import pytest
from django.db import connection

from apps.llm.models import VENDORS
from apps.memory import tasks
from apps.runs.models import Step
from apps.runs.steps import model_runner
from tests.support.provider import CutOff, Failure, Fault
from tests.support.runs import DIFF, diff_of, fresh, mock_model, start

REVIEW = {"flow": "review", "diff": DIFF, "dimensions": ["correctness"]}


def use(hive, provider, kind="openai", **fields):
    return hive.use_model(provider, kind, **({"model": "vendor/mock-model"} if kind == "openrouter" else {}) | fields)


@pytest.mark.parametrize("status", [503, 429])
def test_a_hiccup_costs_no_attempt_and_none_of_the_runs_calls(hive, provider, serve, wait, status):
    provider.says(*[Failure(status)] * 3, {"findings": []})
    run = start(hive, **REVIEW, model=use(hive, provider))
    serve()
    assert len(provider.requests) == 1 and "tried again in 2 s" in fresh(hive, run)["steps"][0]["cause"]
    for seconds, requests in ((5, 2), (5, 3), (5, 3), (5, 4)):
        wait(seconds)
        serve()
        assert len(provider.requests) == requests
    run = fresh(hive, run)
    assert (run["verdict"]["outcome"], run["usage"]["calls"]) == ("pass", 1)


@pytest.mark.parametrize(
    ("answer", "words"),
    [(Fault("too_long"), "context window"), (Fault("no_credit"), "no credit"), (CutOff('{"fin'), "output limit")],
)
def test_what_would_fail_again_is_not_asked_again(hive, provider, serve, answer, words):
    provider.says(answer)
    run = start(hive, **REVIEW, model=use(hive, provider))
    serve()
    run = fresh(hive, run)
    assert (run["verdict"]["outcome"], len(provider.requests)) == ("blocked", 1) and words in run["steps"][0]["cause"]


def test_a_clean_review_of_a_diff_that_ollama_dropped_does_not_pass(hive, provider, serve):
    provider.answer, provider.tokens = mock_model(), (4096, 8)
    diff = "".join(diff_of(f"f{number}.py", "total = price * quantity + shipping") for number in range(900))
    run = start(hive, **REVIEW | {"diff": diff}, model=use(hive, provider, "ollama"))
    serve()
    verdict = fresh(hive, run)["verdict"]
    assert verdict["outcome"] == "blocked" and "OLLAMA_CONTEXT_LENGTH" in verdict["reasons"][0]


@pytest.mark.parametrize("path", ["/pause", "/stop", "/runs/R-1/pause", "/runs/R-1/cancel"])
def test_an_invalid_reply_is_not_sent_back_after_a_stop_or_a_pause(hive, provider, path):
    def stop_then_babble(request):
        hive.post(path)
        connection.close()
        return "I like turtles"

    provider.answer = stop_then_babble
    run = start(hive, **REVIEW, model=use(hive, provider))
    model_runner.serve(str(Step.objects.get().id))
    assert (len(provider.requests), fresh(hive, run)["usage"]["tokens"]) == (1, 120)
    assert "pause" not in path or Step.objects.get().counted_attempts == []


@pytest.mark.parametrize(
    ("cost", "prices"), [(0.25, {}), (None, {"input_usd_per_million": 2000, "output_usd_per_million": 2500})]
)
def test_the_dollar_cap_holds_by_the_reported_cost_or_the_owners_prices(hive, provider, serve, cost, prices):
    provider.answer, provider.cost = mock_model(), cost
    run = start(hive, model=use(hive, provider, "openrouter", **prices), budget={"usd": 0.4})
    serve()
    run = fresh(hive, run)
    assert (run["usage"]["cost_usd"], run["spent_budget"]) == (0.5, "R-1 has used its 0.4 USD.")


@pytest.mark.parametrize("kind", VENDORS)
def test_each_provider_can_sit_on_a_council_write_a_summary_and_answer(hive, provider, serve, kind):
    provider.answer = mock_model()
    run = start(hive, "council", model=use(hive, provider, kind), seats=2, rounds=0, strategy="quorum")
    serve()
    assert fresh(hive, run)["verdict"]["summary"] == "Approved 2 to 0.\n\nAll done."
    entry = hive.write("Staging is on port 6432.")
    provider.says({"answer": "It is 6432.", "citations": [entry["label"]]})
    assert hive.post("/ask", question="Which port is staging on?")["answer"] == "It is 6432."
    hive.patch(policy={"stale_after_seconds": 0, "consolidate_min": 1})
    hive.write("Step one of the refunds.", kind="task")
    provider.says({"summary": "The refunds were begun."})
    tasks.consolidate(hive.post("/consolidations")["id"])
    assert "The refunds were begun." in hive.contents()


def test_lost_workers_are_left_out_and_a_model_takes_their_seats(hive, team, provider, serve, clock):
    provider.answer = mock_model()
    clock(600)
    team[0].post("/steps/claim")
    run = start(hive, "council", model=(model := use(hive, provider)))
    assert [seat["agent"] for seat in run["seats"]] == ["w1", *(f"R-1/{model}-{number}" for number in range(1, 5))]
    assert run["warnings"] == ["Left out, because they have not been heard from lately: w2, w3, w4."]


def test_a_council_of_models_alone_mixes_vendors_and_its_seats_take_notes_and_follow_ups(hive, team, provider, serve):
    provider.answer = mock_model()
    models = [use(hive, provider, kind) for kind in ("openai", "anthropic")]
    run = start(hive, "council", agents=[], models=models, seats=3, strategy="quorum")
    assert [seat["model"] for seat in run["seats"]] == [*models, models[0]]
    hive.post(f"/runs/{run['id']}/notes", text="Mind the cost.", to=f"R-1/{models[1]}-2")
    serve()
    assert {request.provider for request in provider.requests if "Mind the cost." in request.text} == {"anthropic"}
    later = hive.post(f"/runs/{run['id']}/follow-up", text="And then?")
    assert [seat["model"] for seat in later["seats"]] == [*models, models[0]]
