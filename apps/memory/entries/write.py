"""Write entries: one, or a batch that succeeds or fails as a whole."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from uuid import UUID

from apps.core import fast_sql, transactions
from apps.core.errors import BadInput, Forbidden, Refusal
from apps.core.messages import mention
from apps.hives.agents import audience, roster
from apps.hives.changes import Change, changing
from apps.hives.models import Agent
from apps.hives.vocabulary import EVERYONE, HUMANS, Kind, Rank, Topology
from apps.memory import found_secrets
from apps.memory.entries import drafts, keys, lifecycle, pins, queries, quota, read
from apps.memory.events import EntryConfirmed, EntryRenewed, announce
from apps.memory.links import neighbours
from apps.memory.models import CORRECTION, LIVE, Entry, EntryStatus
from apps.memory.schemas import ENTRY_TEXT, Entries, EntryIn, EntryOut
from apps.memory.search import recall

CLOCK_SKEW = timedelta(seconds=5)
# This filters by hash alone. With the hive too, a planner whose statistics lag would read all the hive's entries.
LOOKALIKES = f"""
    SELECT id, hive_id FROM memory_entry
    WHERE fingerprint = ANY(%s) AND (status IN {tuple(LIVE)} OR status = 'superseded' AND observed_at = ANY(%s))
    UNION ALL SELECT id, hive_id FROM memory_entry WHERE claim = ANY(%s) AND status = 'retracted'
    UNION ALL SELECT id, hive_id FROM memory_entry WHERE claim = ANY(%s) AND overruled
"""


@dataclass
class Written:
    entry: Entry
    new: bool
    warnings: list[str]
    wants_related: bool = False


def write(actor: Agent, spec: EntryIn) -> Written:
    return write_batch(actor, [spec])[0]


def write_batch(actor: Agent, specs: Sequence[EntryIn]) -> list[Written]:
    actor.require(Rank.WORKER, "write memory")
    secrets = _secrets(actor, specs)  # This comes before the lock, since data can be large.
    with changing(actor) as change:
        return write_within(change, actor, specs, secrets)


def write_within(
    change: Change, actor: Agent, specs: Sequence[EntryIn], secrets: Sequence[str | None] = ()
) -> list[Written]:
    drafter = Drafter(change, actor)
    results = []
    for index, (spec, secret) in enumerate(zip(specs, secrets or _secrets(actor, specs), strict=True)):
        warnings: list[str] = []
        try:
            results.append(Written(drafter.draft(spec, secret, warnings), True, warnings, bool(spec.related)))
        except Refusal as refusal:
            raise refusal.at(f"entries.{index}") if len(specs) > 1 else refusal from None
    entries = [result.entry for result in results]
    batch = Batch(change, actor, entries)
    for result in results:
        batch.place(result)
    new = [result.entry for result in results if result.new]
    quota.charge(actor, new, change.now)
    drafts.store(new)
    for result, drafted in zip(results, entries, strict=True):
        batch.replace_named(result, drafted)
        if result.new and (warning := pins.pin_if_earned(change, result.entry)):
            result.warnings.append(warning)
    for result, drafted in zip(results, entries, strict=True):
        if drafted.cites and result.entry.is_live(change.now):
            by_decision = drafted.kind == Kind.DECISION
            pins.note_citations(change, actor, drafted.cites, by_decision=by_decision, citing=result.entry)
    return results


def present(reader: Agent, results: Sequence[Written], *, batch: bool = False) -> list[EntryOut]:
    """For a write that asked what is related, this commits the action and then searches."""
    rows = [result.entry for result in results]
    all_new = all(result.new for result in results)
    notes = neighbours.without_links(rows) if all_new else neighbours.seen_by(reader, rows)
    shown = read.present_as(EntryOut, reader, rows, whole=True, notes=notes)
    asking = []
    for out, result in zip(shown, results, strict=True):
        out.warnings = result.warnings
        if result.wants_related and out.status in LIVE:
            asking.append((out, result))
    if asking:
        transactions.commit(Entries(items=shown) if batch else shown[0])
    for out, result in asking:
        out.related = recall.related_to(reader, result.entry)
    return shown


class Drafter:
    """Turns a request into a draft, under the writer's policy and the hive's topology."""

    def __init__(self, change: Change, writer: Agent) -> None:
        self.change = change
        self.writer = writer
        self.member = writer.member
        self.topology = change.hive.topology_in_force
        self.kinds = writer.write_policy.kinds

    @cached_property
    def members(self) -> list[Agent]:
        return list(self.change.hive.agents.present())

    @cached_property
    def ring(self) -> list[audience.Member]:
        return [agent.member for agent in self.members if agent.is_worker] if self.topology == Topology.RING else []

    def draft(self, spec: EntryIn, secret: str | None, warnings: list[str]) -> Entry:
        self._check(spec)
        now = self.change.now
        confidence = drafts.DEFAULT_CONFIDENCE if spec.confidence is None else spec.confidence
        to = [name.lower() for name in spec.to or ()]
        reach = audience.reach(self.topology, self.member, spec.kind, confidence, self.ring)
        waits = spec.kind == Kind.FACT and not self.member.queen and self.change.hive.policy.confirmations_required > 0
        given = {name: value for name in (*ENTRY_TEXT, "ttl_seconds") if (value := getattr(spec, name)) is not None}
        entry = drafts.draft(
            self.change,
            spec.kind,
            **given,
            **drafts.signed(self.writer),
            session=spec.session or "",
            confidence=confidence,
            cites=queries.cited(self.writer, spec.cites or ()),
            supersedes=queries.cited(self.writer, spec.supersedes or (), "supersedes"),
            observed_at=min(spec.observed_at or now, now),
            to=sorted(set(to)),
            audience=self._addressed(reach, to, warnings) if to else reach,
            federated=self.topology == Topology.HIERARCHICAL_MESH and spec.kind == Kind.FACT and not to,
            trusted=not waits,
            status=EntryStatus.UNCONFIRMED if waits else EntryStatus.ACTIVE,
        )
        entry.summarisable = entry.ttl_seconds is not None and spec.kind not in (Kind.QUESTION, Kind.METRIC)
        found_secrets.screen(self.change, entry, secret)
        warnings += entry.warnings
        return entry

    def _check(self, spec: EntryIn) -> None:
        if self.topology == Topology.STAR and not self.member.queen:
            raise Forbidden(
                "topology_forbids", "In a star hive only queens write. Ask a queen, or change the topology."
            )
        if spec.kind == Kind.SYSTEM:
            self.writer.require(Rank.QUEEN, "write a system entry")
        if spec.kind not in self.kinds:
            allowed = ", ".join(self.kinds)
            raise Forbidden(
                "kind_not_allowed",
                f"{self.writer.name} may write only {allowed}. An admin can change its write policy.",
            )
        if spec.observed_at and spec.observed_at > self.change.now + CLOCK_SKEW:
            raise BadInput(
                "observed_in_future", f"observed_at: is in the future; the server's time is {self.change.now:%FT%TZ}."
            )

    def _addressed(self, reach: list[str], to: list[str], warnings: list[str]) -> list[str]:
        named = roster.all_named(self.members, [name for name in to if name not in (HUMANS, EVERYONE)], "to")
        if EVERYONE in to and self.topology == Topology.RING and not self.member.queen:
            raise Forbidden(
                "topology_forbids",
                "A ring has no broadcasts. Leave out ",
                mention("to"),
                ", and the next worker gets the entry.",
            )
        if missed := [agent.name for agent in named if not agent.member.sees(reach)]:
            warnings.append(f"The {self.topology} topology keeps this entry from {', '.join(missed)}.")
        return reach if EVERYONE in to else audience.addressed(reach, self.member, [agent.member for agent in named])


class Batch:
    """Decides, in order, whether each draft is new or a repeat, and who holds its key."""

    def __init__(self, change: Change, writer: Agent, entries: Sequence[Entry]) -> None:
        self.change = change
        self.writer = writer
        self.as_queen = writer.is_queen
        self.holders = keys.Holders(change, (draft.key for draft in entries))
        self.twins: dict[UUID, list[Entry]] = defaultdict(list)
        self.retracted: dict[UUID, list[Entry]] = defaultdict(list)
        self.overruled: dict[UUID, list[Entry]] = defaultdict(list)
        for entry in self._lookalikes(entries):
            if entry.status == EntryStatus.RETRACTED:
                self.retracted[entry.claim].append(entry)
            elif entry.overruled and not self.as_queen and _stays_overruled(entry, change):
                self.overruled[entry.claim].append(entry)
            else:
                self.twins[entry.fingerprint].append(self.holders.share(entry))

    def _lookalikes(self, entries: Sequence[Entry]) -> list[Entry]:
        backdated = [draft.observed_at for draft in entries if draft.key and draft.observed_at < self.change.now]
        fingerprints, claims = [draft.fingerprint for draft in entries], [draft.claim for draft in entries]
        anywhere = fast_sql.fetch(LOOKALIKES, fingerprints, backdated, claims, claims)
        ids = [entry_id for entry_id, hive_id in anywhere if hive_id == self.change.hive.id]
        found = queries.visible(self.writer).filter(id__in=ids) if ids else ()
        return [entry for entry in found if entry.status_at(self.change.now) != EntryStatus.EXPIRED]

    def place(self, result: Written) -> None:
        draft = result.entry
        if twin := next((twin for twin in self.twins[draft.fingerprint] if self._repeats(draft, twin)), None):
            result.entry, result.new = twin, False
            if twin.is_live(self.change.now):
                self._renew(twin, draft)
        elif refuted := next((old for old in self.retracted[draft.claim] if _same_claim(old, draft)), None):
            result.entry, result.new = refuted, False
            result.warnings.append(
                f"{refuted.objector} retracted this as {refuted.label}. It stays retracted until a queen restores it."
            )
        elif wrong := next((old for old in self.overruled[draft.claim] if _same_claim(old, draft)), None):
            result.entry, result.new = wrong, False
            result.warnings.append(self._corrected(queries.latest_version(wrong)))
        else:
            self._enter(draft)
            result.warnings += self._about_its_key(draft)
            result.warnings += [
                f"This differs only in letter case or spacing from {old.label}, which was {old.status} as wrong."
                for old in (*self.retracted[draft.claim], *self.overruled[draft.claim])
                if _same_topic(old, draft)
            ]
        if draft.supersedes and result.entry.is_live(self.change.now):
            result.entry.supersedes = list(dict.fromkeys([*result.entry.supersedes, *draft.supersedes]))

    def replace_named(self, result: Written, draft: Entry) -> None:
        """Supersede the entries that the draft names. The batch must be stored first."""
        entry = result.entry
        if not draft.supersedes:
            return
        if not self.as_queen and not result.new:
            self.holders.refuse_if_protected(draft)
        if not entry.trusted:
            entry.save(update_fields=["supersedes"])
            result.warnings.append(f"{entry.label} supersedes nothing until it is confirmed.")
        result.warnings += keys.supersede_named(self.change, self.holders, entry, as_queen=self.as_queen)

    def _corrected(self, by: Entry) -> str:
        seen = f" {by.label} reads: “{by.excerpt}”" if self.writer.member.sees(by.audience) else ""
        return (
            f"{by.author_name}, a human, corrected this, and it stays corrected.{seen} "
            "If that is wrong, dispute the correction."
        )

    def _about_its_key(self, draft: Entry) -> list[str]:
        if draft.status == EntryStatus.SUPERSEDED:
            holder = next(rival for rival in self.holders.rivals(draft) if rival.id == draft.superseded_by)
            asked = self.holders.ask_about(draft)
            if holder.protection == CORRECTION and not self.as_queen:
                return [f"This went straight into the history of the key {draft.key!r}. {self._corrected(holder)}"]
            if asked:
                return [f"{holder.label}, a human's word, holds the key {draft.key!r} until a human decides on this."]
            return [f"A later observation holds the key {draft.key!r}, so this went straight into its history."]
        beside = ", ".join(self.holders.beside(draft, self.writer))
        return [f"{beside} holds the key {draft.key!r} for another audience, and stays."] if beside else []

    def _repeats(self, draft: Entry, twin: Entry) -> bool:
        """A write that would reach someone whom its twin does not is no repeat: they would never get it."""
        holds = twin.status != EntryStatus.SUPERSEDED or (twin.observed_at == draft.observed_at < self.change.now)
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
            announce(self.change, EntryRenewed, twin, expires_at=twin.expires_at)
        if twin.author_id != self.writer.id:
            lifecycle.add_confirmation(self.change, self.writer, twin, self.holders)
        elif twin.status == EntryStatus.UNCONFIRMED and draft.trusted:
            # The policy or the author's rank has changed since.
            self.holders.admit(twin, as_queen=self.as_queen)
            announce(
                self.change, EntryConfirmed, twin, confirmations=len(twin.confirmed_by), reason="It needs no more."
            )
        twin.save_if_stored()

    def _enter(self, draft: Entry) -> None:
        self.holders.catch_up(draft)
        if not self.as_queen:
            self.holders.refuse_if_protected(draft)
        losers = self.holders.contest(draft, as_queen=self.as_queen) if draft.trusted else []
        drafts.assign_number(self.change, draft)
        found_secrets.announce_found(self.change, draft)
        for loser in losers:
            keys.supersede(self.change, loser, draft, as_queen=self.as_queen)
        self.twins[draft.fingerprint].append(draft)


def _same_topic(one: Entry, other: Entry) -> bool:
    """The same words under another key, or in another thread, are about something else."""
    return one.thread == other.thread and (one.key == other.key or None in (one.key, other.key))


def _same_claim(one: Entry, other: Entry) -> bool:
    """The hash in `claim` ignores letter case and spacing, but "10 Mb" is not "10 MB"."""
    return _same_topic(one, other) and one.content.strip().splitlines() == other.content.strip().splitlines()


def _stays_overruled(entry: Entry, change: Change) -> bool:
    latest = queries.latest_version(entry)
    return latest != entry and latest.author_human and latest.is_live(change.now)


def _secrets(actor: Agent, specs: Sequence[EntryIn]) -> list[str | None]:
    return [found_secrets.kind_held(actor.hive, spec) for spec in specs]
