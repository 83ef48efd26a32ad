"""Keep what many steps are given in one place. `Step.whole_input` puts each step's input together again."""

from collections.abc import Sequence
from typing import Any

from apps.runs.flows.script import Wanted
from apps.runs.models import Run
from apps.runs.steps.kinds import KINDS, Taker
from apps.runs.steps.outputs import StepKind

# A shorter text costs less to repeat than to look up.
WORTH_SHARING = 2000
# What every seat of a phase is given alike.
AT_THE_TABLE = ("positions", "rebuttals", "diff", "text")


def stored_inputs(run: Run, wanted: Sequence[Wanted], *, attached: bool) -> list[dict[str, Any]]:
    """For steps that are added together."""
    stored: list[dict[str, Any]] = []
    holder: tuple[str, dict[str, Any]] | None = None
    for step in wanted:
        given = dict(step.input)
        long_ones = (name for name in ("diff", "text") if len(given.get(name) or "") > WORTH_SHARING)
        if of_run := [name for name in long_ones if given[name] == getattr(run, name)]:
            given = _without(given, of_run) | {"from_run": of_run}
        if step.seat and holder:
            key, held = holder
            if same := [name for name in AT_THE_TABLE if given.get(name) and given[name] == held.get(name)]:
                given = _without(given, same) | {"shared_with": {"step": key, "fields": same}}
        elif step.seat:
            holder = step.key, given
        if attached and step.kind != StepKind.FRAME and KINDS[step.kind].taker != Taker.MACHINE:
            given["attached"] = True
        stored.append(given)
    return stored


def _without(given: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if name not in names}
