"""Start, follow and steer runs."""

from django.http import HttpResponse
from ninja import Query, Router

from apps.api.auth import AgentRequest
from apps.api.parameters import Waiting
from apps.hives.database.paging import Page
from apps.hives.fields import Line
from apps.memory.entries.reading import hive_detail
from apps.memory.schemas import HiveDetail
from apps.runs.control import hive_steering, notes, starting, steering
from apps.runs.options import RunIn
from apps.runs.output import presenting, reading, transcripts
from apps.runs.repositories import checkout, merging, offers
from apps.runs.repositories.schemas import Checkout, MergeIn, RepositoryOut
from apps.runs.review import verdicts
from apps.runs.schemas import (
    Approval,
    ModeIn,
    NoteIn,
    NoteOut,
    Resumption,
    RunBrief,
    RunOut,
    RunQuery,
    ScoreOut,
    VerdictOut,
    Waiver,
)
from apps.runs.team import autoscaling, scores

router = Router(tags=["Runs"])
AS_IT_WAS, AS_PLANNED, LOCALLY = Resumption(), Approval(), MergeIn()


@router.post("/runs", operation_id="start_run", response={201: RunOut})
def start_run(request: AgentRequest, body: RunIn) -> RunOut:
    return presenting.run(request.auth, starting.start(request.auth, body))


@router.get("/runs", operation_id="list_runs", response=Page[RunBrief])
def list_runs(request: AgentRequest, query: Query[RunQuery]) -> Page[RunBrief]:
    return reading.listing(request.auth, query)


@router.get("/runs/{run_id}", operation_id="get_run", response=RunOut)
async def get_run(request: AgentRequest, run_id: str, query: Query[Waiting]) -> RunOut:
    """`wait` lasts until it has ended or needs a human."""
    return await reading.wait_for(request.auth, run_id, query.wait)


@router.get(
    "/runs/{run_id}/transcript",
    operation_id="get_transcript",
    openapi_extra={"responses": {200: {"description": "Markdown", "content": {"text/markdown": {}}}}},
)
def get_transcript(request: AgentRequest, run_id: str) -> HttpResponse:
    return HttpResponse(transcripts.write(request.auth, run_id), "text/markdown; charset=utf-8")


@router.post("/runs/{run_id}/pause", operation_id="pause_run", response=RunOut)
def pause_run(request: AgentRequest, run_id: str) -> RunOut:
    return presenting.run(request.auth, steering.pause(request.auth, run_id))


@router.post("/runs/{run_id}/resume", operation_id="resume_run", response=RunOut)
def resume_run(request: AgentRequest, run_id: str, body: Resumption = AS_IT_WAS) -> RunOut:
    return presenting.run(request.auth, steering.resume(request.auth, run_id, body))


@router.post("/runs/{run_id}/cancel", operation_id="cancel_run", response=RunOut)
def cancel_run(request: AgentRequest, run_id: str) -> RunOut:
    return presenting.run(request.auth, steering.cancel(request.auth, run_id))


@router.post("/runs/{run_id}/approve", operation_id="approve_plan", response=RunOut)
def approve_plan(request: AgentRequest, run_id: str, body: Approval = AS_PLANNED) -> RunOut:
    return presenting.run(request.auth, steering.approve(request.auth, run_id, body))


@router.post("/runs/{run_id}/mode", operation_id="ask_to_change_mode", response=RunOut)
def ask_to_change_mode(request: AgentRequest, run_id: str, body: ModeIn) -> RunOut:
    return presenting.run(request.auth, steering.change_mode(request.auth, run_id, body))


@router.post("/runs/{run_id}/notes", operation_id="send_note", response={201: NoteOut})
def send_note(request: AgentRequest, run_id: str, body: NoteIn) -> NoteOut:
    return notes.present([steering.note(request.auth, run_id, body)])[0]


@router.post("/runs/{run_id}/send-back", operation_id="send_back", response={201: RunOut})
def send_back(request: AgentRequest, run_id: str, body: NoteIn) -> RunOut:
    return presenting.run(request.auth, starting.send_back(request.auth, run_id, body))


@router.post("/runs/{run_id}/waive", operation_id="waive", response=RunOut)
def waive(request: AgentRequest, run_id: str, body: Waiver) -> RunOut:
    return presenting.run(request.auth, verdicts.waive(request.auth, run_id, body))


@router.post("/runs/{run_id}/dismiss", operation_id="dismiss", response=RunOut)
def dismiss(request: AgentRequest, run_id: str) -> RunOut:
    return presenting.run(request.auth, verdicts.dismiss(request.auth, run_id))


@router.post("/runs/{run_id}/checkout", operation_id="record_checkout", response=RunOut)
def record_checkout(request: AgentRequest, run_id: str, body: Checkout) -> RunOut:
    """For a worker: the base that the run builds on, and the branch that holds its change."""
    return presenting.run(request.auth, checkout.record(request.auth, run_id, body))


@router.post("/runs/{run_id}/merge", operation_id="merge_run", response=RunOut)
def merge_run(request: AgentRequest, run_id: str, body: MergeIn = LOCALLY) -> RunOut:
    """A worker carries it out. The run is `running` meanwhile, and ends with `merged` or `merge_error`."""
    return presenting.run(request.auth, merging.request(request.auth, run_id, body))


@router.get("/repositories", operation_id="list_repositories", response=Page[RepositoryOut])
def list_repositories(request: AgentRequest) -> Page[RepositoryOut]:
    """Those that a worker is serving now."""
    return Page[RepositoryOut](items=offers.served(request.auth.hive), next=None)


@router.get("/verdicts/{diff_sha256}", operation_id="get_verdict", response=VerdictOut)
def get_verdict(request: AgentRequest, diff_sha256: Line) -> VerdictOut:
    return verdicts.for_diff(request.auth, diff_sha256)


@router.post("/notes", operation_id="send_note_to_every_run", response={201: Page[NoteOut]})
def send_note_to_every_run(request: AgentRequest, body: NoteIn) -> Page[NoteOut]:
    return Page[NoteOut](items=notes.present(hive_steering.note(request.auth, body)), next=None)


@router.post("/pause", operation_id="pause_hive", response=HiveDetail)
def pause_hive(request: AgentRequest) -> HiveDetail:
    hive_steering.pause(request.auth)
    return hive_detail(request.auth)


@router.post("/resume", operation_id="resume_hive", response=HiveDetail)
def resume_hive(request: AgentRequest) -> HiveDetail:
    hive_steering.resume(request.auth)
    return hive_detail(request.auth)


@router.post("/stop", operation_id="stop_hive", response=HiveDetail)
def stop_hive(request: AgentRequest) -> HiveDetail:
    hive_steering.stop(request.auth)
    return hive_detail(request.auth)


@router.post("/control/restart", operation_id="restart_control_loop", response=HiveDetail)
def restart_control_loop(request: AgentRequest) -> HiveDetail:
    autoscaling.restart(request.auth)
    return hive_detail(request.auth)


@router.get("/standings", operation_id="list_standings", response=Page[ScoreOut])
def list_standings(request: AgentRequest) -> Page[ScoreOut]:
    return Page[ScoreOut](items=list(scores.of_hive(request.auth.hive).values()), next=None)
