"""The report, the inbox, the track record, and the results of `hivecenter eval run`."""

from ninja import Query, Router

from apps.api.calls import AgentRequest, CallerRequest
from apps.backlog import merge_order
from apps.backlog.merge_order import OrderQuery, Turn
from apps.core.paging import Page, PageQuery
from apps.evals import results
from apps.evals.schemas import Comparisons, EvaluationOut, OutcomeQuery, QuestionOutcome
from apps.inbox.kinds import inbox
from apps.inbox.needs import InboxOut, InboxQuery
from apps.reports import reports, track_records
from apps.reports.schemas import ReportOut, ReportQuery, Reports, TrackRecords

router = Router(tags=["Reports"])
# Outside any one hive.
server_router = Router(tags=["Reports"])

evaluation_router = Router(tags=["Evaluations"])


@router.get("/report", operation_id="get_report", response=ReportOut)
def get_report(request: AgentRequest, query: Query[ReportQuery]) -> ReportOut:
    """What happened in a period, what it cost, and what needs the caller."""
    return reports.of_hive(request.auth, query)


@server_router.get("/report", operation_id="get_reports", response=Reports)
def get_reports(request: CallerRequest, query: Query[ReportQuery]) -> Reports:
    """The report of each of the caller's hives that is not archived."""
    return reports.of_all_hives(request.auth, query)


@router.get("/inbox", operation_id="get_inbox", response=InboxOut)
def get_inbox(request: AgentRequest, query: Query[InboxQuery]) -> InboxOut:
    """What the panel's "Needs you" holds for the caller."""
    return inbox(request.auth, query.limit)


@router.get("/merge-order", operation_id="get_merge_order", response=Page[Turn])
def get_merge_order(request: AgentRequest, query: Query[OrderQuery]) -> dict[str, object]:
    """The order in which to merge these runs, so that none comes before one that it needs."""
    return {"items": merge_order.in_order(request.auth, query.run), "next": None}


@router.get("/track-record", operation_id="get_track_record", response=TrackRecords)
def get_track_record(request: AgentRequest) -> TrackRecords:
    """For all time. The report has the same for its period."""
    return track_records.of_hive(request.auth.hive)


@evaluation_router.get("/evaluations", operation_id="list_evaluations", response=Page[EvaluationOut])
def list_evaluations(request: CallerRequest, query: Query[PageQuery]) -> Page[EvaluationOut]:
    """The results of `hivecenter eval run`, the latest first."""
    return results.page(query)


@evaluation_router.get("/evaluations/comparisons", operation_id="compare_evaluations", response=Comparisons)
def compare_evaluations(request: CallerRequest) -> Comparisons:
    """What `hivecenter eval compare --json` prints."""
    return Comparisons(items=results.comparisons())


@evaluation_router.get("/evaluations/{evaluation_id}", operation_id="get_evaluation", response=EvaluationOut)
def get_evaluation(request: CallerRequest, evaluation_id: str) -> EvaluationOut:
    """Its `scores.json`."""
    return results.by_label(evaluation_id)


@evaluation_router.get(
    "/evaluations/{evaluation_id}/questions", operation_id="list_evaluation_questions", response=Page[QuestionOutcome]
)
def list_evaluation_questions(
    request: CallerRequest, evaluation_id: str, query: Query[OutcomeQuery]
) -> Page[QuestionOutcome]:
    """Each question with its results and grades, the lowest score first."""
    return results.outcomes(evaluation_id, query)


@evaluation_router.delete("/evaluations/{evaluation_id}", operation_id="delete_evaluation", response=EvaluationOut)
def delete_evaluation(request: CallerRequest, evaluation_id: str) -> EvaluationOut:
    """Removes it from the server."""
    return results.delete(request.auth, evaluation_id)
