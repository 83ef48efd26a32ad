"""ruflo's memory tools: `hive-mind_memory`, `hive-mind_broadcast` and the `memory_` family.

The default namespace is the hive's memory, and any other namespace is a prefix of its keys.
"""

from contextlib import nullcontext, suppress
from typing import Any

from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.core.errors import BadInput, Conflict, Forbidden
from apps.hives import secrets
from apps.hives.agents.audience import Member
from apps.hives.changes import changing
from apps.hives.models import Agent
from apps.hives.vocabulary import EVERYONE, Kind, Rank
from apps.mcp.ruflo import inputs, workers
from apps.mcp.tool_sets import Reply
from apps.memory.entries import queries, quotes, readers, values, write
from apps.memory.models import Entry
from apps.memory.schemas import EntryIn
from apps.memory.search import recall
from hivecenter.durations import epoch_ms

DEFAULT, EVERY = "default", "all"
# Upstream makes the values of `hive-mind_memory` searchable in this namespace.
MIRROR = "hive-memory"
SEPARATOR = "::"
# The tag of an entry whose key starts with its namespace.
NAMESPACED = "namespaced"

# The key under which ruflo's workers look for broadcasts.
BROADCASTS = "broadcasts"
SHOWN = 100


def store(actor: Agent, given: inputs.Store) -> Reply:
    """Store a value under a key, for good or for `ttl` seconds."""
    prefix = _prefix(given)
    spec = EntryIn(
        kind=Kind.FACT,
        key=prefix + given.key,
        tags=[*(given.tags or ()), *([NAMESPACED] if prefix else ())],
        ttl_seconds=given.ttl,
        **values.as_entry(given.value),
    )
    with changing(actor) if given.upsert is False else nullcontext():
        earlier = values.get(actor, prefix + given.key) if given.upsert is False else None
        if earlier and values.value_of(earlier) != given.value:
            raise Conflict("key_taken", f"{given.key!r} holds another value. Pass upsert: true to replace it.")
        values.put(actor, spec)
    return {"key": given.key, "namespace": given.namespace or DEFAULT, "stored": True}


def retrieve(actor: Agent, given: inputs.Keyed) -> Reply:
    """Read the value under a key."""
    entry = values.get(actor, _prefix(given) + given.key)
    about: Reply = {"value": None}
    if entry:
        about = {"value": quotes.masked_for(actor, entry, values.value_of(entry)), "storedAt": entry.created_at}
    return {"key": given.key, "namespace": given.namespace or DEFAULT, "found": entry is not None} | about


def delete_stored(actor: Agent, given: inputs.Keyed) -> Reply:
    """Delete the value under a key."""
    deleted = values.delete(actor, _prefix(given) + given.key)
    return {"key": given.key, "namespace": given.namespace or DEFAULT, "deleted": deleted}


def list_stored(actor: Agent, given: inputs.Listing) -> Reply:
    """List the stored keys, the latest first."""
    held = values.held(actor).filter(_within(given)).defer("data").reverse()
    shown = [_place(actor, entry) | {"storedAt": entry.created_at} for entry in held[given.offset :][: given.limit]]
    return {"entries": shown, "total": held.count(), "limit": given.limit, "offset": given.offset}


def search(actor: Agent, given: inputs.Search) -> Reply:
    """Search stored values and the hive's memory by words and meaning."""
    found = recall.search(actor, given.query, given.limit or 10, within=_within(given))
    # The larger of the cosine and the share of the query's words, since a fresh entry has no vector yet.
    similarities = {key: max(rank.coverage, rank.similarity or 0) for key, rank in found.ranks.items()}
    # A later entry on a result's topic stays with that result, unless each is the value of a key of its own.
    keyed = {entry.id for entry in found.entries if entry.key}
    for note in found.order.entries:
        later, brought_by = note.id, found.order.brought_by[note].id
        if not {later, brought_by} <= keyed:
            similarities[later] = max(similarities.get(later, 0), similarities.get(brought_by, 0))
    close = [entry for entry in found.entries if similarities[entry.id] >= (given.threshold or 0)]
    results = [
        _place(actor, entry) | {"value": _value(actor, entry), "similarity": round(similarities[entry.id], 4)}
        for entry in readers.tell(actor, close, "recall")
    ]
    return {"query": given.query, "results": results, "total": len(results)}


def call(actor: Agent, given: inputs.Memory) -> Reply:
    """Set, get, delete or list the hive's shared values. A type decides how long a value lasts."""
    if given.action == "list":
        found = keys(actor, given.type)
        reply = {"keys": secrets.masked(actor.hive, found), "count": len(found)}
    elif given.action == "delete":
        reply = {"key": given.key, "deleted": values.delete(actor, inputs.needed(given.key, "key"))}
    else:
        reply = put(actor, given) if given.action == "set" else get(actor, given)
    return {"action": given.action} | reply


def put(actor: Agent, given: inputs.Memory) -> Reply:
    key = inputs.needed(given.key, "key")
    if "value" not in given.model_fields_set:
        raise BadInput("invalid_input", "value: required for this action.")
    spec = EntryIn(
        kind=given.type or Kind.FACT,
        key=key,
        ttl_seconds=given.ttl_ms and given.ttl_ms / 1000,
        **values.as_entry(given.value),
    )
    absent = workers.said_absent(key, given.value)
    with changing(actor) if absent else nullcontext():
        entry = values.put(actor, spec)
        if absent:
            workers.note_absence(actor, absent)
    return {"key": key, "updatedAt": entry.observed_at} | _typed(entry)


def get(actor: Agent, given: inputs.Memory) -> Reply:
    key = inputs.needed(given.key, "key")
    entry = values.get(actor, key)
    messages = _broadcasts(actor) if key == BROADCASTS else []
    if entry:
        value = quotes.masked_for(actor, entry, values.value_of(entry))
        # An imported hive keeps its earlier broadcasts under this key.
        joined = value + messages if isinstance(value, list) else value
        return {"key": key, "exists": True, "value": joined} | _typed(entry)
    if messages:
        return {"key": key, "exists": True, "value": messages, "type": "system", "ttlMs": None, "expiresAt": None}
    return {"key": key, "exists": False} | dict.fromkeys(("value", "type", "ttlMs", "expiresAt"))


def drop_empty(actor: Agent, given: inputs.Arguments) -> Reply:
    """Delete the shared values that are null or empty."""
    actor.require(Rank.WORKER, "delete a value")
    before = len(keys(actor))
    for entry in _held(actor).filter(content__in=["null", "{}", "[]"]):
        if entry.key and values.value_of(entry) in (None, {}, []):
            with suppress(Forbidden):  # A value that the caller may not delete stays.
                values.delete(actor, entry.key)
    after = len(keys(actor))
    counts = {"before": {"patterns": before}, "after": {"patterns": after}}
    return counts | {"optimized": after < before, "removed": before - after, "consolidated": 0}


def keys(actor: Agent, kind: Kind | None = None) -> list[str | None]:
    latest_kinds = dict(_held(actor).values_list("key", "kind"))
    return [key for key, its in latest_kinds.items() if kind is None or inputs.type_name(its) == inputs.type_name(kind)]


def everything(actor: Agent) -> dict[str | None, Reply]:
    """The latest values, for a verbose status."""
    entries = readers.tell(actor, list(_held(actor).reverse()[:SHOWN])[::-1], "list")
    held = ((each, quotes.masked(actor.hive, each, [each.key, values.value_of(each)])) for each in entries)
    return {key: {"value": value} | _typed(entry) for entry, (key, value) in held}


def broadcast(actor: Agent, given: inputs.Broadcast) -> Reply:
    """Send a message to every worker. It is in their briefings, and under the memory key `broadcasts`."""
    # The time in the signal's data keeps the same words, sent again, from counting as a repeat.
    about = {"priority": given.priority or "normal", "broadcastAt": timezone.now().isoformat()}
    sender = {"fromId": given.from_id} if given.from_id else {}
    signal = EntryIn(kind=Kind.SIGNAL, content=given.message, to=[EVERYONE], data=about | sender)
    entry = write.write(actor, signal).entry
    others = actor.hive.agents.workers().exclude(id=actor.id).values_list("id", "group", "person")
    members = (Member(agent, group, human=person is not None) for agent, group, person in others)
    return {"messageId": entry.id, "recipients": sum(member.sees(entry.audience) for member in members)} | about


def _held(actor: Agent) -> QuerySet[Entry]:
    return values.held(actor).exclude(tags__contains=[NAMESPACED])


def _broadcasts(actor: Agent) -> list[dict[str, Any]]:
    signals = queries.live(actor).filter(kind=Kind.SIGNAL, to__contains=[EVERYONE]).order_by("-number")
    return [
        {
            "messageId": entry.id,
            "message": quotes.text(actor.hive, entry),
            "priority": entry.data.get("priority", "normal") if isinstance(entry.data, dict) else "normal",
            "fromId": entry.author_name,
            "timestamp": entry.created_at,
        }
        for entry in reversed(readers.tell(actor, list(signals[:SHOWN]), "list"))
    ]


def _typed(entry: Entry) -> Reply:
    lifetime = round(entry.ttl_seconds * 1000) if entry.ttl_seconds and entry.expires_at else None
    return {"type": inputs.type_name(entry.kind), "ttlMs": lifetime, "expiresAt": epoch_ms(entry.expires_at)}


def _prefix(given: inputs.Placed) -> str:
    """Such as `patterns::`, or `patterns@agent:coder-1::` within a scope."""
    place = (given.namespace or DEFAULT) + _scope(given)
    if SEPARATOR in f"{place}:" or "@" in (given.namespace or ""):
        raise BadInput("invalid_input", "namespace: may hold neither '@' nor '::', and may not end in ':'.")
    return "" if place == DEFAULT else place + SEPARATOR


def _scope(given: inputs.Placed) -> str:
    return "" if given.scope in (None, "global") else f"@{given.scope}:{given.scope_id or DEFAULT}"


def _within(given: inputs.Placed) -> Q:
    namespaced = Q(tags__contains=[NAMESPACED])
    if given.namespace == MIRROR:
        return ~namespaced | Q(key__startswith=_prefix(given))
    if given.namespace in (None, EVERY):
        return namespaced & Q(key__contains=_scope(given) + SEPARATOR) if _scope(given) else Q()
    return namespaced & Q(key__startswith=_prefix(given)) if _prefix(given) else ~namespaced


def _value(actor: Agent, entry: Entry) -> object:
    """An entry without a key, such as a broadcast or a human's answer, has its content as its value."""
    return quotes.masked(actor.hive, entry, values.value_of(entry) if entry.key else entry.content)


def _place(actor: Agent, entry: Entry) -> Reply:
    key = quotes.masked_for(actor, entry, entry.key) or entry.label
    if NAMESPACED not in entry.tags or SEPARATOR not in key:
        return {"key": key, "namespace": DEFAULT}
    place, _, key = key.partition(SEPARATOR)
    return {"key": key, "namespace": place.partition("@")[0]}
