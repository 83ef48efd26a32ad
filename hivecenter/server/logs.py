"""One JSON object a line, without secrets."""

import logging
import os
import re

from pythonjsonlogger.json import JsonFormatter

SECRETS = re.compile(
    r"""
      \bhc_[\w-]{20,}                            # a token
    | (?:(?<=/login/)|(?<=/join/))[\w-]{20,}     # a sign-in or invitation link
    | (?<=:)[^\s:/@"]+(?=@[\w.%\[-])             # the password in a URL
    """,
    re.VERBOSE,
)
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
        line = SECRETS.sub("[secret]", super().format(record))
        for secret in self.known:
            line = line.replace(secret, "[secret]")
        return line
