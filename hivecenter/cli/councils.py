"""Put a question to the agents, and follow their debate."""

from textwrap import indent
from typing import Annotated

import typer

from hivecenter.cli.client import (
    FilesOption,
    HiveOption,
    JsonOption,
    RunArgument,
    attachments,
    path_to,
    repository_here,
)
from hivecenter.cli.progress import failing_without_verdict
from hivecenter.cli.runs import AgentsOption, DetachOption, ModelOption, start, watch
from hivecenter.terminal import link, say, show, show_json
from hivecenter_client.rest import Client, connect

app = typer.Typer()

Options = Annotated[
    list[str] | None, typer.Option("--option", help="Give it twice or more. By default approve and reject.")
]
Open = Annotated[bool, typer.Option("--open", help="The question has no options yet. The seats' answers become them.")]
Models = Annotated[
    list[str] | None, typer.Option("--model", help="Fills missing seats. Give it several times to mix models.")
]
ModelsAlone = Annotated[bool, typer.Option("--models-alone", help="Seat none of the hive's agents.")]
Seats = Annotated[int | None, typer.Option(help="The fewest seats to have. --model fills the rest.")]
Strategy = Annotated[str | None, typer.Option(help="The hive's by default.")]
Preset = Annotated[str | None, typer.Option(help="Under quorum: majority, supermajority or unanimous.")]
Readable = Annotated[
    str | None, typer.Option("--repository", help="What coding agents may read. By default the one that you are in.")
]
SignOff = Annotated[bool, typer.Option("--sign-off", help="A winning tally waits for a human to ratify or veto it.")]


@app.command()
@failing_without_verdict()
def council(
    question: Annotated[str, typer.Argument(help="What is to be decided.")],
    options: Options = None,
    rounds: Annotated[int, typer.Option(help="Of rebuttals.")] = 1,
    devils_advocate: Annotated[str | None, typer.Option(help="The agent that argues against.")] = None,
    model: Models = None,
    agents: AgentsOption = None,
    seats: Seats = None,
    strategy: Strategy = None,
    preset: Preset = None,
    sign_off: SignOff = False,
    max_parallel: Annotated[
        int | None, typer.Option(help="How many steps may be in progress at once; 8 by default.")
    ] = None,
    detach: DetachOption = False,
    hive: HiveOption = None,
    as_json: JsonOption = False,
    is_open: Open = False,
    files: FilesOption = None,
    models_alone: ModelsAlone = False,
    repository: Readable = None,
) -> None:
    """Convene a council that debates and votes. Exits with 0 if it decided, whichever way, and otherwise with 2."""
    attached, client = attachments(files), connect(hive)
    start(
        client,
        detach,
        as_json,
        flow="council",
        objective=question,
        options=options,
        rounds=rounds,
        devils_advocate=devils_advocate,
        open=is_open or None,
        attachments=attached,
        repository=repository or _among_several(client),
        **({"models": model} if model and len(model) > 1 else {"model": model[0] if model else None}),
        agents=[] if models_alone else agents,
        seats=seats,
        strategy=strategy,
        preset=preset,
        sign_off=sign_off,
        max_parallel=max_parallel,
    )


@app.command()
@failing_without_verdict()
def decide(
    question: Annotated[str, typer.Argument(help="What is to be decided.")],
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
    files: FilesOption = None,
    repository: Readable = None,
) -> None:
    """Take a sealed vote with no debate. Exits with 0 if it decided, whichever way, and otherwise with 2."""
    rule = {"options": options, "strategy": strategy, "preset": preset, "sign_off": sign_off}
    attached, client = attachments(files), connect(hive)
    start(
        client,
        detach,
        as_json,
        flow="decision",
        objective=question,
        model=model,
        agents=agents,
        seats=seats,
        attachments=attached,
        repository=repository or _among_several(client),
        **rule,
    )


@app.command("question")
def question_seats(
    run: RunArgument,
    text: Annotated[str, typer.Argument(help="What to ask.")],
    to: Annotated[list[str] | None, typer.Option(help="A seat to ask. Repeatable. By default all.")] = None,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Question the seats of a council that waits for you, and print their answers. They may change their ballots."""
    client = connect(hive)
    asked = client.post(f"{path_to('runs', run)}/ask", text=text, to=to)
    while asked["status"] == "running":
        asked = client.get(f"/runs/{asked['id']}", wait=30)
    if as_json:
        show_json(asked)
        return
    for agent, answer in asked["questions"][-1]["answers"].items():
        said = answer["said"]
        heading = f"votes {said['choice']}" if said else "gave no answer"
        show(f"{agent} {heading}\n{indent(said['rationale'] if said else answer['cause'] or '', '    ')}")
    say(f"{asked['label']} is {asked['status']}: {link(client, asked)}")


@app.command("follow-up")
@failing_without_verdict()
def follow_up(
    run: RunArgument,
    question: Annotated[str, typer.Argument(help="What is to be decided.")],
    is_open: Open = False,
    options: Options = None,
    detach: DetachOption = False,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Put a new question to the seats of a council that has ended. They know its debate. Exits as `council` does."""
    client = connect(hive)
    started = client.post(f"{path_to('runs', run)}/follow-up", text=question, open=is_open, options=options)
    say(f"{started['label']} is at {link(client, started)}")
    if detach:
        show_json(started) if as_json else show(started["label"])
    else:
        watch(started["id"], hive=hive, as_json=as_json)


def _among_several(client: Client) -> str | None:
    """A worker shows a run that names no repository its first, which may not be the one that the question is about."""
    return repository_here(client, to_change=False) if len(client.get("/repositories")["items"]) > 1 else None
