"""What a worker calls: claim, heartbeat, complete, fail, release."""

from ninja import Router, Status

from apps.api.auth import AgentRequest
from apps.api.parameters import Waiting
from apps.hives.database import receipts
from apps.runs import queries
from apps.runs.output import presenting
from apps.runs.repositories.schemas import Offer
from apps.runs.schemas import Completion, Failure, Heartbeat, HeartbeatReply, Release, StepDetail, StepOut
from apps.runs.steps import claims

router = Router(tags=["Steps"])


class Claim(Waiting, Offer):
    pass


AT_ONCE = Claim()


@router.post("/steps/claim", operation_id="claim_step", response={200: StepDetail, 204: None})
async def claim_step(request: AgentRequest, body: Claim = AT_ONCE) -> Status[StepDetail | None]:
    """Answers 204 if there is nothing to do. Under an Idempotency-Key, a repeat gets the same step while it is held."""
    key = request.headers.get("Idempotency-Key")
    step = await claims.wait_for_step(request.auth, body.wait, None if key is None else receipts.checked(key), body)
    return Status(200 if step else 204, step)


@router.get("/steps/{step_id}", operation_id="get_step", response=StepDetail)
def get_step(request: AgentRequest, step_id: str) -> StepDetail:
    return presenting.step_detail(request.auth, queries.find_step(request.auth, step_id))


@router.post("/steps/{step_id}/heartbeat", operation_id="heartbeat", response=HeartbeatReply)
def heartbeat(request: AgentRequest, step_id: str, body: Heartbeat) -> HeartbeatReply:
    return claims.heartbeat(request.auth, step_id, body)


@router.post("/steps/{step_id}/complete", operation_id="complete_step", response=StepOut)
def complete_step(request: AgentRequest, step_id: str, body: Completion) -> StepOut:
    return presenting.step(claims.complete(request.auth, step_id, body.attempt, body.output, body.used))


@router.post("/steps/{step_id}/fail", operation_id="fail_step", response=StepOut)
def fail_step(request: AgentRequest, step_id: str, body: Failure) -> StepOut:
    return presenting.step(claims.fail(request.auth, step_id, body.attempt, body.error, body.used))


@router.post("/steps/{step_id}/release", operation_id="release_step", response=StepOut)
def release_step(request: AgentRequest, step_id: str, body: Release) -> StepOut:
    """Hands the step back at no cost in attempts."""
    return presenting.step(claims.release(request.auth, step_id, body))
