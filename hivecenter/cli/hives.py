"""Hives, their agents and pins, and the server's models."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

from hivecenter.cli.client import HiveOption, JsonOption, every_page, path_to
from hivecenter.terminal import say, show, show_json
from hivecenter_client.rest import Client, connect

app = typer.Typer()
hives = typer.Typer(help="Create and list hives.", no_args_is_help=True)
agents = typer.Typer(help="Add and list a hive's agents.", no_args_is_help=True)
models = typer.Typer(help="Add, list and try the models that the server calls.", no_args_is_help=True)
app.add_typer(hives, name="hive")
app.add_typer(agents, name="agent")
app.add_typer(models, name="model")

EntryArgument = Annotated[str, typer.Argument(metavar="ENTRY", help="Such as M-12.")]
Record = dict[str, Any]


@hives.command("create")
def create_hive(
    slug: Annotated[str, typer.Argument(help="What commands and addresses call it, such as shop.")],
    name: Annotated[str | None, typer.Option(help="What the panel calls it. By default the slug.")] = None,
    topology: Annotated[str | None, typer.Option(help="Who sees whose entries, such as mesh or star.")] = None,
    strategy: Annotated[str | None, typer.Option(help="How votes are counted, such as weighted or quorum.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Create a hive."""
    client = Client.from_environment()
    hive = client.post("/hives", slug=slug, name=name, topology=topology, strategy=strategy)
    show_json(hive) if as_json else show(f"Created {hive['slug']}: {client.url}/h/{hive['slug']}/")


@hives.command("list")
def list_hives(
    archived: Annotated[bool, typer.Option("--archived", help="List the archived ones instead.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List the hives that your token can use."""

    def line(hive: Record) -> str:
        name = hive["name"] != hive["slug"] and hive["name"]
        return _line(hive["slug"], name, hive["topology"], hive["strategy"], hive["paused"] and "paused")

    listed = every_page(Client.from_environment(), "/hives", archived=archived)
    _list(listed, line, as_json, "There is none. `hivecenter init` or `hivecenter hive create` makes one.")


@agents.command("add")
def add_agent(
    name: Annotated[str, typer.Argument(help="Its name in the hive.")],
    rank: Annotated[str | None, typer.Option(help="observer, worker, queen or admin. By default worker.")] = None,
    role: Annotated[str | None, typer.Option(help="Such as coder or reviewer.")] = None,
    group: Annotated[str | None, typer.Option(help="The group whose entries it shares.")] = None,
    persona: Annotated[str | None, typer.Option(help="Its point of view, which its prompts state.")] = None,
    model: Annotated[str | None, typer.Option(help="A model with which the server does its steps.")] = None,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add an agent, and print its token. The token is shown only this once."""
    agent = connect(hive).post("/agents", name=name, rank=rank, role=role, group=group, persona=persona, model=model)
    if as_json:
        show_json(agent)
        return
    say(f"Added {agent['name']} as {agent['rank']}. Its token is shown only this once:")
    show(agent["token"])


@agents.command("list")
def list_agents(hive: HiveOption = None, as_json: JsonOption = False) -> None:
    """List the hive's agents."""

    def line(agent: Record) -> str:
        facts = (agent[field] for field in ("name", "rank", "role", "group", "model"))
        return _line(*facts, "human" if agent["human"] else agent["state"])

    _list(every_page(connect(hive), "/agents"), line, as_json, "There is none.")


@models.command("add")
def add_model(
    name: Annotated[str, typer.Argument(help="Yours to choose. It is what `--model` and a hive's policy name.")],
    provider: Annotated[
        str, typer.Option(help="anthropic, openai, google, openrouter, azure, deepseek, ollama or vllm.")
    ],
    model: Annotated[str | None, typer.Option(help="The provider's name for it. By default NAME.")] = None,
    base_url: Annotated[str | None, typer.Option(help="Its address, if that is not the provider's usual one.")] = None,
    key_env: Annotated[str | None, typer.Option(help="The server's environment variable that holds the key.")] = None,
    output: Annotated[str | None, typer.Option(help="How it is asked for JSON. By default as suits it.")] = None,
    timeout_seconds: Annotated[float | None, typer.Option(help="For each call; 600 by default.")] = None,
    context_tokens: Annotated[int | None, typer.Option(help="Its window. Material is cut to fit it.")] = None,
    temperature: Annotated[float | None, typer.Option(help="None is sent unless it is set.")] = None,
    input_usd_per_million: Annotated[float | None, typer.Option(help="The price of the tokens that it reads.")] = None,
    output_usd_per_million: Annotated[float | None, typer.Option(help="The price of those that it writes.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Add a model. The server reads its key from its own environment, and never stores it."""
    added = Client.from_environment().post(
        "/models",
        name=name,
        provider=provider,
        model=model or name,
        base_url=base_url,
        key_env=key_env,
        output=output,
        timeout_seconds=timeout_seconds,
        context_tokens=context_tokens,
        temperature=temperature,
        input_usd_per_million=input_usd_per_million,
        output_usd_per_million=output_usd_per_million,
    )
    show_json(added) if as_json else show(_model_line(added))
    if added["key_missing"]:
        say(f"Stop the server with `hivecenter down`, export {added['key_env']}, and start it again.")


@models.command("list")
def list_models(as_json: JsonOption = False) -> None:
    """List the models."""
    listed = every_page(Client.from_environment(), "/models")
    _list(listed, _model_line, as_json, "There is none. Add one with `hivecenter model add`.")


@models.command("test")
def try_model(
    name: Annotated[str, typer.Argument(help="The name that you gave it.")], as_json: JsonOption = False
) -> None:
    """Have the server make one small call to a model. Exits with 1 if that fails."""
    trial = Client.from_environment().post(f"{path_to('models', name)}/test")
    if as_json:
        show_json(trial)
    elif trial["ok"]:
        show(f"{name} answered in {trial['seconds']:.1f} s, with {trial['tokens']:,} tokens.")
    else:
        show(f"{name} failed. {trial['failure']}")
    if not trial["ok"]:
        raise typer.Exit(1)


@app.command()
def pin(entry: EntryArgument, hive: HiveOption = None, as_json: JsonOption = False) -> None:
    """Keep an entry from decaying, and put it at the top of every briefing."""
    pinned = connect(hive).post(f"{path_to('entries', entry)}/pin")
    show_json(pinned) if as_json else show(f"{pinned['label']} is pinned.")


@app.command()
def unpin(entry: EntryArgument, hive: HiveOption = None, as_json: JsonOption = False) -> None:
    """Make a pinned entry an ordinary one again."""
    unpinned = connect(hive).post(f"{path_to('entries', entry)}/unpin")
    show_json(unpinned) if as_json else show(f"{unpinned['label']} is not pinned any more.")


def _model_line(model: Record) -> str:
    missing = model["key_missing"] and f"the server lacks {model['key_env']}"
    return _line(model["name"], model["provider"], model["model"], model["base_url"], missing)


def _line(name: str, *facts: str | bool | None) -> str:
    return f"{name:<16}  {', '.join(str(fact) for fact in facts if fact)}"


def _list(items: list[Record], line: Callable[[Record], str], as_json: bool, if_empty: str) -> None:
    if as_json:
        show_json({"items": items})
    elif items:
        show("\n".join(map(line, items)))
    else:
        say(if_empty)
