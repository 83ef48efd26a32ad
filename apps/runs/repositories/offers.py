"""What workers report of their repositories: which they serve, and how the checks end on each base."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from apps.core.errors import BadInput, Forbidden
from apps.hives.changes import changing
from apps.hives.models import Agent, Hive
from apps.hives.vocabulary import Rank
from apps.runs import board
from apps.runs.board import Board, about_run
from apps.runs.events import BaseFailed, BasePassed, CheckedOut
from apps.runs.flows.script import FlowType
from apps.runs.models import BaseCheck, Record, Run, Step, StepStatus
from apps.runs.repositories.schemas import BaseReport, Checkout, Offer, RepositoryOut
from apps.runs.steps.kinds import Taker
from apps.runs.steps.outputs import StepKind
from apps.runs.team import scores

# An agent that polls without waiting need not write a row each time.
FRESH = timedelta(seconds=10)

# The longest that items wait for a worker that has begun the checks and may have died.
LONGEST_WAIT = timedelta(hours=1)


def record_offer(agent: Agent, offer: Offer) -> bool:
    """Returns whether the agent lists anything else than before, or has been away."""
    now, listed = timezone.now(), (offer.abilities, offer.repositories)
    last = Record.objects.filter(agent=agent).values_list("claimed_at", "abilities", "repositories").first()
    age = now - last[0] if last and last[0] and last[1:] == listed else None
    if age is None or age > FRESH:
        row = Record(agent_id=agent.id, claimed_at=now, abilities=offer.abilities, repositories=offer.repositories)
        scores.store(row, "claimed_at", "abilities", "repositories")
    return age is None or age > 2 * agent.hive.lease


def served(hive: Hive, now: datetime | None = None) -> list[RepositoryOut]:
    """The repositories of the agents that have been heard from within a lease."""
    now, names = now or timezone.now(), defaultdict(list)
    for agent in scores.with_records(hive, "person_id IS NULL AND cardinality(repositories) > 0").values():
        for repository in agent.record.repositories if scores.is_present(agent, hive, now) else ():
            names[repository].append(agent.name)
    return [RepositoryOut(name=name, agents=names[name]) for name in sorted(names)]


def only_repository(hive: Hive, flow: FlowType, now: datetime) -> str | None:
    """For a run that names none. A change is never made in a repository that was guessed."""
    names = [repository.name for repository in served(hive, now)] if flow.plans else []
    if len(names) > 1:
        raise BadInput("repository_needed", f"repository: the workers serve {', '.join(names)}. Name one of them.")
    return names[0] if names else None


def bind(board: Board, offer: Offer) -> None:
    """A change that was in no repository is in that of the first worker to take one of its steps."""
    if board.run.repository is None and offer.repositories and board.flow.dimensions:
        board.run.repository = offer.repositories[0]
        board.run.save(update_fields=["repository"])


def adopt_checker(board: Board) -> None:
    """Once a run can be checked it must be, even if that worker leaves. It is too late once a judge has begun."""
    settings = board.settings
    if not settings.awaits_checker:
        return
    judging = [step for step in board.steps.values() if step.type.taker == Taker.JUDGE]
    beyond = any(step.kind == StepKind.SYNTHESIZE for step in board.steps.values())
    if beyond or any(step.counted_attempts or step.status != StepStatus.PENDING for step in judging):
        settings.awaits_checker = False
    elif _any_checks(board, board.team) or _any_checks(board, board.machines):
        settings.awaits_checker, settings.checked = False, True
        _withdraw(board, judging)
    else:
        return
    board.save_settings()


def _any_checks(board: Board, agents: Mapping[int, Agent]) -> bool:
    repository = board.run.repository
    able = (agent for agent in agents.values() if StepKind.CHECK in scores.record_of(agent).abilities)
    return any(mate.serves(repository) and (mate.present or repository) for mate in map(board.mate, able))


def _withdraw(board: Board, steps: list[Step]) -> None:
    """Reviews that nobody has begun are asked for again, once the checks have passed."""
    if steps:
        Step.objects.filter(id__in=[board.steps.pop(step.key).id for step in steps]).delete()


def record_checkout(actor: Agent, reference: str | UUID, spec: Checkout) -> Run:
    """The first value given for each field stands, so that all the run's steps build on one commit."""
    actor.require(Rank.WORKER, "say where a run's change lives")
    with changing(actor) as change:
        run = board.find_run(actor, reference)
        new = {name: value for name, value in spec if value and getattr(run, name) is None}
        if not new:
            return run
        if not actor.is_queen and not run.steps.filter(lineage__contains=[{"agent_id": actor.id}]).exists():
            raise Forbidden("not_your_run", f"{actor.name} has claimed no step of {run.label}.")
        vars(run).update(new)
        run.save(update_fields=list(new))
        about_run(change, run, CheckedOut(base=run.base, branch=run.branch))
    return run


def report_base(actor: Agent, spec: BaseReport) -> None:
    """The latest report counts, whichever worker made it. A human is told once when the checks begin to fail."""
    actor.require(Rank.WORKER, "report on a repository's base")
    with changing(actor) as change:
        row, _ = BaseCheck.objects.get_or_create(
            hive=change.hive, repository=spec.repository, defaults={"since": change.now}
        )
        if spec.checks is None:
            row.checking_until = change.now + timedelta(seconds=min(spec.seconds, LONGEST_WAIT.total_seconds()))
            row.save()
            return
        failed = [check.model_dump(mode="json") for check in spec.checks if not check.passed]
        turned = bool(failed) != bool(row.failed)
        row.base, row.commit, row.failed, row.checking_until = spec.base, spec.commit, failed, None
        row.since = change.now if turned else row.since
        row.save()
        if turned:
            change.emit(
                (BaseFailed if failed else BasePassed)(repository=row.repository, base=row.base), row.repository
            )


def failing_bases(hive: Hive) -> QuerySet[BaseCheck]:
    return BaseCheck.objects.filter(hive=hive).exclude(failed=[]).order_by("repository")


def base_headline(row: BaseCheck) -> str:
    names = ", ".join(check["name"] for check in row.failed)
    return f"The checks of {row.repository} fail on its base, {row.base} at {row.commit[:7]}: {names}."


def base_holds(hive: Hive, now: datetime) -> dict[str, str]:
    """By repository: why its items wait."""
    return {
        row.repository: f"{base_headline(row)} It waits until they pass, unless a human starts it."
        if row.failed
        else f"It waits while a worker runs the checks on the base of {row.repository}."
        for row in BaseCheck.objects.filter(hive=hive)
        if row.failed or (row.checking_until and row.checking_until > now)
    }


def base_mended_after(hive: Hive, repository: str | None, moment: datetime) -> bool:
    return BaseCheck.objects.filter(hive=hive, repository=repository, failed=[], since__gt=moment).exists()
