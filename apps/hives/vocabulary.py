"""The fixed words of a hive."""

import re
from enum import StrEnum
from typing import Any

from apps.hives.unicode import composed

ALIASES = {"knowledge": "fact", "consensus": "decision", "task-update": "task", "bft": "byzantine"}


def fold(word: str) -> str:
    """One spelling for a word typed in any letter case, with `-` or `_` and any kind of space, composed or not."""
    return re.sub(r"\s", " ", composed(word.strip().casefold())).replace("_", "-")


class Word(StrEnum):
    @classmethod
    def _missing_(cls, value: object) -> Any:
        if not isinstance(value, str):
            return None
        spelling = ALIASES.get(fold(value), fold(value))
        return next((member for member in cls if fold(member) == spelling), None)


class Rank(Word):
    OBSERVER = "observer"
    WORKER = "worker"
    QUEEN = "queen"
    ADMIN = "admin"

    def covers(self, other: "Rank") -> bool:
        order = list(Rank)
        return order.index(self) >= order.index(other)


class Topology(Word):
    MESH = "mesh"
    HIERARCHICAL = "hierarchical"
    HIERARCHICAL_MESH = "hierarchical-mesh"
    RING = "ring"
    STAR = "star"
    ADAPTIVE = "adaptive"


class Strategy(Word):
    WEIGHTED = "weighted"
    BYZANTINE = "byzantine"
    RAFT = "raft"
    QUORUM = "quorum"
    GOSSIP = "gossip"
    CRDT = "crdt"


class QueenType(Word):
    STRATEGIC = "strategic"
    TACTICAL = "tactical"
    ADAPTIVE = "adaptive"


class Kind(Word):
    FACT = "fact"
    DECISION = "decision"
    RESULT = "result"
    SYSTEM = "system"
    TASK = "task"
    CONTEXT = "context"
    SIGNAL = "signal"
    METRIC = "metric"
    QUESTION = "question"
    ERROR = "error"


class Secrets(Word):
    WITHHOLD = "withhold"
    REFUSE = "refuse"
    ALLOW = "allow"


class State(Word):
    WORKING = "working"
    WAITING = "waiting"
    IDLE = "idle"
    LOST = "lost"
    REMOVED = "removed"


class OutputMode(Word):
    NATIVE = "native"
    TOOL = "tool"
    PROMPTED = "prompted"


# Names that address or sign entries, and so can be no agent's.
HUMANS = "humans"
EVERYONE = "all"
SERVER = "hivecenter"
CONSOLIDATOR = "consolidation-agent"
OWNER = "owner"
RESERVED_NAMES = (HUMANS, EVERYONE, SERVER, CONSOLIDATOR, OWNER)
