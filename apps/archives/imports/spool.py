"""A list that lives in a temporary file, so that an archive of any size needs little memory."""

from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import Any

from more_itertools import constrained_batches
from pydantic_core import from_json, to_json

IN_MEMORY = 2**18
BATCH_BYTES = 2**20


class Spool:
    def __init__(self) -> None:
        self.file = SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115  (its document closes it)
        self.count = self.size = 0

    def append(self, value: Any) -> None:
        self.size += self.file.write(to_json(value) + b"\n")
        self.count += 1

    def __iter__(self) -> Iterator[Any]:
        self.file.seek(0)
        return map(from_json, self.file)

    def batches(self) -> Iterator[list[Any]]:
        self.file.seek(0)
        for lines in constrained_batches(self.file, BATCH_BYTES, strict=False):
            yield [from_json(line) for line in lines]
