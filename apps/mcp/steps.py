"""Steps, as a model that works over MCP sees them."""

from typing import Any

from apps.hives.errors import Forbidden
from apps.hives.models import Agent
from apps.mcp import inputs, replies
from apps.mcp.arguments import as_meant
from apps.mcp.schema import shortened
from apps.mcp.tool import Reply
from apps.runs import queries
from apps.runs.output import presenting
from apps.runs.schemas import StepDetail
from apps.runs.steps import claims
from apps.runs.steps.kinds import Taker

SHOWN = {"id", "run", "kind", "role", "attempt", "prompt", "input", "output_schema", "changes_files", "lease_until"}
# A text up to this long costs little twice, and programs read such values, an option for one, from the input.
REPEATED = 500


def claimed(step: StepDetail) -> Reply:
    reply = replies.lean(step, SHOWN)
    return reply | {"input": _less_the_prompt(step.input, step.prompt or "", "input")}


def whole(agent: Agent, reference: str) -> Reply:
    return replies.lean(_detail(agent, reference), SHOWN | {"status", "output"})


def heartbeat(agent: Agent, beat: inputs.StepHeartbeat) -> Reply:
    """A call has no idempotency key and its reply may be lost, so a note is repeated until `last_note` confirms it."""
    require_for_a_model(agent, beat.id)
    pulse = claims.heartbeat(agent, beat.id, beat.model_copy(update={"last_note": beat.last_note or 0}))
    # The earlier ones are in the prompt.
    notes = [note for note in pulse.notes if note.created_at >= pulse.lineage[-1].started_at]
    reply = replies.lean(pulse, {"id", "lease_until", "progress_wanted"})
    reply["notes"] = [replies.lean(note, {"author", "text"}) for note in notes]
    return reply | ({"last_note": int(notes[-1].id)} if notes else {})


def require_for_a_model(agent: Agent, reference: str) -> None:
    """What a check or a merge did is a worker's report of its own commands, and never a model's word."""
    step = queries.find_step(agent, reference)
    if step.type.taker == Taker.MACHINE:
        raise Forbidden("not_for_a_model", f"Only `hivecenter work` reports on a {step.kind} step.")


def output(agent: Agent, report: inputs.StepReport) -> Any:
    return as_meant(report.output, shortened(_detail(agent, report.id).output_schema))


def _detail(agent: Agent, reference: str) -> StepDetail:
    return presenting.step_detail(agent, queries.find_step(agent, reference))


def _less_the_prompt(value: Any, prompt: str, path: str) -> Any:
    if isinstance(value, dict):
        return {name: _less_the_prompt(part, prompt, f"{path}.{name}") for name, part in value.items()}
    if isinstance(value, list):
        return [_less_the_prompt(item, prompt, f"{path}.{index}") for index, item in enumerate(value)]
    if value and isinstance(value, str) and (len(value) > REPEATED or path.endswith(".diff")) and value in prompt:
        return f"[In the prompt. By itself: get(part={path})]"
    return value
