"""Who may take a step, and who should."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from apps.hives.agents.roles import ROLES
from apps.runs.steps.outputs import MAKING, StepKind


@dataclass(frozen=True)
class Hand:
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
    job: Job, others: Sequence[Job], team: Sequence[Hand], *, authors: Collection[int], judges_needed: int
) -> list[Hand]:
    """The rules that are never bent. `authors` had a hand in the work before the run began."""
    makers = {*authors, *(agent for each in (job, *others) if each.kind in MAKING for agent in each.tried_by)}
    if job.kind in MAKING:
        free = [hand for hand in team if hand.present and hand.id not in makers]
        first = not any(hand.id in makers for hand in team)
        return list(team) if first or len(free) > judges_needed else [hand for hand in team if hand not in free]
    barred: set[int | None] = set()
    if job.kind in (StepKind.REVIEW, StepKind.VERIFY, StepKind.CRITIQUE):
        barred = {*makers, job.reported_by}
    if job.kind == StepKind.REVIEW:
        barred.update(agent for each in others if each.kind == StepKind.REVIEW for agent in each.tried_by)
    return [hand for hand in team if hand.id not in barred]


def preferred(job: Job, hands: Sequence[Hand], *, fresh_retry: bool, overdue: bool) -> list[Hand]:
    """A preference that nobody present meets is dropped, and all are once the step is overdue."""
    if overdue:
        return list(hands)

    def prefer(pool: Sequence[Hand], test: Callable[[Hand], bool]) -> list[Hand]:
        return (
            [hand for hand in pool if test(hand)] if any(test(hand) and hand.present for hand in pool) else list(pool)
        )

    def has_role(hand: Hand) -> bool:
        return hand.role is not None and ROLES[hand.role].family == ROLES[job.role].family

    pool = prefer(hands, lambda hand: not fresh_retry or hand.id not in job.tried_by)
    if any(has_role(hand) and hand.present for hand in pool):
        # An agent with no role takes any step, but a model would always get there before the one with the role.
        return [hand for hand in pool if has_role(hand) or (hand.role is None and not hand.model_backed)]
    return prefer(pool, lambda hand: not hand.temporary)


def score(hand: Hand, role: str | None = None) -> float:
    """From 0 to 1, for a step of that role or, with none, of the agent's own."""
    if role in (None, hand.role):
        capability = 1.0
    elif hand.role is None:
        capability = 0.5
    else:
        capability = 0.8 * (ROLES[hand.role].family == ROLES[role or hand.role].family)
    attempts = hand.done + hand.failed
    performance = hand.done / attempts if attempts else 1.0
    load = 1 / (1 + hand.holding)
    health = hand.present / (1 + hand.failed_in_a_row)
    return round(0.30 * capability + 0.25 * performance + 0.20 * load + 0.15 * health + 0.10 * hand.waiting, 3)


def ranked(hands: Sequence[Hand], role: str, *, best_only: bool) -> list[Hand]:
    """The ones that would take the step now, the best score first."""
    scores = {hand: score(hand, role) for hand in hands if hand.waiting}
    lowest = max(scores.values(), default=0) if best_only else 0
    return sorted((hand for hand in scores if scores[hand] >= lowest), key=scores.__getitem__, reverse=True)
