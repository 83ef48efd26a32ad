import json
import statistics
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from datetime import datetime

from benchmarks.harness import Result
from tests.support.provider import MockProvider
from tests.support.server import Server
from tests.work.rig import Checkout, finished, scripted, toy_worker, write

FILES, ROUNDS = 2000, 7
SETTINGS = f'[checks]\ntests = "sleep 1"\nlint = "{sys.executable} -c pass"\ntypes = "true"\n'


def checks(server: Server) -> Iterator[Result]:
    """From the end of the work step to the check's report, under a real worker whose agent is scripted."""
    hive, files = server.owner.new_hive(), {f"src/{n % 50}/{n}.py": f"x = {n}\n" * 200 for n in range(FILES)}
    checkout = Checkout(server.folder / "repository", files | {"hivecenter.toml": SETTINGS})
    said = {"triage": json.dumps({"simple": True}), "synthesize": "Done."}
    overheads = []
    with (
        redirect_stdout(None),
        MockProvider() as provider,
        toy_worker(server, hive, checkout, provider, "--seats", "4"),
    ):
        scripted(provider, lambda turn: said.get(turn.kind) or turn.play(write("new.py", "x = 1\n")))
        for _ in range(ROUNDS):
            run = finished(hive, hive.post("/runs", flow="queen", objective="Add a file"))
            ended = {step["kind"]: datetime.fromisoformat(step["lineage"][-1]["ended_at"]) for step in run["steps"]}
            # Only the second of sleep counts as the commands' own, so starting each of them is overhead too.
            overheads.append((ended["check"] - ended["work"]).total_seconds() - 1)
    detail = f"3 checks, {FILES:,} files; the slowest of {ROUNDS} took {max(overheads):.2f} s"
    yield Result("Seconds that a check step adds to its commands", statistics.median(overheads), detail, at_most=2)
