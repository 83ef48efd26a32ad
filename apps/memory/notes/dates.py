"""The true date of each section of a file of notes."""

from datetime import datetime, time
from zoneinfo import ZoneInfo

from django.utils import timezone

from apps.hives.models import Agent
from apps.memory.models import Entry
from apps.memory.notes.schemas import LearnIn
from apps.memory.notes.sections import Section
from apps.memory.notes.sources import body_of


class Dates:
    """When each section was written, as far as the file or its history tells."""

    def __init__(self, actor: Agent, spec: LearnIn, found: list[Section], lines: list[datetime]) -> None:
        self.zone, self.now, self.lines = ZoneInfo(actor.hive.policy.time_zone), timezone.now(), lines
        self.modified = min(spec.modified_at or self.now, self.now)
        self.first = min(filter(None, map(self._changed, found)), default=None)

    def _changed(self, section: Section) -> datetime | None:
        return max((min(self.lines[n], self.now) for n in section.lines if n < len(self.lines)), default=None)

    def known(self, section: Section) -> datetime | None:
        """A record keeps its own date. Any other file's date holds for the sections that have not changed since."""
        changed = self._changed(section)
        if not section.day or not section.day.year > 1970 or section.day > self.now.astimezone(self.zone).date():
            return changed
        own = min(datetime.combine(section.day, time(12), self.zone), changed or self.now)
        return own if section.in_record or changed in (None, self.first) else changed

    def of_change(self, section: Section, old: Entry) -> datetime | None:
        """A line that was deleted leaves no date behind, so then the file's counts. None stands for now."""
        known = self.known(section)
        if section.in_record and section.day:
            return known
        if not (self.lines and known):
            return None
        shortened = set(section.body.splitlines()) < set(body_of(old).splitlines())
        return max(known, self.modified) if shortened else known


def may_date(actor: Agent, old: Entry) -> bool:
    """An entry that was dated by the day of its clone gets its true date. One that was seen to change keeps its own."""
    first_version = not Entry.objects.filter(hive_id=old.hive_id, key=old.key, number__lt=old.number).exists()
    return (actor.is_queen or old.author_id == actor.id) and first_version
