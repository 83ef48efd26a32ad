"""Rules and outcomes in words, the same in replies, entries and the panel."""

from collections.abc import Sequence

from apps.decisions.rules.poll import Poll
from apps.decisions.rules.tally import ABSTAIN, APPROVE, QUEEN_WEIGHT, REJECT, Rule, Status
from apps.hives.vocabulary import Strategy


def rule(rule: Rule) -> str:
    seats = f"{rule.workers} {'seat' if rule.workers == 1 else 'seats'}"
    if rule.has_queen:
        return f"weighted: {seats} + queen ×{QUEEN_WEIGHT} = {rule.total_weight} votes, {rule.required} needed"
    if rule.by_plurality:
        return f"{rule.strategy}: most ballots win once {rule.required} of {seats} have voted"
    return f"{rule.strategy}{f' ({rule.preset})' if rule.preset else ''}: {rule.required} of {seats} needed"


def warning(rule: Rule) -> str | None:
    if rule.workers < rule.required:
        return (
            f"The workers hold {rule.workers} of the {rule.required} votes needed, so nothing passes without the queen."
        )
    if rule.strategy == Strategy.BYZANTINE and rule.workers < 4:
        return "With fewer than 4 seats, byzantine needs every one of them and tolerates no faulty voter."
    return None


def result(rule: Rule, winner: str) -> str:
    if rule.yes_or_no:
        return "Approved" if winner == APPROVE else "Not approved"
    return f"Decided for {winner}"


def headline(poll: Poll, status: Status, winner: str | None, absent: Sequence[str]) -> str:
    rule, tally = poll.rule, poll.tally
    if winner and poll.needs_casting_vote:
        verdict = f"{result(rule, winner)} by the queen's casting vote"
    elif winner and rule.yes_or_no:
        score = (
            f" {tally[APPROVE]} to {tally[REJECT]}"
            if winner == APPROVE
            else f": {tally[APPROVE]} for, {tally[REJECT]} against"
        )
        verdict = result(rule, winner) + score
    elif winner:
        verdict = f"{result(rule, winner)} with {tally[winner]} of {rule.total_weight}"
    else:
        verdict = ""
    return {
        Status.OPEN: "Open",
        Status.DECIDED: verdict,
        Status.AWAITING_SIGN_OFF: f"Awaiting sign-off. {verdict}",
        Status.DEADLOCKED: "Deadlocked: no option won",
        Status.NO_QUORUM: f"No quorum. Absent: {', '.join(absent)}" if absent else "No quorum",
        Status.VETOED: "Vetoed",
        Status.CANCELLED: "Cancelled",
    }[status]


def effect(after: Poll, choice: str) -> str:
    """What a choice would do, given the poll as it would be afterwards."""
    outcome, tally = after.outcome, after.tally
    if outcome is None:
        if choice == ABSTAIN or after.rule.by_plurality:
            return "Stays open"
        return f"Stays open at {tally[choice]} of {after.rule.required}"
    if outcome.winner is None:
        return "Leaves no quorum" if outcome.status == Status.NO_QUORUM else "Deadlocks it"
    if after.needs_casting_vote:
        return "Wins by your casting vote"
    if after.rule.yes_or_no:
        return f"{'Passes' if outcome.winner == APPROVE else 'Fails'} with {tally[APPROVE]}"
    return f"{outcome.winner} wins with {tally[outcome.winner]}"
