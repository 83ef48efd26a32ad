"""A coding agent does one step: its first message, and its turns until the server accepts a result."""

import asyncio
import json
import os
import re
from asyncio import to_thread
from collections import deque
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from acp.schema import HttpMcpServer

from hivecenter.step_log import LogKind
from hivecenter.text import one_line
from hivecenter.worker import rests
from hivecenter.worker.agent.permissions import Answer, Approvals, Call, Policy
from hivecenter.worker.agent.programs import Program
from hivecenter.worker.agent.session import START_SECONDS, AgentFailed, Listener, Session, started
from hivecenter.worker.agent.tools import SUBMIT, StepTools, Toolbox
from hivecenter.worker.agent.usage import Meter
from hivecenter.worker.checkout.repository import Combined
from hivecenter.worker.checkout.workspace import Workspace
from hivecenter.worker.checkout.worktrees import CannotCarry, Worktree
from hivecenter.worker.checks.checker import Checker, CheckResult
from hivecenter.worker.link import Lease, Mailbox, Run, Step, first_of
from hivecenter.worker.sandbox.network import Gateway, addresses_in
from hivecenter.worker.steps import Tell
from hivecenter_client.errors import Refused

OBJECT_START = re.compile(r"\{\s*\"")
LINE_END = re.compile(r"[` \t\r]*(?:\n|\Z)")
# A failed try costs a pass over the message, so only the last objects are tried. No answer holds nearly so many.
MOST_OBJECTS = 1000

WRITER = "Make your changes by editing the files there. Do not commit, switch branches or push."
READER = "This step is read-only: read and search the files, but change none and run no commands."
TRIER = "You may write files there to try things out. They are thrown away when the step ends."
PROVER = (
    "To hand in a `proof`, write its test in a file of its own, and give that file's path as `proof`. Run the checks "
    "first: only its assertion may fail, and not a linter or an import."
)
SANDBOXED = (
    "You may run any command, in a sandbox. It reaches the usual package sources, and any other host waits for a "
    "human's permission. The checks run afresh with no network, so declare any package that you install. "
    "If you lack a path, a port or a key, say so in your result: only a human can add it to `[sandbox]` in "
    "hivecenter.toml."
)
HAND_IN = (
    f"When you are done, call the `{SUBMIT}` tool with your result. If you have no such tool, end your last message "
    "with the result as one JSON object"
)


def asked_of_agent(schema: dict[str, Any]) -> dict[str, Any]:
    """The step's schema without `diff`, which git supplies."""
    return schema | {
        "properties": {name: value for name, value in schema["properties"].items() if name != "diff"},
        "required": [name for name in schema.get("required", ()) if name != "diff"],
    }


def from_message(message: str, schema: dict[str, Any], *, prose: bool = True) -> dict[str, Any] | None:
    """The last JSON object with a field of the schema or, where one free text is all that it needs, the message.

    A message that ends in a question is the work so far.
    """
    objects = _objects(message)
    if objects and objects[-1].get("question") and message.rstrip("` \t\r\n").endswith("}"):
        return {"result": message} | objects[-1]
    if fitting := [found for found in objects if found.keys() & schema["properties"].keys()]:
        return fitting[-1]
    match schema["required"]:
        case [name] if prose and schema["properties"][name].get("type") == "string" and message.strip():
            return {name: message.strip()}
    return None


def _objects(message: str) -> list[dict[str, Any]]:
    """Finds the JSON objects that end a line. One in the middle of a sentence is only a quotation."""
    found, position, decoder = [], 0, json.JSONDecoder(strict=False)
    for start in deque((each.start() for each in OBJECT_START.finditer(message)), MOST_OBJECTS):
        with suppress(ValueError, RecursionError):
            if start >= position:
                value, position = decoder.raw_decode(message, start)
                found += [value] if LINE_END.match(message, position) else []
    return found


PROOF = "proof"
PROOF_DESCRIPTION = (
    "The path of a test file that you wrote in your working folder, and that fails because of the finding."
)
A_DIFF = re.compile(r"^\+\+\+ ", re.MULTILINE)


def wants_proof(schema: dict[str, Any]) -> bool:
    return any(PROOF in part.get("properties", ()) for part in (schema, *schema.get("$defs", {}).values()))


def with_proof_paths(schema: dict[str, Any], *, runnable: bool) -> dict[str, Any]:
    """The schema with `proof` as a path, or without it where there are no checks to run one."""
    properties = dict(schema.get("properties", {}))
    if PROOF in properties and (field := properties.pop(PROOF)) and runnable:
        properties[PROOF] = field | {"description": PROOF_DESCRIPTION}
    parts = {name: with_proof_paths(part, runnable=runnable) for name, part in schema.get("$defs", {}).items()}
    return schema | ({"properties": properties} if properties else {}) | ({"$defs": parts} if parts else {})


def with_proofs(output: dict[str, Any], worktree: Worktree) -> dict[str, Any]:
    """A review's findings or a verification, with a diff in place of each path."""
    if isinstance(findings := output.get("findings"), list):
        output = output | {
            "findings": [with_proofs(each, worktree) if isinstance(each, dict) else each for each in findings]
        }
    named = output.get(PROOF)
    text = "\n".join(map(str, named)) if isinstance(named, list) else named
    if not isinstance(text, str) or not text.strip() or A_DIFF.search(text):
        return output
    if diff := worktree.diff(only=[_relative(name, worktree) for name in re.split(r"[,\n]", text) if name.strip()]):
        return output | {PROOF: diff}
    raise CannotCarry(f"“{PROOF}” must be the path of a test file that you wrote or added to. {text[:200]} is not one.")


def _relative(name: str, worktree: Worktree) -> str:
    """Agents write paths in backticks, in full, and with a test's name after them."""
    path = Path(name.strip("` \t\r").partition("::")[0])
    for top in (worktree.folder, worktree.repository.root):
        if path.is_relative_to(top):
            return path.relative_to(top).as_posix()
    within = worktree.repository.within / path
    return os.path.normpath(within if os.path.lexists(worktree.folder / within) else path)


def opening(step: Step, schema: dict[str, Any], start: Combined, policy: Policy, setup: CheckResult | None) -> str:
    folder = [
        "Your working folder is a private copy of the repository.",
        *(f"It already has {name} applied." for name in start.applied),
        *(f"It lacks {name}, because {why}." for name, why in start.conflicts.items()),
        *([f"Its set-up command `{setup.command}` failed: {one_line(setup.output[-500:], 500)}"] if setup else []),
        WRITER if policy.writes else TRIER if policy.checks or (policy.sandboxed and policy.hands_on) else READER,
        *([PROVER] if wants_proof(schema) else []),
    ]
    paragraphs = [" ".join(folder), *_commands(policy), f"{HAND_IN} that fits this schema:\n{json.dumps(schema)}"]
    return f"{step.prompt}\n\n# How to work here\n\n" + "\n\n".join(paragraphs)


def _commands(policy: Policy) -> list[str]:
    if policy.sandboxed:
        duty = "Your change must pass" if policy.writes else "You may run"
        checks = [f"{duty} these checks, from the top of the repository:\n{_listed(policy.checks)}"]
        return [*checks * bool(policy.checks), SANDBOXED] if policy.hands_on else []
    patterns, paragraphs = policy.allowed if policy.writes else (), []
    if policy.checks:
        duty = "Your change must pass the repository's checks. " * policy.writes
        paragraphs.append(f"{duty}You may run these checks, also with more arguments:\n{_listed(policy.checks)}")
    if "*" in patterns:
        return [*paragraphs, "You may run any command."]
    if patterns:
        paragraphs.append(f"You may run the commands that match these patterns:\n{_listed(patterns)}")
    fate = "waits for a human's permission" if policy.writes else "is refused"
    if paragraphs:
        return [*paragraphs, f"Any other command {fate}. That includes pipes, redirections and substitutions."]
    return [f"Every command {fate}."] if policy.writes else []


def _listed(commands: Sequence[str]) -> str:
    return "\n".join(f"- `{command}`" for command in commands)


# So many turns may end without a usable result. More may follow a refusal, because some programs stop at each one.
CORRECTIONS = 3
REFUSALS = 10


@dataclass(frozen=True)
class Conversation:
    lease: Lease
    session: Session
    step_tools: StepTools
    worktree: Worktree
    # What writers have said without doing anything, since the last result of another kind, and in which run.
    idle_words: dict[str, str]

    async def hold(self, tools: HttpMcpServer, prompt: str) -> None:
        await self.session.begin(tools)
        mailbox, corrections, refusals = self.lease.mailbox, 0, 0
        while True:
            self.step_tools.submitted = self.step_tools.question = None
            for told in (mail := mailbox.take()):
                self.lease.log.add(LogKind.NOTE, told)
            message = await self.session.turn("\n\n".join([prompt, *mail]))
            await self.lease.beat()  # A note that is on its way must be heard before the result goes in.
            prompt = f"Take in what follows, and carry on with your step. {HAND_IN}, even if you already did."
            if mailbox.urgent.is_set():
                continue
            output = self.step_tools.question or self.step_tools.submitted
            if output is None and message:
                rests.raise_for_notice(self.session.program.name, message)
                # From an agent that has shown that it can use the tool, "Noted" is not a result.
                output = from_message(message, self.step_tools.schema, prose=not self.step_tools.ever_submitted)
            if output is None and mailbox.messages and (refusals := refusals + 1) <= REFUSALS:
                continue
            if (fault := await self._hand_in(output)) is None:
                return
            if (corrections := corrections + 1) >= CORRECTIONS:
                name = self.session.program.name
                raise AgentFailed(f"{name} gave no usable result in {CORRECTIONS} tries. It was last told: {fault}")
            self.lease.log.add(LogKind.ERROR, f"The result was not accepted. {fault}")
            prompt = f"Your result was not accepted. {fault}\n\nCorrect it. {HAND_IN}."

    async def _hand_in(self, output: dict[str, Any] | None) -> str | None:
        """Sends the result, and returns what is wrong with it, if anything."""
        if output is None:
            return "The turn ended without a result."
        output = {name: value for name, value in output.items() if name != "diff"}
        try:
            if not self.lease.step.changes_files:
                output = await to_thread(with_proofs, output, self.worktree)
            elif diff := await to_thread(self.worktree.diff):
                output["diff"] = diff
            self._refuse_echo(output)
            await self.lease.complete(output)
        except CannotCarry as error:
            return str(error)
        except Refused as refusal:
            if refusal.status not in (413, 422):
                raise
            return str(refusal)
        return None

    def _refuse_echo(self, output: dict[str, Any]) -> None:
        """The same few words for different tasks, with nothing done, are a notice in whatever language."""
        step, listener = self.lease.step, self.session.listener
        if not step.changes_files or listener.used_a_tool or output != {"result": listener.message.strip()}:
            self.idle_words.clear()
        elif self.idle_words.setdefault(re.sub(r"\d+", "", listener.message), step.run) != step.run:
            raise rests.Rest(f"{self.session.program.name} says to every task: {one_line(listener.message, 500)}")


# These steps may run the code. A plan, a summary or a vote only reads it, and need not wait for the set-up.
HANDS_ON = ("work", "review", "verify", "critique")


@dataclass(frozen=True)
class CodingAgent:
    program: Program
    toolbox: Toolbox
    allowed: Sequence[str]
    permission_timeout: float
    idle_words: dict[str, str] = field(default_factory=dict)

    async def try_out(self, checker: Checker, until: Awaitable[Any]) -> None:
        """A program that cannot start, or is signed out, would otherwise fail every step that it claims."""
        listener = Listener(Mailbox(), Meter(), _refuse)
        async with (
            checker.opened(await asyncio.to_thread(checker.repository.tip), self.program.command) as sandbox,
            started(self.program, sandbox, False, listener, START_SECONDS, Gateway()) as trial,
        ):
            await first_of(trial.begin(None), until)

    async def do(self, workspace: Workspace, run: Run, lease: Lease, holding: asyncio.Task[Any], tell: Tell) -> None:
        """Only the work is cut off when the lease ends. What is set up around it is always taken down."""
        step, hands_on = lease.step, lease.step.changes_files or lease.step.kind in HANDS_ON
        start = await workspace.starting_point(run, step)
        checker = await workspace.checker(run.base_commit, lambda text: setattr(lease, "progress", lambda: text))
        checks = list(checker.config.checks.values()) if hands_on else []
        schema = with_proof_paths(asked_of_agent(step.output_schema), runnable=bool(checks))
        step_tools = StepTools(lease.link, step.id, schema)
        async with checker.opened(start.commit, self.program.command, installs=hands_on) as sandbox:
            failed_setup = await first_of(checker.set_up(sandbox), asyncio.shield(holding)) if hands_on else None
            start = await to_thread(_with_work_so_far, step, start, sandbox.worktree)
            policy = Policy(sandbox.place, step.changes_files, self.allowed, checks, sandbox.confined, hands_on)
            approvals = Approvals(lease, policy, self.permission_timeout, tell, workspace.repository)
            listener = Listener(lease.mailbox, lease.meter, approvals.answer)
            lease.progress = listener.progress
            acts = step.changes_files or bool(checks) or (hands_on and sandbox.confined)
            gateway = Gateway(addresses_in(self.toolbox.url), ask=approvals.may_reach)
            async with started(self.program, sandbox, acts, listener, step.lease_seconds, gateway) as session:
                with self.toolbox.offering(step_tools) as tools:
                    talk = Conversation(lease, session, step_tools, sandbox.worktree, self.idle_words)
                    await first_of(talk.hold(tools, opening(step, schema, start, policy, failed_setup)), holding)


def _with_work_so_far(step: Step, start: Combined, worktree: Worktree) -> Combined:
    """Puts back the edits that were made before the step asked the human."""
    if not (step.changes_files and (diff := (step.work_so_far or {}).get("diff"))):
        return start
    resumed = worktree.repository.combine(start.commit, {"the edits of the work so far": diff}, "Work so far")
    worktree.take_files_of(resumed.commit)
    return replace(start, conflicts=start.conflicts | resumed.conflicts)


async def _refuse(call: Call) -> Answer:
    return Answer(False)
