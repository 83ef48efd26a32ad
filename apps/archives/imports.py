"""Make a new, paused hive from an archive: all of it, or nothing."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from django.db import IntegrityError, InterfaceError, OperationalError, transaction
from django.db.models import Max, QuerySet
from more_itertools import chunked

from apps.archives.catalogue import AGENTS, FORMAT, HIVE, TABLES, VERSION
from apps.archives.documents import Document, invalid, unpack
from apps.archives.formats import ruflo_import, store
from apps.archives.formats.conversions import Conversion
from apps.archives.loader import Loader, slug_taken
from apps.archives.schemas import Format, Imported, ImportQuery
from apps.backlog import auto_merge, progress
from apps.core.errors import BadInput
from apps.core.messages import Message, Term
from apps.decisions import outcomes, proposals
from apps.decisions.ballot_box import BallotBox
from apps.decisions.models import Proposal
from apps.hives.agents import access, roster
from apps.hives.changes import Change, changing, upkeep
from apps.hives.events import HiveImported
from apps.hives.models import Agent, Hive, Numbered, Person
from apps.hives.vocabulary import Rank
from apps.llm.models import Endpoint
from apps.memory import consolidations
from apps.memory.entries import read
from apps.memory.models import UNFINISHED, Consolidation, Progress
from apps.runs import board, control, runs, timeouts
from apps.runs.models import OPEN, Run, Step, StepStatus
from apps.runs.steps import prompts

Orphans = Mapping[Any, Mapping[int, str]]

logger = logging.getLogger(__name__)

HEADER = ("format", "version", "exported_at", HIVE.name)
# By format: the part that holds its version, and the version that can be read.
VERSIONS = {
    Format.HIVECENTER: ("version", VERSION),
    Format.RUFLO: ("schemaVersion", 1),
    Format.STORE: ("schema_version", 1),
}
CONVERTERS = {Format.RUFLO: ruflo_import.convert, Format.STORE: store.convert}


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
            conversion = Conversion(stack.enter_context(Document()), slug)
            CONVERTERS[found](document, conversion)
            document, warnings = conversion.finished(), conversion.warnings
        return _create(owner, document, slug, people, found, warnings)


def _format_of(document: Document) -> Format:
    if document.value("format") == FORMAT:
        found = Format.HIVECENTER
    elif "schemaVersion" in document or "hiveState" in document:
        found = Format.RUFLO
    elif "schema_version" in document:
        found = Format.STORE
    else:
        marks = Term(
            f'''it has neither "format": "{FORMAT}", nor ruflo's "schemaVersion", nor a hive-mind.json store's '''
            '"schema_version"',
            "it is not an export of Hivecenter or of ruflo, nor a hive-mind.json store",
        )
        raise invalid(Message("This is no archive: ", marks, "."))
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
    _catch_up_counters(hive)
    counts = {table.name: table.values(hive).count() for table in TABLES}
    counts[AGENTS.name] = hive.agents.present().count()
    with upkeep(hive.id, owner.username) as change:
        try:
            warnings += _settle(change, owner, loader.orphans)
        except IntegrityError:
            raise invalid(f"agents: the name {owner.username!r} is the owner's. Rename that agent.") from None
        change.emit(HiveImported(format=found), hive.slug)
    _rehearse(access.acting_in(owner, hive.slug))
    progress.catch_up(hive)  # It reads the runs, which the rehearsal has shown to be sound.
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


def _catch_up_counters(hive: Hive) -> None:
    """No number may be handed out twice, whatever the archive says."""
    highest = {"event": hive.events.aggregate(last=Max("seq"))["last"]}
    for table in TABLES:
        if issubclass(table.model, Numbered):
            counter = table.counter or table.model._meta.model_name
            highest[counter] = table.values(hive).aggregate(last=Max("number"))["last"]
    hive.counters |= {name: max(last, hive.counters.get(name, 0)) for name, last in highest.items() if last}
    hive.save(update_fields=["counters"])


def _settle(change: Change, owner: Person, orphans: Orphans) -> Iterator[str]:
    """Fit the hive to this server, and yield a warning for each difference."""
    yield from _seat_people(change, owner, orphans.get(Agent.person.field, {}))
    yield from _drop_missing_models(change, orphans.get(Agent.endpoint.field, {}))
    yield from _release_steps(change)
    Consolidation.objects.filter(hive=change.hive, status__in=UNFINISHED).update(
        status=Progress.FAILED,
        detail="The hive was exported before it ended.",
        lease_until=None,
        finished_at=change.now,
    )


def _seat_people(change: Change, owner: Person, strangers: Mapping[int, str]) -> Iterator[str]:
    present = change.hive.agents.present()
    if leaving := list(present.filter(id__in=strangers)):
        roster.take_out(change, leaving, announced=False)
        names = [agent.name for agent in leaving]
        yield f"These people are not members of the new hive, and their history stays: {', '.join(names)}."
    if not present.filter(person=owner).update(rank=Rank.ADMIN):
        change.hive.agents.create(name=owner.username, rank=Rank.ADMIN, person=owner)


def _drop_missing_models(change: Change, unbacked: Mapping[int, str]) -> Iterator[str]:
    hive, here = change.hive, {None, *Endpoint.objects.values_list("name", flat=True)}
    users: dict[str, list[str]] = {}
    for agent in hive.agents.present().filter(id__in=unbacked):
        users.setdefault(unbacked[agent.id], []).append(agent.name)
    if hive.policy_departures.get("model") not in here:
        users.setdefault(hive.policy_departures.pop("model"), []).append("the hive's settings")
        hive.save(update_fields=["policy_departures"])
    for run in board.active_runs(hive):
        if run.settings["model"] not in here:
            users.setdefault(run.settings["model"], []).append(run.label)
            run.settings["model"] = None
            run.save(update_fields=["settings"])
    for model, names in users.items():
        yield f"This server has no model called {model[:64]!r}, so these now have none: {', '.join(names)}."


def _release_steps(change: Change) -> Iterator[str]:
    """Whoever held a step works for the old hive. The attempt is forgotten, so that it uses up no retry."""
    held = Step.objects.filter(run__hive=change.hive, status=StepStatus.RUNNING).defer("input", "prompt", "output")
    for step in held:
        step.status, step.attempt, step.lineage = StepStatus.PENDING, max(0, step.attempt - 1), step.lineage[:-1]
        step.agent = step.agent_name = step.lease_until = step.progress = None
        step.save()
    if held:
        yield f"Steps that were in progress wait to be claimed again: {len(held)}."
    board.active_runs(change.hive).update(swept_at=change.now)


def _rehearse(owner: Agent) -> None:
    """Read and resume everything, then roll back.

    Well-formed rows may still contradict each other, and only the code that reads them knows every such rule.
    """
    hive = owner.hive
    with transaction.atomic():
        with _trying("The hive"):
            read.hive_detail(owner)
            roster.presence(hive, hive.agents.select_related("endpoint"))
        for run in consolidations.of_hive(hive).iterator(100):
            with _trying(run.label):
                read.present_consolidation(owner, run)
        for batch in chunked(Proposal.objects.filter(hive=hive).iterator(100), 100):
            _read_proposals(owner, batch)
        for each in Run.objects.filter(hive=hive).iterator(10):
            with _trying(each.label):
                runs.present(owner, each)
                if each.active:
                    _continue_run(owner, each)
        with _trying("The hive"), changing(owner) as change:
            outcomes.catch_up_all(change)
        with _trying("The hive"):
            control.resume_hive(owner)
        transaction.set_rollback(True)


def _read_proposals(owner: Agent, batch: list[Proposal]) -> None:
    with _trying("A proposal"):
        boxes = BallotBox.of_all(batch)
    for box in boxes:
        with _trying(box.proposal.label):
            proposals.present(owner, box)


def _continue_run(owner: Agent, run: Run) -> None:
    for step in run.steps.iterator(10):
        if step.status == StepStatus.DONE:
            step.output_type.model_validate(step.output, context=step.whole_input)
        elif step.status in OPEN:
            prompts.prepare(step, owner, briefed=False)  # A briefing would search inside the transaction.
    timeouts.sweep(run)


@contextmanager
def _trying(label: str) -> Iterator[None]:
    try:
        yield
    except (OperationalError, InterfaceError):
        raise
    except Exception as error:
        logger.warning("An import failed its rehearsal at %s", label, exc_info=error)
        raise invalid(f"{label} contradicts itself or other rows of the archive. The server's log says how.") from None
