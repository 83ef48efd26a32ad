"""What the default tools answer: REST's fields under REST's names, less what is empty or of no use to a model."""

from typing import Any

from pydantic import BaseModel

from apps.core.errors import Refusal
from apps.decisions.schemas import ProposalOut
from apps.mcp.tool_sets import Reply
from apps.memory.schemas import EntryOut
from apps.runs.schemas import RunOut, StepDetail

ENTRY = {
    *("id", "label", "kind", "key", "content", "data", "tags", "author", "author_human", "status", "ratified"),
    *("pinned", "confirmations", "objector", "objection", "answer", "observed_at", "expires_at", "warnings", "score"),
    *("newer", "conflicts_with", "related", "restatements", "truncated", "correction", "secret", "superseded_by"),
}
ONLY_IF_SET = ("restatements", "truncated", "correction")
PROPOSAL = {
    *("id", "label", "question", "value", "options", "strategy", "rule", "required", "status", "headline", "winner"),
    *("tally", "absent", "advisory_reason", "needs_human", "flagged", "closed_by", "reason", "deadline"),
}
SEAT = {"agent", "weight", "choice", "rationale", "relayed_by", "late", "equivocating"}
RUN = {
    *("id", "label", "flow", "objective", "status", "needs_human", "spent_budget", "usage", "verdict", "findings"),
    *("critique", "merged_text", "brief", "checks", "repository", "branch", "merged", "warnings", "queued", "criteria"),
    *("delivery", "held"),
}
STEP = {"key", "kind", "status", "agent", "progress", "cause"}
# Agents wrote these, so an empty part of one means something.
VERBATIM = ("data", "value", "input", "output_schema")

CLAIMED_STEP = {
    "id",
    "run",
    "kind",
    "role",
    "attempt",
    "prompt",
    "input",
    "output_schema",
    "changes_files",
    "lease_until",
}
# A text up to this long costs little twice, and programs read such values, an option for one, from the input.
REPEATED = 500


def lean(out: BaseModel, include: Any = None) -> Reply:
    return _without_blanks(out.model_dump(mode="json", include=include))


def entry(out: EntryOut) -> Reply:
    return {name: value for name, value in lean(out, ENTRY).items() if value or name not in ONLY_IF_SET}


def proposal(out: ProposalOut) -> Reply:
    return lean(out, dict.fromkeys(PROPOSAL, True) | {"seats": {"__all__": SEAT}})


def run(out: RunOut) -> Reply:
    return lean(out, dict.fromkeys(RUN, True) | {"steps": {"__all__": STEP}})


def refusal(refused: Refusal) -> Reply:
    retry = {} if refused.retry_after is None else {"retry_after": refused.retry_after}
    return {"status": refused.status, "code": refused.code, "detail": refused.detail, **retry}


def claimed(step: StepDetail) -> Reply:
    reply = lean(step, CLAIMED_STEP)
    return reply | {"input": _less_the_prompt(step.input, step.prompt or "", "input")}


def _without_blanks(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_blanks(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        name: part if name in VERBATIM else _without_blanks(part)
        for name, part in value.items()
        if part is not None and (name in VERBATIM or part != [])
    }


def _less_the_prompt(value: Any, prompt: str, path: str) -> Any:
    if isinstance(value, dict):
        return {name: _less_the_prompt(part, prompt, f"{path}.{name}") for name, part in value.items()}
    if isinstance(value, list):
        return [_less_the_prompt(item, prompt, f"{path}.{index}") for index, item in enumerate(value)]
    if value and isinstance(value, str) and (len(value) > REPEATED or path.endswith(".diff")) and value in prompt:
        return f"[In the prompt. By itself: get(part={path})]"
    return value
