"""Bring the entries that an earlier release stored up to today's index, and look for credentials in them."""

from apps.hives.events.changes import upkeep
from apps.llm import embeddings
from apps.memory.models import Entry, SearchRow
from apps.memory.search import indexing
from apps.memory.secrets import flags

CHUNK = 200


def reindex_some() -> int:
    """One chunk, unless the last still waits for its vectors, so that recall by meaning misses few at a time."""
    outdated = SearchRow.objects.filter(edition__lt=indexing.EDITION)
    if not (hive_id := outdated.values_list("hive_id", flat=True).first()):
        return 0
    if not embeddings.trouble() and SearchRow.objects.filter(live=True, embedded_with="")[CHUNK // 2 :].exists():
        return 0
    ids = list(outdated.filter(hive_id=hive_id).values_list("entry_id", flat=True)[:CHUNK])
    found = flags.search(Entry.objects.filter(id__in=ids))
    with upkeep(hive_id) as change:
        flags.raise_for(change, found)
        indexing.index_words(list(Entry.objects.filter(id__in=ids)))
    return len(ids)
