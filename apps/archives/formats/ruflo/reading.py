"""Read ruflo's archive: its queen, workers, shared memory and votes."""

from datetime import datetime
from typing import Any

from pydantic import TypeAdapter

from apps.archives.catalogue import RUFLO_HIVE, RUFLO_WORKERS
from apps.archives.formats.ruflo.shapes import (
    QUEEN_PROMPT,
    WORKER_MANIFEST,
    Closed,
    Fate,
    Header,
    Listed,
    Pending,
    State,
    Stored,
)
from apps.archives.formats.ruflo.votes import Votes
from apps.archives.imports.document import Document, checked
from apps.archives.imports.transcribing import AgentRow, Transcript
from apps.hives.agents.roles import ROLES
from apps.hives.fields import Line
from apps.hives.vocabulary import Kind, Rank, Strategy
from apps.memory.entries import encoding

MEMORY = "hiveState.sharedMemory"
KEY, STORED = TypeAdapter(Line), TypeAdapter(Stored)


def transcribe(document: Document, transcript: Transcript) -> None:
    header, state = document.read(Header), document.read(State, "hiveState")
    settings = {
        "topology": state.topology,
        "strategy": state.consensus_strategy or state.config.consensus,
        "queen_type": header.queen_type or (state.queen and state.queen.queen_type),
        "max_agents": state.config.max_agents,
        "created_at": state.created_at,
    }
    transcript.hive |= {name: value for name, value in settings.items() if value is not None}
    founded = state.created_at or header.timestamp
    queen = transcript.agent(state.queen.agent_id if state.queen else "queen", rank=Rank.QUEEN, joined_at=founded)
    strategy = transcript.hive.get("strategy", Strategy.WEIGHTED)
    transcript.serial(
        RUFLO_HIVE.name, queen=queen["id"], queen_alias=queen["name"], consensus=strategy, created_at=founded
    )
    workers = _workers(transcript, header, state, queen, founded)
    _memory(document, transcript, header, queen)
    votes = Votes(transcript, queen, workers)
    for closed in document.rows_as(Closed, "hiveState.consensus.history"):
        votes.add_closed(closed)
    for pending in document.rows_as(Pending, "hiveState.consensus.pending"):
        votes.add_pending(pending)
    votes.warn()


def _workers(
    transcript: Transcript, header: Header, state: State, queen: AgentRow, founded: datetime
) -> dict[str, AgentRow]:
    """Seats with no token, whose ballots the queen may relay, as if she had spawned them here."""
    manifest = {listed.id: listed for listed in header.worker_manifest}
    workers = {}
    for name in dict.fromkeys([*state.workers, *manifest]):
        if transcript.agents.get(name) is queen:
            continue
        fate = state.worker_meta.get(name, Fate())
        listed = manifest.get(name) or manifest.get(fate.retry_of or "") or Listed(id=name)
        left = None if name in state.workers or not state.workers else header.timestamp
        workers[name] = transcript.agent(
            name,
            role=listed.type if listed.type in ROLES else None,
            spawned_by=queen["id"],
            joined_at=listed.manifest.joined_at or founded,
            removed_at=fate.failed_at or left,
        )
        about = {"role": listed.manifest.role, "type": listed.type, **dict(fate)}
        transcript.serial(RUFLO_WORKERS.name, agent=workers[name]["id"], **about)
    return workers


def _memory(document: Document, transcript: Transcript, header: Header, queen: AgentRow) -> None:
    """The prompt and the manifest at the top of the archive win over their copies in its memory."""
    originals = {QUEEN_PROMPT: "queenPrompt", WORKER_MANIFEST: "workerManifest"}
    for key, part in originals.items():
        stored = checked(STORED, {"value": document.value(part), "type": Kind.SYSTEM}, part)
        _entry(transcript, key, stored, queen, header.timestamp, whole=key == QUEEN_PROMPT)
    for given, item in document.members(MEMORY):
        if (key := checked(KEY, given, MEMORY, given)) not in originals:
            _entry(transcript, key, checked(STORED, item, MEMORY, key), queen, header.timestamp)


def _entry(
    transcript: Transcript, key: str, stored: Stored, queen: AgentRow, exported: datetime, *, whole: bool = False
) -> None:
    """ruflo does not record who wrote a value, so the queen signs them all."""
    columns: dict[str, Any] = encoding.as_entry(stored.value) | {"author": queen["id"], "author_name": queen["name"]}
    if whole:
        columns["content"] = stored.value
    if stored.ttl_ms and stored.expires_at:
        columns["ttl_seconds"] = stored.ttl_ms / 1000
    written_at = stored.updated_at or stored.created_at or exported
    transcript.entry(stored.type, written_at=written_at, expires_at=stored.expires_at, key=key, **columns)
