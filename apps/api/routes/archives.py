"""Export, import and checkpoints."""

from typing import Any

from django.http import FileResponse
from ninja import Query, Router

from apps.api import parameters
from apps.api.calls import AgentRequest, CallerRequest
from apps.archives import exports, imports
from apps.archives.schemas import Checkpoint, CheckpointIn, ExportQuery, Imported, ImportQuery, Restoration
from apps.core.paging import Page, PageQuery

router = Router(tags=["Archives"])
in_hive = Router(tags=["Archives"])
router.add_router("/hives/{slug:slug}", in_hive)

UNNAMED = CheckpointIn()
FILE: dict[str, Any] = {
    "description": "An archive",
    "content": {
        "application/gzip": {"schema": {"type": "string", "format": "binary"}},
        "application/json": {"schema": {"type": "object"}},
    },
}
RETURNS_FILE = {"responses": {200: FILE}}


@router.post(
    "/imports",
    operation_id="import_hive",
    response={201: Imported},
    openapi_extra={"requestBody": FILE | {"required": True}},
)
def import_hive(request: CallerRequest, query: Query[ImportQuery]) -> Imported:
    """Makes a new, paused hive from the archive that is the request's body."""
    return imports.import_file(request.auth, parameters.body_file(request), query)


@in_hive.get("/export", operation_id="export_hive", openapi_extra=RETURNS_FILE)
def export_hive(request: AgentRequest, query: Query[ExportQuery]) -> FileResponse:
    """The hive at one moment, as an archive. It takes no lock."""
    return exports.download(request.auth, query.format)


@in_hive.post("/checkpoints", operation_id="create_checkpoint", response={201: Checkpoint})
def create_checkpoint(request: AgentRequest, body: CheckpointIn = UNNAMED) -> Checkpoint:
    """Saves an archive in the server's home folder."""
    return exports.create_checkpoint(request.auth, body)


@in_hive.get("/checkpoints", operation_id="list_checkpoints", response=Page[Checkpoint])
def list_checkpoints(request: AgentRequest, query: Query[PageQuery]) -> Page[Checkpoint]:
    """The hive's saved archives."""
    return exports.list_checkpoints(request.auth, query)


@in_hive.delete("/checkpoints/{checkpoint_id}", operation_id="remove_checkpoint", response=Checkpoint)
def remove_checkpoint(request: AgentRequest, checkpoint_id: str) -> Checkpoint:
    """Deletes its file."""
    return exports.remove_checkpoint(request.auth, checkpoint_id)


@in_hive.get("/checkpoints/{checkpoint_id}/archive", operation_id="download_checkpoint", openapi_extra=RETURNS_FILE)
def download_checkpoint(request: AgentRequest, checkpoint_id: str) -> FileResponse:
    """Its file."""
    return exports.download_checkpoint(request.auth, checkpoint_id)


@in_hive.post("/checkpoints/{checkpoint_id}/restore", operation_id="restore_checkpoint", response={201: Imported})
def restore_checkpoint(request: AgentRequest, checkpoint_id: str, body: Restoration) -> Imported:
    """Imports it as a new hive."""
    return exports.restore_checkpoint(request.auth, checkpoint_id, body)
