"""Fit a freshly loaded hive to this server, and say where that changed it."""

from collections.abc import Iterator, Mapping
from typing import Any

from django.db.models import Max

from apps.archives.catalogue import TABLES
from apps.hives.agents import roster
from apps.hives.events.changes import Change
from apps.hives.models import Agent, Hive, Numbered, Person
from apps.hives.vocabulary import Rank
from apps.llm.models import Endpoint
from apps.memory.models import UNFINISHED, Consolidation, Progress
from apps.runs import queries
from apps.runs.models import Step, StepStatus

Orphans = Mapping[Any, Mapping[int, str]]


def catch_up_counters(hive: Hive) -> None:
    """So that no number is handed out twice, whatever the archive says."""
    highest = {"event": hive.events.aggregate(last=Max("seq"))["last"]}
    for table in TABLES:
        if issubclass(table.model, Numbered):
            counter = table.counter or table.model._meta.model_name
            highest[counter] = table.values(hive).aggregate(last=Max("number"))["last"]
    hive.counters |= {name: max(last, hive.counters.get(name, 0)) for name, last in highest.items() if last}
    hive.save(update_fields=["counters"])


def settle(change: Change, owner: Person, orphans: Orphans) -> Iterator[str]:
    """Yields the warnings."""
    yield from _seat_people(change, owner, orphans.get(Agent.person.field, {}))
    yield from _drop_missing_models(change, orphans.get(Agent.endpoint.field, {}))
    yield from _release_steps(change)
    Consolidation.objects.filter(hive=change.hive, status__in=UNFINISHED).update(
        status=Progress.FAILED,
        detail="The hive was exported before it ended.",
        lease_until=None,
        finished_at=change.now,
    )


def _seat_people(change: Change, owner: Person, strangers: Mapping[int, str]) -> Iterator[str]:
    present = change.hive.agents.present()
    if leaving := list(present.filter(id__in=strangers)):
        roster.take_out(change, leaving, announced=False)
        names = [agent.name for agent in leaving]
        yield f"These people are not members of the new hive, and their history stays: {', '.join(names)}."
    if not present.filter(person=owner).update(rank=Rank.ADMIN):
        change.hive.agents.create(name=owner.username, rank=Rank.ADMIN, person=owner)


def _drop_missing_models(change: Change, unbacked: Mapping[int, str]) -> Iterator[str]:
    hive, here = change.hive, {None, *Endpoint.objects.values_list("name", flat=True)}
    users: dict[str, list[str]] = {}
    for agent in hive.agents.present().filter(id__in=unbacked):
        users.setdefault(unbacked[agent.id], []).append(agent.name)
    if hive.policy_departures.get("model") not in here:
        users.setdefault(hive.policy_departures.pop("model"), []).append("the policy")
        hive.save(update_fields=["policy_departures"])
    for run in queries.active(hive):
        if run.settings["model"] not in here:
            users.setdefault(run.settings["model"], []).append(run.label)
            run.settings["model"] = None
            run.save(update_fields=["settings"])
    for model, names in users.items():
        yield f"This server has no model called {model[:64]!r}, so these now have none: {', '.join(names)}."


def _release_steps(change: Change) -> Iterator[str]:
    """Whoever held a step works for the old hive. The attempt is forgotten, so that it uses up no retry."""
    held = Step.objects.filter(run__hive=change.hive, status=StepStatus.RUNNING).defer("input", "prompt", "output")
    for step in held:
        step.status, step.attempt, step.lineage = StepStatus.PENDING, max(0, step.attempt - 1), step.lineage[:-1]
        step.agent = step.agent_name = step.lease_until = step.progress = None
        step.save()
    if held:
        yield f"Steps that were in progress wait to be claimed again: {len(held)}."
    queries.active(change.hive).update(swept_at=change.now)
