"""One vote as a state machine: ballots and the time go in, an outcome comes out."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import Enum, auto

from apps.decisions.rules import tally
from apps.decisions.rules.tally import Outcome, Rule, Status
from apps.hives.vocabulary import Strategy


@dataclass(frozen=True)
class Ballot:
    choice: str
    rationale: str | None = None
    version: int | None = None
    relayed_by: str | None = None

    @property
    def precedence(self) -> tuple[int, bool, str, str]:
        """This total order lets crdt converge even if a voter reuses a version. Approval loses such a tie."""
        return self.version or 0, self.choice != tally.APPROVE, self.choice, self.rationale or ""


class Effect(Enum):
    COUNTED = auto()
    # A repeat, or an outdated version.
    IGNORED = auto()
    CONFLICT = auto()
    EQUIVOCATION = auto()
    BARRED = auto()
    LATE = auto()


@dataclass(frozen=True)
class Round:
    number: int
    tally: dict[str, int]


@dataclass
class Poll:
    rule: Rule
    weights: dict[int, int]
    deadline: datetime | None
    round_length: timedelta = timedelta(seconds=5)
    ballots: dict[int, Ballot] = field(default_factory=dict)
    barred: set[int] = field(default_factory=set)
    # Under gossip: the round in progress (0 before the first ballot), and when it ends.
    round: int = 0
    round_ends_at: datetime | None = None
    changed_at: datetime | None = None
    outcome: Outcome | None = None
    # In a run, once the workers have had their turn: the seats that may still vote.
    last_seats: frozenset[int] | None = None
    # In a council: where the workers are split, the poll waits for the queen, and the option that she chooses wins.
    casting_vote: bool = False

    @property
    def tally(self) -> dict[str, int]:
        return tally.count(self.rule, ((ballot.choice, self.weights[seat]) for seat, ballot in self.ballots.items()))

    @property
    def everyone_voted(self) -> bool:
        return len(self.ballots) == len(self.weights)

    @property
    def needs_casting_vote(self) -> bool:
        """The count gives no winner because the workers disagree, and not because too many are absent."""
        counted = self._count() if self.casting_vote else None
        if counted is None or counted.winner:
            return False
        choices = [ballot.choice for seat, ballot in self.ballots.items() if seat not in (self.last_seats or ())]
        split = len(set(choices) - {tally.ABSTAIN}) > 1 and 2 * len(choices) > self.rule.workers
        return counted.status == Status.DEADLOCKED or (split and not self.rule.yes_or_no)

    @property
    def due_at(self) -> datetime | None:
        """When the next round or the vote ends, if no further ballot comes."""
        if self.outcome or self.deadline is None:
            return None
        if self.rule.strategy == Strategy.CRDT and self.everyone_voted and self.changed_at:
            return min(self.deadline, self.changed_at + self.round_length)
        return min(self.deadline, self.round_ends_at or self.deadline)

    def advance(self, now: datetime) -> list[Round]:
        """Catch up with the clock, with the same result however late. Call it before `cast`."""
        rounds = []
        while (due := self.due_at) and due <= now:
            if self.rule.strategy == Strategy.CRDT:
                self.outcome = self._plurality()
            elif due == self.round_ends_at:
                rounds.append(Round(self.round, self.tally))
                self._end_round(due)
            else:
                self.outcome = Outcome(Status.NO_QUORUM)
        return rounds

    def cast(self, seat: int, ballot: Ballot, now: datetime) -> Effect:
        earlier = self.ballots.get(seat)
        if seat in self.barred:
            return Effect.BARRED
        if earlier and self._adds_nothing(ballot, earlier):
            return Effect.IGNORED
        if self.last_seats is not None and seat not in self.last_seats:
            return Effect.CONFLICT if earlier else Effect.LATE
        if earlier and not self.rule.by_plurality:
            if self.rule.strategy != Strategy.BYZANTINE or self.outcome:
                return Effect.CONFLICT
            del self.ballots[seat]
            self.barred.add(seat)
            self._settle()
            return Effect.EQUIVOCATION
        if self.outcome:
            return Effect.LATE
        if self.rule.strategy == Strategy.CRDT and ballot.version is None:
            ballot = replace(ballot, version=(earlier.version or 0) + 1 if earlier else 1)
        self.ballots[seat] = ballot
        if earlier is None or earlier.choice != ballot.choice:
            self.changed_at = now
        if self.rule.strategy == Strategy.GOSSIP and not self.round:
            self.round, self.round_ends_at = 1, now + self.round_length
        self._settle()
        return Effect.COUNTED

    def cast_together(self, ballots: Mapping[int, Ballot], now: datetime) -> None:
        """Count all these ballots, even if fewer would have decided the vote."""
        self.ballots |= ballots
        self.changed_at = now
        self._settle()

    def supposing(self, seat: int, choice: str, now: datetime) -> "Poll":
        """The poll as it would be after that ballot."""
        other = replace(self, ballots=dict(self.ballots), barred=set(self.barred))
        other.cast(seat, Ballot(choice), now)
        return other

    def _adds_nothing(self, ballot: Ballot, earlier: Ballot) -> bool:
        if ballot.version is not None:
            return ballot.precedence <= earlier.precedence
        reworded = self.rule.by_plurality and not self.outcome and ballot.rationale not in (None, earlier.rationale)
        return ballot.choice == earlier.choice and not reworded

    def _settle(self) -> None:
        """By plurality, the ballots are counted when a round ends, unless they are a run's or all agree."""
        if self.needs_casting_vote:
            queens = next((self.ballots[seat].choice for seat in self.last_seats or () if seat in self.ballots), None)
            decided = Outcome(Status.DECIDED, queens) if queens else None
            self.outcome = self._count() if queens == tally.ABSTAIN else decided
        elif self.last_seats is not None or not self.rule.by_plurality or self._gossip_agrees:
            self.outcome = self._count()

    @property
    def _gossip_agrees(self) -> bool:
        choices = {ballot.choice for ballot in self.ballots.values()}
        return self.rule.strategy == Strategy.GOSSIP and self.everyone_voted and len(choices) == 1

    def _count(self) -> Outcome | None:
        if self.rule.by_plurality:
            return self._plurality()
        waiting = sum(
            weight for seat, weight in self.weights.items() if seat not in self.ballots and seat not in self.barred
        )
        outcome = tally.by_threshold(self.rule, self.tally, waiting)
        return outcome or (None if self._may_yet_be_decided(waiting) else Outcome(Status.NO_QUORUM))

    def _may_yet_be_decided(self, waiting: int) -> bool:
        """Absent seats still count as able to vote, so their silence neither approves nor rejects."""
        if self.last_seats is None:
            return True
        counted = self.tally
        weight = sum(self.weights[seat] for seat in self.last_seats if seat not in self.ballots)
        endings = (
            tally.by_threshold(self.rule, counted | {option: counted[option] + weight}, waiting - weight)
            for option in self.rule.options
        )
        return any(ending and ending.winner for ending in endings)

    def _end_round(self, at: datetime) -> None:
        first, last = self.rule.last_rounds
        quiet = self.changed_at is not None and self.changed_at < at - self.round_length
        turnout = len(self.ballots) >= self.rule.required
        if self.round >= first and quiet and turnout:
            self.outcome = self._plurality()
        elif self.round >= last:
            self.outcome = Outcome(Status.DEADLOCKED if turnout else Status.NO_QUORUM, exhausted=True)
        else:
            self.round, self.round_ends_at = self.round + 1, at + self.round_length

    def _plurality(self) -> Outcome:
        return tally.by_plurality(self.rule, self.tally, len(self.ballots))
