"""Put a question to the agents, and follow their debate."""

from typing import Annotated

import typer

from hivecenter.cli.client import HiveOption, JsonOption, connect
from hivecenter.cli.following import failing_without_verdict
from hivecenter.cli.runs import AgentsOption, DetachOption, ModelOption, start

app = typer.Typer()

Options = Annotated[
    list[str] | None, typer.Option("--option", help="Give it twice or more. By default approve and reject.")
]
Seats = Annotated[int | None, typer.Option(help="The fewest seats to have. --model fills the rest.")]
Strategy = Annotated[str | None, typer.Option(help="The hive's by default.")]
Preset = Annotated[str | None, typer.Option(help="Under quorum: majority, supermajority or unanimous.")]
SignOff = Annotated[bool, typer.Option("--sign-off", help="A winning tally waits for a human to ratify or veto it.")]


@app.command()
@failing_without_verdict()
def council(
    question: str,
    options: Options = None,
    rounds: Annotated[int, typer.Option(help="Of rebuttals.")] = 1,
    devils_advocate: Annotated[str | None, typer.Option(help="The agent that argues against.")] = None,
    model: ModelOption = None,
    agents: AgentsOption = None,
    seats: Seats = None,
    strategy: Strategy = None,
    preset: Preset = None,
    sign_off: SignOff = False,
    max_parallel: int | None = None,
    detach: DetachOption = False,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Convene a council that debates and votes. Exits with 0 if it decided, whichever way, and otherwise with 2."""
    start(
        connect(hive),
        detach,
        as_json,
        flow="council",
        objective=question,
        options=options,
        rounds=rounds,
        devils_advocate=devils_advocate,
        model=model,
        agents=agents,
        seats=seats,
        strategy=strategy,
        preset=preset,
        sign_off=sign_off,
        max_parallel=max_parallel,
    )


@app.command()
@failing_without_verdict()
def decide(
    question: str,
    options: Options = None,
    model: ModelOption = None,
    agents: AgentsOption = None,
    seats: Seats = None,
    strategy: Strategy = None,
    preset: Preset = None,
    sign_off: SignOff = False,
    detach: DetachOption = False,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Take a sealed vote with no debate. Exits with 0 if it decided, whichever way, and otherwise with 2."""
    rule = {"options": options, "strategy": strategy, "preset": preset, "sign_off": sign_off}
    start(
        connect(hive),
        detach,
        as_json,
        flow="decision",
        objective=question,
        model=model,
        agents=agents,
        seats=seats,
        **rule,
    )
