"""The events about archives. The subject is the hive's slug."""

from apps.archives.schemas import Format
from apps.hives.events.base import EventType


class HiveImported(EventType, name="hive.imported"):
    format: Format
