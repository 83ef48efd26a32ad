"""An unknown cost is never zero, and never hides the known part."""

from datetime import timedelta
from decimal import Decimal

import pytest
import time_machine
from django.utils import timezone

from apps.hives import ledger
from apps.hives.changes import upkeep
from apps.hives.models import Hive
from apps.llm.usage import CUT_OFF, Usage
from apps.ops.tasks import advance_backlog
from apps.runs import tasks
from tests.support.backlog import crew
from tests.support.panel import browser_of, words
from tests.support.runs import fresh, play, start

MIXED = "$1.25 and 1 call of unknown cost"


def parts(cost):
    return cost["cost_usd"], cost["priced_usd"], cost["unpriced_calls"], cost["in_words"]


@pytest.fixture
def held(hive):
    """A run, and its first step in an agent's hands."""
    agents = hive.workers(2)
    run = start(hive, review="critic", triage=False)
    [step] = play(agents, until="plan")
    return run, step


def tell(step, verb, **body):
    return step.by.post(f"/steps/{step['id']}/{verb}", attempt=1, **body)


def test_each_step_whose_agent_reports_nothing_is_one_call_of_unknown_cost(hive):
    agents = hive.workers(2)
    run = start(hive, review="critic", triage=False)
    play(agents)
    done = fresh(hive, run)
    steps = len(done["steps"])
    assert (done["usage"]["calls"], *parts(done["usage"])) == (steps, None, 0, steps, f"{steps} calls of unknown cost")
    assert hive.get("/report")["headline"].endswith(f"Cost: {steps} calls of unknown cost.")
    assert sum(each["unpriced_calls"] for each in hive.get("/standings")["items"]) == steps


def test_steps_that_report_nothing_count_toward_the_cap_on_calls(hive):
    agents = hive.workers(2)
    run = start(hive, review="critic", triage=False, budget={"model_calls": 1})
    play(agents)
    assert fresh(hive, run)["spent_budget"] == "R-1 has used its 1 model calls."


@pytest.mark.parametrize("usage", [{"cost_usd": 1.25}, {"calls": 0, "cost_usd": 0}])
def test_an_attempt_that_reported_in_a_heartbeat_ends_with_an_exact_cost(hive, held, usage):
    run, step = held
    tell(step, "heartbeat", usage=usage)
    tell(step, "fail", error="It broke.")
    assert fresh(hive, run)["usage"]["cost_usd"] == usage["cost_usd"]


def test_a_step_that_is_handed_back_unworked_costs_nothing(hive, held):
    run, step = held
    tell(step, "release", reason="Signed out.")
    assert parts(fresh(hive, run)["usage"]) == (0, 0, 0, "$0.00")


def test_a_turn_whose_lease_lapses_has_an_unknown_rest(clock, hive, held):
    run, step = held
    tell(step, "heartbeat", usage={"cost_usd": 1.25})
    for _ in range(31):
        clock(2)
        tasks.sweep()
    assert fresh(hive, run)["usage"]["in_words"] == MIXED


def test_a_turn_that_is_stopped_midway_reads_the_same_everywhere(hive, held):
    run, step = held
    tell(step, "heartbeat", usage={"cost_usd": 1.25, "model": "large"})
    hive.post(f"/runs/{run['id']}/cancel")
    report = hive.get("/report")
    [standing] = [each for each in hive.get("/standings")["items"] if each["agent"] == step.by.name]
    costs = [fresh(hive, run)["usage"], hive.get()["spent_today"], standing, report["cost"], report["runs"][0]]
    assert {parts(cost) for cost in costs} == {(None, 1.25, 1, MIXED)}
    for page in ("", "runs/", "runs/R-1/", "agents/", "report/"):
        assert words(browser_of().get(f"/h/{hive.slug}/{page}").text).count(MIXED) >= 1 + bool(page), page
    assert MIXED in browser_of().get(f"/h/{hive.slug}/runs/R-1/transcript/").text


def test_an_item_gives_the_cost_of_its_run(hive):
    agents = crew(hive, count=2)
    hive.post("/backlog", objective="Tidy up", run_options={"review": "critic", "triage": False})
    advance_backlog()
    [step] = play(agents, until="plan")
    tell(step, "heartbeat", usage={"cost_usd": 1.25})
    tell(step, "heartbeat", usage={})
    assert parts(hive.get("/backlog/T-1")["cost"]) == (None, 1.25, 1, MIXED)
    assert f"Cost of R-1: {MIXED}." in words(browser_of().get(f"/h/{hive.slug}/backlog/T-1/").text)


def test_a_report_until_yesterday_draws_no_bar_for_today(hive):
    with time_machine.travel(timezone.now() - timedelta(days=1)), upkeep(Hive.objects.get(slug=hive.slug).id) as change:
        ledger.record(change, CUT_OFF)
    page = words(browser_of().get(f"/h/{hive.slug}/report/?since=yesterday&until=yesterday").text)
    assert ("1 call of unknown cost" in page, "$0.00" in page) == (True, False)


def test_a_call_that_is_cut_off_after_a_priced_one_keeps_that_price(hive):
    with upkeep(Hive.objects.get(slug=hive.slug).id) as change:
        ledger.record(change, Usage.of(1, 100, 20, Decimal("1.25")) + CUT_OFF)
    for cost in (hive.get()["spent_today"], hive.get("/report")["cost"]):
        assert (cost["calls"], cost["tokens"], cost["in_words"]) == (2, 120, MIXED)
