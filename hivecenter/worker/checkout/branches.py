"""Delete a run's branch once its change is merged, reverted, dropped or carried on by a later run."""

import asyncio
import re
from asyncio import to_thread
from contextlib import suppress
from typing import NoReturn

from more_itertools import chunked

from hivecenter.worker.checkout.repository import EMAIL, Repository
from hivecenter_client.errors import HiveError
from hivecenter_client.rest import AsyncClient

# The run's label and the start of its id, which tells the runs of two hives apart.
NAME = re.compile(r"hivecenter/(R-\d{1,9})-([0-9a-f]{8})(?:-revert)?")
ASKED_AT_ONCE = 100
SWEEP_EVERY_SECONDS = 5


async def keep_tidy(repository: Repository, link: AsyncClient) -> NoReturn:
    """A run can be dropped or sent back without any step that would tell the worker."""
    while True:
        await sweep(repository, link)
        await asyncio.sleep(SWEEP_EVERY_SECONDS)


async def sweep(repository: Repository, link: AsyncClient) -> None:
    """The server keeps each run's diff, so nothing is lost. Whatever fails here is left for the next sweep."""
    with suppress(HiveError, OSError):
        listed = await to_thread(
            repository.git, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads/hivecenter"
        )
        for names in chunked(filter(None, map(NAME.fullmatch, listed.splitlines())), ASKED_AT_ONCE):
            settled = await link.get("/settled-runs", runs=",".join(name[1] for name in names))
            bases = {(run["label"], run["id"][:8]): run["base_commit"] for run in settled["items"]}
            for name in names:
                if base_commit := bases.get((name[1], name[2])):
                    await to_thread(_delete, repository, name[0], base_commit)


def _delete(repository: Repository, name: str, base_commit: str) -> None:
    """Git itself refuses to delete a branch that is checked out or being rebased, in any worktree."""
    git, ref = repository.git, f"refs/heads/{name}"
    with repository.lock():
        # A commit for a pull request is in the user's name, and then the reflog shows who put the branch there.
        log = ("log", "--max-count=1", "--no-show-signature")
        ours = EMAIL in (git.maybe(*log, "--format=%ce", ref, "--"), git.maybe(*log, "-g", "--format=%ge", ref, "--"))
        elsewhere = ("--not", "--exclude=hivecenter/*", "--branches", "--remotes", "--tags", "--glob=refs/hivecenter-*")
        # If the base was rewritten, this branch may be all that holds the user's earlier commits.
        if ours and git.maybe("rev-list", "--max-count=1", base_commit, *elsewhere) == "":
            git.maybe("branch", "--delete", "--force", "--", name)
