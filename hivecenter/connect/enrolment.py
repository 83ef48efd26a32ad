"""Connect a program in a project, as an agent of its own, and undo that."""

from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from hivecenter.connect import programs, settings_files
from hivecenter.connect.connection import Connection, Program, Tools, this_project
from hivecenter.git import Git
from hivecenter.home import Home, write_private
from hivecenter_client import checkouts
from hivecenter_client.errors import HiveError, Refused
from hivecenter_client.rest import Client

# All of a ruflo skill's workers write through the queen's one token.
RUFLO_AGENT = {"rank": "queen", "write_policy": {"max_entries_per_session": 1000}}
OPTIONS = ("tools", "gate", "capture", "ask_in_panel", "ask_seconds")


@dataclass(frozen=True)
class Wishes:
    """The flags of `connect`. One that is None keeps its earlier value."""

    name: str | None = None
    rank: str | None = None
    role: str | None = None
    tools: Tools | None = None
    gate: bool | None = None
    capture: bool | None = None
    ask_in_panel: bool | None = None
    ask_seconds: int | None = None


@dataclass(frozen=True)
class Identity:
    name: str
    rank: str
    human: bool
    hive: str


@dataclass(frozen=True)
class Outcome:
    connection: Connection
    changed: list[str]
    notes: list[str]


def project_of(program: str) -> str:
    """A linked worktree shares its main checkout's connection, unless an earlier release gave it one of its own."""
    here = this_project()
    return here if Connection.find(program, here) else str(checkouts.main(Path(here)))


def link(client: Client, program: str, project: str, wishes: Wishes) -> Outcome:
    earlier = Connection.find(program, project)
    connection = Connection(program, project, url=client.url, worktrees=_worktrees(program, project))
    for option in OPTIONS:
        wish = getattr(wishes, option)
        setattr(connection, option, getattr(earlier or connection, option) if wish is None else wish)

    # Every file is worked out first, so that one that cannot be understood leaves no agent and no half of a change.
    texts = _without(earlier) if earlier else {}
    for file in programs.settings(connection):
        now = settings_files.read(project, file.name)
        before = connection.before[file.name] = texts.get(file.name, now)
        connection.after[file.name] = file.merged(before)
        in_place = earlier and file in programs.settings(earlier) and file.merged(now) == now
        texts[file.name] = now if in_place else connection.after[file.name]

    _enrol(client, connection, earlier, wishes)
    notes = [_retire(earlier)] if earlier and earlier.token != connection.token else []
    if connection.ask_in_panel and program == Program.GEMINI:
        notes.append("No hook of Gemini CLI can answer a permission request, so it goes on asking in the terminal.")
    if connection != earlier:
        connection.save()
    return Outcome(connection, _write(project, texts), notes)


def unlink(connection: Connection) -> Outcome:
    changed = _write(connection.project, _without(connection))
    note = _retire(connection)
    connection.file.unlink()
    return Outcome(connection, changed, [note])


def reach_new_worktrees(connection: Connection) -> list[str]:
    """Gives the settings to the worktrees that were added since `connect`. Returns the files that it wrote."""
    texts: dict[str, str | None] = {}
    before = connection.worktrees
    connection.worktrees = _worktrees(connection.program, connection.project)
    for file in (file for file in programs.settings(connection) if file.name not in connection.after):
        connection.before[file.name] = settings_files.read(connection.project, file.name)
        texts[file.name] = connection.after[file.name] = file.merged(connection.before[file.name])
    if connection.worktrees != before:
        connection.save()
    return _write(connection.project, texts)


def _worktrees(program: str, project: str) -> list[str]:
    """A worker's own are left out, since its agents must not act as the user's."""
    from hivecenter.worker.checkout.worktrees import PREFIX

    listed = Git(Path(project)).maybe("worktree", "list", "--porcelain") or ""
    folders = [Path(line.removeprefix("worktree ")) for line in listed.splitlines() if line.startswith("worktree ")]
    linked = [each for each in folders[1:] if str(checkouts.main(each)) == project]
    return [
        str(each) for each in linked if not (each.parent.name.startswith(PREFIX) or Connection.find(program, str(each)))
    ]


def over_mcp(client: Client, method: str, tools: str = Tools.DEFAULT, **params: Any) -> Any:
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return client.send("POST", f"/mcp?hive={client.slug}&tools={tools}", message)["result"]


def identify(client: Client) -> Identity:
    agent = over_mcp(client, "tools/list")["_meta"]["hivecenter/agent"]
    return Identity(agent["name"], agent["rank"], agent["human"], agent["hive"])


def for_bridge(owner: Client, tools: Tools) -> Client:
    """The agent of a bridge that was given no token, so that no model acts as the owner. A revoked one stays out."""
    file = Home.locate().path / "seats" / f"mcp-{owner.slug}-{tools}"
    name, _, token = (file.read_text() if file.exists() else "").partition(" ")
    if not (name and any(agent["name"] == name for agent in owner.get("/agents", limit=500)["items"])):
        agent = _create(owner, None, "mcp", {} if tools == Tools.DEFAULT else RUFLO_AGENT)
        file.parent.mkdir(mode=0o700, exist_ok=True)
        write_private(file, f"{agent['name']} {(token := agent['token'])}")
    return replace(owner, token=token)


def _enrol(client: Client, connection: Connection, earlier: Connection | None, wishes: Wishes) -> None:
    """An admin gets a new agent, or keeps the earlier one. Any other agent is connected as itself."""
    caller = identify(client)
    connection.hive = caller.hive
    if caller.rank != "admin":
        _check_own_token(caller, wishes)
        connection.agent, connection.token = caller.name, client.token
        connection.created = earlier is not None and earlier.token == client.token and earlier.created
        return
    fields: dict[str, Any] = {"rank": wishes.rank, "role": wishes.role}
    kept = earlier if earlier and _still_serves(earlier, connection, wishes.name) else None
    if connection.tools != Tools.DEFAULT and not (kept and kept.tools != Tools.DEFAULT):
        fields |= RUFLO_AGENT | {"rank": wishes.rank or RUFLO_AGENT["rank"]}
    if kept:
        connection.agent, connection.token, connection.created = kept.agent, kept.token, kept.created
        if any(fields.values()):
            client.patch(f"/agents/{kept.agent}", **fields)
        return
    agent = _create(client, wishes.name, connection.program, fields)
    connection.agent, connection.token, connection.created = agent["name"], agent["token"], True


def _retire(connection: Connection) -> str:
    """Removes the agent if `connect` made it and the caller may. Returns what became of it."""
    name = connection.agent
    if not connection.created:
        return f"The agent {name} stays in the hive {connection.hive}."
    try:
        admin = Client.from_environment()
        if admin.url != connection.url:
            raise HiveError(f"It is on {connection.url}.")
        if not _token_works(connection):  # The name may be another agent's by now.
            return f"The earlier token of {name} no longer worked, so no agent was removed."
        admin.in_hive(connection.hive).delete(f"/agents/{name}")
    except HiveError as error:
        return f"The agent {name} is still in the hive {connection.hive}; remove it in the panel. {error}"
    return f"Removed the agent {name}. What it wrote stays."


def _check_own_token(caller: Identity, wishes: Wishes) -> None:
    if caller.human:
        raise HiveError(
            f"With your personal token the program would act as you, and as a {caller.rank} you cannot add an agent. "
            "Ask an admin for an agent's token, and set HIVECENTER_TOKEN to it."
        )
    if wishes.rank or wishes.role or (wishes.name or caller.name).casefold() != caller.name.casefold():
        raise HiveError(f"This is the token of {caller.name}. --name, --rank and --role need an admin's.")


def _still_serves(earlier: Connection, connection: Connection, name: str | None) -> bool:
    same_hive = (earlier.url, earlier.hive) == (connection.url, connection.hive)
    return same_hive and (name or earlier.agent).casefold() == earlier.agent.casefold() and _token_works(earlier)


def _token_works(connection: Connection) -> bool:
    try:
        identify(connection.client)
    except Refused as refusal:
        if refusal.code != "invalid_token":
            raise
        return False
    return True


def _create(client: Client, name: str | None, program: str, fields: dict[str, Any]) -> Any:
    """Without a name: `claude`, then `claude-2`, and so on."""
    candidate, numbers = name or program, count(2)
    while True:
        try:
            return client.post("/agents", name=candidate, **fields)
        except Refused as refusal:
            if name or refusal.code != "name_taken":
                raise
            candidate = f"{program}-{next(numbers)}"


def _without(connection: Connection) -> dict[str, str | None]:
    """Each file as it was, byte for byte; or, if it has been edited since, as it is less our part."""
    texts = {}
    for file in programs.settings(connection):
        now, before = settings_files.read(connection.project, file.name), connection.before.get(file.name)
        untouched = now == connection.after.get(file.name)
        texts[file.name] = before if untouched else now and file.unmerged(now, before)
    return texts


def _write(project: str, texts: dict[str, str | None]) -> list[str]:
    changed = [name for name, text in texts.items() if text != settings_files.read(project, name)]
    for name in changed:
        settings_files.write(project, name, texts[name])
    return changed
