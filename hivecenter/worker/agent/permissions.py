"""An agent's permission requests: what each asks for, the policy that rules on it, and the human who decides the rest.

In the sandbox nearly all are allowed. Commands and paths are matched only under `--no-sandbox`.
"""

import asyncio
import hashlib
import json
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from acp.schema import FileEditToolCallContent, ToolCallProgress, ToolCallStart, ToolCallUpdate

from hivecenter.home import Home
from hivecenter.text import one_line, printable
from hivecenter.worker.agent import tools
from hivecenter.worker.agent.accounts import CHATTER
from hivecenter.worker.checkout.repository import Repository
from hivecenter.worker.link import WAIT_SECONDS, Lease
from hivecenter_client.errors import HiveError

READING = ("read", "search")
CHANGING = ("edit", "delete", "move")
# With any of these, a command can do more than its first words say.
OPAQUE = re.compile(r"[`$<>()\\]")
SEPARATOR = re.compile(r"[;&|\r\n]+")


class Ruling(Enum):
    ALLOW = "allow"
    DENY = "deny"
    ASK = "ask"


@dataclass(frozen=True)
class Action:
    # One of the protocol's kinds of tool.
    kind: str
    title: str
    paths: Sequence[str] = ()
    command: str | None = None
    # It calls one of the tools that the worker itself offers.
    ours: bool = False
    # It also asks to leave the program's own sandbox, or to reach an address.
    reaches_out: bool = False


@dataclass(frozen=True)
class Policy:
    folder: Path
    writes: bool
    # Patterns of the commands that a writing step may run unasked.
    allowed: Sequence[str] = ()
    # The repository's checks. A reader may run them too, and may write tests for them in its throwaway worktree.
    checks: Sequence[str] = ()
    sandboxed: bool = False
    # Whether the step may run the code, as a writer or a reviewer does.
    hands_on: bool = True

    def rule(self, action: Action) -> Ruling:
        if action.ours or action.kind == "think":
            return Ruling.ALLOW
        acts = action.kind in (*CHANGING, "execute") or (action.kind == "other" and action.command)
        if self.sandboxed:  # Whatever is allowed here, the sandbox still holds, and asks about each new host.
            local = acts or action.kind in READING or (action.kind == "fetch" and action.reaches_out)
            local = local or (action.kind == "other" and action.title == "external_directory")
            return Ruling.ALLOW if local else Ruling.DENY if action.kind == "switch_mode" else Ruling.ASK
        if action.reaches_out:
            return Ruling.DENY if acts and not self.writes else Ruling.ASK
        inside = all(map(self._inside, action.paths))
        if action.kind in (*READING, *(CHANGING if self.writes or self.checks else ())) and action.paths and inside:
            return Ruling.ALLOW
        if action.kind == "execute" and action.command and self._may_run(action.command, inside):
            return Ruling.ALLOW
        return Ruling.DENY if action.kind == "switch_mode" or (acts and not self.writes) else Ruling.ASK

    def _may_run(self, command: str, inside: bool) -> bool:
        if self.writes and "*" in self.allowed:
            return True
        return inside and (command.strip() in self.checks or self._covers(command))

    def _inside(self, name: str) -> bool:
        root = self.folder.resolve()
        try:
            path = (root / Path(name).expanduser()).resolve()
        except (OSError, RuntimeError, ValueError):
            return False
        return path.is_relative_to(root) and ".git" not in map(str.lower, path.relative_to(root).parts)

    def _covers(self, command: str) -> bool:
        """Every part of a compound command must match."""
        command = re.sub(r" 2>&1(?=$|[\s;&|])", "", command)
        parts = [part.strip() for part in SEPARATOR.split(command) if part.strip()]
        return bool(parts) and not OPAQUE.search(command) and all(map(self._matches, parts))

    def _matches(self, part: str) -> bool:
        """`pytest *` also covers a bare `pytest`. Agents like to begin by going to the folder that they are in."""
        patterns = self.allowed if self.writes else ()
        if part in (f"cd {quote}{self.folder}{quote}" for quote in ("", "'", '"')):
            return bool(patterns or self.checks)
        if any(f"{part} ".startswith(f"{check} ") for check in self.checks):
            return True
        return any(fnmatchcase(part, pattern) or part == pattern.removesuffix(" *") for pattern in patterns)


# opencode, Claude and Codex each spell the names of our tools differently.
OUR_TITLES = {form.format(tools.SERVER, name) for form in ("{}_{}", "mcp__{}__{}", "{}: {}") for name in tools.NAMES}
SHELLS = ("sh", "bash", "zsh")
# With these arguments, Claude and Codex ask for more than their own sandbox gives.
OUTWARD = ("url", "additionalPermissions", "additional_permissions", "dangerouslyDisableSandbox", "permissions")
# A command's other arguments are shown to the human.
ORDINARY = ("command", "cwd", "workdir", "description", "timeout")


@dataclass
class Call:
    kind: str = "other"
    title: str = ""
    paths: list[str] = field(default_factory=list)
    arguments: Any = None
    # What to tell the agent once this call has ended.
    afterword: str | None = None

    def update(self, piece: ToolCallStart | ToolCallProgress | ToolCallUpdate) -> None:
        self.kind, self.title = piece.kind or self.kind, piece.title or self.title
        # A permission request may repeat only some of the call's arguments.
        both = isinstance(self.arguments, dict) and isinstance(piece.raw_input, dict)
        self.arguments = self.arguments | piece.raw_input if both else piece.raw_input or self.arguments
        edited = [part.path for part in piece.content or () if isinstance(part, FileEditToolCallContent)]
        named = [place.path for place in piece.locations or ()]
        match self.arguments:
            case {"cwd": str(folder)} | {"workdir": str(folder)}:
                named.append(folder)
        self.paths = list(dict.fromkeys([*self.paths, *named, *edited]))

    @property
    def command(self) -> str | None:
        match self.arguments:
            case {"command": str(line)}:
                return line
            case {"command": [str(shell), "-c" | "-lc", str(line)]} if Path(shell).name in SHELLS:
                return line
            case {"command": list(words)}:
                return shlex.join(map(str, words))
        return None

    @property
    def action(self) -> Action:
        # The model chooses the title of a command or an edit, so a title alone proves nothing.
        ours = self.title in OUR_TITLES and self.command is None and not self.paths
        outward = isinstance(self.arguments, dict) and any(map(self.arguments.get, OUTWARD))
        return Action(self.kind, self.title, self.paths, self.command, ours, outward)

    @property
    def detail(self) -> str:
        if self.kind == "execute" and self.command:
            more = [f"# {name}: {json.dumps(value)}" for name, value in self.arguments.items() if name not in ORDINARY]
            return "\n".join([*(f"# At {path}" for path in self.paths), *more, self.command])
        arguments = [json.dumps(self.arguments, indent=2, ensure_ascii=False)] if self.arguments else []
        return "\n".join([*self.paths, *arguments])


LONGEST_DETAIL = 16_000
VERBS = {"edit": "Change", "delete": "Delete", "move": "Move", "read": "Read", "search": "Search"}


@dataclass(frozen=True)
class Answer:
    allowed: bool
    # The agent is told this.
    words: str | None = None
    # This marks a refusal that the agent must read before it tries something else.
    urgent: bool = False


@dataclass(frozen=True)
class Approvals:
    lease: Lease
    policy: Policy
    timeout_seconds: float
    tell: Callable[[str, str], None]
    repository: Repository
    # The answers about hosts, which hold for the rest of the step.
    hosts: dict[str, bool] = field(default_factory=dict)
    # The agent opens many connections to a host at once, and one request stands for them all.
    _turns: dict[str, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))

    async def may_reach(self, host: str) -> bool:
        async with self._turns[host]:
            if host not in self.hosts:
                chatter = any(fnmatchcase(host, pattern) for pattern in CHATTER)
                self.hosts[host] = not chatter and await self._ask_for_host(host)
            return self.hosts[host]

    async def _ask_for_host(self, host: str) -> bool:
        kept = kept_hosts(self.repository)
        if kept.exists() and host in kept.read_text().split():
            return True
        what = f"Reach: {host}"
        detail = (
            f"A yes holds for this step. “Always” holds for the agents in {self.repository.root}, and is noted in "
            f'{kept}. For checks as well, add “hosts = ["{host}"]” under [sandbox] in hivecenter.toml.'
        )
        try:
            request = await self._ask(what, detail, keepable=True)
        except HiveError:
            return False
        if (answer := _answer_of(what, request)).words:
            self.lease.mailbox.put(answer.words, urgent=answer.urgent)
        if answer.allowed and request["always"]:
            kept.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with kept.open("a") as file:
                file.write(f"\n{host}")
        return answer.allowed

    async def answer(self, call: Call) -> Answer:
        ruling, what = self.policy.rule(call.action), _summary(call)
        if ruling == Ruling.ALLOW:
            return Answer(True)
        if ruling == Ruling.DENY:
            return Answer(False, f"“{what}” was refused: this step may not do that. Go on without it.")
        detail = printable(call.detail)
        if len(detail) > LONGEST_DETAIL:
            return Answer(False, f"“{what}” was refused: it is too long to show to a human. Do it in smaller parts.")
        try:
            return _answer_of(what, await self._ask(what, detail))
        except HiveError as error:
            return Answer(False, f"“{what}” was refused, because no human could be asked. {error}")

    async def _ask(self, what: str, detail: str, **more: bool) -> dict[str, Any]:
        link = self.lease.link
        request = await link.post(
            "/permissions",
            action=what,
            detail=detail,
            step=self.lease.step.id,
            timeout_seconds=self.timeout_seconds,
            **more,
        )
        path = f"/permissions/{request['id']}"
        self.tell("asked", f"{request['label']} waits in the inbox: {what}")
        try:
            while request["status"] == "open":
                request = await link.get(path, wait=WAIT_SECONDS)
        except asyncio.CancelledError:
            with suppress(HiveError, TimeoutError):
                await asyncio.wait_for(link.post(f"{path}/cancel", reason="The agent no longer waits for it."), 3)
            raise
        self.tell("answered", f"{request['label']} is {request['status']}")
        return request


def kept_hosts(repository: Repository) -> Path:
    """The file of the hosts that a human has allowed for always, one on each line."""
    digest = hashlib.sha256(bytes(repository.common)).hexdigest()[:8]
    return Home.locate().path / "hosts" / f"{repository.root.name}-{digest}.txt"


def _summary(call: Call) -> str:
    if call.command:
        return one_line(f"Run: {call.command}")
    if call.kind in VERBS and call.paths:
        return one_line(f"{VERBS[call.kind]}: {', '.join(call.paths)}")
    return one_line(f"Use: {call.title or 'a tool with no name'}")


def _answer_of(what: str, request: dict[str, Any]) -> Answer:
    status, reason = request["status"], request["reason"]
    if status not in ("approved", "refused"):
        return Answer(False, f"“{what}” was not approved: the request is {status}. {reason or ''}", urgent=True)
    words = f"{request['closed_by']}, a human, {status} “{what}”" + (f" and says:\n{reason}" if reason else ".")
    if status == "approved":
        return Answer(True, words if reason else None)
    return Answer(False, words, urgent=True)
