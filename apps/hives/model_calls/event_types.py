from apps.hives.events.base import EventType


class ModelCallFailed(EventType, name="model.failed"):
    cause: str


class ModelChanged(EventType, name="model.changed"):
    """The owner edited or removed a model that the hive uses or last failed on."""

    removed: bool
