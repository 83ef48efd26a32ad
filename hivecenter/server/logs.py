"""One JSON object a line, without secrets or anyone's text, and without endless repeats."""

import logging
import os
import re
import time
import traceback
from collections import Counter

from pythonjsonlogger.json import JsonFormatter

SECRETS = re.compile(
    r"""
      \bhc_[\w-]{20,}                            # a token
    | (?:(?<=/login/)|(?<=/join/))[\w-]{20,}     # a sign-in or invitation link
    | (?<=:)[^\s:/@"]+(?=@[\w.%\[-])             # the password in a URL
    """,
    re.VERBOSE,
)
# Where an error of PostgreSQL or pydantic quotes the values, as it stands in the line's JSON.
QUOTED_VALUES = re.compile(r"""(\\n(?:DETAIL|CONTEXT|LINE \d+): |input_value=)(?:\\[^n]|[^"\\])*""")
MOST_REPEATS, REPEAT_SECONDS = 5, 600
SECRET_NAME = re.compile("KEY|SECRET|TOKEN|PASSWORD")
SHORTEST_SECRET = 12


class Formatter(JsonFormatter):
    def __init__(self) -> None:
        names = {"levelname": "level", "name": "logger"}
        # Django and Celery attach whole requests and task arguments to their records.
        noisy = [*vars(logging.makeLogRecord({})), "message", "request", "data", "server_time"]
        super().__init__(
            "{levelname}{name}{process}{message}", style="{", rename_fields=names, reserved_attrs=noisy, timestamp=True
        )
        self.known = [
            value for name, value in os.environ.items() if SECRET_NAME.search(name) and len(value) >= SHORTEST_SECRET
        ]

    def format(self, record: logging.LogRecord) -> str:
        line = SECRETS.sub("[secret]", QUOTED_VALUES.sub(r"\1[left out]", super().format(record)))
        for secret in self.known:
            line = line.replace(secret, "[secret]")
        return line


class Repeats(logging.Filter):
    """Lets the same fault through a few times in ten minutes. The next line about it says how many were left out."""

    def __init__(self) -> None:
        super().__init__()
        self.since = time.monotonic()
        self.seen: Counter[tuple[object, ...]] = Counter()
        self.left_out: Counter[tuple[object, ...]] = Counter()

    def filter(self, record: logging.LogRecord) -> bool:
        if time.monotonic() - self.since > REPEAT_SECONDS:
            self.since, self.seen = time.monotonic(), Counter()
        kind, _, stack = record.exc_info or (None, None, None)
        path = tuple((frame.f_code, line) for frame, line in traceback.walk_tb(stack))
        fault = (record.pathname, record.lineno, kind, path)
        self.seen[fault] += 1
        if self.seen[fault] > MOST_REPEATS:
            self.left_out[fault] += 1
            return False
        if count := self.left_out.pop(fault, 0):
            record.repeats_left_out = count
        return True
