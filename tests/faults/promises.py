"""The promises of docs/reliability.md, checked against what the clients were told."""

from collections import Counter

STEP_DONE = ("step.done", "plan.ready", "worker.done", "review.reported", "review.verified")


def check(clients):
    hive = clients.hive
    events, proposals, runs = hive.events(), hive.everything("/proposals"), hive.everything("/runs")

    def count(*types, by=lambda event: event["subject"]):
        return Counter(by(event) for event in events if event["type"] in types)

    # An acknowledged write is kept, and a retried one takes effect once.
    assert {entry["id"]: entry["content"] for entry in hive.everything("/entries", kind="fact")} == clients.entries
    assert not count("entry.renewed")
    asked = [proposal for proposal in proposals if proposal["deadline"]]
    assert sorted(proposal["id"] for proposal in asked) == sorted(clients.ballots)
    items = hive.everything("/backlog")
    started = [*clients.runs, *(item["run"] for item in items if item["run"])]
    assert sorted(run["id"] for run in runs) == sorted(started)

    # A reader gets every event in order.
    assert clients.seen == events and [event["seq"] for event in events] == list(range(1, len(events) + 1))

    # A proposal has one outcome, and silence never approves.
    assert count("proposal.closed") == Counter(proposal["id"] for proposal in proposals)
    final = {proposal["id"]: (proposal["status"], proposal["winner"]) for proposal in proposals}
    assert all(status == "open" or final[key] == (status, winner) for key, status, winner in clients.outcomes)
    for proposal in asked:
        told = clients.ballots[proposal["id"]]
        assert {seat["agent"]: seat for seat in proposal["seats"] if seat["voted"]} == told
        approvals = sum(seat["choice"] == "approve" and not seat["late"] for seat in told.values())
        assert (proposal["winner"] == "approve") == (approvals >= 2)

    # A step may run twice but is recorded once, and a run has one verdict.
    steps = {step["id"]: step for run in runs for step in run["steps"]}
    done = {key: step["attempt"] for key, step in steps.items() if step["status"] == "done"}
    assert count(*STEP_DONE, by=lambda event: event["data"]["step"]) == Counter(list(done))
    assert all((done.get(key) == attempt) == accepted for (key, attempt), accepted in clients.reports.items())
    assert count("verdict.reached") == Counter(started)
    for run in runs:
        if run["verdict"]["outcome"] in ("pass", "pass_with_notes"):
            assert {step["status"] for step in run["steps"] if step["kind"] == "review"} == {"done"}

    # An item starts once, and only after those before it are done. A schedule adds one item each time that it fires.
    fired = [event for event in events if event["type"] == "schedule.fired"]
    assert sorted(item["label"] for item in items) == sorted(
        [*clients.items, *(each["data"]["item"] for each in fired)]
    )
    assert len({event["at"][:16] for event in fired}) == len(fired)
    changes = [event for event in events if event["type"] == "item.status_changed"]
    reached = {(event["data"]["label"], event["data"]["status"]): event["seq"] for event in changes}
    assert len(reached) == len(changes)
    for item in (item for item in items if item["run"]):
        assert item["status"] in ("done", "blocked")
        began = reached.get((item["label"], "running")) or reached[item["label"], item["status"]]
        assert all(reached[earlier, "done"] < began for earlier in item["after"])

    return {
        "items": dict(Counter(item["status"] for item in items)),
        "times that the schedule fired": len(fired),
        "entries": len(clients.entries),
        "proposals": len(proposals),
        "runs": dict(Counter(run["verdict"]["outcome"] for run in runs)),
        "steps": len(steps),
        "steps retried": sum(step["attempt"] > 1 for step in steps.values()),
        "events": len(events),
    }
