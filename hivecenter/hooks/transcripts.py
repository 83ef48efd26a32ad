"""Read from a program's transcript which tools it called. Nothing else is taken from it, and nothing is sent."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

# The types of a call in Claude Code's and Codex's records. Gemini CLI lists its calls under `toolCalls`.
CALLS = ("tool_use", "function_call", "custom_tool_call", "local_shell_call")
MAY_HOLD_A_CALL = re.compile(rb'"(tool_use|function_call|custom_tool_call|local_shell_call|toolCalls)"')
DEEPEST = 5


def tools_called(path: str, offset: int) -> tuple[list[str], int]:
    """Their names, from that byte on, and where to go on next time."""
    calls: dict[object, str] = {}
    lines, end = _lines(path, offset)
    for line in filter(MAY_HOLD_A_CALL.search, lines):
        with suppress(ValueError, RecursionError):
            for call in _calls(json.loads(line), DEEPEST):
                # A record may be written again as it grows.
                calls[str(call.get("id") or call.get("call_id") or len(calls))] = _name(call)
    return list(calls.values()), end


def has_summary(path: str, offset: int) -> tuple[bool, int]:
    """Whether Gemini CLI has replaced the conversation by a summary since that byte."""
    lines, end = _lines(path, offset)
    return offset > 0 and any(b"<state_snapshot>" in line for line in lines), end


def workdir_of(path: str, call_id: str) -> str | None:
    """The folder that one of Codex's calls names."""
    for line in reversed(_lines(path, 0)[0] if call_id else []):
        with suppress(ValueError, KeyError, TypeError):
            if call_id.encode() in line and (call := json.loads(line)["payload"])["call_id"] == call_id:
                return str(json.loads(call["arguments"])["workdir"] or ".")
    return None


def is_of_codex_exec(path: str) -> bool:
    with suppress(OSError, ValueError, KeyError, TypeError), Path(path).open("rb") as file:
        return bool(json.loads(file.readline())["payload"]["source"] == "exec")
    return False


def _lines(path: str, offset: int) -> tuple[list[bytes], int]:
    with suppress(OSError, ValueError):
        if (file := Path(path).expanduser()).is_file():
            with file.open("rb") as opened:
                opened.seek(offset if offset <= file.stat().st_size else 0)
                return opened.readlines(), opened.tell()
    return [], offset


def _calls(record: Any, depth: int) -> Iterator[dict[str, Any]]:
    if isinstance(record, dict) and record.get("type") in CALLS:
        yield record
    elif isinstance(record, dict) and isinstance(listed := record.get("toolCalls"), list):
        yield from (call for call in listed if isinstance(call, dict))
    elif depth and isinstance(record, dict | list):
        for part in record.values() if isinstance(record, dict) else record:
            yield from _calls(part, depth - 1)


def _name(call: dict[str, Any]) -> str:
    if "*** Begin Patch" in str(call.get("arguments") or call.get("input")):  # Codex also edits from its shell.
        return "apply_patch"
    return f"{call.get('namespace') or ''}{call.get('name') or 'shell'}"
