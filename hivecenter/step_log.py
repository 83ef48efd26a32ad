"""What the worker and the server agree on about a step's log."""

from enum import StrEnum

# A log keeps this much of its start and of its end. Sizes are in characters.
HEAD_SIZE, TAIL_SIZE = 100_000, 400_000
# An entry counts for this much more than its text, which also bounds the number of entries.
OVERHEAD = 100
MOST_PER_BATCH = 200
# The server takes an attempt's last entries for this long after the attempt has ended.
LATE_SECONDS = 600


class LogKind(StrEnum):
    MESSAGE = "message"
    THOUGHT = "thought"
    COMMAND = "command"
    TOOL = "tool"
    OUTPUT = "output"
    # How a command or a tool ended.
    RESULT = "result"
    ERROR = "error"
    EDIT = "edit"
    # What the agent was told while it worked, such as a steering note.
    NOTE = "note"
    # What the worker itself is doing.
    STATUS = "status"
    # It stands for entries that were left out.
    OMITTED = "omitted"


# A text of these kinds is sent while it grows, so one may go on in a later entry.
STREAMED = (LogKind.MESSAGE, LogKind.THOUGHT, LogKind.OUTPUT)
