"""A session with a coding agent, over the Agent Client Protocol."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import acp
from acp import schema
from acp.client.connection import ClientSideConnection
from acp.schema import HttpMcpServer, TextContentBlock

from hivecenter.text import one_line
from hivecenter.worker import log, rests
from hivecenter.worker.agent import accounts
from hivecenter.worker.agent.permissions import Answer, Call
from hivecenter.worker.agent.programs import Program, Setup, Situation
from hivecenter.worker.agent.transcript import Transcript, messages_of
from hivecenter.worker.agent.usage import Meter
from hivecenter.worker.link import Mailbox
from hivecenter.worker.sandbox import network
from hivecenter.worker.sandbox.confinement import Rights, Sandbox, Unconfined
from hivecenter.worker.sandbox.network import Gateway
from hivecenter_client.errors import HiveError

NO_CHOICE = schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))


class Listener:
    def __init__(self, mailbox: Mailbox, meter: Meter, answer: Callable[[Call], Awaitable[Answer]]) -> None:
        self.mailbox, self.meter, self.answer = mailbox, meter, answer
        # What the agent has said since its last tool call.
        self.message = ""
        self.model_failed = self.used_a_tool = False
        self._message_id: str | None = None
        self._doing = "Thinking"
        self._calls: dict[str, Call] = defaultdict(Call)
        self._asking: set[asyncio.Future[Answer]] = set()

    def progress(self) -> str:
        return one_line(self.message.strip().rpartition("\n")[2] or self._doing)

    async def session_update(self, session_id: str, update: Any, **extra: Any) -> None:
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text), message_id=message_id):
                self.message = (self.message if message_id == self._message_id else "") + text
                self._message_id = message_id
            case schema.ToolCallStart() | schema.ToolCallProgress():
                call = self._calls[update.tool_call_id]
                call.update(update)
                self._doing = call.title or self._doing
                if isinstance(update, schema.ToolCallStart):
                    self.message, self.used_a_tool = "", True
                if update.status in ("completed", "failed"):
                    self._end(update.tool_call_id)
            # Codex then ends its turn as usual, with the provider's error as its last message.
            case schema.SessionInfoUpdate(field_meta={"codex": {"threadStatus": {"type": status}}}):
                self.model_failed = status == "systemError"

    async def request_permission(
        self, session_id: str, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **extra: Any
    ) -> schema.RequestPermissionResponse:
        if self.mailbox.urgent.is_set():  # The agent may not act until it has read the urgent message.
            return NO_CHOICE
        call = self._calls[tool_call.tool_call_id]
        call.update(tool_call)
        asking = asyncio.ensure_future(self.answer(call))
        self._asking.add(asking)
        try:
            answer = await asking
        except asyncio.CancelledError:
            return NO_CHOICE
        finally:
            self._asking.discard(asking)
        if answer.allowed:  # Cutting the turn short now would also cut the call short.
            call.afterword = answer.words
        elif answer.words:
            self.mailbox.put(answer.words, urgent=answer.urgent)
        # The worker never answers "always", because each yes is for one action.
        wanted = "allow_once" if answer.allowed else "reject_once"
        for option in options:
            if option.kind == wanted:
                outcome = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
                return schema.RequestPermissionResponse(outcome=outcome)
        return NO_CHOICE

    def withdraw_requests(self) -> None:
        for asking in self._asking:
            asking.cancel()

    def end_turn(self) -> None:
        self.withdraw_requests()
        for call_id in list(self._calls):
            self._end(call_id)

    def _end(self, call_id: str) -> None:
        if afterword := self._calls.pop(call_id).afterword:
            self.mailbox.put(afterword, urgent=True)


START_SECONDS = 120

# Programs send notices that the protocol says to ignore if unknown, and the SDK logs a traceback for each.
logging.getLogger("acp.connection").addFilter(
    lambda record: not (record.exc_info and isinstance(record.exc_info[1], acp.RequestError))
)


class AgentFailed(HiveError):
    pass


@dataclass
class Session:
    program: Program
    folder: Path
    setup: Setup
    connection: ClientSideConnection
    listener: Listener
    id: str = ""

    async def begin(self, tools: HttpMcpServer | None) -> None:
        async with asyncio.timeout(START_SECONDS):
            abilities = (await self.connection.initialize(protocol_version=acp.PROTOCOL_VERSION)).agent_capabilities
            speaks_mcp = abilities and abilities.mcp_capabilities and abilities.mcp_capabilities.http
            opened = await self.connection.new_session(
                cwd=str(self.folder), mcp_servers=[tools] if tools and speaks_mcp else [], **self.setup.session
            )
            self.id = opened.session_id
            models = (each.current_value for each in opened.config_options or () if "model" in (each.category, each.id))
            self.listener.meter.model = one_line(str(next(models, ""))) or f"{self.program.name}'s default"
            if mode := self.setup.mode:
                await self.connection.set_config_option(config_id="mode", session_id=self.id, value=mode)

    async def turn(self, text: str) -> str | None:
        """Returns the agent's last message, or None if the turn was cut short for something that it must hear."""
        listener = self.listener
        listener.message = ""
        interrupting = asyncio.create_task(self._interrupt())
        try:
            with listener.meter.turn(), self.reading_errors():
                reply = await self.connection.prompt(
                    session_id=self.id, prompt=[TextContentBlock(type="text", text=text)]
                )
        finally:
            interrupting.cancel()
            listener.end_turn()
        if reply.stop_reason == "cancelled" or listener.mailbox.urgent.is_set():
            return None
        if reply.stop_reason != "end_turn":
            raise AgentFailed(f"{self.program.name} stopped early: {reply.stop_reason.replace('_', ' ')}.")
        if listener.model_failed:
            rests.raise_for_notice(self.program.name, listener.message)
            raise AgentFailed(f"{self.program.name} got no answer from its model. {one_line(listener.message, 500)}")
        return listener.message

    @contextmanager
    def reading_errors(self) -> Iterator[None]:
        try:
            yield
        except acp.RequestError as error:
            rests.raise_for_error(self.program.name, error.code, error.data, str(error), self.listener.message)
            raise AgentFailed(f"{self.program.name} failed: {error} {error.data or ''}".rstrip()) from error

    async def _interrupt(self) -> None:
        await self.listener.mailbox.urgent.wait()
        await self.connection.cancel(session_id=self.id)
        self.listener.withdraw_requests()


@asynccontextmanager
async def started(
    program: Program, sandbox: Sandbox | Unconfined, acts: bool, listener: Listener, patience: float, gateway: Gateway
) -> AsyncIterator[Session]:
    repository = sandbox.worktree.repository
    within = repository.within if (sandbox.worktree.folder / repository.within).is_dir() else ""
    situation = Situation(acts, sandbox.confined, [repository.root, repository.root / within])
    setup, folder = await asyncio.to_thread(program.setup, situation), sandbox.place / within
    async with (
        _rights(program, sandbox, setup, gateway) as rights,
        sandbox.start(program.command, rights, patience, talks=True, within=within) as child,
        # The known programs write only their own diagnostics to standard error.
        messages_of(child, log.current(), with_errors=program.package is None) as messages,
    ):

        def last_words() -> str:
            return f"{child.last_words()} {sandbox.explain('', child.last_words()).strip()}".strip()

        transcript = Transcript(log.current(), sandbox.place)
        observers = [listener.meter.observe, transcript.observe]
        connection = acp.connect_to_agent(
            cast(acp.Client, listener), child.process.stdin, messages, observers=observers
        )
        try:
            session = Session(program, folder, setup, connection, listener)
            with session.reading_errors():
                yield session
        except ConnectionError as error:
            raise AgentFailed(f"{program.name} ended unexpectedly. {last_words()}".rstrip()) from error
        except TimeoutError as error:
            raise AgentFailed(
                f"{program.name} did not answer in {START_SECONDS} s. Does it speak the Agent Client Protocol? "
                f"{last_words()}"
            ) from error
        finally:
            transcript.end_turn()
            with suppress(ConnectionError):
                await connection.close()


@asynccontextmanager
async def _rights(
    program: Program, sandbox: Sandbox | Unconfined, setup: Setup, gateway: Gateway
) -> AsyncIterator[Rights]:
    if isinstance(sandbox, Unconfined):
        yield Rights(variables=setup.variables)
        return
    account = await asyncio.to_thread(program.account)
    sources = await asyncio.to_thread(network.package_sources, sandbox.checkout)
    # An address on the command line is taken for the provider's.
    hosts = [*gateway.hosts, *account.hosts, *network.addresses_in(" ".join(program.command)), *sources]
    async with accounts.signed_in(account, sandbox) as mounts:
        yield Rights(mounts, account.passed, setup.variables, replace(gateway, hosts=hosts))
