"""A hive as a file: an export, taken while its agents go on working, or a checkpoint that the server keeps."""

import asyncio
import gzip
import os
import re
import secrets
import shutil
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, nullcontext, suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryFile
from typing import IO, Any

from django.db import connection, transaction
from django.http import FileResponse
from django.utils import timezone

from apps.archives import documents, imports
from apps.archives.catalogue import FORMAT, HIVE, TABLES, VERSION
from apps.archives.documents import oversized
from apps.archives.formats import ruflo_export, store
from apps.archives.schemas import Checkpoint, CheckpointIn, Format, Imported, Restoration
from apps.archives.tables import Table
from apps.core import paging, transactions
from apps.core.errors import NotFound, Unavailable
from apps.core.messages import Link, Term
from apps.hives.models import Agent, Hive, Person
from apps.hives.vocabulary import Rank
from hivecenter.home import Home
from hivecenter.limits import MAX_ARCHIVE_BYTES

FILE_NAMES = {
    Format.HIVECENTER: "{slug}.hive.json.gz",
    Format.RUFLO: "{slug}.ruflo.json.gz",
    Format.STORE: "hive-mind.json",
}

STAMP = "%Y%m%d-%H%M%S"
SUFFIX = ".hive.json.gz"
ID = re.compile(r"([0-9]{8}-[0-9]{6})-[a-z0-9_-]{1,80}")


class Download(FileResponse):
    block_size = 2**18

    async def __aiter__(self) -> AsyncIterator[bytes]:
        """Under ASGI, Django would read the whole file into memory first."""
        for block in self:
            yield block
            await asyncio.sleep(0)


def require_human_admin(actor: Agent, action: str) -> None:
    """An archive holds sealed ballots and every agent's prompts, which no agent may read."""
    actor.require(Rank.ADMIN, action, human=True)


def download(actor: Agent, wanted: Format) -> Download:
    """The file is written before the reply starts, so a failure is an error and a slow reader holds no transaction."""
    require_human_admin(actor, "export the hive")
    with ExitStack() as on_failure:
        file = on_failure.enter_context(TemporaryFile())
        write(actor.hive_id, wanted, file)
        on_failure.pop_all()
    file.seek(0)
    return Download(file, as_attachment=True, filename=FILE_NAMES[wanted].format(slug=actor.hive.slug))


def write(hive_id: int, wanted: Format, file: IO[bytes]) -> None:
    contents = {Format.HIVECENTER: _everything, Format.RUFLO: ruflo_export.contents, Format.STORE: store.contents}
    transactions.before_slow_work("An export")
    plain = wanted == Format.STORE
    with transaction.atomic(), nullcontext(file) if plain else gzip.GzipFile("", "wb", 6, file) as target:
        # Every query sees the same moment, and none takes a lock.
        connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        size = 0
        for piece in documents.pieces(contents[wanted](Hive.objects.get(id=hive_id))):
            if (size := size + target.write(piece)) >= MAX_ARCHIVE_BYTES:
                raise oversized(
                    f"The hive is too large: its archive would pass {MAX_ARCHIVE_BYTES >> 20} MiB unpacked, and so "
                    "could not be imported. Back up the database instead."
                )
        target.write(b"\n")


def _everything(hive: Hive) -> documents.Members:
    return documents.members(
        format=FORMAT,
        version=VERSION,
        exported_at=timezone.now(),
        hive=list(_rows(HIVE, hive)).pop(),
        **{table.name: _rows(table, hive) for table in TABLES},
    )


def _rows(table: Table, hive: Hive) -> Iterator[dict[str, Any]]:
    names = [column.name for column in table.columns]
    for values in table.values(hive).iterator(documents.ROWS_AT_ONCE):
        yield dict(zip(names, values, strict=True))


# Archives that the server keeps in its home folder. The files are the only record, so they outlive the database.


def create_checkpoint(actor: Agent, spec: CheckpointIn) -> Checkpoint:
    actor.require(Rank.QUEEN, "save a checkpoint")
    folder = _folder(actor.hive)
    path = folder / f"{timezone.now():{STAMP}}-{spec.name or secrets.token_hex(3)}{SUFFIX}"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=folder, prefix=".unfinished-") as file:
            write(actor.hive_id, Format.HIVECENTER, file)
            file.flush()
            os.fsync(file.fileno())
            if path.exists():
                path = path.with_name(path.name.replace(SUFFIX, f"-{secrets.token_hex(3)}{SUFFIX}"))
            path.hardlink_to(file.name)
    except OSError as error:
        raise Unavailable(
            "checkpoint_failed", f"The server cannot write to its checkpoints folder: {error.strerror}."
        ) from error
    return _described(path)


def checkpoints_of(reader: Agent) -> list[Checkpoint]:
    """Newest first."""
    reader.require(Rank.QUEEN, "list the checkpoints")
    found = []
    for path in _folder(reader.hive).glob(f"*{SUFFIX}"):
        with suppress(ValueError, FileNotFoundError):  # It is somebody else's file, or was just removed.
            found.append((_described(path), path.stat().st_mtime_ns))
    return [checkpoint for checkpoint, _ in sorted(found, key=lambda each: (each[0].created_at, each[1]), reverse=True)]


def list_checkpoints(reader: Agent, query: paging.PageQuery) -> paging.Page[Checkpoint]:
    """A cursor counts from the oldest, so that a new checkpoint moves no page."""
    checkpoints = checkpoints_of(reader)
    left = min(len(checkpoints), paging.position(query.cursor)) if query.cursor else len(checkpoints)
    items = checkpoints[len(checkpoints) - left :][: query.limit]
    return paging.Page[Checkpoint](items=items, next=str(left - query.limit) if left > query.limit else None)


def download_checkpoint(actor: Agent, checkpoint_id: str) -> Download:
    name = f"{actor.hive.slug}-{checkpoint_id}{SUFFIX}"
    return Download(_opened(actor, checkpoint_id), as_attachment=True, filename=name)


def restore_checkpoint(actor: Agent, checkpoint_id: str, spec: Restoration) -> Imported:
    """It makes a new hive, so that nothing written since is lost. People keep the ranks that they have now."""
    members = actor.hive.agents.present().exclude(person=None)
    with _opened(actor, checkpoint_id) as file, transaction.atomic():
        imported = imports.import_for(actor.person or actor, file, spec.slug, Person.objects.filter(agents__in=members))
        for member in members:
            Agent.objects.filter(hive__slug=imported.slug, person=member.person_id).update(rank=member.rank)
    return imported


def remove_checkpoint(actor: Agent, checkpoint_id: str) -> Checkpoint:
    require_human_admin(actor, "remove a checkpoint")
    path = _find(actor, checkpoint_id)
    checkpoint = _described(path)
    path.unlink(missing_ok=True)
    return checkpoint


def remove_checkpoints(hive: Hive) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(_folder(hive))


def _opened(actor: Agent, checkpoint_id: str) -> IO[bytes]:
    require_human_admin(actor, "read a checkpoint")
    return _find(actor, checkpoint_id).open("rb")


def _folder(hive: Hive) -> Path:
    return Home.locate().path / "checkpoints" / hive.slug


def _find(actor: Agent, checkpoint_id: str) -> Path:
    for checkpoint in checkpoints_of(actor):
        if checkpoint.id == checkpoint_id.strip().lower():
            return _folder(actor.hive) / f"{checkpoint.id}{SUFFIX}"
    raise NotFound(
        "checkpoint_not_found",
        f"This hive has no checkpoint {checkpoint_id[:60]!r}. ",
        Term("GET checkpoints lists them."),
        Link("See the checkpoints", "settings/archives/"),
    )


def _described(path: Path) -> Checkpoint:
    if not (match := ID.fullmatch(path.name.removesuffix(SUFFIX))):
        raise ValueError(f"{path.name} is no checkpoint")
    created_at = datetime.strptime(match[1], STAMP).replace(tzinfo=UTC)
    return Checkpoint(id=match[0], created_at=created_at, bytes=path.stat().st_size)
