"""The backlog from a terminal."""

import json
import os
import re
import sys
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer
from more_itertools import chunked

from hivecenter.cli.client import HiveOption, JsonOption, every_page, path_to, repository_here
from hivecenter.cli.runs import DoneWhenOption
from hivecenter.git import Git
from hivecenter.terminal import say, show, show_json
from hivecenter.worker.merge.github import Pull, documents, ending
from hivecenter.worker.merge.remotes import host_in
from hivecenter_client.errors import HiveError
from hivecenter_client.rest import Client, connect

app = typer.Typer()
backlog = typer.Typer(help="Queue work that starts by itself. Alone, it lists what is open.")
app.add_typer(backlog, name="backlog")

STATUSES = ("proposed", "blocked", "review", "running", "ready", "waiting", "done", "dropped")

ItemArgument = Annotated[str, typer.Argument(metavar="ITEM", help="Such as T-3.")]
ItemsArgument = Annotated[list[str], typer.Argument(metavar="ITEM...", help="Such as T-3.")]
TitleOption = Annotated[str | None, typer.Option("--title", help="By default the objective's first line.")]
PriorityOption = Annotated[str | None, typer.Option("--priority", "-p", help="0, the most urgent, to 4. By default 2.")]
AfterOption = Annotated[
    list[str] | None, typer.Option("--after", help="An item that must be done first. May be given several times.")
]
RepositoryOption = Annotated[
    str | None,
    typer.Option("--repository", "--repo", help="Its name. For a new item, by default the one that you are in."),
]
RunOptions = Annotated[
    list[str] | None,
    typer.Option("--option", "-o", help="A field of its run, such as model=sonnet or budget.usd=2. May be repeated."),
]

# An issue may hold 65,536 characters, and a request 8 MiB.
ISSUES_AT_ONCE = 20
PRIORITY_LABEL = re.compile(r"(?:p|priority\W*p?)([0-4])", re.IGNORECASE)


@backlog.callback(invoke_without_command=True)
def _backlog(context: typer.Context, hive: HiveOption = None, as_json: JsonOption = False) -> None:
    if context.invoked_subcommand is None:
        list_items(hive=hive, as_json=as_json)
    elif hive:
        os.environ["HIVECENTER_HIVE"] = hive


@backlog.command("list")
def list_items(
    status: Annotated[str | None, typer.Option(help=", ".join(STATUSES))] = None,
    repository: RepositoryOption = None,
    everything: Annotated[bool, typer.Option("--all", help="Also what is done or dropped.")] = False,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the items in the order in which they start, and why each waits."""
    items = every_page(connect(hive), "/backlog", status=status, repository=repository, open=not (everything or status))
    if as_json:
        show_json({"items": items})
        return
    if not items:
        say("No item is there. Add one with `hivecenter backlog add`.")
    for item in sorted(items, key=lambda item: STATUSES.index(item["status"])):
        show_item(item)


@backlog.command()
def add(
    objective: Annotated[str, typer.Argument(help="What is to be done.")],
    done_when: DoneWhenOption = None,
    title: TitleOption = None,
    priority: PriorityOption = None,
    after: AfterOption = None,
    repository: RepositoryOption = None,
    options: RunOptions = None,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add an item."""
    client = connect(hive)
    fields = item_fields(objective, done_when, title, priority, after, repository, options)
    show_item(client.post("/backlog", **in_this_repository(client, fields)), as_json)


@backlog.command("show")
def show_one(item: ItemArgument, hive: HiveOption = None, as_json: JsonOption = False) -> None:
    """Show an item with its whole objective."""
    found = connect(hive).get(path_to("backlog", item))
    show_item(found, as_json)
    if not as_json:
        show(f"\n{found['objective']}\n")
        for sentence in found["done_when"]:
            show(f"Done when: {sentence}")
        show(f"Added by {found['author']}.")
        if found["run_options"]:
            show(f"Run options: {json.dumps(found['run_options'], indent=2, ensure_ascii=False)}")


@backlog.command()
def edit(
    item: ItemArgument,
    objective: Annotated[str | None, typer.Option(help="What is to be done.")] = None,
    done_when: DoneWhenOption = None,
    title: TitleOption = None,
    priority: PriorityOption = None,
    after: Annotated[list[str] | None, typer.Option(help="Replaces what it comes after. '' is nothing.")] = None,
    repository: RepositoryOption = None,
    options: RunOptions = None,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Change an item. --done-when replaces its sentences, and '' removes them."""
    client = connect(hive)
    kept = client.get(path_to("backlog", item))["run_options"] if options else None
    fields = item_fields(objective, done_when, title, priority, after, repository, options, kept)
    show_item(client.patch(path_to("backlog", item), **fields), as_json)


@backlog.command()
def move(
    item: ItemArgument,
    above: Annotated[str | None, typer.Option(help="The item to put it above.")] = None,
    below: Annotated[str | None, typer.Option(help="The item to put it below.")] = None,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Put an item just above or below another, at that one's priority."""
    show_item(connect(hive).post(f"{path_to('backlog', item)}/move", above=above, below=below), as_json)


def _add_verb(name: str, about: str) -> None:
    @backlog.command(name, help=about)
    def settle(items: ItemsArgument, hive: HiveOption = None, as_json: JsonOption = False) -> None:
        client = connect(hive)
        for path in (path_to("backlog", item) for item in items):
            show_item(client.delete(path) if name == "drop" else client.post(f"{path}/{name}"), as_json)


_add_verb("accept", "Let proposed items start.")
_add_verb("start", "Start ready items now, even while the checks fail on their base.")
_add_verb("retry", "Start blocked or dropped items again, from nothing.")
_add_verb("done", "Say that items were done or merged some other way.")
_add_verb("drop", "Give items up, and stop their runs. `reopen` brings them back.")
_add_verb("reopen", "Open done or dropped items again. What comes after them waits again.")


@backlog.command("auto-merge")
def auto_merge(
    repository: Annotated[str | None, typer.Argument(help="Without one, list those that merge by themselves.")] = None,
    off: Annotated[bool, typer.Option("--off", help="Have its items wait for you again.")] = False,
    pull_request: Annotated[bool, typer.Option("--pr", help="Open pull requests in place of merging.")] = False,
    hive: HiveOption = None,
) -> None:
    """Let a repository's items merge by themselves when the checks and the review both pass."""
    client = connect(hive)
    if off and not repository:
        raise HiveError("Name the repository for which to turn it off.")
    if repository and off:
        client.delete(f"/auto-merge/{quote(repository, safe='')}")
    elif repository:
        client.post("/auto-merge", repository=repository, pull_request=pull_request)
    allowed = client.get("/auto-merge")["items"]
    for each in allowed:
        does = "opens pull requests" if each["pull_request"] else "merges"
        show(f"{each['repository']} {does} by itself, as {each['allowed_by']} allowed.")
    if not allowed:
        show("No repository merges by itself.")


@backlog.command("import")
def import_items(
    source: Annotated[
        str | None, typer.Argument(help="A Markdown file, or - for standard input. With --github, OWNER/REPO.")
    ] = None,
    github: Annotated[bool, typer.Option("--github", help="Open issues, through your `gh`.")] = False,
    labels: Annotated[list[str] | None, typer.Option("--label", help="Only issues with this label.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="The most issues to fetch.")] = 1000,
    plan: Annotated[str | None, typer.Option(metavar="RUN", help="The sub-tasks of this run's plan.")] = None,
    decision: Annotated[str | None, typer.Option(help="What a council or proposal decided, such as R-3.")] = None,
    in_order: Annotated[bool, typer.Option("--in-order", help="Each item comes after the one before it.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List what would be added, and change nothing.")] = False,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="At a terminal, do not show the list and ask first.")
    ] = False,
    priority: PriorityOption = None,
    repository: RepositoryOption = None,
    options: RunOptions = None,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make items of a checklist, GitHub issues, a plan or a decision. Importing again makes no doubles."""
    if sum(map(bool, (source or github, plan, decision))) != 1 or (labels and not github):
        raise HiveError("Give one of these: a Markdown file, --github (with any --label), --plan or --decision.")
    client = connect(hive)
    bodies: list[dict[str, Any]]
    if github:
        issues = _issues(source, labels or [], limit)
        # Each part starts with the last issue of the one before, which carries `--in-order` across.
        parts = list(chunked(issues, ISSUES_AT_ONCE))
        bodies = [{"issues": before[-1:] + part} for before, part in zip([[], *parts], parts, strict=False)]
    else:
        bodies = [{"checklist": source and _read(source), "plan": plan, "decision": decision}]
    common = item_fields(None, None, None, priority, None, repository, options)
    common |= {"in_order": in_order}
    common = common if plan else in_this_repository(client, common)  # A plan has the repository of its run.

    def send(dry_run: bool) -> tuple[list[dict[str, Any]], dict[str, dict[str, Any]]]:
        replies = [client.post("/backlog/import", **body, **common, dry_run=dry_run) for body in bodies]
        return replies, {item["source_url"] or item["id"]: item for reply in replies for item in reply["added"]}

    if not (yes or dry_run or as_json) and sys.stdin.isatty() and sys.stdout.isatty() and (listed := send(True)[1]):
        say("\n".join(f"P{item['priority']}  {item['title']}" for item in listed.values()))
        typer.confirm(f"Add these {len(listed)}? They start by themselves.", default=True, abort=True, err=True)
    replies, added = send(dry_run)
    existing = {item["id"]: item for reply in replies for item in reply["existing"] if item["source_url"] not in added}
    notes = [note for reply in replies for note in reply["notes"]]
    if as_json:
        show_json({"added": list(added.values()), "existing": list(existing.values()), "notes": notes})
        return
    for item in added.values():
        show(f"P{item['priority']}  {item['title']}") if dry_run else show_item(item)
    known = f" Already there: {', '.join(item['label'] for item in existing.values())}." if existing else ""
    say(" ".join([f"{'Would add' if dry_run else 'Added'}: {len(added)}.{known}", *notes]))


@backlog.command()
def sync(hive: HiveOption = None) -> None:
    """Ask GitHub now which pull requests were merged or closed. A running worker does that by itself."""
    client = connect(hive)
    if not (followed := client.get("/pull-requests")["items"]):
        say("No pull request is open.")
    for each in followed:
        pull = Pull.at(each["url"], host_in(Git.here(), each["base"] or "HEAD"))
        state = ending(pull.view("state", "mergeCommit"))
        client.post(f"/runs/{each['run']}/pull-request", url=each["url"], **state)
        say(f"{each['label']}: its pull request is {state['state']}.")


def item_fields(
    objective: str | None,
    done_when: list[str] | None,
    title: str | None,
    priority: str | None,
    after: list[str] | None,
    repository: str | None,
    options: list[str] | None,
    kept_options: dict[str, Any] | None = None,
) -> dict[str, Any]:
    fields = {
        "objective": objective,
        "done_when": list(filter(str.strip, done_when)) if done_when else None,
        "title": title,
        "priority": priority,
        "after": " ".join(after).replace(",", " ").split() if after else None,
        "repository": repository,
        "run_options": run_options(options, kept_options) if options else None,
    }
    return {name: value for name, value in fields.items() if value is not None}


def in_this_repository(client: Client, fields: dict[str, Any]) -> dict[str, Any]:
    """Unless the fields name another, or ask only for a vote."""
    options = fields.get("run_options", {})
    if "repository" in fields | options or options.get("flow") in ("council", "decision"):
        return fields
    return fields | {"repository": repository_here(client, to_change=True)}


def run_options(typed: list[str], kept: dict[str, Any] | None = None) -> dict[str, Any]:
    """The server reads numbers, true and false from text, so only lists and objects are read as JSON here."""
    options = dict(kept or {})
    for option in typed:
        name, equals, text = option.partition("=")
        if not equals:
            raise HiveError(f"--option {option}: write it as NAME=VALUE, such as flow=council.")
        try:
            value = json.loads(text) if text.startswith(("[", "{")) else text
        except ValueError as error:
            raise HiveError(f"--option {name}: the value is not JSON: {error}.") from None
        outer, _, inner = name.strip().replace("-", "_").partition(".")
        within = options[outer] if isinstance(options.get(outer), dict) else {}
        options[outer] = within | {inner: value} if inner else value
    return options


def show_item(item: dict[str, Any], as_json: bool = False) -> None:
    if as_json:
        show_json(item)
        return
    facts = [item["repository"], item["after"] and f"after {', '.join(item['after'])}", item["run_label"]]
    aside = f"  ({'; '.join(filter(None, facts))})" if any(facts) else ""
    show(f"{item['label']:<6} {item['status']:<8} P{item['priority']}  {item['title']}{aside}")
    if item["reason"]:
        show(f"{'':<7}{' '.join(item['reason'].split())}")


def _read(source: str) -> str:
    try:
        return (sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise HiveError(f"{source} is not UTF-8 (byte {error.start}). Save it as UTF-8.") from None
    except OSError as error:
        raise HiveError(f"Cannot read {source}: {error.strerror}. For GitHub issues, add --github.") from None


def _issues(repository: str | None, labels: list[str], limit: int) -> list[dict[str, Any]]:
    """The oldest first, as the backlog goes by age."""
    filters = [*(["--repo", repository] if repository else []), *(f"--label={label}" for label in labels)]
    fields = "number,title,body,url,labels"
    found = next(documents("issue", "list", "--state", "open", "--limit", str(limit), "--json", fields, *filters))
    if len(found) >= limit:
        say(f"These are the newest {limit} issues, and there may be more. Raise --limit for those.")
    return [
        {"url": issue["url"], "title": issue["title"], "body": issue["body"] or "", "priority": _priority(issue)}
        for issue in sorted(found, key=lambda issue: issue["number"])
    ]


def _priority(issue: dict[str, Any]) -> int | None:
    matches = (PRIORITY_LABEL.fullmatch(label["name"]) for label in issue.get("labels") or ())
    return min((int(match[1]) for match in matches if match), default=None)
