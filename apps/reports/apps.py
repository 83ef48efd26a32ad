from django.apps import AppConfig


class ReportsConfig(AppConfig):
    name = "apps.reports"

    def ready(self) -> None:
        from apps.hives.events import changes
        from apps.memory.event_types import EntryRestored, EntryRetracted
        from apps.reports.track_records import recording
        from apps.runs.event_types import RunCancelled, RunDone, RunFailed

        for ending in (RunDone, RunFailed, RunCancelled):
            changes.subscribe(ending, recording.on_run_ended)
        changes.subscribe(EntryRetracted, recording.on_retracted)
        changes.subscribe(EntryRestored, recording.on_restored)
