"""Recall, briefings, answers and consolidation."""

from ninja import Query, Router

from apps.api.auth import AgentRequest
from apps.api.parameters import Waiting
from apps.hives.database import paging
from apps.hives.database.paging import Page, PageQuery
from apps.hives.events import waiting
from apps.memory.briefings import briefing
from apps.memory.consolidations import consolidation
from apps.memory.entries import presenting
from apps.memory.models import UNFINISHED
from apps.memory.schemas import (
    Briefing,
    BriefingQuery,
    ConsolidationIn,
    ConsolidationOut,
    Question,
    Recalled,
    RecallQuery,
    Reply,
)
from apps.memory.search import asking, recall

router = Router(tags=["Memory"])
FOR_REAL = ConsolidationIn()


@router.get("/recall", operation_id="recall_entries", response=Recalled)
def recall_entries(request: AgentRequest, query: Query[RecallQuery]) -> Recalled:
    return recall.recall(request.auth, query)


@router.get("/briefing", operation_id="get_briefing", response=Briefing)
def get_briefing(request: AgentRequest, query: Query[BriefingQuery]) -> Briefing:
    return briefing.brief(request.auth, query)


@router.post("/ask", operation_id="ask", response=Reply)
def ask(request: AgentRequest, body: Question) -> Reply:
    return asking.ask(request.auth, body.question)


@router.post("/consolidations", operation_id="start_consolidation", response={201: ConsolidationOut})
def start_consolidation(request: AgentRequest, body: ConsolidationIn = FOR_REAL) -> ConsolidationOut:
    return presenting.consolidation(request.auth, consolidation.request(request.auth, dry_run=body.dry_run))


@router.get("/consolidations", operation_id="list_consolidations", response=Page[ConsolidationOut])
def list_consolidations(request: AgentRequest, query: Query[PageQuery]) -> Page[ConsolidationOut]:
    runs, cursor = paging.cut(consolidation.of_hive(request.auth.hive), query, "-number")
    return Page[ConsolidationOut](items=[presenting.consolidation(request.auth, run) for run in runs], next=cursor)


@router.get("/consolidations/{consolidation_id}", operation_id="get_consolidation", response=ConsolidationOut)
async def get_consolidation(request: AgentRequest, consolidation_id: str, query: Query[Waiting]) -> ConsolidationOut:
    def look() -> ConsolidationOut:
        return presenting.consolidation(request.auth, consolidation.find(request.auth, consolidation_id))

    return await waiting.until(request.auth, query.wait, look, lambda run: run.status not in UNFINISHED)


@router.post("/consolidations/{consolidation_id}/undo", operation_id="undo_consolidation", response=ConsolidationOut)
def undo_consolidation(request: AgentRequest, consolidation_id: str) -> ConsolidationOut:
    return presenting.consolidation(request.auth, consolidation.undo(request.auth, consolidation_id))
