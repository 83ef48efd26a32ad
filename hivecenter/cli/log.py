"""Read what a run's agents said, ran and edited."""

import json
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any

import typer

from hivecenter.cli.client import HiveOption, RunArgument, path_to
from hivecenter.cli.progress import PATIENCE_SECONDS
from hivecenter.terminal import say, show
from hivecenter_client.errors import HiveError
from hivecenter_client.rest import Client, connect

app = typer.Typer()

LOOK_EVERY_SECONDS = 1
# A step's last entries may arrive after its report, so its log is read for a little longer.
LINGER_SECONDS = 5
# An entry's further lines are indented past its time and kind, so that no text can pose as another entry.
INDENT = " " * 18

Step = dict[str, Any]


@app.command()
def log(
    run: RunArgument,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until the run ends.")] = False,
    step: Annotated[str | None, typer.Option(metavar="KEY", help="Only this step, such as work:1.")] = None,
    hive: HiveOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print each entry as one line of JSON.")] = False,
) -> None:
    """Print what a run's coding agents said, ran and edited, and what its checks printed."""
    heading = None
    for source, entry in _entries(connect(hive), path_to("runs", run), step, follow):
        if heading != (heading := _heading(source, entry["attempt"])) and not as_json:
            show(heading)
        if as_json:
            print(json.dumps({"step": source["key"]} | entry), flush=True)
        else:
            text = entry["text"].replace("\n", f"\n{INDENT}")
            show(f"{datetime.fromisoformat(entry['at']).astimezone():%H:%M:%S}  {entry['kind']:<7} {text}")
    if heading is None:
        say("Nothing has been logged. Steps have a log when `hivecenter work` does them.")


def _heading(step: Step, attempt: int) -> str:
    agent = next((each["agent"] for each in step["lineage"] if each["attempt"] == attempt), None)
    return f"== {step['key']}, attempt {attempt}{f' by {agent}' if agent else ''}: {' '.join(step['title'].split())}"


def _entries(client: Client, path: str, key: str | None, follow: bool) -> Iterator[tuple[Step, dict[str, Any]]]:
    cursors: dict[str, int] = {}
    states: dict[str, tuple[str, int]] = {}
    read_until: dict[str, float] = {}
    while True:
        run, now = client.get(path), time.monotonic()
        steps = [step for step in run["steps"] if key in (None, step["key"])]
        ending = not follow or run["finished_at"]
        if key and not steps and ending:
            keys = ", ".join(step["key"] for step in run["steps"])
            raise HiveError(f"{run['label']} has no step {key}. Its steps are: {keys}.")
        for step in steps:
            if step["status"] == "running" or states.get(step["id"]) != (step["status"], step["attempt"]):
                states[step["id"]], read_until[step["id"]] = (step["status"], step["attempt"]), now + LINGER_SECONDS
            more = ending or now < read_until[step["id"]]
            while more:
                page = client.get(f"/steps/{step['id']}/log", cursor=cursors.get(step["id"]))
                for entry in page["items"]:
                    cursors[step["id"]] = entry["position"]
                    yield step, entry
                more = page["next"]
        if ending:
            return
        client = replace(client, patience=PATIENCE_SECONDS)  # A run survives a restart of the server.
        time.sleep(LOOK_EVERY_SECONDS)
