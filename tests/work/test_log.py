"""What the worker makes of an agent's updates, and how it sends them. The updates have the real programs' shapes."""

import asyncio
import random
import sys
import threading
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from acp.connection import StreamDirection, StreamEvent

from hivecenter.step_log import HEAD_SIZE, OVERHEAD, TAIL_SIZE, LogKind
from hivecenter.worker import log as logs
from hivecenter.worker.agent.transcript import Transcript, messages_of
from hivecenter.worker.log import LONGEST, Log, Stream
from hivecenter.worker.sandbox.processes import kept
from hivecenter_client.errors import Refused, ServerAway
from tests.memory.test_credentials import STRIPE

KEY_LINES = [random.Random(number).randbytes(32).hex().upper().replace("A", "z") for number in range(25)]
PEM = "\n".join(["-----BEGIN RSA " + "PRIVATE KEY-----", *KEY_LINES, "-----END RSA " + "PRIVATE KEY-----"])


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(logs, "FLUSH_SECONDS", 60)


@asynccontextmanager
async def sending(send):
    log = Log(send)
    log.start()
    yield log
    log.close()
    await asyncio.gather(*logs._senders)


def logged(act):
    sent = []

    async def run():
        async with sending(sent.extend) as log:
            await act(log)

    asyncio.run(run())
    return [(str(entry["kind"]), entry["text"]) for entry in sent]


def transcribed(*updates):
    async def act(log):
        transcript = Transcript(log, Path("/shop"))
        for update in updates:
            message = {"method": "session/update", "params": {"sessionId": "s", "update": update}}
            transcript.observe(StreamEvent(StreamDirection.INCOMING, message))
        transcript.end_turn()

    return logged(act)


def said(text, kind="message", **fields):
    return {"sessionUpdate": f"agent_{kind}_chunk", "content": {"type": "text", "text": text}} | fields


def call(name="c", **fields):
    return {"sessionUpdate": "tool_call", "toolCallId": name, "title": "Terminal", "kind": "execute"} | fields


def then(status=None, text=None, name="c", **fields):
    content = [{"type": "content", "content": {"type": "text", "text": text}}] if text else None
    return {"sessionUpdate": "tool_call_update", "toolCallId": name, "status": status, "content": content} | fields


def edit(old, new):
    diff = {"type": "diff", "path": "/shop/a.py", "oldText": old, "newText": new}
    return call(kind="edit", content=[diff]), then("completed")


MAKE = {"command": "make"}


@pytest.mark.parametrize(
    ("updates", "ending"),
    [
        pytest.param(
            [call(rawInput={}), then(text="Build it", rawInput=MAKE), then("failed", "```console\nA\nB\n```")],
            "Failed",
            id="claude",
        ),
        pytest.param(
            [
                call(
                    rawInput={"command": ["/bin/sh", "-lc", "make"]}, content=[{"type": "terminal", "terminalId": "t"}]
                ),
                *(then(_meta={"terminal_output_delta": {"data": data}}) for data in ("A\n", "B\n")),
                then("failed", rawOutput={"formatted_output": "A\nB\n"}, _meta={"terminal_exit": {"exit_code": 2}}),
            ],
            "Exit status 2",
            id="codex",
        ),
        pytest.param(
            [
                call(),
                *(then("in_progress", text, rawInput=MAKE) for text in (None, "A\n", "A\nB\n")),
                then("completed", "A\nB\n", rawOutput={"output": "A\nB\n", "metadata": {"exit": 2}}),
            ],
            "Exit status 2",
            id="opencode",
        ),
        pytest.param([call(title="make"), then("in_progress", "A\nB")], "Unfinished", id="cut short"),
    ],
)
def test_a_command_is_logged_once_with_its_output_and_its_end(updates, ending):
    assert transcribed(*updates) == [("command", "make"), ("output", "A\nB"), ("error", ending)]


def test_chunks_are_joined_and_edits_become_diffs():
    lines = [f"line {number}\n" for number in range(5000)]
    entries = transcribed(
        said("Hm", "thought"),
        *(said(text, messageId=name) for name, text in (("1", "I will "), ("1", "look."), ("2", "Now."))),
        call("r", kind="read", title="Read", locations=[{"path": "/shop/.env"}]),
        then("completed", "a whole file", "r"),
        *edit("".join(lines), "".join(lines).replace("line 70\n", "new\n")),
        then(text="After its end"),
        {
            "sessionUpdate": "tool_call_update",
            "content": 3,
            "locations": [None],
            "rawOutput": [],
            "status": "completed",
        },
    )
    assert entries[:5] == [
        ("thought", "Hm"),
        ("message", "I will look."),
        ("message", "Now."),
        ("tool", "Read .env"),
        ("edit", "a.py\n line 67\n line 68\n line 69\n-line 70\n+new\n line 71\n line 72\n line 73"),
    ]
    assert entries[5:] == [("tool", "other")]


def test_calls_that_overlap_say_whose_result_it_is():
    updates = call("a", rawInput=MAKE), call("b", rawInput={"command": "ls"}), then("completed", name="a")
    assert transcribed(*updates)[2] == ("result", "Done: make")


@pytest.mark.parametrize("kind", [LogKind.MESSAGE, LogKind.OUTPUT])
def test_no_chunk_pause_or_cut_shows_a_part_of_a_credential(kind, monkeypatch):
    monkeypatch.setattr(logs, "HOLD_SECONDS", 0)
    monkeypatch.setenv("SHOP_SECRET", own := "plainlowercasewords")
    secrets, chance = [STRIPE[8:], "Tr0ub4dor9x7Q", own, *KEY_LINES], random.Random(1)
    text = f"use {STRIPE[:14]}\x1b[1m{STRIPE[14:]} and password = Tr0ub4dor9x7Q or {own} with\n{PEM}\nlast words\n"

    async def act(log):
        for _ in range(3):
            stream, at = Stream(log, kind), 0
            while at < len(text):
                stream.write(text[at : (at := at + chance.randint(1, 40))])
                stream._poll()
            stream.close()
        for shift in (*range(1, 100, 9), 900):
            log.add(kind, " " * (LONGEST // 2 - shift) + text + " " * 50_000 + text + " " * (LONGEST // 2 - shift))
            log.add(kind, " " * 50_000 + text + " " * (LONGEST // 2 - len(text) + shift))

    entries = logged(act)
    shown = "".join(text for _, text in entries)
    assert "last" in shown and "characters left out" in shown and max(len(text) for _, text in entries) < LONGEST + 200
    assert [secret for secret in secrets if secret[:6] in shown or secret[-6:] in shown] == []


def test_an_edit_inside_a_key_shows_none_of_it():
    ((_, text),) = transcribed(*edit(f"{PEM}\nx = 1\n", f"{PEM.replace(KEY_LINES[12], KEY_LINES[3])}\nx = 2\n"))
    assert text == "a.py\n [withheld: private key]\n-x = 1\n+x = 2"


def test_while_the_server_is_away_nothing_waits_and_both_ends_are_kept():
    sent, back = [], threading.Event()

    def send(batch):
        if not back.is_set():
            raise ServerAway("Cannot reach it.")
        sent.extend(entry["serial"] for entry in batch)

    async def run():
        async with sending(send) as log:
            for _ in range(1000):
                log.add(LogKind.OUTPUT, "." * (5000 - OVERHEAD))
            await log.flush()
            assert sent == []
            back.set()

    asyncio.run(run())
    assert sent == [*range(1, HEAD_SIZE // 5000 + 1), *range(1001 - TAIL_SIZE // 5000, 1001)]


def test_a_refused_batch_is_given_up():
    tries = []

    def refuse(batch):
        tries.append(batch[0]["text"])
        raise Refused(404, "route_not_found", "An older server.")

    async def run():
        async with sending(refuse) as log:
            log.add(LogKind.MESSAGE, "Hello\ud800\0")

    asyncio.run(run())
    assert tries == ["Hello?"]


def test_what_a_program_prints_beside_the_protocol_is_logged(tmp_path):
    code = "import sys; print('Starting'); print('{}'); print('No licence', file=sys.stderr)"

    async def act(log):
        async with (
            kept([sys.executable, "-Sc", code], tmp_path, {}, 60, talks=True) as child,
            messages_of(child, log, with_errors=True) as messages,
        ):
            assert await messages.read() == b"{}\n"

    assert logged(act) == [("output", "Starting"), ("output", "No licence")]
