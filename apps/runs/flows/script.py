"""What a flow reads and writes. A flow is a pure function from a snapshot to the steps that should exist."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from apps.runs.gate import Absence, Finding
from apps.runs.outputs import StepKind


@dataclass(frozen=True)
class Dimension:
    name: str
    focus: str


@dataclass(frozen=True)
class Ended:
    """A step that is done or, with no output, absent."""

    agent: str | None
    output: Mapping[str, Any] | None
    cause: str | None = None


@dataclass(frozen=True)
class Snapshot:
    objective: str
    dimensions: Sequence[Dimension]
    ended: Mapping[str, Ended] = field(default_factory=dict)
    diff: str | None = None
    text: str | None = None
    trigger_paths: Mapping[str, Sequence[str]] = field(default_factory=dict)
    triage: bool = True
    critic: bool = False
    approve_plan: bool = False
    approved_plan: Sequence[Mapping[str, Any]] | None = None


@dataclass(frozen=True)
class Wanted:
    key: str
    kind: StepKind
    role: str
    title: str
    input: Mapping[str, Any]
    verifies: str | None = None


@dataclass
class Script:
    """A flow writes this from the top each time, and returns early where it has to wait."""

    snapshot: Snapshot
    steps: list[Wanted] = field(default_factory=list)
    plan: Sequence[Mapping[str, Any]] | None = None
    awaits_approval: bool = False
    merged_text: str | None = None
    diff: str | None = None
    # The dimensions of the full gate, if the run goes through it.
    reviewed_on: Sequence[Dimension] = ()
    findings: list[Finding] = field(default_factory=list)
    critique: str | None = None
    summary: str | None = None
    failed: bool = False

    def ask(
        self, key: str, kind: StepKind, role: str, title: str, verifies: str | None = None, **given: Any
    ) -> Ended | None:
        """Wants a step, and returns how it ended if it has."""
        self.steps.append(Wanted(key, kind, role, title, {"objective": self.snapshot.objective, **given}, verifies))
        return self.snapshot.ended.get(key)

    @property
    def busy(self) -> bool:
        return any(step.key not in self.snapshot.ended for step in self.steps)

    @property
    def finished(self) -> bool:
        return not self.busy and not self.awaits_approval

    @property
    def absences(self) -> list[Absence]:
        ended = self.snapshot.ended
        absent = (step for step in self.steps if step.key in ended and ended[step.key].output is None)
        return [Absence(step.kind, step.key, ended[step.key].cause or "") for step in absent]
