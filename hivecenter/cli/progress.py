"""Follow a run in the terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from textwrap import indent
from typing import Any

import typer

from hivecenter.terminal import link, say, show
from hivecenter.text import without_unsafe
from hivecenter_client.errors import HiveError, ServerAway
from hivecenter_client.rest import Client

PASSED, BLOCKED, NO_VERDICT = 0, 1, 2
STATUSES = dict.fromkeys(("pass", "pass_with_notes", "unreviewed", "decided"), PASSED) | {"blocked": BLOCKED}
# A run survives a restart of the server, so its watcher does too.
PATIENCE_SECONDS = 60
USUAL_WAIT_SECONDS = 5
LINES_OF_OUTPUT = 15
COLOURS = {"running": "blue", "done": "green", "absent": "red"}


@contextmanager
def failing_without_verdict() -> Iterator[None]:
    """Around a command whose status 1 would claim that a review blocked the change."""
    try:
        yield
    except typer.Exit:
        raise
    except Exception as error:
        say(f"hivecenter: {error}")
        raise typer.Exit(NO_VERDICT) from error


def follow(client: Client, reference: str, *, timeout: float | None = None) -> dict[str, Any]:
    """Shows progress on standard error, until the run ends or the time is up."""
    from rich.console import Console  # Most commands never need Rich, which takes long to load.
    from rich.live import Live

    shown: dict[str, str] = {}
    last_busy = time.monotonic()
    with Live(console=Console(stderr=True), auto_refresh=False, redirect_stdout=False) as live:
        for run in _states(client, reference, timeout):
            on_terminal = sys.stderr.isatty()
            lines = {} if on_terminal else {step["id"]: _line(step) for step in run["steps"]}
            lines |= dict(_debate(run)) | dict(_change(run))
            last_busy = last_busy if run["queued"] else time.monotonic()
            if time.monotonic() - last_busy > USUAL_WAIT_SECONDS:
                lines["queued"] = "It is waiting for a seat."
            if run["status"] == "waiting" or run["held"]:
                lines["run"] = f"{_why_held(run).rstrip('.')}: {link(client, run)}"
            if on_terminal:
                live.update(_table(run), refresh=True)
            for key, line in lines.items():
                if shown.get(key) != line:
                    say(line.rstrip())
            shown = lines
    return run


def _states(client: Client, reference: str, timeout: float | None) -> Iterator[dict[str, Any]]:
    started = heard = time.monotonic()
    cursor = client.get("")["last_seq"]
    while True:
        try:
            yield (run := client.get(f"/runs/{reference}"))
            heard = time.monotonic()
            if run["finished_at"] or (timeout is not None and heard - started > timeout):
                return
            # Progress comes by heartbeat, with no event, so the wait is short.
            cursor = client.get("/events", after=cursor, wait=2, limit=500)["cursor"]
            time.sleep(0.1)
        except ServerAway as error:
            if time.monotonic() - heard > PATIENCE_SECONDS:
                raise HiveError(f"{error} The run goes on once the server is back.") from error
            time.sleep(1)


def _why_held(run: dict[str, Any]) -> str:
    if run["status"] != "waiting":
        return run["spent_budget"] or run["held"]
    if asked := [each for each in run["asked"] if each["open"]]:
        return f"{asked[0]['asker']} asks you {asked[0]['label']}, which `hivecenter inbox` shows"
    if not run["awaited"]:
        return "Its plan needs your approval"
    return "It needs your vote" if run["votes"][-1]["status"] == "open" else "It needs your sign-off"


def _debate(run: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """What the seats have said, in order. Their text is indented, so that it cannot pose as ours."""
    said = [
        (turn["at"], turn["step"], seat["agent"], turn["said"])
        for seat in run["seats"]
        for turn in (seat["answer"], seat["position"], *seat["rebuttals"], *seat["replaced_ballots"], seat["ballot"])
        if turn and turn["said"]
    ]
    for _, step, agent, speech in sorted(said):
        if "answer" in speech:
            heading, text = "answers", f"{speech['answer']}\n{speech['argument']}"
        elif "argument" in speech:
            heading, text = f"is for {speech['stance']}", speech["argument"]
        elif "replies" in speech:
            heading = f"rebuts, and is for {speech['stance']}"
            text = "\n".join(f"> {each['to']}: {each['quote']}\n{each['reply']}" for each in speech["replies"])
        else:
            dissent = f" and {speech['dissent']}s its objection" if speech["dissent"] else ""
            heading, text = f"votes {speech['choice']}{dissent}", speech["rationale"]
        yield f"said {step}", f"{agent} {heading}\n{indent(text, '    ')}"
    if run["open"] and run["options"]:
        yield "options", "The options:\n" + indent("\n".join(run["options"]), "    ")
    if run["status"] == "waiting" and run["brief"]:
        yield "brief", "The brief:\n" + indent(run["brief"], "    ")


def _change(run: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """What a command printed is indented, like a speech."""
    if run["branch"] and not (run["delivery"] and run["delivery"]["settled"]):
        yield "branch", f"The change is on the branch {run['branch']}."
    for number, check in enumerate(run["checks"]):
        ending = f"{check['status'].replace('_', ' ')} after {check['seconds']:.1f} s"
        on_base = ", and fails on the base too" if check["failed_on_base"] else ""
        flaky = ", but failed on another try, so it is flaky" if check["flaky"] else ""
        last = _last_lines(check["output"]) if check["flaky"] or check["status"] != "passed" else []
        lines = [f"The check {check['name']} {ending}{on_base}{flaky}.", *last]
        yield f"check {number}", "\n".join(lines)
    if said := run["evidence"]["old_output"]:
        yield (
            f"old tests {len(run['checks'])}",
            "\n".join(["The base's tests fail on this change.", *_last_lines(said)]),
        )
    for each in run["rounds"]:
        yield f"round {each['round']}", f"Fix round {each['round']}:\n" + indent("\n".join(each["problems"]), "    ")


def _last_lines(output: str) -> list[str]:
    return [f"    {line[:200]}" for line in output.rstrip().splitlines()[-LINES_OF_OUTPUT:]]


def whereabouts(run: dict[str, Any]) -> str:
    """Where a run's change is, and why it is not merged."""
    delivery, merged = run["delivery"] or {"state": "ready"}, run["merged"]
    branch = f"Branch {run['branch']}, on {run['base']} in {run['repository']}."
    match delivery["state"]:
        case "ready" | "not_merged":
            return branch
        case "pull_request_open":
            return f"Pull request {delivery['reason']}"
        case "merged":
            why = f" Not reverted. {delivery['reason']}" if delivery["reason"] else ""
            return f"Merged into {run['base'] or 'its base'} as {merged['commit'][:12]}.{why}"
    return f"{delivery['heading']}. {delivery['reason'] or ''}".rstrip()


def _line(step: dict[str, Any]) -> str:
    return f"{step['status']:<9} {step['key']}  {_remark(step)}"


def _remark(step: dict[str, Any]) -> str:
    attempt = f"attempt {step['attempt']}" if step["attempt"] > 1 else None
    news = step["cause"] or (step["progress"] if step["status"] == "running" else None)
    return " · ".join(part for part in (step["agent"], attempt, news) if part)


def _table(run: dict[str, Any]) -> Any:
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, show_header=False, caption=usage(run), caption_justify="left")
    # A debate is printed above the table, which then shows only who is still to speak.
    for step in (step for step in run["steps"] if not (step["seat"] and step["status"] == "done")):
        cells = (Text(without_unsafe(text), no_wrap=True) for text in (step["title"][:50], _remark(step)))
        table.add_row(Text(step["status"], COLOURS.get(step["status"], "dim")), *cells)
    return table


def usage(run: dict[str, Any]) -> str:
    used = run["usage"]
    return f"{used['calls']} model calls, {used['tokens']:,} tokens, {used['in_words']}"


def show_verdict(verdict: dict[str, Any], about_checks: Callable[[str], None] = show) -> None:
    show(f"{verdict['outcome'].replace('_', ' ').upper()}\n{verdict['summary']}")
    for heading, field in (("Blocked", "reasons"), ("Waived", "waivers"), ("Note", "notes")):
        for line in verdict[field]:
            show(f"{heading}: {line}")
    if verdict.get("checks"):
        about_checks(verdict["checks"])


def exit_status(verdict: dict[str, Any] | None) -> int:
    return STATUSES.get(verdict["outcome"], NO_VERDICT) if verdict else NO_VERDICT
