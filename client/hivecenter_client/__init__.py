"""A typed client for Hivecenter. Each name is imported when it is first used, so that hooks start quickly."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hivecenter_client.async_hive import AsyncHive
    from hivecenter_client.errors import HiveError, Refused, ServerAway
    from hivecenter_client.hive import Hive
    from hivecenter_client.records import Answer, Entry, Event, Note, Related
    from hivecenter_client.steps import Step

__all__ = [
    "Answer",
    "AsyncHive",
    "Entry",
    "Event",
    "Hive",
    "HiveError",
    "Note",
    "Refused",
    "Related",
    "ServerAway",
    "Step",
]


def __getattr__(name: str) -> object:
    for module in ("errors", "records", "steps", "hive", "async_hive") if name in __all__ else ():
        if found := getattr(import_module(f"{__name__}.{module}"), name, None):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
