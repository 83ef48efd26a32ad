"""Entries, recall, briefings, consolidation, conflicts, secrets and erasing."""

from collections.abc import Callable
from datetime import datetime
from uuid import UUID

from django.http import HttpResponse
from django.utils.cache import patch_cache_control
from ninja import Query, Router, Status
from pydantic import Field

from apps.api.calls import AgentRequest
from apps.api.parameters import NO_REASON, Waiting
from apps.core import paging
from apps.core.fields import Output
from apps.core.paging import Page, PageQuery
from apps.decisions import evidence, proposals
from apps.decisions.schemas import ProposalOut
from apps.erasing import erasures
from apps.erasing.erasures import Erased, ErasureOptions, TextErasure
from apps.hives import long_poll, secrets
from apps.hives.models import Agent, Secret
from apps.memory import consolidations, found_secrets
from apps.memory.briefings import briefing
from apps.memory.entries import lifecycle, pins, read, write
from apps.memory.links import conflicts
from apps.memory.models import UNFINISHED, Entry
from apps.memory.schemas import (
    BatchIn,
    Briefing,
    BriefingQuery,
    ConflictOut,
    ConsolidationIn,
    ConsolidationOut,
    Correction,
    Entries,
    EntryIn,
    EntryOut,
    EntryQuery,
    History,
    HistoryQuery,
    Question,
    Reason,
    Recalled,
    RecallQuery,
    Reply,
    Settlement,
    Wording,
)
from apps.memory.search import answers, recall

router = Router(tags=["Memory"])
Options = Query[ErasureOptions]
NO_OPTIONS = ErasureOptions()
FOR_REAL = ConsolidationIn()


class SecretOut(Output):
    id: UUID
    label: str
    kind: str = Field(description="Such as `Stripe Access Key`.")
    credential: str
    place: str = Field(description="Where it was first found.")
    excerpt: str = Field(description="The words around it, or the file of a diff.")
    created_at: datetime


class Dismissed(Output):
    label: str
    status: str = "dismissed"


@router.post("/entries", operation_id="write_entry", response={201: EntryOut, 200: EntryOut})
def write_entry(request: AgentRequest, body: EntryIn) -> Status[EntryOut]:
    """Answers 200 for a repeat."""
    written = write.write(request.auth, body)
    return Status(201 if written.new else 200, write.present(request.auth, [written])[0])


@router.post("/entries/batch", operation_id="write_batch", response={201: Entries, 200: Entries})
def write_batch(request: AgentRequest, body: BatchIn) -> Status[Entries]:
    """All or nothing. Answers 200 if every entry was a repeat."""
    written = write.write_batch(request.auth, body.entries)
    items = write.present(request.auth, written, batch=True)
    return Status(201 if any(each.new for each in written) else 200, Entries(items=items))


@router.get("/entries", operation_id="list_entries", response=Page[EntryOut])
def list_entries(request: AgentRequest, query: Query[EntryQuery]) -> Page[EntryOut]:
    """Newest first. Live entries, unless `status` asks for others."""
    return read.list_entries(request.auth, query)


@router.get("/entries/{entry_id}", operation_id="get_entry", response=EntryOut)
async def get_entry(request: AgentRequest, entry_id: str, query: Query[Waiting]) -> EntryOut:
    """For a question, `wait` lasts until it is answered or no longer live."""
    return await long_poll.until(
        request.auth, query.wait, lambda: read.get_entry(request.auth, entry_id), lifecycle.is_settled
    )


@router.delete("/entries/{entry_id}", operation_id="erase_entry", response=Erased)
def erase_entry(
    request: AgentRequest, response: HttpResponse, entry_id: str, query: Options, body: ErasureOptions = NO_OPTIONS
) -> Erased:
    """Removes the entry, and its text from whatever quotes it. It cannot be undone."""
    return erasures.erase_entry(request.auth, entry_id, _options(query, body, response))


@router.post("/erase", operation_id="erase_text", response=Erased)
def erase_text(request: AgentRequest, response: HttpResponse, query: Options, body: TextErasure) -> Erased:
    """Replaces a string wherever it stands in this hive. It cannot be undone."""
    return erasures.erase_text(request.auth, body.text, _options(query, body, response))


@router.post("/entries/{entry_id}/erase-secret", operation_id="erase_secret", response=Erased)
def erase_secret(
    request: AgentRequest, response: HttpResponse, entry_id: str, query: Options, body: ErasureOptions = NO_OPTIONS
) -> Erased:
    """Erases the credentials in an entry wherever they stand as such, and keeps the rest of it."""
    return erasures.erase_secrets(request.auth, entry_id, _options(query, body, response))


@router.post("/secrets/{secret_id}/erase", operation_id="erase_found_secret", response=Erased, tags=["Secrets"])
def erase_found_secret(
    request: AgentRequest, response: HttpResponse, secret_id: str, query: Options, body: ErasureOptions = NO_OPTIONS
) -> Erased:
    """Erases a credential that was found outside an entry, wherever it stands as one."""
    return erasures.erase_found(request.auth, secret_id, _options(query, body, response))


@router.get("/secrets/{secret_id}", operation_id="get_secret", response=SecretOut, tags=["Secrets"])
def get_secret(request: AgentRequest, secret_id: str) -> Secret:
    """For a human admin, who needs the value to tell which key to replace."""
    return secrets.find(request.auth, secret_id)


@router.post("/secrets/{secret_id}/dismiss", operation_id="dismiss_secret", response=Dismissed, tags=["Secrets"])
def dismiss_secret(request: AgentRequest, secret_id: str, body: Reason = NO_REASON) -> Dismissed:
    """It is no secret: from now on this value is not masked, and it blocks no diff."""
    return Dismissed(label=secrets.dismiss(request.auth, secret_id, body.reason).label)


def _options(query: ErasureOptions, body: ErasureOptions, response: HttpResponse) -> ErasureOptions:
    """The options may come in the query or in the body, so that no `dry_run` is ever overlooked."""
    options = ErasureOptions(**{name: value or getattr(body, name) for name, value in query})
    if options.dry_run:  # Its excerpts must not become one more copy, in a receipt.
        patch_cache_control(response, no_store=True)
    return options


@router.get("/entries/{entry_id}/history", operation_id="get_history", response=History)
def get_history(request: AgentRequest, entry_id: str, query: Query[HistoryQuery]) -> History:
    """Its versions, its events and who was told it. `next_versions` and `next_events` are their cursors."""
    return read.history(request.auth, entry_id, query)


@router.post("/entries/{entry_id}/answer", operation_id="answer_question", response={201: EntryOut})
def answer_question(request: AgentRequest, entry_id: str, body: Wording) -> EntryOut:
    """Answers a question in memory, with an entry that cites it and is addressed to the asker."""
    return read.present(request.auth, lifecycle.answer(request.auth, entry_id, body.content))


@router.post("/entries/{entry_id}/correct", operation_id="correct_entry", response={201: EntryOut})
def correct_entry(request: AgentRequest, entry_id: str, body: Correction) -> EntryOut:
    """Replaces it for the same audience, and signals those who were told it."""
    return read.present(request.auth, lifecycle.correct(request.auth, entry_id, body.content, body.data))


def _entry_action(verb: str, service: Callable[[Agent, str, str | None], Entry]) -> None:
    @router.post(
        f"/entries/{{entry_id}}/{verb}",
        response=EntryOut,
        operation_id=f"{verb.replace('-', '_')}_entry",
        summary=f"{verb.replace('-', ' ').title()} Entry",
        description=service.__doc__,
    )
    def act(request: AgentRequest, entry_id: str, body: Reason = NO_REASON) -> EntryOut:
        return read.present(request.auth, service(request.auth, entry_id, body.reason))


_entry_action("pin", pins.pin)
_entry_action("unpin", pins.unpin)
_entry_action("confirm", lifecycle.confirm)
_entry_action("dispute", lifecycle.dispute)
_entry_action("retract", lifecycle.retract)
_entry_action("restore", lifecycle.restore)
_entry_action("dismiss-secret", found_secrets.dismiss)


@router.get("/recall", operation_id="recall_entries", response=Recalled)
def recall_entries(request: AgentRequest, query: Query[RecallQuery]) -> Recalled:
    """The live entries that best match `q`, by words and by meaning."""
    return recall.recall(request.auth, query)


@router.get("/briefing", operation_id="get_briefing", response=Briefing)
def get_briefing(request: AgentRequest, query: Query[BriefingQuery]) -> Briefing:
    """What the agent should know now, as `text`."""
    return briefing.brief(request.auth, query)


@router.post("/ask", operation_id="ask", response=Reply)
def ask(request: AgentRequest, body: Question) -> Reply:
    """Answers a question from memory, and cites the entries that it used."""
    return answers.ask(request.auth, body.question)


@router.post("/consolidations", operation_id="start_consolidation", response={201: ConsolidationOut})
def start_consolidation(request: AgentRequest, body: ConsolidationIn = FOR_REAL) -> ConsolidationOut:
    """Summarises stale entries now. `dry_run` previews up to 20 summaries."""
    return read.present_consolidation(request.auth, consolidations.request(request.auth, dry_run=body.dry_run))


@router.get("/consolidations", operation_id="list_consolidations", response=Page[ConsolidationOut])
def list_consolidations(request: AgentRequest, query: Query[PageQuery]) -> Page[ConsolidationOut]:
    """The latest first."""
    runs, cursor = paging.cut(consolidations.of_hive(request.auth.hive), query, "-number")
    return Page[ConsolidationOut](items=[read.present_consolidation(request.auth, run) for run in runs], next=cursor)


@router.get("/consolidations/{consolidation_id}", operation_id="get_consolidation", response=ConsolidationOut)
async def get_consolidation(request: AgentRequest, consolidation_id: str, query: Query[Waiting]) -> ConsolidationOut:
    """`wait` lasts until it has ended."""

    def look() -> ConsolidationOut:
        return read.present_consolidation(request.auth, consolidations.find(request.auth, consolidation_id))

    return await long_poll.until(request.auth, query.wait, look, lambda run: run.status not in UNFINISHED)


@router.post("/consolidations/{consolidation_id}/undo", operation_id="undo_consolidation", response=ConsolidationOut)
def undo_consolidation(request: AgentRequest, consolidation_id: str) -> ConsolidationOut:
    """Withdraws its summaries. Each source becomes active or expired, as its clock says."""
    return read.present_consolidation(request.auth, consolidations.undo(request.auth, consolidation_id))


@router.get("/conflicts", operation_id="list_conflicts", response=Page[ConflictOut])
def list_conflicts(request: AgentRequest, query: Query[PageQuery]) -> Page[ConflictOut]:
    """Pairs of live entries that the hive's model judged unable to both be true. The latest first."""
    return conflicts.listing(request.auth, query)


@router.post("/conflicts/{conflict_id}/keep", operation_id="settle_conflict", response=ConflictOut)
def settle_conflict(request: AgentRequest, conflict_id: str, body: Settlement) -> ConflictOut:
    """An entry that is not kept is retracted."""
    return conflicts.present(request.auth, [conflicts.settle(request.auth, conflict_id, body.keep, body.reason)])[0]


@router.post("/conflicts/{conflict_id}/vote", operation_id="put_conflict_to_vote", response={201: ProposalOut})
def put_conflict_to_vote(request: AgentRequest, conflict_id: str) -> ProposalOut:
    """The workers who see both choose one or both, and a ratified result is carried out."""
    return proposals.get(request.auth, evidence.put_conflict_to_vote(request.auth, conflict_id).id)
