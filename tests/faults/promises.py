"""The promises of docs/reliability.md, checked against what the clients were told."""

from collections import Counter
from typing import Any

from tests.faults.clients import Clients
from tests.faults.workshop import ASKING, Workshop
from tests.support.api import Caller

STEP_DONE = ("step.done", "plan.ready", "worker.done", "review.reported", "review.verified")
Rows = list[dict[str, Any]]


class Record:
    """What a hive holds once all is over."""

    def __init__(self, hive: Caller) -> None:
        self.events, self.runs, self.items = hive.events(), hive.everything("/runs"), hive.everything("/backlog")
        self.steps = {step["id"]: step for run in self.runs for step in run["steps"]}

    def of(self, *types: str) -> Rows:
        return [event for event in self.events if event["type"] in types]

    def count(self, *types: str) -> Counter[str]:
        return Counter(event["subject"] for event in self.of(*types))


def check(clients: Clients) -> dict[str, Any]:
    record = Record(clients.hive)
    # A reader gets every event in order. The model may still be judging entries after the reader has left.
    assert [event["seq"] for event in record.events] == list(range(1, len(record.events) + 1))
    assert clients.seen == record.events[: len(clients.seen)]
    assert all(event["type"].startswith("entry.conflict") for event in record.events[len(clients.seen) :])
    return {
        **_entries(clients, record),
        **_proposals(clients, record),
        **_runs(clients, record),
        **_councils(clients),
        **_items(clients, record),
        "events": len(record.events),
    }


def _entries(clients: Clients, record: Record) -> dict[str, Any]:
    """An acknowledged write is kept, a retried one takes effect once, and the later one wins."""
    hive = clients.hive
    facts = {entry["id"]: entry for entry in hive.everything("/entries", kind="fact")}
    assert {key: entry["content"] for key, entry in facts.items()} == clients.entries
    assert not record.count("entry.renewed")
    assert [entry["id"] for entry in hive.everything("/entries", key="turn")] == clients.versions[-1:]
    for earlier, later in clients.revisions:
        assert [hive.entry(facts[each])["newer"] for each in (earlier, later)] == [[later], []]
    found = [(event["subject"], str(event["data"])) for event in record.of("entry.conflict")]
    assert len(set(found)) == len(found)
    return {"entries": len(facts), "linked": len(clients.revisions), "conflicts announced": len(found)}


def _proposals(clients: Clients, record: Record) -> dict[str, Any]:
    """A proposal has one outcome, and silence never approves."""
    proposals = clients.hive.everything("/proposals")
    asked = [proposal for proposal in proposals if proposal["deadline"]]
    assert sorted(proposal["id"] for proposal in asked) == sorted(clients.ballots)
    assert record.count("proposal.closed") == Counter(proposal["id"] for proposal in proposals)
    final = {proposal["id"]: (proposal["status"], proposal["winner"]) for proposal in proposals}
    assert all(status == "open" or final[key] == (status, winner) for key, status, winner in clients.outcomes)
    for proposal in asked:
        told = clients.ballots[proposal["id"]]
        assert {seat["agent"]: seat for seat in proposal["seats"] if seat["voted"]} == told
        approvals = sum(seat["choice"] == "approve" and not seat["late"] for seat in told.values())
        assert (proposal["winner"] == "approve") == (approvals >= 2)
    return {"proposals": len(proposals)}


def _runs(clients: Clients, record: Record) -> dict[str, Any]:
    """A run starts once, and has one verdict."""
    started = [*clients.runs, *clients.councils, *(item["run"] for item in record.items if item["run"])]
    assert sorted(run["id"] for run in record.runs) == sorted(started)
    assert record.count("verdict.reached") == Counter(started)
    done = _steps_are_recorded_once(record)
    assert all((done.get(key) == attempt) == accepted for (key, attempt), accepted in clients.reports.items())
    return {
        "runs": dict(Counter(run["verdict"]["outcome"] for run in record.runs)),
        "steps": len(record.steps),
        "steps retried": sum(step["attempt"] > 1 for step in record.steps.values()),
    }


def _steps_are_recorded_once(record: Record) -> dict[str, int]:
    """Returns the attempt that counted, for each step that is done. Nothing passes without its reviews."""
    done = {key: step["attempt"] for key, step in record.steps.items() if step["status"] == "done"}
    assert Counter(event["data"]["step"] for event in record.of(*STEP_DONE)) == Counter(list(done))
    for run in record.runs:
        if run["verdict"]["outcome"] in ("pass", "pass_with_notes"):
            assert {step["status"] for step in run["steps"] if step["kind"] == "review"} == {"done"}
    return done


def _councils(clients: Clients) -> dict[str, Any]:
    """No answer is dropped from the options, and the queen's question, ballot and file are each there once."""
    for key, told in clients.councils.items():
        run = clients.hive.get(f"/runs/{key}")
        answers = [said for seat in run["seats"] if seat["answer"] and (said := seat["answer"]["said"])]
        assert all(said["stance"] in run["options"] for said in answers)
        assert [question["text"] for question in run["questions"]] == told["questions"]
        assert [each["name"] for each in run["attachments"]] == ["load.txt"]
        if told["choice"]:
            assert [seat["choice"] for seat in run["votes"][-1]["seats"] if seat["agent"] == "owner"] == [
                told["choice"]
            ]
    return {"open councils": len(clients.councils)}


def _items(clients: Clients, record: Record) -> dict[str, Any]:
    """An item starts once, and only after those before it are done. A schedule adds one item each time it fires."""
    fired = record.of("schedule.fired")
    added = [*clients.items, *(each["data"]["item"] for each in fired)]
    assert sorted(item["label"] for item in record.items) == sorted(added)
    assert len({event["at"][:16] for event in fired}) == len(fired)
    changes = record.of("item.status_changed")
    reached = {(event["data"]["label"], event["data"]["status"]): event["seq"] for event in changes}
    assert len(reached) == len(changes)
    for item in (item for item in record.items if item["run"]):
        assert item["status"] in ("done", "blocked")
        began = reached.get((item["label"], "running")) or reached[item["label"], item["status"]]
        assert all(reached[earlier, "done"] < began for earlier in item["after"])
    return {"items": dict(Counter(item["status"] for item in record.items)), "schedule firings": len(fired)}


def check_changes(workshop: Workshop) -> dict[str, Any]:
    """Each item is one commit on main, which failed its check, was fixed and then passed. So is each revert."""
    record, git = Record(workshop.hive), workshop.checkout.git
    ended = dict.fromkeys(workshop.files, "done") | dict.fromkeys(workshop.reverted, "blocked")
    assert {item["label"]: item["status"] for item in record.items} == ended
    assert record.count("run.reverted") == Counter(item["run"] for item in record.items if item["status"] == "blocked")
    asked, answered = (
        Counter(each["data"]["run"] for each in record.of(f"step.{what}")) for what in ("asked", "answered")
    )
    assert record.count("run.merged") == Counter(item["run"] for item in record.items)
    _steps_are_recorded_once(record)
    commits = []
    for item in record.items:
        run, name = workshop.hive.get(f"/runs/{item['run']}"), workshop.files[item["label"]]
        if run["reverted"]:
            commits.append(run["reverted"]["commit"])
            assert git("show", "--name-status", "--format=", commits[-1]).split() == ["D", name]
        commits.append(commit := (run["merged"] or run["reverted"]["merge"])["commit"])
        assert asked[run["id"]] == answered[run["id"]] == name.startswith(f"item-{ASKING}"), (name, asked, answered)
        assert all(check["sandboxed"] for check in run["checks"])
        assert git("show", "--name-only", "--format=", commit).split() == [name]
        assert git("show", f"{commit}:{name}") == "fixed\n"
        first, *later = (check["status"] for check in run["checks"])
        assert (first, later[-1]) == ("failed", "passed")
    assert sorted(git("rev-list", "--min-parents=1", "main").split()) == sorted(commits)
    assert git("status", "--porcelain") == ""
    return {
        "merged": len(record.items),
        "reverted": len(workshop.reverted),
        "questions answered": answered.total(),
        "items tried again": len(record.runs) - len(record.items),
        "worker's steps retried": sum(step["attempt"] > 1 for step in record.steps.values()),
    }
