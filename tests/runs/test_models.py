"""Model-backed agents, against the mock provider in both wire formats."""

import pytest

from apps.memory.tasks import start_consolidations
from apps.runs import tasks
from apps.runs.models import Step
from apps.runs.steps import model_runner
from tests.support.provider import Failure
from tests.support.runs import DIFF, OUTPUTS, fresh, mock_model, plan, start


@pytest.fixture(params=["openai", "anthropic"])
def wire(request):
    return request.param


@pytest.fixture
def model(hive, provider, wire):
    provider.answer = mock_model()
    return hive.use_model(provider, wire)


def test_a_model_fills_the_seats_of_a_whole_run_and_they_leave_with_it(hive, provider, model, serve):
    run = start(hive, model=model)
    serve()
    run = fresh(hive, run)
    assert (run["verdict"]["outcome"], run["usage"]["calls"], run["usage"]["tokens"]) == ("pass", 7, 840)
    assert len({step["agent"] for step in run["steps"][2:6]}) == 4
    assert [agent["name"] for agent in hive.get("/agents")["items"]] == ["owner"]


def test_invalid_output_is_sent_back_once_with_the_reason(hive, provider, model, serve):
    provider.says(plan(*"abcdefghi"), OUTPUTS["plan"])
    run = start(hive, model=model, triage=False, budget={"model_calls": 2})
    serve()
    assert "at most 8" in provider.requests[1].text
    step = fresh(hive, run)["steps"][0]
    assert (step["status"], step["attempt"]) == ("done", 1)


def test_each_seat_shows_its_own_cause_and_only_429_is_tried_again(hive, provider, wire, serve, wait):
    for status in (401, 402, 429):
        hive.agent(f"seat{status}", model=hive.use_model(provider, wire, model=f"m{status}"))
    provider.answer = lambda request: Failure(int(request.body["model"][1:]), headers={"Retry-After": "15"})
    run = start(hive, "decision", strategy="quorum")
    for seconds, calls in ((0, 3), (10, 3), (5, 4)):
        wait(seconds)
        serve()
        assert len(provider.requests) == calls
    while fresh(hive, run)["status"] == "running":
        wait(15)
        serve()
    run = fresh(hive, run)
    assert len(provider.requests) == 2 + len(model_runner.WAITS) + 2
    assert provider.requests[-1].body["model"] == "m429"
    assert all(f"HTTP {step['seat'][4:]}" in step["cause"] for step in run["steps"])
    assert run["verdict"]["outcome"] == "no_quorum"


def test_an_unknown_price_reads_unknown_and_the_token_cap_still_trips(hive, provider, model, serve):
    provider.tokens = (17_000_000, 1_000_000)
    run = start(hive, model=model)
    serve()
    run = fresh(hive, run)
    assert (run["status"], run["usage"]["tokens"], run["usage"]["cost_usd"]) == ("paused", 18_000_000, None)
    assert run["spent_budget"] == "R-1 has used its 1,000,000 tokens." and len(provider.requests) == 1
    refusal = hive.attempt(f"/runs/{run['id']}/resume", budget={"tokens": 10**9})
    assert refusal.status == 409 and "daily_tokens" in refusal["detail"]


def test_a_known_price_counts_against_the_cap_in_dollars(hive, provider, serve):
    provider.answer, provider.tokens = mock_model(), (100_000, 0)
    run = start(hive, model=hive.use_model(provider, model="gpt-4o"), budget={"usd": 0.4})
    serve()
    run = fresh(hive, run)
    assert (run["usage"]["cost_usd"], run["spent_budget"]) == (0.5, "R-1 has used its 0.4 USD.")


def test_a_paused_hive_and_an_idle_one_call_no_model(owner, hive, provider, model, clock):
    owner.new_hive(topology="adaptive", policy={"model": model}).agent("idler", model=model)
    start(hive, model=model)
    hive.post("/pause")
    for _ in range(100):
        clock(5)
        for round_ in (tasks.sweep, tasks.adapt, start_consolidations):
            round_()
    for step in Step.objects.all():
        model_runner.serve(str(step.id))
    assert provider.requests == []


def test_with_default_settings_a_run_that_never_stops_asking_is_paused_and_the_humans_are_told(
    hive, provider, model, serve
):
    """A worker reports call after call on one step, while a model serves the run's other agents."""
    asker = hive.agent("asker", role="architect")
    run = start(hive, model=model)
    step = asker.post("/steps/claim")
    pulses = (asker.post(f"/steps/{step['id']}/heartbeat", attempt=1, usage={"calls": 10}) for _ in range(20))
    assert next(count for count, pulse in enumerate(pulses, 1) if pulse["paused"]) == 10
    asker.post(f"/steps/{step['id']}/complete", attempt=1, output={"simple": True})
    serve()
    assert provider.requests == [] and fresh(hive, run, wait=30)["needs_human"]
    assert hive.events("run.paused")[0]["data"]["cause"] == "R-1 has used its 100 model calls."
    assert hive.attempt(f"/runs/{run['id']}/resume").refusal() == (409, "budget_spent")
    assert asker.post("/steps/claim").status == 204
    hive.post(f"/runs/{run['id']}/resume", budget={"model_calls": 101})
    assert asker.post("/steps/claim")["kind"] == "work"


def test_a_model_that_only_talks_never_passes_a_review(hive, provider, model, serve, wait):
    provider.says("Looks good to me!")
    run = start(hive, "review", diff=DIFF, model=model)
    serve()
    assert fresh(hive, run)["verdict"]["outcome"] == "blocked"


def test_a_model_that_invents_a_quotation_is_told_so(hive, provider, model, serve):
    def rebut(request):
        quote = "It is cheap." if "did not say" in request.text else "It is free."
        return {"stance": "approve", "replies": [{"to": f"R-1/{model}-1", "quote": quote, "reply": "Not so."}]}

    provider.answer = mock_model({"rebuttal": rebut})
    run = start(hive, "council", model=model, seats=2, strategy="quorum")
    serve()
    run = fresh(hive, run)
    assert [seat["rebuttals"][0]["said"]["replies"][0]["quote"] for seat in run["seats"]] == ["It is cheap."] * 2
    assert (run["verdict"]["winner"], run["usage"]["calls"]) == ("approve", 9)
