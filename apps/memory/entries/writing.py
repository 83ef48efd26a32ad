"""Write entries: one, or a batch that succeeds or fails as a whole."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from django.db import connection

from apps.hives.agents import audience
from apps.hives.errors import Refusal
from apps.hives.events.changes import Change, changing
from apps.hives.models import Agent
from apps.hives.vocabulary import Kind, Rank
from apps.memory.entries import citations, keys, pins, presenting, queries, quota, storing, trust
from apps.memory.entries.drafting import Drafter
from apps.memory.entries.events import announce
from apps.memory.models import LIVE, Entry, Status
from apps.memory.schemas import EntryIn, EntryOut

# By hash alone. Given the hive too, a planner whose statistics lag behind a growing hive reads all its entries.
LOOKALIKES = """
    SELECT id FROM memory_entry
    WHERE fingerprint = ANY(%s) AND (status = ANY(%s) OR status = 'superseded' AND observed_at = ANY(%s))
    UNION ALL SELECT id FROM memory_entry WHERE claim = ANY(%s) AND status = 'retracted'
"""


@dataclass
class Written:
    entry: Entry
    new: bool
    warnings: list[str]


def write(actor: Agent, spec: EntryIn) -> Written:
    return write_batch(actor, [spec])[0]


def write_batch(actor: Agent, specs: Sequence[EntryIn]) -> list[Written]:
    actor.require(Rank.WORKER, "write memory")
    with changing(actor) as change:
        return write_within(change, actor, specs)


def write_within(change: Change, actor: Agent, specs: Sequence[EntryIn]) -> list[Written]:
    drafter = Drafter(change, actor)
    results = []
    for index, spec in enumerate(specs):
        warnings: list[str] = []
        try:
            results.append(Written(drafter.draft(spec, warnings), True, warnings))
        except Refusal as refusal:
            raise refusal.at(f"entries.{index}") if len(specs) > 1 else refusal from None
    drafts = [result.entry for result in results]
    batch = Batch(change, actor, drafts)
    for result in results:
        batch.place(result)
    new = [result.entry for result in results if result.new]
    quota.charge(actor, new, change.now)
    storing.store(new)
    for result in results:
        if result.new and (warning := pins.pin_if_earned(change, result.entry)):
            result.warnings.append(warning)
    for result, drafted in zip(results, drafts, strict=True):
        if drafted.cites and result.entry.is_live(change.now):
            citations.note(change, actor, drafted.cites, by_decision=drafted.kind == Kind.DECISION, citing=result.entry)
    return results


def present(reader: Agent, results: Sequence[Written]) -> list[EntryOut]:
    shown = presenting.entries(reader, [result.entry for result in results])
    for out, result in zip(shown, results, strict=True):
        out.warnings = result.warnings
    return shown


def _same_matter(one: Entry, other: Entry) -> bool:
    """The same words under another key, or in another thread, are about something else."""
    return one.thread == other.thread and (one.key == other.key or None in (one.key, other.key))


class Batch:
    """Decides, in order, whether each draft is new or a repeat, and who holds its key."""

    def __init__(self, change: Change, writer: Agent, drafts: Sequence[Entry]) -> None:
        self.change = change
        self.writer = writer
        self.as_queen = writer.is_queen
        self.holders = keys.Holders(change, (draft.key for draft in drafts))
        self.twins: dict[UUID, list[Entry]] = defaultdict(list)
        self.retracted: dict[UUID, list[Entry]] = defaultdict(list)
        for entry in self._lookalikes(drafts):
            if entry.status == Status.RETRACTED:
                self.retracted[entry.claim].append(entry)
            else:
                self.twins[entry.fingerprint].append(self.holders.share(entry))

    def _lookalikes(self, drafts: Sequence[Entry]) -> list[Entry]:
        backdated = [draft.observed_at for draft in drafts if draft.key and draft.observed_at < self.change.now]
        with connection.cursor() as cursor:
            fingerprints, claims = [draft.fingerprint for draft in drafts], [draft.claim for draft in drafts]
            ids = [row[0] for row in cursor.execute(LOOKALIKES, (fingerprints, LIVE, backdated, claims))]
        found = queries.visible(self.writer).filter(id__in=ids) if ids else ()
        return [entry for entry in found if entry.status_at(self.change.now) != Status.EXPIRED]

    def place(self, result: Written) -> None:
        draft = result.entry
        if twin := next((twin for twin in self.twins[draft.fingerprint] if self._repeats(draft, twin)), None):
            result.entry, result.new = twin, False
            if twin.is_live(self.change.now):
                self._renew(twin, draft)
        elif refuted := next((old for old in self.retracted[draft.claim] if _same_matter(old, draft)), None):
            result.entry, result.new = refuted, False
            result.warnings.append(
                f"{refuted.objector} retracted this as {refuted.label}. It stays retracted until a queen restores it."
            )
        else:
            self._enter(draft)
            if draft.status == Status.SUPERSEDED:
                result.warnings.append(
                    f"A later observation holds the key {draft.key!r}, so this went straight into its history."
                )
            elif beside := self.holders.beside(draft, self.writer):
                result.warnings.append(
                    f"{', '.join(beside)} holds the key {draft.key!r} for another audience, and stays."
                )

    def _repeats(self, draft: Entry, twin: Entry) -> bool:
        """A write that would reach someone whom its twin does not is no repeat: they would never get it."""
        holds = twin.status != Status.SUPERSEDED or (twin.observed_at == draft.observed_at < self.change.now)
        answered = twin.answered_by is not None or (twin.asks_humans and twin.author_id != draft.author_id)
        displaces = twin.audience != draft.audience and any(rival != twin for rival in self.holders.rivals(draft))
        return (
            holds
            and not answered
            and not displaces
            and twin.to == draft.to
            and audience.covers(twin.audience, draft.audience)
        )

    def _renew(self, twin: Entry, draft: Entry) -> None:
        twin.observed_at = max(twin.observed_at, draft.observed_at)
        # A repeat never shortens a life.
        if twin.expires_at and (draft.expires_at is None or draft.expires_at > twin.expires_at):
            twin.ttl_seconds = draft.ttl_seconds
            twin.summarisable &= draft.summarisable
            twin.restart_clock(self.change.now)
            announce(self.change, "renewed", twin, expires_at=twin.expires_at)
        if twin.author_id != self.writer.id:
            trust.add_confirmation(self.change, self.writer, twin, self.holders)
        elif twin.status == Status.UNCONFIRMED and draft.trusted:  # The policy or the author's rank has changed since.
            self.holders.admit(twin, as_queen=self.as_queen)
            announce(self.change, "confirmed", twin, confirmations=len(twin.confirmed_by), reason="It needs no more.")
        twin.save_if_stored()

    def _enter(self, draft: Entry) -> None:
        if not self.as_queen:
            self.holders.refuse_if_protected(draft)
        losers = self.holders.contest(draft, as_queen=self.as_queen) if draft.trusted else []
        storing.enter(self.change, draft)
        for loser in losers:
            keys.supersede(self.change, loser, draft, as_queen=self.as_queen)
        self.twins[draft.fingerprint].append(draft)
