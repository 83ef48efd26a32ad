"""An archive as a JSON document: written and read a piece at a time, so that any size needs little memory."""

import gzip
import io
import json
import math
import re
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from tempfile import SpooledTemporaryFile
from typing import IO, Any, Self, TypeVar

import ijson
from more_itertools import constrained_batches
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from apps.core import errors
from apps.core.errors import BadInput, Refusal, TooLarge
from apps.core.fields import MAX_JSON_DEPTH
from apps.core.messages import Message, Term
from hivecenter.limits import MAX_ARCHIVE_BYTES

IN_MEMORY = 2**18
BATCH_BYTES = 2**20

MAX_PARTS = 200
MAX_ROWS = 5_000_000
# For a part that is read whole, such as the hive's settings.
MAX_VALUE_BYTES = 8 * 2**20

Shape = TypeVar("Shape")
Model = TypeVar("Model", bound=BaseModel)

# Few rows are fetched at a time, because one may hold megabytes.
ROWS_AT_ONCE = 50

GZIP_MAGIC = b"\x1f\x8b"
CHUNK = 2**20
# The largest rows that a hive can hold are a step with eight diffs in its input and again in its prompt,
# and an entry whose data is 1 MiB of digits and commas.
MAX_ROW_CHARACTERS = 64 * 2**20
MAX_ROW_VALUES = 2**20
# A row, and the server's own wrapping of an agent's value, add a few levels.
MAX_ROW_DEPTH = MAX_JSON_DEPTH + 4
# Python reads no longer integer, and ijson's C parser crashes the process on one.
MAX_DIGITS = sys.int_info.default_max_str_digits
DIGIT_TOO_MANY = re.compile(rf"(?<![0-9])([0-9]{{{MAX_DIGITS}}})([0-9])")
# In ruflo's shape: objects whose members are parts of their own, and the one whose members are rows.
NESTED = ("hiveState", "hiveState.consensus")
KEYED = ("hiveState.sharedMemory",)


class Spool:
    """A list that lives in a temporary file, so that an archive of any size needs little memory."""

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


def invalid(detail: str) -> Refusal:
    return BadInput("invalid_archive", detail)


def oversized(detail: str) -> Refusal:
    return TooLarge("archive_too_large", detail)


def checked(shape: TypeAdapter[Shape], value: Any, *place: str | int) -> Shape:
    try:
        return shape.validate_python(value)
    except ValidationError as error:
        faults = [fault | {"loc": (*place, *fault["loc"])} for fault in error.errors(include_input=False)[:5]]
        raise invalid(errors.from_validation(faults).message) from None


class Document:
    def __init__(self) -> None:
        self.parts: dict[str, Spool] = {}
        # Of the parts that are kept a row at a time: `list`, or `dict` for one whose rows are names with values.
        self.collections: dict[str, type] = {}
        self.row_count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for spool in self.parts.values():
            spool.file.close()

    def __contains__(self, path: str) -> bool:
        return path in self.parts

    def put(self, path: str, value: Any) -> None:
        self._new(path).append(value)

    def begin(self, path: str, collection: type) -> None:
        self._new(path)
        self.collections[path] = collection

    def add(self, path: str, row: Any) -> None:
        if path not in self.parts:
            self.begin(path, list)
        self.row_count += 1
        if self.row_count > MAX_ROWS:
            raise oversized(f"The archive is too large: it has more than {MAX_ROWS:,} rows.")
        self.parts[path].append(row)

    def _new(self, path: str) -> Spool:
        if path in self.parts:
            raise invalid(f"{path[:60]}: stands twice in the archive. Keep one.")
        if len(self.parts) == MAX_PARTS:
            raise invalid(f"This is no archive: it has more than {MAX_PARTS} parts.")
        return self.parts.setdefault(path, Spool())

    def value(self, path: str) -> Any:
        """Return None if there is no such part."""
        if (spool := self.parts.get(path)) is None:
            return None
        if spool.size > MAX_VALUE_BYTES:
            raise oversized(f"{path}: is too large; it may hold {MAX_VALUE_BYTES >> 20} MiB.")
        return self.collections[path](spool) if path in self.collections else next(iter(spool))

    def read(self, shape: type[Model], within: str = "") -> Model:
        """The parts that a pydantic model names."""
        names = [field.alias or name for name, field in shape.model_fields.items()]
        paths = {name: f"{within}.{name}" if within else name for name in names}
        given = {name: self.value(path) for name, path in paths.items() if path in self}
        return checked(TypeAdapter(shape), given, *filter(None, [within]))

    def rows(self, path: str) -> Iterator[Any]:
        for batch in self.batches(path):
            yield from batch

    def rows_as(self, shape: type[Shape], path: str) -> Iterator[Shape]:
        adapter = TypeAdapter(shape)
        return (checked(adapter, row, path, place) for place, row in enumerate(self.rows(path)))

    def members(self, path: str) -> Iterator[tuple[str, Any]]:
        for batch in self.batches(path, dict):
            yield from batch

    def batches(self, path: str, collection: type = list) -> Iterator[list[Any]]:
        if self.collections.get(path) is collection:
            yield from self.parts[path].batches()
        elif self.value(path) is not None:
            raise invalid(f"{path}: must be {'a list' if collection is list else 'a JSON object'}.")


# An archive's JSON, written and read a piece at a time, so that any size needs little memory.


@dataclass(frozen=True)
class Members:
    """An object with too many members to hold at once."""

    pairs: Iterator[tuple[str, Any]]


def pieces(value: Any) -> Iterator[bytes]:
    """Write one row a line, so that `zgrep` and `diff` work. An iterator stands for a list too long to hold at once."""
    if isinstance(value, Members):
        yield b"{"
        for place, (name, member) in enumerate(value.pairs):
            yield _separator(place) + to_json(name) + b": "
            yield from pieces(member)
        yield b"\n}"
    elif isinstance(value, Iterator):
        yield b"["
        for place, row in enumerate(value):
            yield _separator(place) + to_json(row)
        yield b"\n]"
    else:
        yield to_json(value)


def members(**values: Any) -> Members:
    return Members(iter(values.items()))


def _separator(place: int) -> bytes:
    return b",\n" if place else b"\n"


def too_large() -> Refusal:
    return oversized(f"The archive is too large: it may hold {MAX_ARCHIVE_BYTES >> 20} MiB unpacked.")


def unpack(file: IO[bytes], document: Document) -> None:
    zipped = _peek(file).startswith(GZIP_MAGIC)
    stream: Any = gzip.GzipFile(fileobj=file, mode="rb") if zipped else file
    _measure(stream)
    try:
        _Splitter(io.TextIOWrapper(stream, json.detect_encoding(_peek(stream))), document).split()
    except UnicodeError:
        raise invalid("The file is not UTF-8 text, or it holds a lone surrogate. Save it as UTF-8.") from None
    except ArithmeticError:
        raise invalid("The file holds a number that is too large to read. Write it as a string.") from None
    except ijson.JSONError as error:
        cause = str(error).partition("\n")[0][:120].rstrip(".")
        if "premature EOF" in cause:
            raise _truncated() from None
        remedy = ". “python -m json.tool FILE” names the line."
        raise invalid(Message("The file is not valid JSON", Term(f": {cause}"), remedy)) from None


def _peek(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(4)
    file.seek(0)
    return start


def _measure(stream: IO[bytes]) -> None:
    """Unpacking is a hundred times faster than parsing, so a bomb or a damaged file is refused first."""
    try:
        while stream.read(CHUNK):
            if stream.tell() > MAX_ARCHIVE_BYTES:
                raise too_large()
    except EOFError:
        raise _truncated() from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise invalid(Message("The archive is damaged", Term(f": {error}"), ". Copy or export it again.")) from None
    if not stream.tell():
        raise invalid("The file is empty. Export the hive again.")


def _truncated() -> Refusal:
    return BadInput("archive_truncated", "The archive is truncated: it ends too early. Copy or export it again.")


class _Splitter:
    """Builds one row at a time from the parser's events, and hands it to the document."""

    def __init__(self, text: IO[str], document: Document) -> None:
        self.text, self.document = text, document
        self.path, self.characters, self.values = "The archive", 0, 0
        self.events: Iterator[tuple[str, Any]] = ijson.basic_parse(self, buf_size=CHUNK)

    def read(self, size: int) -> bytes:
        """The parser reads through here, because it would buffer a string of any length."""
        if self.characters > MAX_ROW_CHARACTERS:
            raise oversized(f"{self.path}: a row is too large; it may hold {MAX_ROW_CHARACTERS >> 20} MiB.")
        text = self.text.read(size)
        while text[-1:].isdigit() and len(text) <= size + MAX_DIGITS and (following := self.text.read(1)):
            text += following
        self.characters += len(text)
        # Escaped, that digit is the same within a string, and a syntax error within a number.
        return DIGIT_TOO_MANY.sub(r"\1\\u003\2", text).encode()

    def split(self) -> None:
        if next(self.events)[0] != "start_map":
            raise invalid("This is no archive: it must be a JSON object.")
        self._parts("")
        next(self.events, None)  # The parser objects to whatever follows the object.

    def _parts(self, prefix: str) -> None:
        for name in self._names():
            path = prefix + name[:60]
            self.path = repr(path)[1:-1]
            event, scalar = next(self.events)
            if event == "start_map" and path in NESTED:
                self.document.put(path, {})
                self._parts(f"{path}.")
            elif event == "start_map" and path in KEYED:
                self.document.begin(path, dict)
                for key in self._names():
                    self.document.add(path, [key, self._row(*next(self.events))])
            elif event == "start_array":
                self.document.begin(path, list)
                for start in self._items():
                    self.document.add(path, self._row(*start))
            else:
                self.document.put(path, self._row(event, scalar))

    def _names(self) -> Iterator[str]:
        return (name for _, name in iter(self.events.__next__, ("end_map", None)))

    def _items(self) -> Iterator[tuple[str, Any]]:
        return iter(self.events.__next__, ("end_array", None))

    def _row(self, event: str, scalar: Any) -> Any:
        row = self._value(event, scalar, 0)
        self.characters = self.values = 0
        return row

    def _value(self, event: str, scalar: Any, depth: int) -> Any:
        self.values += 1
        if self.values > MAX_ROW_VALUES:
            raise oversized(f"{self.path}: a row is too large; it may hold {MAX_ROW_VALUES:,} values.")
        if depth > MAX_ROW_DEPTH:
            raise invalid(f"{self.path}: is nested more than {MAX_JSON_DEPTH} deep. Flatten it.")
        if event == "start_map":
            return {name: self._value(*next(self.events), depth + 1) for name in self._names()}
        if event == "start_array":
            return [self._value(*start, depth + 1) for start in self._items()]
        if isinstance(scalar, Decimal) and math.isinf(scalar := float(scalar)):
            raise invalid(f"{self.path}: contains a number that is not finite.")
        return scalar
