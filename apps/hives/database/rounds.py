"""What beat's rounds have in common."""

import logging
from collections.abc import Callable, Iterable
from typing import TypeVar

from apps.hives.errors import HiveGone

logger = logging.getLogger(__name__)

Item = TypeVar("Item")


def for_each(items: Iterable[Item], act: Callable[[Item], object]) -> None:
    """An item that raises is left for the next round, so one bad row stops nothing."""
    for item in list(items):
        try:
            act(item)
        except HiveGone:
            continue
        except Exception:
            logger.exception("%s failed for %r", act.__name__, item)
