"""`hivecenter merge` and `revert` take the merge step themselves where they can, so that they need no worker."""

import asyncio
from dataclasses import replace
from pathlib import Path

from hivecenter.terminal import say
from hivecenter.worker.checkout import branches, worktrees
from hivecenter.worker.checkout.repository import Repository
from hivecenter.worker.checkout.workspace import Served, folded
from hivecenter.worker.checks.config import Flags
from hivecenter.worker.checks.step import unknown_checks
from hivecenter.worker.link import Run, Step, WorkerSeat, patient
from hivecenter.worker.merge import destinations
from hivecenter.worker.steps import News, StepRunner
from hivecenter_client.errors import HiveError, Refused
from hivecenter_client.rest import AsyncClient, Client

LOOK_EVERY_SECONDS = 0.3


def merge(client: Client, run_id: str, folder: Path, flags: Flags, *, pull_request: bool) -> None:
    """Returns once the merge step has ended, whoever took it. A merge that is under way is carried on."""
    asyncio.run(_carry_out(patient(client), run_id, folder, flags, "merge", {"pull_request": pull_request}))


def revert(client: Client, run_id: str, folder: Path, flags: Flags) -> None:
    """Returns once the revert has ended, whoever took it. One that is under way is carried on."""
    asyncio.run(_carry_out(patient(client), run_id, folder, flags, "revert", {}))


def merged_by_hand(run: Run, folder: Path) -> bool:
    """Whether the base in that folder holds the change of a run that is not on record as merged."""
    here = _repository_of(run, folder)
    if run.merged or not (here and run.diff):
        return False
    if not destinations.holds(here, tip := here.tip(), run.diff) or destinations.applies(here, tip, run.diff):
        return False
    # Another run, such as a retry, may have made the same change.
    commit = destinations.bringing(here, run.diff, here.commit_at(run.base_commit or tip) or tip, tip)
    return not (named := destinations.runs_in(here, f"{commit}^!")) or run.label in named


def was_undone(run: Run, folder: Path) -> bool:
    """Whether the base in that folder has lost, or never had, the change of a run that is on record as merged."""
    here = _repository_of(run, folder)
    if not (here and run.diff and run.merged and here.base == run.base):
        return False
    return destinations.was_undone(here, run.merged["commit"], run.diff, here.tip())


async def _carry_out(
    link: AsyncClient, run_id: str, folder: Path, flags: Flags, verb: str, fields: dict[str, bool]
) -> None:
    run = Run.model_validate(reply := await link.get(f"/runs/{run_id}"))
    names = [each["name"] for each in (await link.get("/repositories"))["items"]]
    has_worker = run.repository in names or (run.repository is None and bool(names))
    here = _repository_of(run, folder)
    served = Served([here], link, flags) if here else None
    # A worker has the checks that came from its flags.
    if served and has_worker and await unknown_checks(served.workspace(run), run):
        served = None
    passed = reply["verdict"] and reply["verdict"]["outcome"].startswith("pass") and run.diff
    if passed and not (served or has_worker):
        raise HiveError(
            f"No worker serves {run.repository or 'the repository'}, and {folder.resolve()} is not it. "
            "Run this there, or name it with --repo."
        )
    if here:
        worktrees.remove_abandoned(here)
    if not (run.is_merging and (reply["delivery"]["state"] == "reverting") == (verb == "revert")):
        try:
            await link.post(f"/runs/{run.id}/{verb}", **fields)
        except Refused as refusal:  # Someone else has asked for the same revert meanwhile.
            if not (verb == "revert" and refusal.code in ("run_active", "already_reverted")):
                raise
    while Run.model_validate(await link.get(f"/runs/{run.id}")).is_merging:
        offer = {"abilities": ["merge"], "repositories": list(served.workspaces)} if served else None
        if served and offer and (claim := await link.post("/steps/claim", **offer)):
            runner = StepRunner(served, None, _say, asyncio.Event())
            await runner.carry_out(WorkerSeat("you", link), Step.model_validate(claim))
        else:
            await asyncio.sleep(LOOK_EVERY_SECONDS)
    if here:
        await branches.sweep(here, link)


def _repository_of(run: Run, folder: Path) -> Repository | None:
    """Returns the repository in that folder, if it is the run's."""
    try:
        here = Repository.at(folder, "HEAD")
    except HiveError:
        return None
    here = replace(here, base=run.base) if run.base and here.commit_at(run.base) else here
    return here if run.repository in (None, folded(here.name())) else None


def _say(news: News) -> None:
    if news.event in ("progress", "failed"):
        say(news.text)
