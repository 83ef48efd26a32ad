"""An archive as an HTTP reply, for the REST API and the panel alike."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack
from tempfile import TemporaryFile

from django.http import FileResponse

from apps.archives import checkpoints
from apps.archives.exports import exporting
from apps.archives.schemas import Format
from apps.hives.models import Agent


class Download(FileResponse):
    block_size = 2**18

    async def __aiter__(self) -> AsyncIterator[bytes]:
        """Under ASGI, Django would read the whole file into memory first."""
        for block in self:
            yield block
            await asyncio.sleep(0)


def of_hive(actor: Agent, wanted: Format) -> Download:
    """Written in full before the reply starts, so a failure is an error and a slow reader holds no transaction."""
    with ExitStack() as on_failure:
        file = on_failure.enter_context(TemporaryFile())
        name = exporting.export(actor, wanted, file)
        on_failure.pop_all()
    file.seek(0)
    return Download(file, as_attachment=True, filename=name)


def of_checkpoint(actor: Agent, checkpoint_id: str) -> Download:
    name = f"{actor.hive.slug}-{checkpoint_id}{checkpoints.SUFFIX}"
    return Download(checkpoints.opened(actor, checkpoint_id), as_attachment=True, filename=name)
