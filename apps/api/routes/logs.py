"""Write and read a step's log."""

from ninja import Query, Router, Status

from apps.api.calls import AgentRequest
from apps.core.paging import Page
from apps.runs.steps import logs
from apps.runs.steps.logs import LogBatch, LogEntryOut, LogQuery

router = Router(tags=["Steps"])


@router.get("/steps/{step_id}/log", operation_id="get_step_log", response=Page[LogEntryOut])
def get_step_log(request: AgentRequest, step_id: str, query: Query[LogQuery]) -> Page[LogEntryOut]:
    """For humans only: what the step's agent said, ran and edited, oldest first, over all attempts."""
    return logs.read(request.auth, step_id, query)


@router.post("/steps/{step_id}/log", operation_id="add_to_step_log", response={204: None})
def add_to_step_log(request: AgentRequest, step_id: str, body: LogBatch) -> Status[None]:
    """For the agent that made the attempt, until ten minutes after its end. A batch sent twice is stored once."""
    logs.append(request.auth, step_id, body)
    return Status(204, None)
