"""Runs on the real server, while its processes are killed."""

import threading
from collections import Counter

from tests.support.runs import diff_of, finding, fresh, kind_of, mock_model, plan, start
from tests.support.server import eventually

PHASES = ("triage", "plan", "work", "integrate", "review", "verify", "synthesize")
ANSWERS = {
    "plan": plan("One", "Two"),
    "work": {"result": "Done.", "diff": diff_of("a.py")},
    "review": {"findings": [finding()]},
}


def test_a_kill_of_any_process_in_any_phase_ends_in_one_verdict_with_each_step_recorded_once(own_server, provider):
    """One run is held in mid-call in each phase, and then the process is killed under all of them."""
    server, usual = own_server.start(), mock_model(ANSWERS)
    for victim in ("models", "web", "redis"):
        held, release = set(), threading.Event()

        def answer(request, held=held, release=release):
            if f"Hold in {kind_of(request)}." in request.text:
                held.add(kind_of(request))
                release.wait(120)
            return usual(request)

        provider.answer = answer
        hive = server.owner.new_hive(policy={"lease_seconds": 6})
        model = hive.use_model(provider, timeout_seconds=200)
        runs = [start(hive, objective=f"Hold in {phase}.", model=model, dimensions=["one"]) for phase in PHASES]
        eventually(lambda held=held: held == set(PHASES), 120)
        server.kill(victim)
        release.set()
        eventually(server.healthy)
        ended = [eventually(lambda: (now := fresh(hive, run, wait=5))["verdict"] and now, 120) for run in runs]  # noqa: B023
        assert [run["verdict"]["outcome"] for run in ended] == ["pass_with_notes"] * len(PHASES), victim
        events = hive.events()
        assert Counter(each["subject"] for each in events if each["type"] == "verdict.reached") == Counter(
            run["id"] for run in runs
        )
        endings = ("step.done", "plan.ready", "worker.done", "review.reported", "review.verified")
        assert Counter(each["data"]["step"] for each in events if each["type"] in endings) == Counter(
            step["id"] for run in ended for step in run["steps"]
        )
        assert any(step["attempt"] == 2 for run in ended for step in run["steps"]) == (victim == "models")
