"""Who may take a step, and who should."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from apps.hives.agents.roles import ROLES
from apps.runs.steps.outputs import MAKING, StepKind


@dataclass(frozen=True)
class Teammate:
    """An agent of the run."""

    id: int
    role: str | None = None
    # Heard from within a lease, or served by a model.
    present: bool = True
    model_backed: bool = False
    # It only fills a gap, so the user's own agents come first.
    temporary: bool = False
    # It would take a step this moment: a model, or an agent whose claim is waiting.
    waiting: bool = False
    holding: int = 0
    done: int = 0
    failed: int = 0
    failed_in_a_row: int = 0


@dataclass(frozen=True)
class Job:
    kind: StepKind
    role: str
    # The agents that have attempted it, in order.
    tried_by: tuple[int, ...] = ()
    # For a verification: who reported the finding.
    reported_by: int | None = None


def eligible(
    job: Job, others: Sequence[Job], team: Sequence[Teammate], *, authors: Collection[int], judges_needed: int
) -> list[Teammate]:
    """The rules that are never bent. `authors` had a hand in the work before the run began."""
    makers = {*authors, *(agent for each in (job, *others) if each.kind in MAKING for agent in each.tried_by)}
    if job.kind in MAKING:
        free = [mate for mate in team if mate.present and mate.id not in makers]
        first = not any(mate.id in makers for mate in team)
        return list(team) if first or len(free) > judges_needed else [mate for mate in team if mate not in free]
    barred: set[int | None] = set()
    if job.kind in (StepKind.REVIEW, StepKind.VERIFY, StepKind.CRITIQUE):
        barred = {*makers, job.reported_by}
    if job.kind == StepKind.REVIEW:
        barred.update(agent for each in others if each.kind == StepKind.REVIEW for agent in each.tried_by)
    return [mate for mate in team if mate.id not in barred]


def preferred(job: Job, mates: Sequence[Teammate], *, fresh_retry: bool, overdue: bool) -> list[Teammate]:
    """A preference that nobody present meets is dropped, and all are once the step is overdue."""
    if overdue:
        return list(mates)

    def prefer(pool: Sequence[Teammate], test: Callable[[Teammate], bool]) -> list[Teammate]:
        return (
            [mate for mate in pool if test(mate)] if any(test(mate) and mate.present for mate in pool) else list(pool)
        )

    def has_role(mate: Teammate) -> bool:
        return mate.role is not None and ROLES[mate.role].family == ROLES[job.role].family

    pool = prefer(mates, lambda mate: not fresh_retry or mate.id not in job.tried_by)
    if any(has_role(mate) and mate.present for mate in pool):
        # An agent with no role takes any step, but a model would always get there before the one with the role.
        return [mate for mate in pool if has_role(mate) or (mate.role is None and not mate.model_backed)]
    return prefer(pool, lambda mate: not mate.temporary)


def score(mate: Teammate, role: str | None = None) -> float:
    """From 0 to 1, for a step of that role or, with none, of the agent's own."""
    if role in (None, mate.role):
        capability = 1.0
    elif mate.role is None:
        capability = 0.5
    else:
        capability = 0.8 * (ROLES[mate.role].family == ROLES[role or mate.role].family)
    attempts = mate.done + mate.failed
    performance = mate.done / attempts if attempts else 1.0
    load = 1 / (1 + mate.holding)
    health = mate.present / (1 + mate.failed_in_a_row)
    return round(0.30 * capability + 0.25 * performance + 0.20 * load + 0.15 * health + 0.10 * mate.waiting, 3)


def ranked(mates: Sequence[Teammate], role: str, *, best_only: bool) -> list[Teammate]:
    """The ones that would take the step now, the best score first."""
    scores = {mate: score(mate, role) for mate in mates if mate.waiting}
    lowest = max(scores.values(), default=0) if best_only else 0
    return sorted((mate for mate in scores if scores[mate] >= lowest), key=scores.__getitem__, reverse=True)
