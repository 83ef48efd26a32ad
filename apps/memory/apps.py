from django.apps import AppConfig


class MemoryConfig(AppConfig):
    name = "apps.memory"

    def ready(self) -> None:
        from apps.hives import changes, undo
        from apps.hives.agents import roster
        from apps.hives.events import HiveImported
        from apps.memory.entries import lifecycle, upgrades
        from apps.memory.events import MemoryErased, MemoryPurged
        from apps.memory.models import Entry
        from apps.memory.search import indexes

        undo.register(Entry, lifecycle.follow_undo)
        changes.subscribe(MemoryErased, undo.forget_all)
        changes.subscribe(MemoryPurged, indexes.note_deletion)
        roster.register_activity(lifecycle.askers)
        changes.subscribe(HiveImported, upgrades.after_import)
