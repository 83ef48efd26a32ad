"""Make a new, paused hive from an archive: all of it, or nothing."""

import json
from contextlib import ExitStack
from typing import IO

from django.db import IntegrityError, transaction
from django.db.models import QuerySet

from apps.archives.catalogue import AGENTS, FORMAT, HIVE, TABLES, VERSION
from apps.archives.formats import store
from apps.archives.formats.ruflo import reading as ruflo
from apps.archives.imports import settling
from apps.archives.imports.document import Document, invalid
from apps.archives.imports.loading import Loader, slug_taken
from apps.archives.imports.rehearsal import rehearse
from apps.archives.imports.transcribing import Transcript
from apps.archives.imports.unpacking import unpack
from apps.archives.schemas import Format, Imported, ImportQuery
from apps.backlog import auto_merge
from apps.hives.agents import access
from apps.hives.errors import BadInput
from apps.hives.event_types import HiveImported
from apps.hives.events.changes import upkeep
from apps.hives.models import Hive, Person
from apps.llm.models import Endpoint
from apps.runs.output import results

HEADER = ("format", "version", "exported_at", HIVE.name)
# By format: the part that holds its version, and the version that can be read.
VERSIONS = {
    Format.HIVECENTER: ("version", VERSION),
    Format.RUFLO: ("schemaVersion", 1),
    Format.STORE: ("schema_version", 1),
}
TRANSCRIBERS = {Format.RUFLO: ruflo.transcribe, Format.STORE: store.transcribe}


def import_file(caller: access.Caller, file: IO[bytes], spec: ImportQuery) -> Imported:
    """A file can name anyone, so it lets nobody but the owner in unless the owner says so."""
    people = Person.objects.all() if spec.keep_people else Person.objects.none()
    return import_for(caller, file, spec.slug, people)


def import_for(caller: access.Caller, file: IO[bytes], slug: str | None, people: QuerySet[Person]) -> Imported:
    """`people` keep the place in the hive that the archive gives them."""
    owner = access.require_owner(caller, "import a hive")
    if slug and Hive.objects.filter(slug=slug).exists():
        raise slug_taken(slug)
    with ExitStack() as stack:
        document = stack.enter_context(Document())
        unpack(file, document)
        found, warnings = _format_of(document), []
        if found == Format.HIVECENTER:
            _refuse_unknown_parts(document)
        elif slug is None:
            raise BadInput("invalid_input", f"slug: required, because a file in the {found} format names no hive.")
        else:
            transcript = Transcript(stack.enter_context(Document()), slug)
            TRANSCRIBERS[found](document, transcript)
            document, warnings = transcript.finished(), transcript.warnings
        return _create(owner, document, slug, people, found, warnings)


def _format_of(document: Document) -> Format:
    if document.value("format") == FORMAT:
        found = Format.HIVECENTER
    elif "schemaVersion" in document or "hiveState" in document:
        found = Format.RUFLO
    elif "schema_version" in document:
        found = Format.STORE
    else:
        raise invalid(
            f'This is no archive: it has neither "format": "{FORMAT}", nor ruflo\'s "schemaVersion", nor a '
            'hive-mind.json store\'s "schema_version".'
        )
    part, readable = VERSIONS[found]
    if str(version := document.value(part)).removesuffix(".0") != str(readable):
        raise BadInput(
            "unsupported_version",
            f"{part}: is {json.dumps(version)[:40]}, and this server reads only version {readable} of the {found} "
            "format. Upgrade Hivecenter, or export the hive again.",
        )
    return found


def _refuse_unknown_parts(document: Document) -> None:
    if unknown := sorted(document.parts.keys() - {*HEADER, *(table.name for table in TABLES)}):
        raise invalid(f"{unknown[0]!r}: unknown part. Remove it, or upgrade Hivecenter if a later version wrote it.")


@transaction.atomic
def _create(
    owner: Person, document: Document, slug: str | None, people: QuerySet[Person], found: Format, warnings: list[str]
) -> Imported:
    known = {
        Person: dict(people.filter(is_active=True).values_list("username", "id")) | {owner.username: owner.id},
        Endpoint: dict(Endpoint.objects.values_list("name", "id")),
    }
    loader = Loader(document, known)
    hive = loader.load(slug)
    settling.catch_up_counters(hive)
    counts = {table.name: table.values(hive).count() for table in TABLES}
    counts[AGENTS.name] = hive.agents.present().count()
    with upkeep(hive.id, owner.username) as change:
        try:
            warnings += settling.settle(change, owner, loader.orphans)
        except IntegrityError:
            raise invalid(f"agents: the name {owner.username!r} is the owner's. Rename that agent.") from None
        change.emit(HiveImported(format=found), hive.slug)
    rehearse(access.acting_in(owner, hive.slug))
    # These read the runs, which the rehearsal has shown to be sound.
    results.store_missing(hive)
    with upkeep(hive.id) as change:
        auto_merge.reconsider(change)
    outsiders = hive.agents.present().filter(person=None, endpoint=None, spawned_by=None)
    return Imported(
        slug=hive.slug,
        format=found,
        counts={name: count for name, count in counts.items() if count},
        without_token=list(outsiders.values_list("name", flat=True)),
        warnings=warnings,
    )
