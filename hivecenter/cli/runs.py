"""Start and follow runs."""

from typing import Annotated, Any, NoReturn
from urllib.parse import quote

import typer

from hivecenter.cli.client import (
    FilesOption,
    HiveOption,
    JsonOption,
    RepositoryOption,
    RunArgument,
    attachments,
    path_to,
    repository_here,
)
from hivecenter.cli.progress import exit_status, failing_without_verdict, follow, show_verdict, usage, whereabouts
from hivecenter.terminal import link, say, show, show_json
from hivecenter_client.errors import HiveError, failure
from hivecenter_client.rest import Client, connect

app = typer.Typer()

# By outcome: how a run's change gets to its base.
WAYS_ON = dict.fromkeys(("pass", "pass_with_notes"), "Merge it with `hivecenter merge {label}`.") | {
    "unreviewed": "To merge it, first have it reviewed with `hivecenter send-back {label} 'Review it as it is'`.",
    "blocked": "Go on with `hivecenter send-back {label} TEXT`, or let it pass with `hivecenter waive {label} REASON`.",
}
ModelOption = Annotated[
    str | None, typer.Option("--model", help="Fill missing seats with agents backed by this model.")
]
AgentsOption = Annotated[
    list[str] | None, typer.Option("--agent", help="Use only these agents. May be given several times.")
]
DetachOption = Annotated[bool, typer.Option("--detach", help="Start it and return.")]
DoneWhenOption = Annotated[
    list[str] | None,
    typer.Option("--done-when", metavar="TEXT", help="A sentence that must be true afterwards. May be repeated."),
]
DimensionsOption = Annotated[
    list[str] | None, typer.Option("--dimension", help="What to review. May be given several times.")
]


@app.command()
@failing_without_verdict()
def run(
    objective: Annotated[str, typer.Argument(help="What the agents should do.")],
    flow: Annotated[str, typer.Option(help="queen, review or implementation.")] = "queen",
    done_when: DoneWhenOption = None,
    model: ModelOption = None,
    agents: AgentsOption = None,
    dimensions: DimensionsOption = None,
    triage: Annotated[bool, typer.Option(help="Let a task that an agent finds small skip the plan.")] = True,
    small: Annotated[bool, typer.Option("--small", help="One writer and one reviewer, with no triage.")] = False,
    review: Annotated[str, typer.Option(help="gate, or critic for one advisory critique.")] = "gate",
    approve_plan: Annotated[bool, typer.Option("--approve-plan", help="Wait for a human to approve the plan.")] = False,
    max_parallel: Annotated[
        int | None, typer.Option(help="How many steps may be in progress at once; 8 by default.")
    ] = None,
    repository: RepositoryOption = None,
    fix_rounds: Annotated[
        int | None, typer.Option(min=0, max=5, help="How often a blocked change goes back to a writer; 2 with checks.")
    ] = None,
    files: FilesOption = None,
    detach: DetachOption = False,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Start a run and follow it. Exits with 1 if it is blocked, and 2 if there is no verdict."""
    staff = {"model": model, "agents": agents, "max_parallel": max_parallel}
    checks = {"dimensions": dimensions, "triage": triage, "review": review, "approve_plan": approve_plan}
    checks |= {"done_when": done_when, "small": small or None}
    attached, client = attachments(files), connect(hive)
    change = {"repository": repository or repository_here(client, to_change=True), "fix_rounds": fix_rounds}
    start(client, detach, as_json, flow=flow, objective=objective, **staff, **checks, **change, attachments=attached)


def start(client: Client, detach: bool, as_json: bool, **body: Any) -> None:
    started = client.post("/runs", **body)
    say(f"{started['label']} is at {link(client, started)}")
    if started["repository"]:
        say(f"Its repository is {started['repository']}.")
    for warning in started["warnings"]:
        say(warning)
    if detach:
        show_json(started) if as_json else show(started["label"])
    else:
        _follow_to_the_end(client, started["id"], as_json)


@app.command()
@failing_without_verdict()
def watch(
    reference: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="Such as R-3. By default the latest.")
    ] = None,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Follow a run until it ends. Ctrl-C leaves it running."""
    client = connect(hive)
    if reference is None:
        if not (latest := client.get("/runs", limit=1)["items"]):
            raise HiveError("This hive has no run yet. Start one with `hivecenter run`.")
        reference = latest[0]["id"]
    _follow_to_the_end(client, quote(reference, safe=""), as_json)


def _follow_to_the_end(client: Client, reference: str, as_json: bool) -> NoReturn:
    ended = follow(client, reference)
    if as_json:
        show_json(ended)
    elif ended["verdict"]:
        show_verdict(ended["verdict"], show if ended["repository"] else say)
    if ended["branch"] or ended["merged"]:
        (say if as_json else show)(whereabouts(ended))
    untried = ended["branch"] and (ended["delivery"] or {}).get("state") in ("ready", "not_merged")
    if untried and (way_on := WAYS_ON.get((ended["verdict"] or {}).get("outcome", ""))):
        say(f"Read it with `hivecenter diff {{label}}`. {way_on}".format_map(ended))
    say(f"{ended['label']} is {ended['status']}: {usage(ended)}.")
    raise typer.Exit(exit_status(ended["verdict"]))


@app.command()
def transcript(reference: RunArgument, hive: HiveOption = None) -> None:
    """Print a run as Markdown, to send to a colleague."""
    client = connect(hive)
    with client.request("GET", client.address(f"{path_to('runs', reference)}/transcript")) as reply:
        if reply.status >= 300:
            raise failure(client.url, reply.status, reply.content_type, reply.read())
        show(reply.read().decode().removesuffix("\n"))


@app.command()
def status(hive: HiveOption = None, as_json: JsonOption = False) -> None:
    """Show the hive's agents, its latest runs and its open proposals."""
    client = connect(hive)
    state: dict[str, Any] = {
        "hive": client.get(""),
        "agents": client.get("/agents", limit=500)["items"],
        "runs": client.get("/runs", limit=10)["items"],
        "proposals": [
            each
            for wanted in ("open", "awaiting_sign_off")
            for each in client.get("/proposals", status=wanted)["items"]
        ],
    }
    if as_json:
        show_json(state)
        return
    about, memory = state["hive"], state["hive"]["memory"]
    paused = " (paused)" if about["paused"] else ""
    show(f"{about['slug']}{paused}: {memory['active']} entries, {memory['pinned']} pinned")
    for agent in state["agents"]:
        if not agent["human"]:
            show(f"  {agent['state']:<8} {agent['name']}  {agent['busy_with'] or ''}".rstrip())
    for each in state["runs"]:
        _show_run(each)
    for each in state["proposals"]:
        _show_line(each, each["status"], each["question"])


def _show_run(run: dict[str, Any]) -> None:
    verdict = run["verdict"] if run["finished_at"] else None
    state = verdict["outcome"] if verdict else "waiting for a seat" if run["queued"] else run["status"]
    _show_line(run, state, run["objective"])
    if run["branch"] or run["merged"]:
        show(f"{'':<6} {whereabouts(run)} {verdict['checks'] or '' if verdict else ''}".rstrip())


def _show_line(item: dict[str, Any], state: str, text: str) -> None:
    show(f"{item['label']:<6} {state}{', needs you' if item['needs_human'] else ''}: {' '.join(text.split())[:80]}")
