"""Start, follow and steer runs, question councils, and take steps."""

from django.http import HttpResponse
from ninja import Query, Router, Status
from pydantic import Field

from apps.api.calls import AgentRequest
from apps.api.parameters import Waiting
from apps.backlog import built_on
from apps.backlog.built_on import Dependent, RevertOut
from apps.core.fields import Line
from apps.core.paging import Page
from apps.hives import receipts
from apps.memory.entries.read import hive_detail
from apps.memory.schemas import HiveDetail
from apps.runs import board, control, launch, notes, runs, transcripts
from apps.runs.councils import live_words, questions, scripted
from apps.runs.councils.questions import FollowUpIn, LiveWords, QuestionIn
from apps.runs.options import RunIn
from apps.runs.repositories import delivery, merges, offers, pull_requests
from apps.runs.repositories.schemas import (
    BaseReport,
    Checkout,
    FollowedOut,
    InRepository,
    MergeIn,
    Offer,
    OnBase,
    PullRequestReport,
    RepositoryOut,
    RunLabels,
    SettledRun,
)
from apps.runs.review import verdicts
from apps.runs.schemas import (
    Approval,
    Completion,
    Failure,
    Heartbeat,
    HeartbeatReply,
    ModeIn,
    NoteIn,
    NoteOut,
    QuestionReport,
    Release,
    Resumption,
    RunBrief,
    RunOut,
    RunQuery,
    ScoreOut,
    StepAnswer,
    StepDetail,
    StepOut,
    StepQuestionOut,
    VerdictOut,
    Waiver,
)
from apps.runs.steps import claims
from apps.runs.steps.questions import answer
from apps.runs.team import autoscaler, scores

router = Router(tags=["Runs"])
AS_IT_WAS, AS_PLANNED, LOCALLY = Resumption(), Approval(), MergeIn()

council_router = Router(tags=["Councils"])

step_router = Router(tags=["Steps"])


@router.post("/runs", operation_id="start_run", response={201: RunOut})
def start_run(request: AgentRequest, body: RunIn) -> RunOut:
    """Starts a run or a council. A field that does not apply to its flow is refused, or named in `warnings`."""
    return runs.present(request.auth, launch.start(request.auth, body))


@router.get("/runs", operation_id="list_runs", response=Page[RunBrief])
def list_runs(request: AgentRequest, query: Query[RunQuery]) -> Page[RunBrief]:
    """The latest first."""
    return runs.listing(request.auth, query)


@router.get("/runs/{run_id}", operation_id="get_run", response=RunOut)
async def get_run(request: AgentRequest, run_id: str, query: Query[Waiting]) -> RunOut:
    """`wait` lasts until it has ended or needs a human."""
    return await runs.wait_for(request.auth, run_id, query.wait)


@router.get(
    "/runs/{run_id}/transcript",
    operation_id="get_transcript",
    openapi_extra={"responses": {200: {"description": "Markdown", "content": {"text/markdown": {}}}}},
)
def get_transcript(request: AgentRequest, run_id: str) -> HttpResponse:
    """What was said and decided, in Markdown."""
    return HttpResponse(transcripts.write(request.auth, run_id), "text/markdown; charset=utf-8")


@router.post("/runs/{run_id}/pause", operation_id="pause_run", response=RunOut)
def pause_run(request: AgentRequest, run_id: str) -> RunOut:
    """No step is claimed meanwhile. Those in progress may finish."""
    return runs.present(request.auth, control.pause(request.auth, run_id))


@router.post("/runs/{run_id}/resume", operation_id="resume_run", response=RunOut)
def resume_run(request: AgentRequest, run_id: str, body: Resumption = AS_IT_WAS) -> RunOut:
    """Takes a higher budget. Resuming a run that waits on its plan approves the plan."""
    return runs.present(request.auth, control.resume(request.auth, run_id, body))


@router.post("/runs/{run_id}/cancel", operation_id="cancel_run", response=RunOut)
def cancel_run(request: AgentRequest, run_id: str) -> RunOut:
    """Ends its model calls, refuses later reports, and cancels its open votes and requests."""
    return runs.present(request.auth, control.cancel(request.auth, run_id))


@router.post("/runs/{run_id}/approve", operation_id="approve_plan", response=RunOut)
def approve_plan(request: AgentRequest, run_id: str, body: Approval = AS_PLANNED) -> RunOut:
    """Approves the plan, or replaces it with `subtasks`."""
    return runs.present(request.auth, control.approve(request.auth, run_id, body))


@router.post("/runs/{run_id}/mode", operation_id="ask_to_change_mode", response=RunOut)
def ask_to_change_mode(request: AgentRequest, run_id: str, body: ModeIn) -> RunOut:
    """Under an adaptive queen, a majority of the run's agents then decides on the other mode."""
    return runs.present(request.auth, control.change_mode(request.auth, run_id, body))


@router.post("/runs/{run_id}/notes", operation_id="send_note", response={201: NoteOut})
def send_note(request: AgentRequest, run_id: str, body: NoteIn) -> NoteOut:
    """Steers the run's agents, or those in `to`. A note comes in a prompt or with a heartbeat's reply."""
    return notes.present([control.add_note(request.auth, run_id, body)])[0]


@router.post("/runs/{run_id}/recheck", operation_id="recheck_run", response={201: RunOut})
def recheck_run(request: AgentRequest, run_id: str) -> RunOut:
    """Starts a linked run that judges the same change on today's base, with no writer unless it then fails."""
    return runs.present(request.auth, launch.recheck(request.auth, run_id))


@router.post("/runs/{run_id}/send-back", operation_id="send_back", response={201: RunOut})
def send_back(request: AgentRequest, run_id: str, body: NoteIn) -> RunOut:
    """Starts a linked run that carries on the change, or else is told what this one did."""
    return runs.present(request.auth, launch.send_back(request.auth, run_id, body))


@router.post("/runs/{run_id}/waive", operation_id="waive", response=RunOut)
def waive(request: AgentRequest, run_id: str, body: Waiver) -> RunOut:
    """Lifts every block, or the one named. The blocked verdict stays in `earlier_verdicts`."""
    return runs.present(request.auth, verdicts.waive(request.auth, run_id, body))


@router.post("/runs/{run_id}/dismiss", operation_id="dismiss", response=RunOut)
def dismiss(request: AgentRequest, run_id: str) -> RunOut:
    """Takes a run out of the inbox, and changes no verdict."""
    return runs.present(request.auth, verdicts.dismiss(request.auth, run_id))


@router.post("/runs/{run_id}/checkout", operation_id="record_checkout", response=RunOut)
def record_checkout(request: AgentRequest, run_id: str, body: Checkout) -> RunOut:
    """For a worker: the base that the run builds on, and the branch that holds its change."""
    return runs.present(request.auth, offers.record_checkout(request.auth, run_id, body))


@router.post("/runs/{run_id}/merge", operation_id="merge_run", response=RunOut)
def merge_run(request: AgentRequest, run_id: str, body: MergeIn = LOCALLY) -> RunOut:
    """A worker carries it out. The run is `running` meanwhile, and ends with `merged` or `merge_error`."""
    return runs.present(request.auth, merges.request(request.auth, run_id, body))


@router.post("/runs/{run_id}/revert", operation_id="revert_run", response=RevertOut)
def revert_run(request: AgentRequest, run_id: str) -> RevertOut:
    """A worker undoes the merge with a checked commit. The run ends with `reverted` or `merge_error`."""
    run = merges.revert(request.auth, run_id)
    return RevertOut(**dict(runs.present(request.auth, run)), built_on=built_on.of(request.auth.hive, run))


@router.get("/runs/{run_id}/built-on", operation_id="list_built_on", response=Page[Dependent])
def list_built_on(request: AgentRequest, run_id: str) -> Page[Dependent]:
    """What a revert may break: the items that come after the run's, and later merges that touch its files."""
    return Page[Dependent](items=built_on.of(request.auth.hive, board.find_run(request.auth, run_id)), next=None)


@router.get("/settled-runs", operation_id="list_settled_runs", response=Page[SettledRun])
def list_settled_runs(request: AgentRequest, query: Query[RunLabels]) -> Page[SettledRun]:
    """For a worker: those of these runs whose branch is no longer needed."""
    found = delivery.settled(request.auth.hive, query.runs.split(","))
    return Page[SettledRun](items=[SettledRun.model_validate(run) for run in found], next=None)


@router.get("/pull-requests", operation_id="list_pull_requests", response=Page[FollowedOut])
def list_pull_requests(request: AgentRequest, query: Query[InRepository]) -> Page[FollowedOut]:
    """Those that workers follow: the open ones, and those closed in the last three days."""
    return Page[FollowedOut](items=pull_requests.followed(request.auth.hive, query.repository), next=None)


@router.get("/pull-requests/merges", operation_id="list_pull_request_merges", response=Page[str])
def list_pull_request_merges(request: AgentRequest, query: Query[OnBase]) -> Page[str]:
    """The latest commits that pull requests put on a base. A new run starts from a commit that holds them."""
    return Page[str](items=pull_requests.latest_merges(request.auth.hive, query.repository, query.base), next=None)


@router.post("/runs/{run_id}/pull-request", operation_id="report_pull_request", response={204: None})
def report_pull_request(request: AgentRequest, run_id: str, body: PullRequestReport) -> Status[None]:
    """A worker says how the run's pull request stands. New feedback starts a fix round, and its end moves the item."""
    pull_requests.report(request.auth, run_id, body)
    return Status(204, None)


@router.post("/base-checks", operation_id="report_base_checks", response={204: None})
def report_base_checks(request: AgentRequest, body: BaseReport) -> Status[None]:
    """While the checks fail on a repository's base, its items wait and the inbox says so."""
    offers.report_base(request.auth, body)
    return Status(204, None)


@router.get("/repositories", operation_id="list_repositories", response=Page[RepositoryOut])
def list_repositories(request: AgentRequest) -> Page[RepositoryOut]:
    """Those that a worker is serving now."""
    return Page[RepositoryOut](items=offers.served(request.auth.hive), next=None)


@router.get("/verdicts/{diff_sha256}", operation_id="get_verdict", response=VerdictOut)
def get_verdict(request: AgentRequest, diff_sha256: Line) -> VerdictOut:
    """The verdict on the diff that has this SHA-256."""
    return verdicts.for_diff(request.auth, diff_sha256)


@router.post("/notes", operation_id="send_note_to_every_run", response={201: Page[NoteOut]})
def send_note_to_every_run(request: AgentRequest, body: NoteIn) -> Page[NoteOut]:
    """Steers every run that is under way."""
    return Page[NoteOut](items=notes.present(control.note_to_hive(request.auth, body)), next=None)


@router.post("/pause", operation_id="pause_hive", response=HiveDetail)
def pause_hive(request: AgentRequest) -> HiveDetail:
    """No model is called and no step is claimed. Memory and votes go on."""
    control.pause_hive(request.auth)
    return hive_detail(request.auth)


@router.post("/resume", operation_id="resume_hive", response=HiveDetail)
def resume_hive(request: AgentRequest) -> HiveDetail:
    """Ends the pause."""
    control.resume_hive(request.auth)
    return hive_detail(request.auth)


@router.post("/stop", operation_id="stop_hive", response=HiveDetail)
def stop_hive(request: AgentRequest) -> HiveDetail:
    """Cancels every run and open proposal, and leaves the hive paused."""
    control.stop_hive(request.auth)
    return hive_detail(request.auth)


@router.post("/control/restart", operation_id="restart_control_loop", response=HiveDetail)
def restart_control_loop(request: AgentRequest) -> HiveDetail:
    """For a control loop that has halted."""
    autoscaler.restart(request.auth)
    return hive_detail(request.auth)


@router.get("/standings", operation_id="list_standings", response=Page[ScoreOut])
def list_standings(request: AgentRequest) -> Page[ScoreOut]:
    """Every agent's score, attempts and cost."""
    return Page[ScoreOut](items=list(scores.of_hive(request.auth.hive).values()), next=None)


@council_router.post("/runs/{run_id}/ask", operation_id="ask_council", response=RunOut)
def ask_council(request: AgentRequest, run_id: str, body: QuestionIn) -> RunOut:
    """For a human queen, while the council waits. It is `running` until the seats have answered."""
    return runs.present(request.auth, questions.ask(request.auth, run_id, body))


@council_router.post("/runs/{run_id}/follow-up", operation_id="follow_up", response={201: RunOut})
def follow_up(request: AgentRequest, run_id: str, body: FollowUpIn) -> RunOut:
    """Starts a linked council that knows this one's debate."""
    return runs.present(request.auth, questions.follow_up(request.auth, run_id, body))


@council_router.get("/runs/{run_id}/words", operation_id="get_live_words", response=LiveWords)
def get_live_words(request: AgentRequest, run_id: str) -> LiveWords:
    """For humans only, because what a seat is writing may be sealed."""
    return LiveWords(words=live_words.of_run(request.auth, run_id))


@council_router.post("/demo/take-over", operation_id="take_over_demo", response={204: None})
def take_over_demo(request: AgentRequest) -> Status[None]:
    """`hivecenter demo` ends with this. The server then plays the hive's scripted agents."""
    scripted.take_over(request.auth)
    return Status(204, None)


class Claim(Waiting, Offer):
    rested: bool = Field(False, description="Ends the agent's rest, as when its program was started afresh.")


AT_ONCE = Claim()


@step_router.post("/steps/claim", operation_id="claim_step", response={200: StepDetail, 204: None})
async def claim_step(request: AgentRequest, body: Claim = AT_ONCE) -> Status[StepDetail | None]:
    """Answers 204 if there is nothing to do. Under an Idempotency-Key, a repeat gets the same step while it is held."""
    key = request.headers.get("Idempotency-Key")
    key = None if key is None else receipts.checked(key)
    step = await claims.wait_for_step(request.auth, body.wait, key, body, rested=body.rested)
    return Status(200 if step else 204, step)


@step_router.get("/steps/{step_id}", operation_id="get_step", response=StepDetail)
def get_step(request: AgentRequest, step_id: str) -> StepDetail:
    """Until its run ends, only humans and its own agent get its input and output."""
    return runs.step_detail(request.auth, board.find_step(request.auth, step_id))


@step_router.post("/steps/{step_id}/heartbeat", operation_id="heartbeat", response=HeartbeatReply)
def heartbeat(request: AgentRequest, step_id: str, body: Heartbeat) -> HeartbeatReply:
    """Renews the lease. The reply has new steering `notes`, and `paused`."""
    return claims.heartbeat(request.auth, step_id, body)


@step_router.post("/steps/{step_id}/complete", operation_id="complete_step", response=StepOut)
def complete_step(request: AgentRequest, step_id: str, body: Completion) -> StepOut:
    """An output that does not fit gets 422. The lease goes on, so it can be corrected."""
    return runs.present_step(claims.complete(request.auth, step_id, body.attempt, body.output, body.used))


@step_router.post("/steps/{step_id}/ask", operation_id="ask_human", response=StepOut)
def ask_human(request: AgentRequest, step_id: str, body: QuestionReport) -> StepOut:
    """Parks the step until a human answers. It is then offered again, at no cost in attempts."""
    return runs.present_step(claims.ask(request.auth, step_id, body.attempt, body, body.used))


@step_router.post("/questions/{question_id}/answer", operation_id="answer_step", response=StepQuestionOut)
def answer_step(request: AgentRequest, question_id: str, body: StepAnswer) -> StepQuestionOut:
    """The step is offered again with the answer, first to the agent that asked."""
    return StepQuestionOut.model_validate(answer(request.auth, question_id, body.content))


@step_router.post("/steps/{step_id}/fail", operation_id="fail_step", response=StepOut)
def fail_step(request: AgentRequest, step_id: str, body: Failure) -> StepOut:
    """This attempt has failed."""
    return runs.present_step(claims.fail(request.auth, step_id, body.attempt, body.error, body.used))


@step_router.post("/steps/{step_id}/release", operation_id="release_step", response=StepOut)
def release_step(request: AgentRequest, step_id: str, body: Release) -> StepOut:
    """Hands the step back at no cost in attempts."""
    return runs.present_step(claims.release(request.auth, step_id, body))
