"""Read a run's change, merge it, and revert it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn
from urllib.parse import quote

import typer

from hivecenter.cli.client import HiveOption, JsonOption, RunArgument, path_to
from hivecenter.cli.progress import NO_VERDICT, failing_without_verdict, whereabouts
from hivecenter.cli.work import CheckOption, CheckTimeoutOption, NoSandboxOption, SetupOption
from hivecenter.git import changes
from hivecenter.terminal import link, say, show, show_json
from hivecenter.text import one_line
from hivecenter_client.errors import HiveError, Refused
from hivecenter_client.rest import Client, connect

if TYPE_CHECKING:
    from hivecenter.worker.checks.config import Flags

app = typer.Typer()

REFUSED = 1
# The HTTP statuses with which the server refuses a merge or a revert.
REFUSALS = (403, 409)

Reply = dict[str, Any]
RepoOption = Annotated[Path, typer.Option(exists=True, file_okay=False, help="The run's repository.")]


@dataclass(frozen=True)
class Result:
    run: str
    # What merging this run alone would exit with.
    status: int
    words: str


@app.command()
def diff(
    reference: RunArgument,
    number: Annotated[int | None, typer.Option("--round", min=1, help="Only what this fix round changed.")] = None,
    hive: HiveOption = None,
) -> None:
    """Print a run's change, in a form that `git apply` takes."""
    run = _run(connect(hive), reference)
    text = next((each["diff"] for each in run["rounds"] if each["round"] == number), None) if number else run["diff"]
    if not text:
        raise HiveError(f"{run['label']} has changed no files{f' in a fix round {number}' if number else ''}.")
    if sys.stdout.isatty():
        show(text.removesuffix("\n"))
    else:
        sys.stdout.buffer.write(changes.as_patch(text))


@app.command()
@failing_without_verdict()
def merge(
    references: Annotated[list[str], typer.Argument(metavar="RUN...", help="Such as R-3 R-5.")],
    pull_request: Annotated[bool, typer.Option("--pr", help="Push the change and open a pull request.")] = False,
    repo: RepoOption = Path(),
    check: CheckOption = None,
    setup: SetupOption = None,
    check_timeout: CheckTimeoutOption = None,
    no_sandbox: NoSandboxOption = False,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Merge runs that have passed, one after another, each checked on top of the one before.

    Exits with 0 if all were merged, 1 if one was refused, and 2 on any other failure.
    """
    from hivecenter.worker.checks.config import Flags

    client, flags = connect(hive), Flags(check or (), setup or (), check_timeout, not no_sandbox)
    merge_one = partial(_merge, client, repo=repo, flags=flags, pull_request=pull_request)
    if len(references) > 1:
        results = []
        for result in _in_turn(client, references, merge_one):
            results.append(result)
            (say if as_json else show)(f"{result.run:<6} {result.words}")
        if as_json:
            show_json({"items": [asdict(result) for result in results]})
        raise typer.Exit(max(result.status for result in results))
    run, refusal = merge_one(_run(client, references[0]))
    if as_json:
        show_json(run)
    if refusal:
        _refuse(refusal)
    if not as_json:
        show(whereabouts(run))


def _merge(client: Client, run: Reply, repo: Path, flags: "Flags", pull_request: bool) -> tuple[Reply, str | None]:
    """Returns the run as it then is, and why it is not merged if it is not."""
    from hivecenter.worker.link import Run
    from hivecenter.worker.merge import command

    if run["merged"] and not run["merged"]["url"] and command.was_undone(Run.model_validate(run), repo):
        commit = run["merged"]["commit"][:12]
        return run, (
            f"{run['label']} was merged as {commit}, but {run['base']} here does not hold that change. "
            f"To have it again, run `git cherry-pick {commit}`. "
            f"To put its loss on record, run `hivecenter revert {run['label']}`."
        )
    if not _is_delivered(run, pull_request):
        try:
            command.merge(client, run["id"], repo, flags, pull_request=pull_request)
        except Refused as refusal:
            if refusal.status not in REFUSALS:
                raise
            return run, str(refusal)
        run = _run(client, run["id"])
    return run, None if _is_delivered(run, pull_request) else run["merge_error"] or _sent_to_be_fixed(client, run)


def _in_turn(
    client: Client, references: list[str], merge_one: Callable[[Reply], tuple[Reply, str | None]]
) -> Iterator[Result]:
    """A failure holds back only the runs that need the one that failed."""
    labels, failed = [], set()
    for reference in references:
        try:
            labels.append(_run(client, reference)["label"])
        except HiveError as error:
            yield Result(reference, NO_VERDICT, f"Not merged. {error}")
    for turn in client.get("/merge-order", run=labels)["items"] if labels else ():
        status, refusal = REFUSED, None
        if missing := [label for label in turn["needs"] if label in failed]:
            refusal = f"It comes after {missing[0]}, which was not merged."
        else:
            try:
                run, refusal = merge_one(_run(client, turn["run"]))
            except (HiveError, OSError) as error:
                status, refusal = NO_VERDICT, str(error)
        if refusal is None:
            yield Result(turn["run"], 0, whereabouts(run))
        else:
            failed.add(turn["run"])
            yield Result(turn["run"], status, f"Not merged. {refusal}")


@app.command()
@failing_without_verdict()
def revert(
    reference: RunArgument,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask, even if something was built on it.")] = False,
    repo: RepoOption = Path(),
    check: CheckOption = None,
    setup: SetupOption = None,
    check_timeout: CheckTimeoutOption = None,
    no_sandbox: NoSandboxOption = False,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Undo a merged run with a checked commit, and reopen its item. Exits as `merge` does."""
    from hivecenter.worker.checks.config import Flags
    from hivecenter.worker.link import Run
    from hivecenter.worker.merge import command

    client, flags = connect(hive), Flags(check or (), setup or (), check_timeout, not no_sandbox)
    run = _run(client, reference)
    with _refusing("Not reverted"):
        if run["finished_at"] and command.merged_by_hand(Run.model_validate(run), repo):
            command.merge(client, run["id"], repo, flags, pull_request=False)  # This only puts it on record.
        built_on = client.get(f"/runs/{run['id']}/built-on")["items"]
        listed = [f"{each['label']:<6} {one_line(each['title'])}: {each['why']}" for each in built_on]
        if listed and run["merged"] and not yes and sys.stdin.isatty():
            say("\n".join([f"Built on {run['label']}:", *listed]))
            if not typer.confirm(f"Revert {run['label']} all the same?", err=True):
                _refuse("Nothing was changed.", "Not reverted")
        command.revert(client, run["id"], repo, flags)
    run = _run(client, run["id"])
    refused = run["delivery"]["state"] not in ("reverted", "reverting")
    if as_json:
        show_json(run | {"built_on": built_on})
    elif not refused:
        show(whereabouts(run))
    if listed:
        (say if as_json or refused else show)("\n".join([f"Built on {run['label']}:", *listed]))
    if refused:
        _refuse(run["delivery"]["reason"] or "It was stopped.", "Not reverted")


@app.command()
def recheck(reference: RunArgument, hive: HiveOption = None, as_json: JsonOption = False) -> None:
    """Put a run's change on today's base and judge it again, in a linked run. It has no writer unless it fails."""
    client = connect(hive)
    run = client.post(f"/runs/{quote(reference.strip(), safe='')}/recheck")
    show_json(run) if as_json else show(f"{run['label']} judges the change on today's base: {link(client, run)}")


def _run(client: Client, reference: str) -> dict[str, Any]:
    return client.get(path_to("runs", reference))


def _is_delivered(run: dict[str, Any], pull_request: bool) -> bool:
    state = run["delivery"] and run["delivery"]["state"]
    if state == "pull_request_open":
        return pull_request and not run["merged"]["unpushed"]
    return state == "merged" and (bool(run["merged"]["url"]) or not pull_request)


def _sent_to_be_fixed(client: Client, run: dict[str, Any]) -> str:
    return f"{run['delivery']['reason'] or 'A fix round is under way.'} Follow it at {link(client, run)}"


@contextmanager
def _refusing(heading: str) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        if refusal.status not in REFUSALS:
            raise
        _refuse(str(refusal), heading)


def _refuse(reason: str, heading: str = "Not merged") -> NoReturn:
    say(f"{heading}. {reason}")
    raise typer.Exit(REFUSED)
