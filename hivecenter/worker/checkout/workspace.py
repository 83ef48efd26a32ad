"""What a run's steps see of the repository, and the branch that the run leaves in it."""

from asyncio import to_thread
from collections.abc import Iterable
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any

from hivecenter.worker.checkout.repository import Combined, Repository
from hivecenter.worker.link import Link, Run, Step
from hivecenter.worker.text import one_line


@dataclass(frozen=True)
class Workspace:
    repository: Repository
    # With the user's token, which may read the steps of every seat.
    link: Link

    async def run(self, step: Step) -> Run:
        return Run.model_validate(await self.link.get(f"/runs/{step.run}"))

    async def starting_point(self, run: Run, step: Step) -> Combined:
        """A sub-task starts from all that it builds on. Other steps see the change that they are about."""
        if step.may_return_diff:
            diffs = await self._built_on(run, step.input.get("dependencies") or ())
        else:
            diff = step.input.get("diff") or run.diff
            diffs = {"the change under discussion": diff} if diff else {}
        return await self._combine(run, diffs)

    async def integrate(self, run: Run, step: Step) -> dict[str, Any]:
        given = {part["number"]: part["diff"] for part in step.input["diffs"]}
        combined = await self._combine(run, _named(run, given))
        base = await to_thread(self.repository.pin, run.id)
        conflicts = [f"All of {name} was left out: {why}." for name, why in combined.conflicts.items()]
        diff = await to_thread(self.repository.diff, base, combined.commit)
        return {"diff": diff, "conflicts": conflicts or ([] if diff else ["Together, the diffs change nothing."])}

    async def publish(self, run: Run) -> str | None:
        """Puts the run's diff on a branch, once it has one. Returns the branch if it is new."""
        name, created = f"hivecenter/{run.label}-{run.id[:8]}", False
        made_by_agents = any(step.key.startswith("work:") for step in run.steps)
        if run.diff and made_by_agents and not await to_thread(self.repository.commit_at, name):
            combined = await self._combine(run, {"its diff": run.diff})
            created = not combined.conflicts and await to_thread(self.repository.create_branch, name, combined.commit)
        if run.finished_at:
            await to_thread(self.repository.unpin, run.id)
        return name if created else None

    async def _combine(self, run: Run, diffs: dict[str, str]) -> Combined:
        base = await to_thread(self.repository.pin, run.id)
        message = f"{one_line(run.objective, 72)}\n\nMade by the agents of run {run.label}.\n"
        return await to_thread(self.repository.combine, base, diffs, message)

    async def _built_on(self, run: Run, direct: Iterable[dict[str, Any]]) -> dict[str, str]:
        """A step's input holds only its direct dependencies, whose diffs build on their own."""
        diffs = {part["number"]: part["diff"] for part in direct}
        after, steps = _after(run), {step.key: step.id for step in run.steps}
        waiting = list(diffs)
        while waiting:
            for earlier in set(after.get(waiting.pop(), ())) - diffs.keys():
                output = (await self.link.get(f"/steps/{steps[f'work:{earlier}']}"))["output"]
                diffs[earlier] = output and output.get("diff")
                waiting.append(earlier)
        return _named(run, diffs)


def _after(run: Run) -> dict[int, list[int]]:
    return {number: subtask.after or [] for number, subtask in enumerate(run.plan or (), 1)}


def _named(run: Run, diffs: dict[int, str | None]) -> dict[str, str]:
    """Each after those that it builds on, which may have higher numbers."""
    order = TopologicalSorter(dict.fromkeys(diffs, ()) | _after(run)).static_order()
    return {f"the diff of sub-task {number}": diff for number in order if (diff := diffs.get(number)) and diff.strip()}
