"""Superseding. Under one key and one audience the latest observation stands, and an entry may name others."""

from collections import defaultdict
from collections.abc import Iterable

from apps.core import fast_sql
from apps.core.errors import Forbidden
from apps.hives.agents import audience
from apps.hives.changes import Change
from apps.hives.models import Agent
from apps.hives.vocabulary import Kind
from apps.memory.entries import drafts, readers, summaries
from apps.memory.events import EntrySuperseded, announce
from apps.memory.links import challenges
from apps.memory.models import CORRECTION, HOLDS_KEY, Entry, EntryStatus

HOLDING = f"WHERE hive_id = %s AND key = ANY(%s) AND status IN {tuple(HOLDS_KEY)} AND trusted"
# Superseding changes these fields of the old entry.
ENDED = (
    "status",
    "superseded_by",
    "overruled",
    "consolidated_into",
    "pin",
    "pinned_by",
    "pinned_at",
    "renewed_at",
    "expires_at",
)


class Holders:
    """The entries that hold some keys, kept up to date while a batch takes them over."""

    def __init__(self, change: Change, keys: Iterable[str | None]) -> None:
        self.change = change
        self.by_key: dict[str | None, list[Entry]] = defaultdict(list)
        if wanted := {key for key in keys if key}:
            for entry in fast_sql.select(Entry, HOLDING, change.hive.id, list(wanted)):
                self.by_key[entry.key].append(entry)

    def share(self, entry: Entry) -> Entry:
        """Return the one object that represents this row during the change."""
        return next((holder for holder in self.by_key[entry.key] if holder.id == entry.id), entry)

    def rivals(self, entry: Entry) -> list[Entry]:
        """The key's holder for the entry's audience, and what its author wrote under the key for fewer agents."""
        return [
            holder
            for holder in self.by_key[entry.key]
            if holder.id != entry.id
            and holder.status in HOLDS_KEY
            and (
                holder.audience == entry.audience
                or (holder.author_id == entry.author_id and audience.covers(entry.audience, holder.audience))
            )
        ]

    def beside(self, entry: Entry, reader: Agent) -> list[str]:
        """The labels of other live entries that the reader sees under the same key."""
        others = (holder for holder in self.by_key[entry.key] if holder != entry and holder.is_live(self.change.now))
        return [holder.label for holder in others if entry.trusted and reader.member.sees(holder.audience)]

    def refuse_if_protected(self, entry: Entry) -> None:
        """A write under the key of a human's correction is not refused. `contest` puts it into the key's history."""
        for rival in self.rivals(entry):
            if rival.observed_at <= entry.observed_at and rival.protection != CORRECTION:
                self._refuse(entry, rival, f"{rival.label} holds the key {entry.key!r} and is")
        for named in Entry.objects.filter(id__in=entry.supersedes) if entry.supersedes else ():
            self._refuse(entry, named, f"{named.label} is")

    def _refuse(self, entry: Entry, rival: Entry, subject: str) -> None:
        if rival.protected:
            raise Forbidden(
                "key_protected", f"{subject} {rival.protection}. Only a queen may supersede it; dispute it instead."
            )
        # Only facts wait for confirmation, so another kind must not be a way around it.
        unchecked = entry.kind != Kind.FACT and self.change.hive.policy.confirmations_required > 0
        if unchecked and rival.kind == Kind.FACT and rival.is_live(self.change.now):
            raise Forbidden("key_protected", f"{subject} a fact. Write a fact, which others can then confirm.")

    def catch_up(self, entry: Entry) -> None:
        """A write that names no time is the latest, even if the server's clock has gone back since the last one."""
        if entry.observed_at == self.change.now:
            entry.observed_at = max([entry.observed_at, *(rival.observed_at for rival in self.rivals(entry))])

    def contest(self, entry: Entry, *, as_queen: bool) -> list[Entry]:
        """Returns the rivals that `entry` beats. If it loses, it is marked superseded."""
        if entry.key is None:
            return []
        rivals = self.rivals(entry)
        stronger = [
            rival
            for rival in rivals
            if rival.observed_at > entry.observed_at
            or (not as_queen and (rival.protected or challenges.outranks(rival, entry, self.change)))
        ]
        if winner := next((rival for rival in stronger if rival.audience == entry.audience), None):
            entry.status, entry.superseded_by = EntryStatus.SUPERSEDED, winner.id
            return []
        self.by_key[entry.key].append(entry)
        return [rival for rival in rivals if rival not in stronger]

    def admit(self, entry: Entry, *, as_queen: bool) -> None:
        """Make a stored entry active, if no later observation holds its key."""
        entry.status, entry.trusted = EntryStatus.ACTIVE, True
        entry.end_dispute()
        for loser in self.contest(entry, as_queen=as_queen):
            supersede(self.change, loser, entry, as_queen=as_queen)
        entry.save_if_stored()
        self.ask_about(entry)

    def ask_about(self, entry: Entry) -> Entry | None:
        """If a human's word kept a later entry from its key, she is asked about it. Returns her entry."""
        for rival in self.rivals(entry) if entry.status == EntryStatus.SUPERSEDED else ():
            later = rival.id == entry.superseded_by and rival.observed_at <= entry.observed_at
            if later and challenges.outranks(rival, entry, self.change):
                challenges.against_key(self.change, rival, entry)
                return rival
        return None


def put(change: Change, entry: Entry, *replaced: Entry, news: str | None = None) -> None:
    """Store an entry with a queen's authority. It supersedes its key's holder, and those given."""
    holders = Holders(change, [entry.key])
    holders.catch_up(entry)
    losers = holders.contest(entry, as_queen=True)
    drafts.assign_number(change, entry)
    for loser in dict.fromkeys([*replaced, *losers]):
        supersede(change, loser, entry, as_queen=True, news=news if loser in replaced else None)
    drafts.store([entry])


def supersede(change: Change, old: Entry, new: Entry, *, as_queen: bool, news: str | None = None) -> None:
    """A queen's update of a pinned entry stays pinned. A summary of the old value is withdrawn.

    All who were told the old entry get the `news` as a signal.
    """
    told = readers.lock_out(old) if news else []
    if as_queen and old.pinned and not new.pinned:
        new.pin, new.pinned_by, new.pinned_at, new.expires_at = old.pin, old.pinned_by, old.pinned_at, None
    summaries.withdraw_outdated(change, old)
    old.unpin(change.now)
    old.status, old.superseded_by = EntryStatus.SUPERSEDED, new.id
    old.overruled = new.correction or (new.author_human and as_queen and not old.author_human)
    old.save_if_stored(*ENDED)
    announce(change, EntrySuperseded, old, successor=new.label)
    readers.signal_replaced(change, told, old, new, news)


def supersede_named(change: Change, holders: Holders, entry: Entry, *, as_queen: bool) -> list[str]:
    """Supersede what an entry names, once it is live and trusted. Returns a warning for each one that stays."""
    if not (entry.supersedes and entry.trusted and entry.is_live(change.now)):
        return []
    warnings = []
    for old in map(holders.share, Entry.objects.filter(id__in=entry.supersedes).exclude(id=entry.id)):
        if old.superseded_by == entry.id:
            continue
        if why := _why_it_stays(change, old, entry, as_queen=as_queen):
            warnings.append(f"{old.label} is not superseded: {why}.")
            continue
        if not as_queen and challenges.outranks(old, entry, change):
            challenges.against_named(change, old, entry)
            warnings.append(f"{old.label} is not superseded: it is a human's word, and stands until a human decides.")
            continue
        entry.correction |= entry.author_human and as_queen
        supersede(change, old, entry, as_queen=as_queen, news=f"{entry.author_name} superseded {old.label}.")
    entry.save_if_stored()
    return warnings


def _why_it_stays(change: Change, old: Entry, new: Entry, *, as_queen: bool) -> str | None:
    if not old.is_live(change.now):
        return f"it is {old.status_at(change.now)} already"
    if old.protected and not as_queen:
        return f"it is {old.protection}"
    if not audience.covers(new.audience, old.audience):
        return "some who rely on it cannot see this entry. Dispute it instead"
    if old.observed_after(new):
        return "it was observed later than this entry"
    return None
