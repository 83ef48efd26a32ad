"""A flow is declared once, a run keeps its version, and a finished run is never replayed."""

from dataclasses import replace

import pytest

from apps.panel.display import lanes
from apps.runs import results
from apps.runs.flows.registry import FLOWS
from apps.runs.flows.script import FlowType, Phase
from apps.runs.models import Run
from apps.runs.schemas import RunOut
from tests.support.runs import finding, fresh, play, start


def second_opinion(script):
    if script.ask("draft", "design", "architect", "Draft"):
        script.ask("sum", "synthesize", "queen", "Sum up", results=[{"result": script.answer("draft", "result")}])
        script.conclusion.summary = script.answer("sum", "summary")


def with_a_new_first_step(flow):
    def advance(script):
        if script.ask("first", "design", "architect", "New"):
            flow.advance(script)

    return advance


def test_a_new_flow_is_one_declaration_and_one_row(hive, team, monkeypatch):
    flow = FlowType("opinion", "A second opinion", second_opinion, (Phase("Drafting", ("draft",)),))
    monkeypatch.setitem(FLOWS, flow.name, flow)
    assert "sign_off does not apply" in hive.attempt("/runs", flow="opinion", objective="x", sign_off=True)["detail"]
    run = start(hive, "Opinion")
    assert [step["key"] for step in play(team)] == ["draft", "sum"]
    run = fresh(hive, run)
    assert (run["flow"], run["verdict"]["summary"]) == ("opinion", "All done.")
    shown = RunOut.model_validate(run | {"verdict": None})
    assert [phase.name for phase in lanes.phases(shown)] == ["Drafting", "Verdict"]


@pytest.mark.parametrize("stored_by_0_1_0", [False, True])
def test_a_finished_run_reads_as_it_did_whatever_becomes_of_its_flow(hive, team, monkeypatch, stored_by_0_1_0):
    run = start(hive, triage=False)
    play(team, {"review:integration": {"findings": [finding()]}})
    before = fresh(hive, run)
    if stored_by_0_1_0:
        Run.objects.update(result=None)
        results.store_missing(Run.objects.get().hive)
    edited = with_a_new_first_step(FLOWS["queen"])
    monkeypatch.setitem(FLOWS, "queen", replace(FLOWS["queen"], advance=edited))
    assert fresh(hive, run) == before and before["findings"] and before["synthesis"]


@pytest.mark.parametrize(("flow", "field", "value"), [("review", "rounds", 2), ("council", "triage", False)])
def test_an_option_that_0_1_0_ignored_is_accepted_with_a_warning(hive, team, flow, field, value):
    [warning] = start(hive, flow, **{field: value})["warnings"]
    assert warning == f"{field} does not apply to the flow {flow}, and was ignored."
    assert start(hive, flow)["warnings"] == []
