"""The report in a terminal."""

import shlex
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import typer
from more_itertools import flatten

from hivecenter.cli.client import HiveOption, JsonOption
from hivecenter.terminal import show, show_json
from hivecenter.text import clip, one_line
from hivecenter_client.rest import Client, connect

app = typer.Typer()

BAR_WIDTH = 20
ROWS = 12
MOST_OPEN = 5
STAGES = {"waiting": "Waiting for a human", "merged": "Merged", "going": "Under way", "ended": "Ended without a merge"}
COUNTS = {
    "findings_against": "findings against its work",
    "findings_proved": "own findings proved",
    "findings_confirmed": "own findings confirmed",
    "findings_refuted": "own findings refuted",
    "missed": "broken changes passed",
    "entries_retracted": "entries retracted",
}


@app.command()
def report(
    since: Annotated[str | None, typer.Option(help="Such as 24h, friday or 2026-01-31. By default 7d.")] = None,
    until: Annotated[str | None, typer.Option(help="By default now. A day is included whole.")] = None,
    everywhere: Annotated[bool, typer.Option("--all", help="For each of your hives.")] = False,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say what needs you, what is stuck, what came of each item and run, and what it cost."""
    found = (Client.from_environment() if everywhere else connect(hive)).get("/report", since=since, until=until)
    if as_json:
        show_json(found)
        return
    show("\n\n".join("\n".join(_lines(each, bool(hive or everywhere))) for each in found.get("items", [found])))
    if "items" in found:
        show(f"\nAll hives: {found['cost']['in_words']}.")


def _lines(report: dict[str, Any], names_hive: bool) -> Iterator[str]:
    zone, cost = ZoneInfo(report["time_zone"]), report["cost"]
    since, until = (
        f"{datetime.fromisoformat(report[end]).astimezone(zone):%a %d %b %H:%M}" for end in ("since", "until")
    )
    yield f"{report['name']}, from {since} to {until} ({zone})"
    yield report["headline"]
    needs, more = report["needs_you"], {name: [f"and {count} more"] for name, count in report["left_out"].items()}
    # What needs her is not told again further down.
    told = {label for need in needs if need["work"] for label in (need["work"]["item"], need["work"]["run"])}
    flag = f" --hive {shlex.quote(report['hive'])}" if names_hive else ""
    waiting = [*flatten(_need(need, flag) for need in needs), *more.get("needs_you", ())]
    yield from _section("Needs you (`hivecenter inbox` has each in full)", waiting)
    ready = (each for each in reversed(report["work"]) if each["mergeable"] and each["delivery"]["state"] != "refused")
    if clean := [each["run"] for each in ready if not each["open"]]:
        yield from _section("To merge those with nothing open", [f"hivecenter merge {' '.join(clean)}{flag}"])
    stuck = [_stuck(each) for each in report["stuck"] if each["label"] not in told]
    yield from _section("Stuck", [*stuck, *more.get("stuck", ())])
    for stage, heading in STAGES.items():
        rows = (each for each in report["work"] if each["stage"] == stage and each["run"] not in told)
        yield from _section(heading, list(flatten(map(_work, rows))))
    yield from _section("Earlier work", more.get("work", []))
    yield from _section("Decided", [*map(_decision, report["decisions"]), *more.get("decisions", ())])
    yield from _section("Cost by day", _bars(cost["by_day"], "day"))
    yield from _section("Cost by model", _bars(cost["by_model"], "model", ROWS))
    yield from _section("Cost by agent", _bars(cost["by_agent"], "agent", ROWS))
    records = [
        (each.get("agent") or f"model {each['model']}", _record(each)) for each in report["agents"] + report["models"]
    ]
    yield from _section("Track record", [f"{name}: {words}" for name, words in records if words])


def _section(heading: str, lines: list[str]) -> list[str]:
    return ["", heading, *(f"  {line}" for line in lines)] if lines else []


def _need(need: dict[str, Any], flag: str) -> list[str]:
    """Its first detail says why it waits, and may already hold some of the rest."""
    told = [clip(text, 300) for text in need["details"][: 1 if need["work"] else 2]]
    if work := need["work"]:
        story = _story(work | {"summary": work["size"] and work["summary"]})
        told += [line for line in story if line.removeprefix("Open: ")[:60] not in "".join(told)]
    commands = [f"{'':<6} hivecenter {one_line(command, 300)}{flag}" for command in need["commands"]]
    return [f"{need['label']:<6} {need['heading']}: {clip(need['title'], 80)}", *_quoted(told), *commands]


def _stuck(stuck: dict[str, Any]) -> str:
    return f"{stuck['label']:<6} {clip(stuck['title'], 80)}: {clip(stuck['reason'], 400)}"


def _work(work: dict[str, Any]) -> list[str]:
    delivery, merged = work["delivery"], work["merged"]
    standing = (work["outcome"] or work["status"]).replace("_", " ")
    if work["stage"] == "merged":
        standing = f"{work['repository'] or 'merged as'} {merged['commit'][:8]}, by {merged['by']}"
    elif delivery:
        standing = clip(f"{delivery['heading']}. {delivery['reason'] or ''}", 300).rstrip(".")
    return [f"{work['item'] or work['run']:<6} {clip(work['title'], 80)} ({standing})", *_quoted(_story(work))]


def _story(work: dict[str, Any]) -> list[str]:
    notes = [f"Open: {clip(note, 300)}" for note in work["open"][:MOST_OPEN]]
    more = [f"Open: {len(work['open']) - MOST_OPEN} more, which --json lists"] if work["open"][MOST_OPEN:] else []
    return [*filter(None, [work["summary"]]), *notes, *more, *work_facts(work)]


def work_facts(work: dict[str, Any]) -> list[str]:
    """Its evidence, and then its size and its whole cost."""
    size = f"{work['size']['in_words']}. " if work["size"] else ""
    cost = f"Cost of {', '.join(work['cost']['runs'])}: {work['cost']['in_words']}."
    return [*filter(None, [" ".join(work["evidence"])]), size + cost]


def _quoted(lines: list[str]) -> list[str]:
    """Behind a bar, what an agent wrote cannot pass for another entry or for a command."""
    return [f"{'':<6} | {clip(line, 1000)}" for line in lines]


def _decision(decision: dict[str, Any]) -> str:
    return f"{decision['label']:<6} {clip(decision['question'], 80)}: {clip(decision['outcome'], 300)}"


def _bars(rows: list[dict[str, Any]], name: str, most: int | None = None) -> list[str]:
    """A bar shows only the part whose price is known."""
    shown, longest = rows[:most], max((row["priced_usd"] for row in rows), default=0) or 1
    names = [clip(row[name] or "not named", 30) for row in shown]
    lines = [
        f"{label:<{max(map(len, names))}}  {'#' * round(BAR_WIDTH * row['priced_usd'] / longest):<{BAR_WIDTH}}  "
        f"{row['in_words']}, {row['tokens']:,} tokens"
        for label, row in zip(names, shown, strict=True)
    ]
    return [*lines, f"and {len(rows) - len(shown)} more, which --json lists"] if len(rows) > len(shown) else lines


def _record(tally: dict[str, Any]) -> str:
    checks = [f"checks passed first time {tally['passed_first_time']} of {tally['checked']}"] * bool(tally["checked"])
    return ", ".join([*checks, *(f"{words} {tally[name]}" for name, words in COUNTS.items() if tally[name])])
