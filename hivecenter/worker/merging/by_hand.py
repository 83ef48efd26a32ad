"""`hivecenter merge` does the merge itself where it can, so that it needs no worker."""

import asyncio
from dataclasses import replace
from pathlib import Path

from hivecenter.errors import CommandFailed
from hivecenter.rest import Client
from hivecenter.terminal import say
from hivecenter.worker.checkout.repository import Repository
from hivecenter.worker.checkout.served import Served, folded
from hivecenter.worker.checks.config import Flags
from hivecenter.worker.link import Run, Step, patient
from hivecenter.worker.merging.step import unknown_checks
from hivecenter.worker.seats import WorkerSeat
from hivecenter.worker.steps import News, StepRunner


def repository_of(run: Run, folder: Path) -> Repository | None:
    """The one in that folder, if it is the run's."""
    try:
        here = Repository.at(folder, "HEAD")
    except CommandFailed:
        return None
    here = replace(here, base=run.base) if run.base and here.commit_at(run.base) else here
    return here if run.repository in (None, folded(here.name())) else None


async def knows_the_checks(client: Client, repository: Repository, flags: Flags, run: Run) -> bool:
    return not await unknown_checks(Served([repository], patient(client), flags).workspace(run), run)


async def merge(client: Client, repository: Repository, flags: Flags, run: Run) -> None:
    """Returns when no merge is left to take. A worker may have been quicker."""
    link = patient(client)
    served = Served([repository], link, flags)
    runner = StepRunner(served, None, _say, asyncio.Event())
    while claim := await link.post("/steps/claim", abilities=["merge"], repositories=list(served.workspaces)):
        await runner.carry_out(WorkerSeat("you", link), step := Step.model_validate(claim))
        if step.run == run.id and (await served.run(run.id)).finished_at:
            return


def _say(news: News) -> None:
    if news.event == "progress":
        say(news.text)
