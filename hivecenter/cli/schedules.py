"""Schedules from a terminal."""

import os
from typing import Annotated, Any

import typer

from hivecenter.cli.backlog import (
    PriorityOption,
    RepositoryOption,
    RunOptions,
    TitleOption,
    in_this_repository,
    item_fields,
)
from hivecenter.cli.client import HiveOption, JsonOption, every_page, path_to
from hivecenter.cli.runs import DoneWhenOption
from hivecenter.terminal import say, show, show_json
from hivecenter_client.rest import connect

app = typer.Typer()
schedule = typer.Typer(help="Add an item to the backlog at set times. Alone, it lists the schedules.")
app.add_typer(schedule, name="schedule")

ScheduleArgument = Annotated[str, typer.Argument(metavar="SCHEDULE", help="Such as SC-1.")]
ZoneOption = Annotated[
    str | None, typer.Option("--time-zone", "--tz", help="Such as Europe/Berlin. By default the hive's.")
]


@schedule.callback(invoke_without_command=True)
def _schedule(context: typer.Context, hive: HiveOption = None, as_json: JsonOption = False) -> None:
    if context.invoked_subcommand is None:
        list_schedules(hive, as_json)
    elif hive:
        os.environ["HIVECENTER_HIVE"] = hive


@schedule.command("list")
def list_schedules(hive: HiveOption = None, as_json: JsonOption = False) -> None:
    """List the schedules with their next times."""
    found = every_page(connect(hive), "/schedules")
    if as_json:
        show_json({"items": found})
        return
    if not found:
        say("No schedule is there. Add one with `hivecenter schedule add`.")
    for each in found:
        _show(each)


@schedule.command()
def add(
    cron: Annotated[str, typer.Argument(help="In quotes, such as '0 2 * * MON-FRI'.")],
    objective: Annotated[str, typer.Argument(help="What each item should do.")],
    done_when: DoneWhenOption = None,
    time_zone: ZoneOption = None,
    title: TitleOption = None,
    priority: PriorityOption = None,
    repository: RepositoryOption = None,
    options: RunOptions = None,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add a schedule."""
    client = connect(hive)
    item = in_this_repository(client, item_fields(objective, done_when, title, priority, None, repository, options))
    _show(client.post("/schedules", cron=cron, item=item, time_zone=time_zone), as_json)


@schedule.command()
def edit(
    reference: ScheduleArgument,
    cron: Annotated[str | None, typer.Option(help="The new times, such as '0 2 * * MON-FRI'.")] = None,
    objective: Annotated[str | None, typer.Option(help="What each item should do.")] = None,
    done_when: DoneWhenOption = None,
    time_zone: ZoneOption = None,
    title: TitleOption = None,
    priority: PriorityOption = None,
    repository: RepositoryOption = None,
    options: RunOptions = None,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Change a schedule."""
    client, path = connect(hive), path_to("schedules", reference)
    item = client.get(path)["item"]
    changes = item_fields(objective, done_when, title, priority, None, repository, options, item["run_options"])
    _show(client.patch(path, cron=cron, time_zone=time_zone, item=item | changes if changes else None), as_json)


@schedule.command()
def pause(reference: ScheduleArgument, hive: HiveOption = None, as_json: JsonOption = False) -> None:
    """Add no item until it is resumed."""
    _show(connect(hive).patch(path_to("schedules", reference), paused=True), as_json)


@schedule.command()
def resume(reference: ScheduleArgument, hive: HiveOption = None, as_json: JsonOption = False) -> None:
    """Go on from the next time."""
    _show(connect(hive).patch(path_to("schedules", reference), paused=False), as_json)


@schedule.command()
def remove(reference: ScheduleArgument, hive: HiveOption = None) -> None:
    """Remove a schedule. Its items stay."""
    show(f"{connect(hive).delete(path_to('schedules', reference))['label']} is removed.")


def _show(found: dict[str, Any], as_json: bool = False) -> None:
    if as_json:
        show_json(found)
        return
    coming = "Paused." if found["paused"] else f"Next: {'; '.join(found['next_times'])}."
    show(f"{found['label']:<6} {found['title']}\n{'':<7}{found['in_words']}, {found['time_zone']} time. {coming}")
    if found["skipped"]:
        show(f"{'':<7}It added nothing last time. {found['skipped']}")
