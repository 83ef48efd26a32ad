"""The prompt hook: how long it takes among 10,000 entries, and how well it chooses."""

import json
import subprocess
import sys
import time
import tomllib
import uuid
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from benchmarks import recall
from benchmarks.harness import Result, fill, medians, milliseconds, share
from tests.support.api import Caller
from tests.support.server import Server, eventually

LABELLED = tomllib.loads(Path(__file__).with_name("prompts.toml").read_text())
DISTRACTORS = 300


def prompt_choice(server: Server) -> Iterator[Result]:
    """The labelled notes stand among the generator's, all really embedded. Then the same by words alone."""
    for model, method in ((recall.MODEL, "meaning"), ("none", "words")):
        server.stop()
        server.variables["HIVECENTER_EMBEDDING_MODEL"] = model
        hive = server.start().owner.new_hive()
        fill(hive, islice(recall.notes(), DISTRACTORS))
        _add_notes(hive, embedded=model != "none")
        added = partial(_added, hive.agent("reader"))
        for column, part in ((1, "tuning"), (2, "held_out")):
            right = [row[0] in added(row[column]) for row in LABELLED["notes"]]
            wrong = [bool(added(prompt)) for prompt in LABELLED["unrelated"][part]]
            yield share(f"Prompts given the right entry, % ({method}, {part})", right)
            yield share(f"Unrelated prompts given any, % ({method}, {part})", wrong, at_most=10)


def prompt_time(server: Server) -> Iterator[Result]:
    """Whole processes, each in a new session."""
    hive = recall.grown(server, 10_000)
    _add_notes(hive, embedded=True)
    env = server.env | {"HIVECENTER_TOKEN": hive.token, "HIVECENTER_HIVE": hive.slug}
    env |= {"HIVECENTER_URL": server.url, "HIVECENTER_HOOK_SECONDS": "15"}
    prompts, outputs = cycle(row[2] for row in LABELLED["notes"]), []

    def timed(*command: str) -> float:
        event = json.dumps({"session_id": uuid.uuid4().hex, "prompt": next(prompts) if "hook" in command else ""})
        started = time.perf_counter()
        outputs.append(subprocess.check_output(command, env=env, cwd=server.folder, input=event, text=True))
        return time.perf_counter() - started

    bare, hook = medians(
        30, partial(timed, sys.executable, "-c", "pass"), partial(timed, *server.program, "hook", "prompt")
    )
    if not any(outputs):
        raise RuntimeError("The hook never added anything, so it may have failed early.")
    yield Result("`hook prompt` at 10,000 / a bare Python start", hook / bare, milliseconds(hook, bare), at_most=15)


def _add_notes(hive: Caller, *, embedded: bool) -> None:
    fill(hive, ({"kind": "fact", "content": row[0]} for row in LABELLED["notes"]))
    eventually(lambda: not embedded or hive.get()["memory"]["unembedded"] == 0, 600)
    hive.get("/recall", q="Load the model.")


def _added(reader: Caller, prompt: str) -> str:
    return str(reader.post("/sessions/prompt", prompt=prompt)["text"])
