"""The repositories that a worker serves, and what a run's steps see of each."""

import asyncio
import unicodedata
from asyncio import to_thread
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from typing import Any

from hivecenter.worker.checkout import branches
from hivecenter.worker.checkout.repository import Combined, Repository
from hivecenter.worker.checks.checker import Checker, History
from hivecenter.worker.checks.config import Flags
from hivecenter.worker.link import Run, Step
from hivecenter.worker.merge import pulled_base
from hivecenter_client.errors import HiveError
from hivecenter_client.rest import AsyncClient


@dataclass(frozen=True)
class Workspace:
    repository: Repository
    # This client has the user's token, which may read the steps of every seat.
    link: AsyncClient
    flags: Flags
    history: History = field(default_factory=History)

    async def settle_base(self, run: Run, seat: AsyncClient) -> Run:
        """The first worker to take one of a run's steps says what the run builds on."""
        if run.base_commit:
            return run
        where = {"repository": run.repository, "base": self.repository.base}
        merges = (await seat.get("/pull-requests/merges", **where))["items"] if run.repository else []
        commit = await to_thread(self.repository.pin, run.id, await pulled_base.holding(self.repository, merges))
        base = {"base": self.repository.base, "base_commit": commit}
        run = Run.model_validate(await seat.post_repeatable(f"/runs/{run.id}/checkout", **base))
        await to_thread(self.repository.unpin, run.id)
        return run

    async def checker(self, commit: str | None, announce: Callable[[str], None] = lambda text: None) -> Checker:
        config = await to_thread(self.repository.config, commit)
        return Checker(self.repository, config.with_flags(self.flags), announce, self.history)

    async def base_of(self, run: Run) -> str:
        if run.base_commit and (commit := await to_thread(self.repository.obtain, run.base_commit)):
            return commit
        raise HiveError(
            f"{run.label} builds on the commit {(run.base_commit or '')[:12]}, which {self.repository.root} lacks. "
            "Push or fetch it."
        )

    async def starting_point(self, run: Run, step: Step) -> Combined:
        """A sub-task starts from all that it builds on. Other steps see the run's whole change."""
        if step.may_return_diff:
            return await self.combine(run, await self._built_on(run, step))
        diff = run.diff or step.input.get("diff")
        # A change from elsewhere can still be read against our own base.
        start = await to_thread(lambda: self.repository.obtain(run.base_commit or "") or self.repository.tip())
        return await to_thread(self.repository.combine, start, {"the change": diff} if diff else {}, run.label)

    async def integrate(self, run: Run, step: Step) -> dict[str, Any]:
        parts = step.input["diffs"]
        combined = await self.combine(
            run, _planned(run, _by_number(parts)) if _in_plan(run, parts) else _as_given(parts)
        )
        conflicts = [f"All of {name} was left out: {why}." for name, why in combined.conflicts.items()]
        diff = await to_thread(self.repository.diff, await self.base_of(run), combined.commit)
        return {"diff": diff, "conflicts": conflicts or ([] if diff else ["Together, the diffs change nothing."])}

    async def combine(self, run: Run, diffs: dict[str, str]) -> Combined:
        return await to_thread(self.repository.combine, await self.base_of(run), diffs, run.commit_message or run.label)

    async def _built_on(self, run: Run, step: Step) -> dict[str, str]:
        """A sub-task's input holds only its direct dependencies, whose diffs build on their own."""
        parts = step.input.get("dependencies") or ()
        if not _in_plan(run, parts):
            return _as_given(parts)
        diffs, after, steps = _by_number(parts), _after(run), {each.key: each.id for each in run.steps}
        waiting = list(diffs)
        while waiting:
            for earlier in set(after[waiting.pop()]) - diffs.keys():
                output = (await self.link.get(f"/steps/{steps[f'work:{earlier}']}"))["output"]
                diffs[earlier] = output and output.get("diff")
                waiting.append(earlier)
        return _planned(run, diffs)


def _after(run: Run) -> dict[int, list[int]]:
    return {number: subtask.after or [] for number, subtask in enumerate(run.plan or (), 1)}


def _by_number(parts: Iterable[dict[str, Any]]) -> dict[int, str | None]:
    return {part["number"]: part["diff"] for part in parts}


def _in_plan(run: Run, parts: Iterable[dict[str, Any]]) -> bool:
    """Whether the parts are the plan's sub-tasks. A fix round's parts are the change, the proofs and the fix."""
    return _by_number(parts).keys() <= _after(run).keys()


def _planned(run: Run, diffs: dict[int, str | None]) -> dict[str, str]:
    """Orders each diff after those that it builds on, which may have higher numbers."""
    order = TopologicalSorter(dict.fromkeys(diffs, ()) | _after(run)).static_order()
    return {f"the diff of sub-task {number}": diff for number in order if (diff := diffs.get(number)) and diff.strip()}


def _as_given(parts: Iterable[dict[str, Any]]) -> dict[str, str]:
    return {f"“{part['task']}”": part["diff"] for part in parts if part["diff"] and part["diff"].strip()}


class Served:
    def __init__(self, repositories: Sequence[Repository], link: AsyncClient, flags: Flags) -> None:
        self.link = link
        self.workspaces: dict[str, Workspace] = {}
        for repository in repositories:
            name, workspace = folded(repository.name()), Workspace(repository, link, flags)
            if (other := self.workspaces.setdefault(name, workspace).repository) != repository:
                raise HiveError(
                    f"{other.root} and {repository.root} are both called {name}. Set `name` in hivecenter.toml."
                )
        # The runs whose branch may still have to move, with a seat that has worked on each.
        self._followed: dict[str, AsyncClient] = {}
        self._publishing = asyncio.Lock()

    async def offer(self) -> dict[str, list[str]]:
        """A claim sends this. It is worked out each time, so that checks count as soon as they are committed."""
        abilities = ["check", "merge"] if await self._has_checks() else ["merge"]
        return {"abilities": abilities, "repositories": list(self.workspaces)}

    def workspace(self, run: Run) -> Workspace:
        """A run in no repository, such as a council, sees the first."""
        if workspace := self.workspaces.get(folded(run.repository) if run.repository else next(iter(self.workspaces))):
            return workspace
        raise HiveError(f"{run.label} is in the repository {run.repository}, which this worker does not serve.")

    async def run(self, reference: str) -> Run:
        return Run.model_validate(await self.link.get(f"/runs/{reference}"))

    async def publish(self, reference: str, seat: AsyncClient) -> str | None:
        """Keeps the run's branch at its latest diff. Returns the branch's name if it is new."""
        async with self._publishing:
            self._followed.pop(reference, None)
            run = Run.model_validate(reply := await self.link.get(f"/runs/{reference}"))
            workspace, created = self.workspace(run), False
            if reply["delivery"] and reply["delivery"]["settled"]:
                await branches.sweep(workspace.repository, self.link)
            elif run.diff and run.base_commit and not run.merged and run.commit_message:
                if not run.finished_at:
                    self._followed[reference] = seat
                if not (combined := await workspace.combine(run, {"its diff": run.diff})).conflicts:
                    created = await to_thread(workspace.repository.put_branch, run.branch_name, combined.commit)
                    if not run.branch:
                        await seat.post_repeatable(f"/runs/{run.id}/checkout", branch=run.branch_name)
            return run.branch_name if created else None

    async def catch_up(self, seat: AsyncClient) -> None:
        """Updates the branches of runs that another worker finished, so that their commits cite the verdict."""
        for reference in [reference for reference, last in self._followed.items() if last is seat]:
            with suppress(HiveError):
                await self.publish(reference, seat)

    async def _has_checks(self) -> bool:
        try:
            return any([(await each.checker(None)).config.checks for each in self.workspaces.values()])
        except HiveError:  # The check step then fails with the cause. Without it, the change would pass.
            return True


def folded(name: str) -> str:
    """Returns a repository's name as the server stores it."""
    return unicodedata.normalize("NFC", name.strip().lower())
