"""The flows. A new one is a module with an `advance`, a name here, and a row in `FLOWS`."""

from collections.abc import Callable
from dataclasses import dataclass

from apps.hives.vocabulary import Strategy, Word
from apps.runs.flows import council, decision, implementation, queen, review
from apps.runs.flows.script import Script, Snapshot


class Flow(Word):
    QUEEN = "queen"
    REVIEW = "review"
    COUNCIL = "council"
    DECISION = "decision"
    IMPLEMENTATION = "implementation"


@dataclass(frozen=True)
class Shape:
    advance: Callable[[Script], None]
    # What its gate reviews by default. With none it has no gate, and its outcome is that of its vote.
    dimensions: tuple[str, ...] = ()
    plans: bool = False
    # The fewest voting seats that it can have, and how many a model fills if there are fewer.
    fewest_seats: int = 0
    usual_seats: int = 0
    # The hive's by default.
    strategy: Strategy | None = None


FLOWS = {
    Flow.QUEEN: Shape(queen.advance, queen.DIMENSIONS, plans=True),
    Flow.REVIEW: Shape(review.advance, review.DIMENSIONS),
    Flow.COUNCIL: Shape(council.advance, fewest_seats=2, usual_seats=5),
    Flow.DECISION: Shape(decision.advance, fewest_seats=1, usual_seats=5),
    Flow.IMPLEMENTATION: Shape(
        implementation.advance, queen.DIMENSIONS, plans=True, fewest_seats=1, strategy=Strategy.WEIGHTED
    ),
}


def advance(flow: Flow, snapshot: Snapshot) -> Script:
    script = Script(snapshot)
    FLOWS[flow].advance(script)
    return script
