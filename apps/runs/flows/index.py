from apps.hives.vocabulary import Word
from apps.runs.flows import queen, review
from apps.runs.flows.script import Script, Snapshot


class Flow(Word):
    QUEEN = "queen"
    REVIEW = "review"


ADVANCE = {Flow.QUEEN: queen.advance, Flow.REVIEW: review.advance}
DIMENSIONS = {Flow.QUEEN: queen.DIMENSIONS, Flow.REVIEW: review.DIMENSIONS}


def advance(flow: Flow, snapshot: Snapshot) -> Script:
    script = Script(snapshot)
    ADVANCE[flow](script)
    return script
