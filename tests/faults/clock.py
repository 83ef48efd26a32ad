"""Set a server's wall clock, and nobody else's. The server asks only Python for the time, never PostgreSQL."""

from pathlib import Path

from hivecenter.home import write_private
from tests.support.server import Server

HOUR = 3600
OFFSETS = (-HOUR, -90, 0, 90, HOUR)


class Clock:
    def __init__(self, server: Server) -> None:
        self.file = server.folder / "clock"
        self.set(0)
        server.variables |= {"PYTHONPATH": str(Path(__file__).parent / "shifted"), "CLOCK_OFFSET_FILE": str(self.file)}

    def set(self, offset: int) -> None:
        self.offset = offset
        write_private(self.file, str(offset))
