"""What the hive is told of an error, and so what a page shows."""

import logging

from hivecenter_client.errors import HiveError, Refused

logger = logging.getLogger(__name__)


def cause_of(error: BaseException) -> str:
    """A Python error or the API's wording goes to the worker's own output, and the hive gets plain words."""
    if isinstance(error, Refused) and error.code == "run_ended":
        return "Its run has ended."
    if isinstance(error, Refused):
        logger.error("The server refused a call. %s", error)
        return "The server refused what the worker sent, and the worker's output says why."
    if isinstance(error, HiveError):
        return str(error)
    logger.error("The worker failed.", exc_info=error)
    reason = f" {error.strerror}." if isinstance(error, OSError) and error.strerror else ""
    return f"The worker failed, and its output says why.{reason}"
