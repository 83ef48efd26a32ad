"""Keep what a run learned in one file, so that `--load-db` can ask again without learning. It holds data only."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg
from django.db import DatabaseError, connection, transaction
from pydantic import BaseModel, ValidationError

from apps.evals.schemas import Plan
from apps.evals.stages.learning import Lesson
from apps.hives.errors import BadInput
from apps.hives.models import Agent, Hive, Person
from apps.memory.models import Entry, Link, SearchRow
from apps.memory.shard_tables import PARENT

FILE, CONTENTS = "memory.zip", "lessons.json"
TABLES = [*(model._meta.db_table for model in (Person, Hive, Agent, Entry, SearchRow, Link)), PARENT]


class Learned(BaseModel):
    plan: Plan
    lessons: list[Lesson]


def save(learned: Learned, folder: Path) -> None:
    draft = folder / f"{FILE}.part"
    with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive, connection.cursor() as cursor:
        archive.writestr(CONTENTS, learned.model_dump_json())
        for table in TABLES:
            with archive.open(table, "w") as file, cursor.copy(f"COPY (TABLE {table}) TO STDOUT (HEADER)") as rows:
                file.writelines(rows)
    draft.replace(folder / FILE)


def describe(path: Path) -> Learned:
    with _opened(path) as archive:
        return Learned.model_validate_json(archive.read(CONTENTS))


def load(path: Path) -> None:
    """Into an empty database."""
    with _opened(path) as archive, transaction.atomic(), connection.cursor() as cursor:
        for table in TABLES:
            with archive.open(table) as file, cursor.copy(f"COPY {table} FROM STDIN (HEADER MATCH)") as rows:
                while block := file.read(2**20):
                    rows.write(block)


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    file = path / FILE if path.is_dir() else path
    if not file.is_file():
        raise BadInput("nothing_learned", f"--load-db: there is no {file}. Give the output folder of an earlier run.")
    try:
        with zipfile.ZipFile(file) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, KeyError, ValidationError, psycopg.DataError, DatabaseError) as error:
        cause = str(error).splitlines()[0]
        raise BadInput(
            "unusable_memory", f"--load-db: {file} is damaged, or not from `eval run` of this version ({cause})."
        ) from None
