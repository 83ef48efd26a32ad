"""Evaluation and the search shards. Both work on the server's database, so they run on its machine."""

import json
import os
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer import Argument, Option

from hivecenter.cli.server import run_manage
from hivecenter.home import Home
from hivecenter_client.errors import HiveError

app = typer.Typer()
evaluation = typer.Typer(help="Measure whether sharing memory helps.", no_args_is_help=True)
shards = typer.Typer(help="Spread the search index over other PostgreSQL servers.", no_args_is_help=True)
app.add_typer(evaluation, name="eval")
app.add_typer(shards, name="shards")

JsonOption = Annotated[bool, Option("--json", help="Print the result as JSON.")]


@evaluation.command()
def run(
    context: typer.Context,
    scenario: Annotated[str | None, Option(help="long_horizon (the default) or locomo.")] = None,
    topology: Annotated[
        str | None, Option(help="single (the default), flat, distributed, federated, isolated.")
    ] = None,
    num_agents: Annotated[int | None, Option(help="5 by default.")] = None,
    num_groups: Annotated[int | None, Option(help="For federated; 2 by default.")] = None,
    turns: Annotated[int | None, Option(help="1,000 by default, and at most 5,000.")] = None,
    seed: Annotated[int | None, Option(help="1 by default.")] = None,
    confirmations: Annotated[int | None, Option(help="How many other agents must confirm a fact.")] = None,
    data: Annotated[Path | None, Option(help="The file of conversations, for locomo.")] = None,
    model: Annotated[str | None, Option(help="Grade this model's answers, instead of scoring evidence.")] = None,
    grader: Annotated[str | None, Option(help="The model that grades; by default the one that answers.")] = None,
    parallel_workers: Annotated[int | None, Option(help="How many questions are asked at once.")] = None,
    output_dir: Annotated[Path | None, Option(help="By default, a folder under ./evaluations.")] = None,
    skip_learning: Annotated[bool, Option("--skip-learning", help="Only ask. Needs --load-db.")] = False,
    load_db: Annotated[Path | None, Option(help="The output folder of the run that did the learning.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Teach a scratch hive, question it, and score what it knows."""
    _evaluate("run", context.params)


@evaluation.command()
def compare(
    context: typer.Context,
    paths: Annotated[list[Path] | None, Argument(help="Output folders. By default, every run on this server.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Set each topology beside `single`, by the median of its seeds."""
    _evaluate("compare", context.params)


@evaluation.command()
def serve(
    context: typer.Context,
    hive: Annotated[str, Option(envvar="HIVECENTER_HIVE", help="The hive's slug. It is created if need be.")],
    port: Annotated[int, Option(min=1, max=65535, help="The port to listen on.")] = 8100,
) -> None:
    """Offer POST /learn, /answer and /reset on loopback, for an outside harness."""
    _evaluate("serve", context.params)


def _evaluate(action: str, flags: dict[str, Any]) -> NoReturn:
    """Become the Django command, so that a signal reaches the process that has servers to stop."""
    from hivecenter.local.services import PYTHON, environment

    given = json.dumps({name: value for name, value in flags.items() if value is not None}, default=str)
    os.execve(PYTHON[0], [*PYTHON, "django", "evaluate", action, given], environment(Home.locate()))


@shards.command()
def status(as_json: JsonOption = False) -> None:
    """Show each shard's rows, and whether it answers."""
    run_manage("shards", "status", *["--json"] * as_json)


@shards.command()
def place(
    urls: Annotated[list[str] | None, Argument(help="A postgresql:// URL for each shard.")] = None,
    local: Annotated[bool, Option("--local", help="Bring the whole index back to the server's database.")] = False,
) -> None:
    """Move the index onto these databases, one shard on each. The server may keep running."""
    if bool(urls) == local:
        raise HiveError("Give either a postgresql:// URL for each shard, or --local.")
    run_manage("shards", "place", *urls or ())


@shards.command()
def rebuild() -> None:
    """Make the index afresh from the entries, where it is."""
    run_manage("shards", "rebuild")


@shards.command()
def detach() -> None:
    """For a restored copy: index it here, and leave the shards to the original."""
    run_manage("shards", "detach")
