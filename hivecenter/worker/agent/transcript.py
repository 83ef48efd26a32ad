"""Turn what a coding agent sends over the Agent Client Protocol into the entries of its step's log."""

import asyncio
import difflib
import json
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from acp.connection import StreamDirection, StreamEvent

from hivecenter.step_log import LogKind
from hivecenter.worker.agent.permissions import CHANGING, Call
from hivecenter.worker.link import end
from hivecenter.worker.log import HOLD_SECONDS, Excerpt, Log, Stream, masked
from hivecenter.worker.sandbox.processes import CHUNK_BYTES, Child

SPOKEN = {"agent_message_chunk": LogKind.MESSAGE, "agent_thought_chunk": LogKind.THOUGHT}
# Masking and comparing take time, so larger edits are only named, or shown as one block that replaces another.
LONGEST_FILE, MOST_COMPARED_LINES = 300_000, 1000
CONTEXT_LINES = 3


@dataclass
class ToolCall:
    """A call as its updates have left it. A field that an update brings replaces the earlier one."""

    output: Stream
    fields: dict[str, Any] = field(default_factory=dict)
    began: float = field(default_factory=time.monotonic)
    # What the log has called it so far.
    heading: str | None = None
    # What has been logged of the output. It is None if that comes from a terminal, which is then its only source.
    logged: str | None = ""
    exit_code: int | None = None

    @property
    def call(self) -> Call:
        paths = [str(place.get("path")) for place in _objects(self.fields.get("locations"))]
        kind, title = str(self.fields.get("kind", "other")), str(self.fields.get("title", ""))
        return Call(kind, title, paths, self.fields.get("rawInput"))

    @property
    def runs(self) -> bool:
        """Codex gives the worker's own tools the kind of a command."""
        call = self.call
        return bool(call.command) or (call.kind == "execute" and not call.action.ours)

    @property
    def text(self) -> str:
        blocks = (each.get("content") for each in _objects(self.fields.get("content")))
        text = "\n".join(str(block["text"]) for block in _objects(list(blocks)) if "text" in block)
        if text.startswith("```") and text.rstrip().endswith("\n```"):  # Claude fences a command's output.
            return text.partition("\n")[2].rstrip().removesuffix("```")
        match None if text else self.fields.get("rawOutput"):
            case str(raw) | {"output": str(raw)} | {"formatted_output": str(raw)} | {"error": str(raw)}:
                return raw
            case {"stdout": str(printed), **rest}:
                return printed + str(rest.get("stderr") or "")
        return text

    @property
    def diffs(self) -> list[dict[str, Any]]:
        return [each for each in _objects(self.fields.get("content")) if each.get("type") == "diff"]


class Transcript:
    """It reads the raw messages, since they are in order and hold what the programs add to the protocol."""

    def __init__(self, log: Log, folder: Path) -> None:
        self.log, self.folder = log, folder
        self._speech: Stream | None = None
        self._message_id: object = None
        self._calls: dict[str, ToolCall] = {}
        self._ended: set[str] = set()
        self._last: ToolCall | None = None
        log.polls.append(self._poll)

    def observe(self, event: StreamEvent) -> None:
        match event.message if event.direction == StreamDirection.INCOMING else None:
            case {"method": "session/update", "params": {"update": dict(update)}}:
                self._update(update)
            case {"method": "session/request_permission", "params": {"toolCall": dict(update)}}:
                self._update_call(update)
            case {"result": {"stopReason": _}} | {"error": _}:
                self.end_turn()

    def end_turn(self) -> None:
        for call_id in list(self._calls):
            self._end(call_id, "unfinished")
        self._end_speech()

    def _update(self, update: dict[str, Any]) -> None:
        match update:
            case {"sessionUpdate": str(name), "content": {"text": str(text)}} if name in SPOKEN:
                message_id = update.get("messageId") or self._message_id
                if not self._speech or (self._speech.kind, self._message_id) != (SPOKEN[name], message_id):
                    self._end_speech()
                    self._speech, self._message_id = Stream(self.log, SPOKEN[name]), message_id
                self._speech.write(text)
            case {"sessionUpdate": "tool_call"}:
                self._ended.discard(str(update.get("toolCallId")))
                self._update_call(update)
            case {"sessionUpdate": "tool_call_update"}:
                self._update_call(update)

    def _end_speech(self) -> None:
        if self._speech:
            self._speech.close()
        self._speech = None

    def _update_call(self, update: dict[str, Any]) -> None:
        if (call_id := str(update.get("toolCallId"))) in self._ended:
            return
        if call_id not in self._calls:
            self._end_speech()
            self._calls[call_id] = ToolCall(Stream(self.log, LogKind.OUTPUT))
        tool = self._calls[call_id]
        match tool.fields.get("rawInput"), update.get("rawInput"):
            case dict(earlier), dict(later):  # A permission request may bring only some of the arguments.
                update = update | {"rawInput": earlier | later}
        tool.fields |= {name: value for name, value in update.items() if value not in (None, {})}
        if tool.call.command:
            self._announce(tool)
        match update.get("_meta"):
            case {"terminal_output_delta": {"data": str(data)}} | {"terminal_output": {"data": str(data)}}:
                self._announce(tool)
                tool.output.write(data)
                tool.logged = None
        match update:
            case {"_meta": {"terminal_exit": {"exit_code": int(code)}}} | {
                "rawOutput": {"exit_code": int(code)} | {"exitCode": int(code)} | {"metadata": {"exit": int(code)}}
            }:
                tool.exit_code = code
        if (status := tool.fields.get("status")) in ("completed", "failed"):
            self._end(call_id, status)
        elif status == "in_progress" and tool.runs and tool.text.startswith(tool.logged or ""):
            # Each update repeats the output so far. Its last line may end in half a credential, and never be finished.
            self._write(tool, "".join(tool.text.rpartition("\n")[:2]))

    def _poll(self) -> None:
        """A call's arguments may follow its start, so it is named only when they have come, or it takes long."""
        for tool in self._calls.values():
            if time.monotonic() - tool.began > HOLD_SECONDS and not tool.heading and tool.call.kind not in CHANGING:
                self._announce(tool)

    def _announce(self, tool: ToolCall) -> None:
        call = tool.call
        if (heading := call.command or tool.heading or self._described(call)) != tool.heading:
            self.log.add(LogKind.COMMAND if tool.runs else LogKind.TOOL, heading)
            tool.heading, self._last = heading, tool

    def _described(self, call: Call) -> str:
        paths = [path for path in map(self._relative, call.paths) if path not in call.title]
        arguments = [json.dumps(call.arguments, ensure_ascii=False)] if call.arguments and not call.paths else []
        return " ".join([call.title or call.kind, *paths, *arguments])

    def _relative(self, path: str) -> str:
        return path.removeprefix(f"{self.folder}/")

    def _write(self, tool: ToolCall, text: str) -> None:
        if tool.logged is not None and text.strip() not in ("", tool.logged.strip()):
            self._announce(tool)
            tool.output.write(text.removeprefix(tool.logged))
            tool.logged = text

    def _end(self, call_id: str, status: str) -> None:
        tool = self._calls.pop(call_id)
        self._ended.add(call_id)
        call, runs, done = tool.call, tool.runs, status == "completed"
        if done and (tool.diffs or call.kind in CHANGING):
            self._log_edits(tool)
        elif done and not runs and (call.kind == "read" or call.action.ours):
            self._announce(tool)  # The log keeps no copy of a file that was read, or of what memory holds.
        else:
            self._announce(tool)
            self._write(tool, tool.text)
        tool.output.close()
        if runs or not done:
            words = "Done" if done else status.capitalize()
            words = words if tool.exit_code is None else f"Exit status {tool.exit_code}"
            named = "" if self._last is tool else f": {tool.heading}"
            self.log.add(LogKind.RESULT if done and not tool.exit_code else LogKind.ERROR, words + named)

    def _log_edits(self, tool: ToolCall) -> None:
        self._last, diffs = tool, tool.diffs
        match None if diffs else tool.call.arguments:
            case {"filePath": path, "content": str(text)} | {"path": path, "content": str(text)}:
                diffs = [{"path": path, "newText": text}]
        for diff in diffs:
            path = self._relative(str(diff.get("path")))
            old, new = (str(diff.get(side) or "") for side in ("oldText", "newText"))
            if max(len(old), len(new)) > LONGEST_FILE:
                self.log.add(LogKind.EDIT, f"{path}\n[The edit is left out: the file has {len(new):,} characters.]")
            else:
                self.log.add_later(LogKind.EDIT, len(path) + len(old) + len(new), partial(_edit, path, old, new))
        if not diffs:
            self.log.add(LogKind.EDIT, self._described(tool.call))


def _objects(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _edit(path: str, old: str, new: str) -> str:
    """Both sides are masked first, since a hunk may show only some lines of a key."""
    before, after = masked(old).splitlines(), masked(new).splitlines()
    # The lines that both begin and end with need no comparing. A snippet's line numbers would be wrong, so none show.
    start = max(0, len(os.path.commonprefix([before, after])) - CONTEXT_LINES)  # noqa: RUF071
    before, after = before[start:], after[start:]
    if (same := len(os.path.commonprefix([before[::-1], after[::-1]])) - CONTEXT_LINES) > 0:  # noqa: RUF071
        before, after = before[:-same], after[:-same]
    if max(len(before), len(after)) > MOST_COMPARED_LINES:
        lines = [*(f"-{line}" for line in before), *(f"+{line}" for line in after)]
    else:
        hunks = list(difflib.unified_diff(before, after, n=CONTEXT_LINES, lineterm=""))[3:]
        lines = ["…" if line.startswith("@@") else line for line in hunks]
    return Excerpt().add("\n".join([path, *lines])).shown()


@asynccontextmanager
async def messages_of(child: Child, log: Log, *, with_errors: bool) -> AsyncIterator[asyncio.StreamReader]:
    """Gives the protocol's lines of the program's output. Its other lines go to the log, and its errors if wanted."""
    messages, printed, errors = asyncio.StreamReader(), Stream(log, LogKind.OUTPUT), Stream(log, LogKind.OUTPUT)
    position = 0

    def read_errors() -> None:
        nonlocal position
        size = os.fstat(child.errors.fileno()).st_size if with_errors else 0
        while position < size and (chunk := os.pread(child.errors.fileno(), CHUNK_BYTES, position)):
            errors.write(chunk)
            position += len(chunk)

    async def relay() -> None:
        target = None
        try:
            while child.process.stdout and (chunk := await child.process.stdout.read(CHUNK_BYTES)):
                for piece in chunk.splitlines(keepends=True):
                    target = target or (messages.feed_data if piece.lstrip()[:1] == b"{" else printed.write)
                    target(piece)
                    target = None if piece.endswith(b"\n") else target
                await asyncio.sleep(0)  # Otherwise a program that never pauses would get ahead of its reader.
        finally:
            messages.feed_eof()

    log.polls.append(read_errors)
    relaying = asyncio.create_task(relay())
    try:
        yield messages
    finally:
        log.polls.remove(read_errors)
        await end(relaying)
        read_errors()
        printed.close()
        errors.close()
