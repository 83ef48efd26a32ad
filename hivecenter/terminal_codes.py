"""Turn what a program printed for a terminal into plain text."""

import re

TERMINAL_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f]")


def plain_text(printed: str) -> str:
    """Colours and other control codes are left out, and every line ends in a line feed."""
    return TERMINAL_CODES.sub("", re.sub(r"\r\n?", "\n", printed))
