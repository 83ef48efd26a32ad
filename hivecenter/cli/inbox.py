"""See what needs you, and settle each thing, from a terminal."""

import shlex
from textwrap import indent
from typing import Annotated, Any

import typer

from hivecenter.cli.client import HiveOption, JsonOption, RunArgument, every_page, path_to
from hivecenter.cli.reports import work_facts
from hivecenter.terminal import show, show_json
from hivecenter_client.errors import HiveError
from hivecenter_client.rest import Client, connect

app = typer.Typer()

PLACES = {
    "P": "permissions",
    "D": "proposals",
    "R": "runs",
    "M": "entries",
    "T": "backlog",
    "K": "secrets",
    "Q": "questions",
}
NOUNS = {
    "P": "a permission request",
    "D": "a proposal",
    "R": "a run",
    "M": "an entry",
    "T": "an item",
    "K": "a found credential",
    "Q": "a step's question",
}

LabelArgument = Annotated[str, typer.Argument(metavar="LABEL", help="As `hivecenter inbox` shows it.")]
EntryArgument = Annotated[str, typer.Argument(metavar="ENTRY", help="Such as M-12.")]
ReasonOption = Annotated[str | None, typer.Option("--reason", help="Goes on record.")]


@app.command()
def inbox(hive: HiveOption = None, as_json: JsonOption = False) -> None:
    """Show what needs you, each thing with the commands that settle it."""
    found = connect(hive).get("/inbox", limit=500)
    if as_json:
        show_json(found)
        return
    for need in found["items"]:
        until = f", until {need['deadline'][:16].replace('T', ' ')} UTC" if need["deadline"] else ""
        show(f"{need['label']}  {need['heading']}{until}")
        facts = work_facts(need["work"]) if need["work"] else []
        # Behind a bar, what an agent wrote cannot pass for another entry of this list, or for one of its commands.
        show(indent("\n".join([need["title"], *need["details"], *facts]), "  | ", lambda line: True))
        for command in need["commands"]:
            show(f"  hivecenter {command}{f' --hive {shlex.quote(hive)}' if hive else ''}")
        show("")
    more = found["count"] - len(found["items"])
    if more or not found["items"]:
        show(f"{more} more appear as you settle these." if more else "Nothing needs you.")


@app.command()
def vote(
    label: Annotated[str, typer.Argument(metavar="PROPOSAL", help="Such as D-3, or the run that waits for it.")],
    choice: Annotated[str, typer.Argument(help="One of its options, or abstain.")],
    reason: Annotated[str | None, typer.Option("--reason", "--rationale", help="Goes on record.")] = None,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Cast your ballot."""
    client = connect(hive)
    if label.strip().upper().startswith("R-") and not (label := client.get(path_of(label, "R")[1])["awaited"]):
        raise HiveError("That run waits for no vote. `hivecenter inbox` shows what does.")
    tell(proposal := client.post(f"{path_of(label, 'D')[1]}/votes", choice=choice, rationale=reason), as_json)
    if proposal["deadline"] is None and not as_json:  # It is a run's vote.
        run = client.get(f"/runs/{proposal['value']['run']}")
        if run["held"]:
            show(f"{run['held']} `hivecenter inbox` shows how it goes on.")


@app.command()
def approve(
    label: LabelArgument,
    reason: ReasonOption = None,
    always: Annotated[bool, typer.Option("--always", help="Allow a host for the repository from now on.")] = False,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Approve a permission request, a run's plan or a proposed item, or sign off a decision."""
    kind, path = path_of(label, "P" if always else "PRDT")
    verb = {"D": "ratify", "T": "accept"}.get(kind, "approve")
    tell(connect(hive).post(f"{path}/{verb}", reason=reason, **({"always": True} if always else {})), as_json)


@app.command()
def refuse(
    label: LabelArgument, reason: ReasonOption = None, hive: HiveOption = None, as_json: JsonOption = False
) -> None:
    """Refuse a permission request or a proposed item, or veto a decision."""
    client, (kind, path) = connect(hive), path_of(label, "PDT")
    verb = "veto" if kind == "D" else "refuse"
    tell(client.delete(path) if kind == "T" else client.post(f"{path}/{verb}", reason=reason), as_json)


@app.command()
def cancel(
    label: LabelArgument, reason: ReasonOption = None, hive: HiveOption = None, as_json: JsonOption = False
) -> None:
    """Stop a run, cancel a proposal or a permission request, or drop an item."""
    client, (kind, path) = connect(hive), path_of(label, "RDPT")
    tell(client.delete(path) if kind == "T" else client.post(f"{path}/cancel", reason=reason), as_json)


@app.command()
def dismiss(label: LabelArgument, hive: HiveOption = None, as_json: JsonOption = False) -> None:
    """Take a blocked run out of the inbox and leave it blocked, or say that what was found is no credential."""
    kind, path = path_of(label, "RMK")
    tell(connect(hive).post(f"{path}/{'dismiss-secret' if kind == 'M' else 'dismiss'}"), as_json)


@app.command()
def waive(
    run: RunArgument,
    why: Annotated[str | None, typer.Argument(metavar="REASON", help="Why it may pass.")] = None,
    reason: ReasonOption = None,
    block: Annotated[str | None, typer.Option(help="Only this one, such as B-3.")] = None,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Let a blocked run pass, with your reason on record."""
    tell(connect(hive).post(f"{path_of(run, 'R')[1]}/waive", reason=why or reason, block=block), as_json)


@app.command("send-back")
def send_back(
    run: RunArgument,
    text: Annotated[str, typer.Argument(help="What to do differently.")],
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Start a linked run that builds on this one and gets your note."""
    tell(connect(hive).post(f"{path_of(run, 'R')[1]}/send-back", text=text), as_json)


@app.command()
def resume(
    run: Annotated[str | None, typer.Argument(metavar="[RUN]", help="Such as R-3. Without one, the hive.")] = None,
    usd: Annotated[float | None, typer.Option(help="The new cap on its cost, in dollars.")] = None,
    tokens: Annotated[int | None, typer.Option(help="The new cap on its tokens.")] = None,
    model_calls: Annotated[int | None, typer.Option(help="The new cap on its model calls.")] = None,
    minutes: Annotated[float | None, typer.Option(help="The new cap on its time.")] = None,
    daily_usd: Annotated[float | None, typer.Option(help="The hive's cap. Needs an admin.")] = None,
    daily_tokens: Annotated[int | None, typer.Option(help="The hive's cap. Needs an admin.")] = None,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Continue a paused hive, such as one that was just imported, or one paused run with any caps raised to these."""
    client = connect(hive)
    budget = _given(usd=usd, tokens=tokens, model_calls=model_calls, minutes=minutes)
    path = None if run is None else path_of(run, "R")[1]
    if budget and not path:
        raise HiveError("These caps are a run's. Name it, as in `hivecenter resume R-3 --usd 10`.")
    if path and client.get(path)["status"] == "waiting":  # Resuming it would approve a plan that nobody has read.
        raise HiveError(f"{run} is not paused. It waits for your word, and `hivecenter inbox` shows on what.")
    if daily := _given(daily_usd=daily_usd, daily_tokens=daily_tokens):
        client.patch("", policy=daily)
    if path:
        tell(client.post(f"{path}/resume", budget=budget or None), as_json)
    else:
        _resume_hive(client, as_json)


@app.command()
def answer(
    label: LabelArgument,
    text: Annotated[str, typer.Argument(help="Your answer.")],
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Answer a question. A step that asked it goes on."""
    kind, path = path_of(label, "Q" if label.strip().upper().startswith("Q-") else "M")
    reply = connect(hive).post(f"{path}/answer", content=text)
    words = "is answered, and its step goes on" if kind == "Q" else f"answers {label}"
    show_json(reply) if as_json else show(f"{reply['label']} {words}.")


@app.command()
def keep(
    entry: EntryArgument,
    over: Annotated[str | None, typer.Option(help="The entry that it conflicts with, which is wrong.")] = None,
    beside: Annotated[str | None, typer.Option(help="The entry that it conflicts with. Both are true.")] = None,
    reason: ReasonOption = None,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Keep a disputed entry, or one side or both of a conflict."""
    client = connect(hive)
    if over and beside:
        raise HiveError("Give either --over or --beside.")
    if not (other := over or beside):
        tell(client.post(f"{path_of(entry, 'M')[1]}/restore", reason=reason), as_json)
        return
    conflict = _conflict(client, entry, other)
    side = "both" if beside else "older" if conflict["older"]["label"] == entry.upper() else "newer"
    reply = client.post(f"/conflicts/{conflict['id']}/keep", keep=side, reason=reason)
    show_json(reply) if as_json else show(f"{entry} is kept {'beside' if beside else 'over'} {other}.")


@app.command()
def correct(
    entry: EntryArgument,
    text: Annotated[str, typer.Argument(help="What it should say.")],
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Replace an entry with the right text."""
    reply = connect(hive).post(f"{path_of(entry, 'M')[1]}/correct", content=text)
    show_json(reply) if as_json else show(f"{reply['label']} corrects {entry}.")


@app.command()
def retract(
    entry: EntryArgument, reason: ReasonOption = None, hive: HiveOption = None, as_json: JsonOption = False
) -> None:
    """Withdraw a wrong entry. Those who read it are told."""
    tell(connect(hive).post(f"{path_of(entry, 'M')[1]}/retract", reason=reason), as_json)


@app.command("put-to-vote")
def put_to_vote(
    entry: EntryArgument,
    against: Annotated[str | None, typer.Option(help="The entry that it conflicts with.")] = None,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Let the workers vote on a dispute or a conflict."""
    client = connect(hive)
    path = f"/conflicts/{_conflict(client, entry, against)['id']}" if against else path_of(entry, "M")[1]
    tell(client.post(f"{path}/vote"), as_json)


def path_of(label: str, kinds: str) -> tuple[str, str]:
    """Which of these kinds of thing the label names, and where that is. An id will do if there is only one kind."""
    kind = label.strip().upper().partition("-")[0]
    if len(kinds) == 1 and kind not in PLACES:
        kind = kinds
    if kind not in tuple(kinds):
        takes = ", ".join(f"{NOUNS[each]} ({each}-3)" for each in kinds)
        raise HiveError(f"This command cannot act on {label!r}. It takes the label of: {takes}.")
    return kind, path_to(PLACES[kind], label)


def tell(reply: dict[str, Any], as_json: bool) -> None:
    """Prints how the thing stands now."""
    if as_json:
        show_json(reply)
    elif "headline" in reply:
        show(f"{reply['label']}: {reply['headline']}.")
    else:
        verdict = reply.get("verdict") if reply["status"] == "done" else None
        show(f"{reply['label']} is {verdict['outcome'] if verdict else reply['status']}.".replace("_", " "))


def _resume_hive(client: Client, as_json: bool) -> None:
    resumed = client.post("/resume")
    if as_json:
        show_json(resumed)
        return
    show(f"The hive {resumed['slug']} is running.")
    states = {"running": "goes on", "waiting": "waits for a human", "paused": "stays paused until it is resumed itself"}
    for status, meaning in states.items():
        for run in client.get("/runs", status=status)["items"]:
            show(f"{run['label']} {meaning}.")


def _given(**caps: float | None) -> dict[str, float]:
    return {name: cap for name, cap in caps.items() if cap is not None}


def _conflict(client: Client, one: str, other: str) -> dict[str, Any]:
    """The inbox holds only a few of them at a time, so this looks through all."""
    for conflict in every_page(client, "/conflicts"):
        if {conflict["older"]["label"], conflict["newer"]["label"]} == {one.upper(), other.upper()}:
            return conflict
    raise HiveError(f"There is no open conflict between {one} and {other}. See `hivecenter inbox`.")
