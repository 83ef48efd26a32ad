"""Start a coding agent or a check under a keeper."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT
from tempfile import TemporaryFile
from typing import IO

KEEPER = Path(__file__).with_name("keeper.py")
TICK_SECONDS = 0.5
LEAST_PATIENCE = 3
TAIL_BYTES = 400
CHUNK_BYTES = 2**16


@dataclass(frozen=True)
class Child:
    process: asyncio.subprocess.Process
    errors: IO[bytes]

    def last_words(self) -> str:
        descriptor = self.errors.fileno()
        tail = os.pread(descriptor, TAIL_BYTES, max(0, os.fstat(descriptor).st_size - TAIL_BYTES))
        words = tail.decode(errors="replace").split()
        # A word that was cut may be the end of a credential, which would no longer be recognised.
        return " ".join(words[1:] if len(tail) == TAIL_BYTES else words)


@asynccontextmanager
async def kept(
    command: Sequence[str],
    folder: Path,
    env: Mapping[str, str],
    patience: float,
    *,
    talks: bool,
    handed: Sequence[int] = (),
) -> AsyncIterator[Child]:
    """The command and all that it started end with the block, or if this process dies or freezes for `patience`.

    A command that `talks` has a pipe each way. Any other has no input, and its errors go with its output. It
    inherits the file descriptors in `handed`.
    """
    lifeline, our_end = os.pipe()
    with TemporaryFile() as errors, open(our_end, "wb", buffering=0) as ticks:  # noqa: PTH123
        # These flags keep the repository's own modules off the keeper's path.
        keeper = [sys.executable, "-P", "-E", str(KEEPER), str(lifeline), str(max(patience, LEAST_PATIENCE))]
        try:
            process = await asyncio.create_subprocess_exec(
                *keeper,
                *command,
                stdin=PIPE if talks else DEVNULL,
                stdout=PIPE,
                stderr=errors if talks else STDOUT,
                cwd=folder,
                env=env,
                pass_fds=[lifeline, *handed],
                start_new_session=True,
            )
        finally:
            os.close(lifeline)
        ticking = asyncio.create_task(_tick(ticks))
        try:
            yield Child(process, errors)
        finally:
            ticking.cancel()
            ticks.close()
            if process.stdin:
                process.stdin.close()
            while process.stdout and await process.stdout.read(CHUNK_BYTES):
                pass
            await process.wait()


async def _tick(pipe: IO[bytes]) -> None:
    with suppress(BrokenPipeError):
        while True:
            pipe.write(b".")
            await asyncio.sleep(TICK_SECONDS)
