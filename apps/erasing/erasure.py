"""One erasure: change the rows, index the entries again, and leave a record."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from apps.erasing import tables, targets
from apps.erasing.copies import MARK, Copies
from apps.erasing.schemas import Erased
from apps.erasing.targets import DISTINCTIVE, SHORTEST
from apps.hives.events.changes import Change
from apps.hives.models import Event, Receipt
from apps.memory.entries import retraction
from apps.memory.entries.drafting import set_hashes
from apps.memory.event_types import MemoryErased
from apps.memory.models import Consolidation, Entry, EntryStatus
from apps.memory.search import indexing
from apps.memory.search.shards import sync
from apps.memory.secrets import credentials, flags

# So many of the strings in an entry's data are looked for in the rows that name the entry.
MOST_PARTS = 200
BEYOND_REACH = [
    "Checkpoints, exports and backups made before now. Delete them, and make new ones.",
    "What agents, model providers and webhook receivers were already sent, and git worktrees and branches.",
    "Other hives, such as an imported or restored copy of this one. Erase it there too.",
    "PostgreSQL's log files, write-ahead log and freed pages, until it writes over them.",
]


class Erasure:
    report: Erased

    def __init__(self, change: Change, shards_down: Sequence[str]) -> None:
        self.change, self.shards_down = change, shards_down
        self.changed: set[tuple[str, Any]] = set()
        self.removed: list[Entry] = []
        self.warnings: list[str] = []

    def scrub(self, copies: Copies, beside: Sequence[str] = ()) -> None:
        self.changed.update(tables.scrub(self.change.hive, copies, beside))
        for event in self.change.events:  # Those of this change are not stored yet.
            event.data = copies.remove(event.data)

    def remove(self, entry: Entry) -> None:
        whole = [entry.content, credentials.mask(entry.content)]
        summaries = list(Entry.objects.filter(hive=self.change.hive, sources__contains=[entry.id]))
        if entry.status != EntryStatus.RETRACTED:
            retraction.retract_within(self.change, entry, "It was erased.")
        self.warnings += entry.warnings
        # A summary may say it in other words.
        whole += [text for summary in summaries for text in (summary.content, summary.excerpt)]
        self._clear_previews(entry)
        self._clear_receipts(entry)
        self.removed.append(entry)
        sync.forget(entry)
        Entry.objects.filter(id=entry.id).only("id").delete()
        self.scrub(Copies([text for text in whole if len(text) >= DISTINCTIVE], targets.secrets_in(entry)))
        parts = [text for text in (*whole, *targets.strings(entry.data)) if len(text) >= SHORTEST][:MOST_PARTS]
        self.scrub(Copies(targets.erasable([f"“{entry.excerpt}”", *parts])), beside=targets.names(entry))
        self._clear_excerpts(entry)

    def _clear_previews(self, entry: Entry) -> None:
        for run in Consolidation.objects.filter(
            hive=self.change.hive, preview__contains=[{"sources": [str(entry.id)]}]
        ):
            run.preview = [
                draft | {"content": MARK} if str(entry.id) in draft["sources"] else draft for draft in run.preview
            ]
            run.save(update_fields=["preview"])
            self.changed.add((Consolidation._meta.label, run.pk))

    def _clear_receipts(self, entry: Entry) -> None:
        """They stay, or a retried request would write the entry again."""

        def cleared(value: dict[str, Any]) -> dict[str, Any]:
            ours = value.get("id") == str(entry.id)
            return value | {
                name: blank for name, blank in (("content", MARK), ("data", None)) if ours and name in value
            }

        for receipt in tables.rows_of(self.change.hive, Receipt).filter(body__contains=str(entry.id)):
            receipt.body = json.dumps(json.loads(receipt.body, object_hook=cleared))
            receipt.save(update_fields=["body"])
            self.changed.add((Receipt._meta.label, receipt.pk))

    def _clear_excerpts(self, entry: Entry) -> None:
        stored = Event.objects.filter(hive=self.change.hive, subject=str(entry.id))
        for event in (*stored, *(event for event in self.change.events if event.subject == str(entry.id))):
            if event.data.get("excerpt", MARK) != MARK:
                event.data["excerpt"] = MARK
                stored.filter(seq=event.seq).update(data=event.data)

    def finish(self) -> None:
        entries = list(Entry.objects.filter(id__in=[key for label, key in self.changed if label == Entry._meta.label]))
        for entry in entries:
            set_hashes(entry)
            entry.secret = entry.secret and next((found.kind for found in flags.held_by(entry)), None)
            entry.save(update_fields=["fingerprint", "claim", "secret"])
        indexing.index_words(entries)
        places = Counter(label for label, _ in self.changed) + Counter(Entry._meta.label for _ in self.removed)
        labels = [entry.label for entry in sorted([*self.removed, *entries], key=lambda entry: entry.number)]
        self.change.emit(MemoryErased(entries=labels, places=places.total()), self.change.hive.slug, audience=[])
        if not places:
            self.warnings.append("It was found nowhere in this hive. The text must match exactly, letter case too.")
        if places["runs.Run"] or places["runs.Step"]:
            self.warnings.append(
                "A run's record was changed. If its diff held the text, run it again before you merge."
            )
        waiting = [f"The search shard at {address}, until it answers again." for address in self.shards_down]
        self.report = Erased(
            entries=labels,
            places=dict(sorted(places.items())),
            beyond_reach=waiting + BEYOND_REACH,
            warnings=self.warnings,
        )
