"""Who was told which entry, so that they hear when it turns out wrong."""

from collections.abc import Sequence

from django.db.models import Q
from django.utils import timezone

from apps.core import fast_sql
from apps.hives import secrets
from apps.hives.changes import Change
from apps.hives.models import Agent
from apps.hives.vocabulary import SERVER, Kind
from apps.memory.entries import drafts
from apps.memory.entries.drafts import draft
from apps.memory.models import Entry, EntryStatus, Telling
from apps.memory.schemas import Told
from hivecenter.durations import WEEK

# A signal lasts long enough for an agent that is away over a weekend.
SIGNAL_SECONDS = WEEK

# KEY SHARE waits for a retraction in progress (see `lock_out`) and for no other write. So a reader either is on record
# before the retraction looks, or finds here that the entry is gone.
RECORD = """
    INSERT INTO memory_telling (entry_id, agent_id, via, at)
    SELECT id, reader, %s::text, %s::timestamptz FROM memory_entry, unnest(%s::bigint[]) reader
    WHERE id = ANY(%s::uuid[]) AND status NOT IN ('superseded', 'retracted')
    ORDER BY id, reader FOR KEY SHARE OF memory_entry
    ON CONFLICT (entry_id, agent_id) DO UPDATE SET via = excluded.via, at = excluded.at
    RETURNING entry_id
"""
END_SIGNALS = """
    UPDATE memory_entry SET expires_at = %s
    WHERE kind = 'signal' AND author_id IS NULL AND status = 'active' AND cites = ARRAY[%s::uuid] AND expires_at > %s
    RETURNING "to"
"""
EARLIER_VERSIONS_NAMED = 5


def tell(reader: Agent, entries: Sequence[Entry], via: str) -> list[Entry]:
    """Record that an agent is given these entries. Returns them, less any that were retracted a moment ago."""
    return tell_all([reader], entries, via)


def tell_all(agents: Sequence[Agent], entries: Sequence[Entry], via: str) -> list[Entry]:
    now, ids = timezone.now(), sorted(agent.id for agent in agents if not agent.human)
    news = {entry.id for entry in entries if entry.is_live(now)}
    if not (ids and news):
        return list(entries)
    gone = news - {row[0] for row in fast_sql.fetch(RECORD, via, now, fast_sql.array(ids), fast_sql.array(news))}
    return [entry for entry in entries if entry.id not in gone]


def told(entry: Entry) -> list[Told]:
    tellings = entry.tellings.order_by("-at").values_list("agent__name", "via", "at")
    return [Told(agent=name, via=via, at=at) for name, via, at in tellings]


def lock_out(entry: Entry) -> list[Agent]:
    """Hold off new readers of the entry until this change commits, and return all who know it.

    It must come before the entry is saved. A reader that waits behind a plain update would not see the new status.
    """
    list(Entry.objects.filter(id=entry.id).select_for_update().values_list("id"))
    readers = Q(id__in=entry.tellings.values("agent")) | Q(id__in=[entry.author_id, *entry.confirmed_by])
    return list(Agent.objects.present().filter(readers, person=None))


def countermand(change: Change, told: Sequence[Agent], about: Entry, text: str) -> None:
    """Signal this text to those who know an entry, and end the earlier signals about it."""
    if signalled := _end_signals(change, about):
        text += _lineage(about)
    signal(change, list({*signalled, *told}), about, text)


def signal_replaced(change: Change, told: Sequence[Agent], old: Entry, new: Entry, news: str | None) -> None:
    """With no `news`, it is an ordinary update, and only those who still hold a signal about the old entry hear of it.

    The new text goes only to those who may see it. They then count as told, so they hear if it is withdrawn in turn.
    """
    signalled = _end_signals(change, old)
    told = list({*signalled, *told})
    news = (news or f"{new.author_name} superseded {old.label}.") + (_lineage(old) if signalled else "")
    if seeing := [agent for agent in told if agent.member.sees(new.audience)]:
        signal(change, seeing, new, f"{news} It now reads, as {new.label}: “{new.excerpt}”")
        tellings = (Telling(entry_id=new.id, agent=agent, via="signal", at=change.now) for agent in seeing)
        Telling.objects.bulk_create(tellings, ignore_conflicts=True)
    signal(change, [agent for agent in told if agent not in seeing], old, f"{news} Do not rely on it.")


def signal(change: Change, agents: Sequence[Agent], about: Entry, text: str) -> None:
    if agents := [agent for agent in agents if agent.name != change.actor_name]:
        notice = draft(
            change,
            Kind.SIGNAL,
            secrets.masked(change.hive, text),
            author_name=SERVER,
            cites=[about.id],
            to=sorted(agent.name.lower() for agent in agents),
            audience=sorted(agent.member.scope for agent in agents),
            ttl_seconds=SIGNAL_SECONDS,
        )
        drafts.add_entry(change, notice)


def _end_signals(change: Change, about: Entry) -> list[Agent]:
    """End the live signals about an entry, and return their recipients."""
    names = {name for (to,) in fast_sql.fetch(END_SIGNALS, change.now, about.id, change.now) for name in to}
    return [agent for agent in change.hive.agents.present() if agent.name.lower() in names] if names else []


def _lineage(entry: Entry) -> str:
    """Name the entry's earlier versions, since an agent that missed the last signal knows it by an old label."""
    superseded = Entry.objects.filter(hive_id=entry.hive_id, status=EntryStatus.SUPERSEDED).only("number")
    versions = [entry]
    for version in versions:
        versions += superseded.filter(superseded_by=version.id)[: EARLIER_VERSIONS_NAMED + 1 - len(versions)]
    earlier = ", ".join(version.label for version in versions[1:])
    return f" {entry.label} had replaced {earlier}." if earlier else ""
