"""Erase a text, a credential or an entry from a hive for good, or show what that would change."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from uuid import UUID

from django.utils import timezone
from django.utils.crypto import salted_hmac
from more_itertools import map_reduce
from pydantic import Field

from apps.core import transactions
from apps.core.errors import Conflict, Unavailable
from apps.core.fields import Content, Input, Line, Output
from apps.erasing import targets
from apps.erasing.copies import MARK
from apps.erasing.places import Matches, Row, Scan
from apps.hives import secrets
from apps.hives.changes import Change, changing
from apps.hives.models import Agent, Hive, Secret
from apps.memory import found_secrets
from apps.memory.entries import lifecycle, queries, rules
from apps.memory.entries.drafts import set_hashes
from apps.memory.events import MemoryErased
from apps.memory.models import Entry, EntryStatus
from apps.memory.search import indexer, shards
from apps.runs import control, results
from apps.runs.board import Board
from apps.runs.models import Run, StepStatus
from apps.runs.repositories import delivery
from apps.runs.steps.outputs import StepKind
from hivecenter import credentials

BEYOND_REACH = [
    "Checkpoints, exports and backups made before now. Delete them, and make new ones.",
    "What agents, model providers and webhook receivers were already sent, and git worktrees and branches.",
    "Other hives, such as an imported or restored copy of this one. Erase it there too.",
    "PostgreSQL's log files, write-ahead log and freed pages, until it writes over them.",
]
# How many characters a preview shows on each side of a copy.
SHOWN = 50


class ErasureOptions(Input):
    dry_run: bool = Field(False, description="Lists what would change, and changes nothing.")
    preview: Line | None = Field(None, description="From a dry run. If the places differ now, nothing is erased.")
    everywhere: bool = Field(False, description="Also erases the places that a dry run lists as `alike`.")


class TextErasure(ErasureOptions):
    verbatim = ("text",)

    text: Content


class Place(Output):
    name: str = Field(description="Such as `M-12`, `R-3` or `Event 41`.")
    what: str = Field(description="Such as `pinned decision` or `review step`.")
    table: str
    field: str
    count: int = Field(description="How many copies it holds.")
    excerpt: str | None = Field(description="The first copy with the words around it. Only a dry run has it.")


class Erased(Output):
    dry_run: bool
    preview: str = Field(description="Send it back with the erasure, to erase these places or none.")
    entries: list[str] = Field(description="The labels of the entries that were removed or changed.")
    places: dict[str, int] = Field(description="How many rows of each table were changed.")
    changes: list[Place] = Field(description="Each field that was changed.")
    alike: list[Place] = Field(description="Where the same words stay, since nothing shows that they are a copy.")
    beyond_reach: list[str] = Field(description="Where a copy may remain, and what to do about it.")
    warnings: list[str]


def erase_text(actor: Agent, text: str, options: ErasureOptions) -> Erased:
    rules.erase(actor)
    return _erase(actor, targets.given_text(text), options)


def erase_found(actor: Agent, reference: str | UUID, options: ErasureOptions) -> Erased:
    """Erase a credential that was found outside an entry."""
    return _erase_credentials(actor, [secrets.find(actor, reference).credential], options)


def erase_secrets(actor: Agent, reference: str | UUID, options: ErasureOptions) -> Erased:
    rules.erase(actor)
    entry = queries.find(actor, reference)
    if not (values := targets.credentials_of(entry)):
        raise Conflict(
            "no_secret",
            f"{entry.label} holds no credential that can be told from other text. Erase the whole entry instead.",
        )
    return _erase_credentials(actor, values, options)


def erase_entry(actor: Agent, reference: str | UUID, options: ErasureOptions) -> Erased:
    """The entry is retracted first, so that its readers are told and its summaries are withdrawn."""
    rules.erase(actor)
    entry = queries.find(actor, reference)
    return _erase(actor, targets.WholeEntry(entry, everywhere=options.everywhere), options, entry)


@dataclass
class Plan:
    """All that an erasure does."""

    hive: Hive
    rows: list[Row]
    removed: Entry | None

    def __post_init__(self) -> None:
        self.runs = list(self._runs_with_a_changed_diff())

    def _runs_with_a_changed_diff(self) -> Iterator[Board]:
        changed = map_reduce((row for row in self.rows if row.diffs and row.run_id), lambda row: row.run_id)
        for run in Run.objects.filter(id__in=changed).order_by("number"):
            board = Board(self.hive, run, timezone.now())
            # Once a change has its verdict, the diffs of its earlier rounds are only history.
            unfinished = run.active and not run.merge_requests
            current = run.diff or results.of(board).diff
            if unfinished or any(current in row.diffs for row in changed[run.id]):
                yield board

    @property
    def digest(self) -> str:
        """The digest is keyed, so that it cannot be used to test guesses at the text."""
        places = [
            [row.model._meta.label, str(row.key), column, found.count, found.before[-SHOWN:], found.text]
            for row in self.rows
            for column, found in row.erased.items()
        ]
        runs = [[board.run.label, _must_stop(board)] for board in self.runs]
        return salted_hmac(__name__, json.dumps([sorted(places), runs]), algorithm="sha256").hexdigest()[:32]

    @property
    def entries(self) -> list[str]:
        labels = {row.name for row in self.rows if row.model is Entry}
        labels |= {self.removed.label} if self.removed else set()
        return sorted(labels, key=lambda label: (len(label), label))

    @property
    def counts(self) -> Counter[str]:
        counts = Counter(row.model._meta.label for row in self.rows if row.model is not Entry)
        return counts + Counter({Entry._meta.label: len(self.entries)})

    @property
    def consequences(self) -> list[str]:
        lines = []
        for board in self.runs:
            if not board.run.merged:
                stopped = "the run is stopped and " if _must_stop(board) else ""
                lines.append(f"The diff of {board.run.label} holds the text, so {stopped}its change cannot be merged.")
        return lines


def _erase_credentials(actor: Agent, values: Iterable[str], options: ErasureOptions) -> Erased:
    rules.erase(actor)
    return _erase(actor, targets.Credentials(values, everywhere=options.everywhere), options)


def _erase(actor: Agent, target: targets.Target, options: ErasureOptions, entry: Entry | None = None) -> Erased:
    actor.hive.require_in_use()
    transactions.before_slow_work("The search for what to erase")
    down = [shard.address for shard in shards.layout() if shard.server and not shards.answers(shard)]
    if entry and down:
        raise Unavailable(
            "shard_unavailable",
            f"The search shard at {down[0]} is not answering. Try again when it is back, or erase the text.",
        )
    scan = Scan(actor.hive, target)
    if options.dry_run:
        return _report(Plan(actor.hive, [row for row in scan.rows if row.erased], entry), scan, down, dry_run=True)
    with indexer.turn():
        # One transaction, so that a failure never leaves copies of a text that is no longer there to be named.
        with changing(actor) as change:
            plan = Plan(change.hive, scan.again(change.hive), entry and queries.find(actor, entry.id))
            if options.preview not in (None, plan.digest):
                raise Conflict(
                    "places_changed", "Nothing was erased, because the places have changed since they were shown."
                )
            report = _report(plan, scan, down, dry_run=False)
            report.warnings += _carry_out(change, plan)
        transactions.commit(report)
        indexer.catch_up_all()
    return report


def _carry_out(change: Change, plan: Plan) -> list[str]:
    """The rows are cleaned first, so that the events and signals that follow have nothing to quote."""
    for row in plan.rows:
        row.model.objects.filter(pk=row.key).update(**row.cleaned)
    Secret.objects.filter(hive=change.hive, credential__contains=MARK).delete()
    warnings = _remove(change, Entry.objects.get(id=plan.removed.id)) if plan.removed else []
    entries = list(Entry.objects.filter(id__in=[row.key for row in plan.rows if row.model is Entry]))
    for entry in entries:
        set_hashes(entry)
        entry.secret = entry.secret and next((found.kind for found in found_secrets.held_by(entry)), None)
        entry.save(update_fields=["fingerprint", "claim", "secret"])
    indexer.index_words(entries)
    runs = Run.objects.filter(id__in=[board.run.id for board in plan.runs])
    runs.update(diff_erased=True)
    for board in (Board(change.hive, run, change.now) for run in runs.order_by("number")):
        if _must_stop(board):
            control.stop(change, board)
        delivery.announce(change, board)
    change.next_number("erasure")  # Each process drops what it remembers of memory's text.
    change.emit(MemoryErased(entries=plan.entries, places=plan.counts.total()), change.hive.slug, audience=[])
    return warnings


def _remove(change: Change, entry: Entry) -> list[str]:
    if entry.status != EntryStatus.RETRACTED:
        lifecycle.retract_within(change, entry, "It was erased.")
    indexer.forget(entry)
    Entry.objects.filter(id=entry.id).only("id").delete()
    return entry.warnings


def _must_stop(board: Board) -> bool:
    """A council only talks about its diff, and a worker that is merging already holds the whole one."""
    merging = any(step.kind == StepKind.MERGE for step in board.with_status(StepStatus.RUNNING))
    return board.run.active and bool(board.flow.plans or board.flow.dimensions) and not merging


def _report(plan: Plan, scan: Scan, shards_down: Sequence[str], *, dry_run: bool) -> Erased:
    """Only a dry run has excerpts, since the reply of an erasure is kept as its receipt."""

    def place(row: Row, column: str, found: Matches, mark: str) -> Place:
        excerpt = _excerpt(found, mark) if dry_run else None
        table = row.model._meta.label
        return Place(name=row.name, what=row.what, table=table, field=column, count=found.count, excerpt=excerpt)

    alike = [place(row, column, found, found.text) for row in scan.rows for column, found in row.alike.items()]
    warnings = plan.consequences
    if dry_run and (entry := plan.removed):
        warnings.insert(0, f"All of {entry.label} goes, and those who read it are told. It reads: “{entry.excerpt}”")
    if not plan.counts:
        warnings.append("It was found nowhere in this hive. The text must match exactly, letter case too.")
    if alike and not dry_run:
        warnings.append(f"The same words stay in {len(alike)} other field{'s' * (len(alike) != 1)}.")
    return Erased(
        dry_run=dry_run,
        preview=plan.digest,
        entries=plan.entries,
        places=dict(sorted(plan.counts.items())),
        changes=[place(row, column, found, MARK) for row in plan.rows for column, found in row.erased.items()],
        alike=alike,
        beyond_reach=[f"The search shard at {address}, until it answers again." for address in shards_down]
        + BEYOND_REACH,
        warnings=warnings,
    )


def _excerpt(found: Matches, middle: str) -> str:
    before, middle, after = (credentials.mask(text) for text in (found.before, middle, found.after))
    parts = [
        "…" * (len(before) > SHOWN) + before[-SHOWN:],
        middle[:SHOWN] + "…" * (len(middle) > SHOWN),
        after[:SHOWN] + "…" * (len(after) > SHOWN),
    ]
    return " ".join("".join(parts).split())
