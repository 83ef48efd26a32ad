"""What an event type is. Each app declares its own in `event_types.py`, and the fields are the event's `data`."""

from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict

EVENT_TYPES: dict[str, type["EventType"]] = {}


class EventType(BaseModel):
    """Declare one as `class Pinned(EventType, name="entry.pinned")`. A class without a name only shares fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    event_name: ClassVar[str]

    def __init_subclass__(cls, name: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if name:
            cls.event_name = name
            EVENT_TYPES[name] = cls

    def as_data(self) -> dict[str, Any]:
        """A field that has a default is left out unless it was given."""
        return self.model_dump(exclude_unset=True)
