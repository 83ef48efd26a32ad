"""Thresholds and counting."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from apps.hives.vocabulary import Strategy, Word

APPROVE, REJECT, ABSTAIN = "approve", "reject", "abstain"
DEFAULT_OPTIONS = (APPROVE, REJECT)
QUEEN_WEIGHT = 3


class Preset(Word):
    MAJORITY = "majority"
    SUPERMAJORITY = "supermajority"
    UNANIMOUS = "unanimous"


class Status(Word):
    OPEN = "open"
    AWAITING_SIGN_OFF = "awaiting_sign_off"
    DECIDED = "decided"
    DEADLOCKED = "deadlocked"
    NO_QUORUM = "no_quorum"
    VETOED = "vetoed"
    CANCELLED = "cancelled"


@dataclass(frozen=True)
class Outcome:
    status: Status
    winner: str | None = None
    exhausted: bool = False


@dataclass(frozen=True)
class Rule:
    strategy: Strategy
    # N: the seats of weight one. The queen's seat is not among them.
    workers: int
    options: tuple[str, ...] = DEFAULT_OPTIONS
    preset: Preset | None = None

    @property
    def has_queen(self) -> bool:
        return self.strategy == Strategy.WEIGHTED

    @property
    def by_plurality(self) -> bool:
        """These allow changes of mind, and so only advise."""
        return self.strategy in (Strategy.GOSSIP, Strategy.CRDT)

    @property
    def yes_or_no(self) -> bool:
        return set(self.options) == set(DEFAULT_OPTIONS)

    @property
    def total_weight(self) -> int:
        return self.workers + QUEEN_WEIGHT * self.has_queen

    @property
    def required(self) -> int:
        """The weight that an option needs or, by plurality, the seats that must vote. Always more than half."""
        if self.preset == Preset.UNANIMOUS:
            return self.workers
        if self.strategy == Strategy.BYZANTINE or self.preset == Preset.SUPERMAJORITY:
            # Equal to 2f+1 when N = 3f+1. Elsewhere plain 2f+1 would let 1 of 3, or both halves of 6, win.
            return 2 * self.workers // 3 + 1
        return self.total_weight // 2 + 1

    @property
    def last_rounds(self) -> tuple[int, int]:
        """Under gossip: the first round in which it may settle, and the last."""
        bound = max(1, (self.workers - 1).bit_length())
        return bound, 2 * bound


def count(rule: Rule, ballots: Iterable[tuple[str, int]]) -> dict[str, int]:
    """Each option's weight, from (choice, weight) pairs. Abstentions count for none."""
    tally = dict.fromkeys(rule.options, 0)
    for choice, weight in ballots:
        if choice != ABSTAIN:
            tally[choice] += weight
    return tally


def by_threshold(rule: Rule, tally: Mapping[str, int], still_to_vote: int) -> Outcome | None:
    """The outcome, as soon as no further ballot could change it."""
    leader = max(tally, key=tally.__getitem__)
    if tally[leader] >= rule.required:
        return Outcome(Status.DECIDED, leader)
    if rule.yes_or_no:
        return Outcome(Status.DECIDED, REJECT) if tally[APPROVE] + still_to_vote < rule.required else None
    return Outcome(Status.DEADLOCKED) if tally[leader] + still_to_vote < rule.required else None


def by_plurality(rule: Rule, tally: Mapping[str, int], voted: int) -> Outcome:
    if voted < rule.required:
        return Outcome(Status.NO_QUORUM)
    leaders = [option for option, weight in tally.items() if weight == max(tally.values())]
    return Outcome(Status.DECIDED, leaders[0]) if len(leaders) == 1 else Outcome(Status.DEADLOCKED)
