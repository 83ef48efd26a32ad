"""The tools behind the official SDK: stateless, with JSON replies."""

import asyncio
import contextvars
from importlib.metadata import version
from typing import Any
from weakref import WeakKeyDictionary

from django.conf import settings
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError
from starlette.types import Receive, Scope, Send

from apps.core.errors import Refusal
from apps.core.failures import as_refusal
from apps.mcp import cancellation
from apps.mcp.size_limits import text_of
from apps.mcp.tool_sets import Admission, Reply, Tool

Context = ServerRequestContext[Any, Any]


class Running:
    """daphne has no lifespan, so the SDK's manager runs in a task of its own, outside any request's context."""

    def __init__(self, instructions: str) -> None:
        server = Server(
            "hivecenter",
            version=version("hivecenter"),
            instructions=instructions,
            on_list_tools=_list_tools,
            on_call_tool=_call_tool,
        )
        self.manager = StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, max_request_body_size=settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        )
        self.ready = asyncio.Event()
        self.task = asyncio.create_task(self._run(), context=contextvars.Context())

    async def _run(self) -> None:
        async with self.manager.run():
            self.ready.set()
            await asyncio.Future()


_running: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[str, Running]] = WeakKeyDictionary()


async def serve(admission: Admission, scope: Scope, receive: Receive, send: Send) -> None:
    servers, instructions = _running.setdefault(asyncio.get_running_loop(), {}), admission.tools.instructions
    if instructions not in servers or servers[instructions].task.done():
        servers[instructions] = Running(instructions)
    await servers[instructions].ready.wait()
    await servers[instructions].manager.handle_request({**scope, "admission": admission}, receive, send)


def _admission(context: Context) -> Admission:
    assert context.request is not None
    return context.request.scope["admission"]


async def _list_tools(context: Context, page: types.PaginatedRequestParams | None) -> types.ListToolsResult:
    admission = _admission(context)
    agent = admission.agent
    caller = {"name": agent.name, "rank": agent.rank, "human": agent.human, "hive": agent.hive.slug}
    tools = [_definition(tool) for tool in admission.tools.offered_to(agent)]
    return types.ListToolsResult(tools=tools, _meta={"hivecenter/agent": caller})


def _definition(tool: Tool) -> types.Tool:
    # Left unsaid, a tool counts as destructive and as reaching outside, and clients ask the user before each call.
    hints = types.ToolAnnotations(read_only_hint=tool.read_only, open_world_hint=False)
    if not tool.read_only:
        hints.destructive_hint = tool.destructive
    return types.Tool(name=tool.name, description=tool.description, input_schema=tool.input_schema, annotations=hints)


async def _call_tool(context: Context, call: types.CallToolRequestParams) -> types.CallToolResult:
    admission = _admission(context)
    try:
        tool = admission.tools.named(call.name)
    except Refusal as unknown:  # The protocol makes this its own error, and not a tool's.
        raise MCPError(types.INVALID_PARAMS, unknown.detail, {"code": unknown.code}) from None
    try:
        work = tool.call(admission.agent, call.arguments or {})
        request: Any = context.request
        reply = await (
            cancellation.while_wanted(work, request.receive, request.scope["cancelled"]) if tool.waits else work
        )
    except Exception as error:
        return _result(admission.tools.refusal(as_refusal(error, doing="An MCP call")), refused=True)
    return _result(reply, refused=False)


def _result(reply: Reply | str, *, refused: bool) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(type="text", text=text_of(reply))], is_error=refused)
