"""/mcp as an ASGI application: it admits the caller, then answers a plain call or hands the request to the SDK.

The SDK builds a session for each stateless request, which costs more than most tools do. Whatever is unusual in any way
is left to it, so it alone judges faults of the protocol.
"""

import asyncio
import re
from dataclasses import dataclass
from http import HTTPStatus
from importlib import import_module
from types import ModuleType
from typing import Any

from django.conf import settings
from django.http.request import split_domain_port, validate_host
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from apps.core.errors import BadInput, Forbidden, Refusal, Unauthenticated
from apps.core.failures import as_refusal
from apps.core.fields import Input, Label
from apps.hives import long_poll
from apps.hives.agents import access
from apps.hives.agents.access import REQUESTS_PER_SECOND, rate
from apps.hives.models import Agent
from apps.hives.vocabulary import Word
from apps.mcp import cancellation, replies
from apps.mcp.ruflo.tools import RUFLO, UPSTREAM
from apps.mcp.size_limits import text_of
from apps.mcp.tool_sets import Admission, Reply
from apps.mcp.tools import DEFAULT

# Later versions of the protocol put more into a request and a reply, so they go to the SDK.
VERSIONS = (None, "2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
JSON = "application/json"
ACCEPTS_JSON = re.compile(rf"(^|, ?){JSON}(,|$)")

_protocol: ModuleType | None = None


class ToolSetName(Word):
    DEFAULT = "default"
    RUFLO = "ruflo"
    UPSTREAM = "upstream"


TOOL_SETS = {ToolSetName.DEFAULT: DEFAULT, ToolSetName.RUFLO: RUFLO, ToolSetName.UPSTREAM: UPSTREAM}


class Query(Input):
    hive: Label | None = None
    tools: ToolSetName = ToolSetName.DEFAULT


@dataclass(frozen=True)
class PlainCall:
    id: int | str
    name: str
    arguments: dict[str, Any]

    def answer(self, admission: Admission) -> Response | None:
        """It is None for a tool that is unknown, or that waits."""
        tool = admission.tools.tools.get(self.name)
        if tool is None or tool.waits:
            return None
        try:
            return self._reply(tool.call_at_once(admission.agent, self.arguments))
        except Exception as error:
            return self._refusal(admission, error)

    async def wait(self, admission: Admission, receive: Receive, cancelled: asyncio.Event) -> Response:
        work = admission.tools.tools[self.name].call(admission.agent, self.arguments)
        try:
            return self._reply(await cancellation.while_wanted(work, receive, cancelled))
        except Exception as error:
            return self._refusal(admission, error)

    def _refusal(self, admission: Admission, error: Exception) -> Response:
        return self._reply(admission.tools.refusal(as_refusal(error, doing="An MCP call")), refused=True)

    def _reply(self, reply: Reply | str, *, refused: bool = False) -> Response:
        result = {"content": [{"type": "text", "text": text_of(reply)}], "isError": refused}
        return Response(to_json({"jsonrpc": "2.0", "id": self.id, "result": result}), media_type=JSON)


async def mcp(scope: Scope, receive: Receive, send: Send) -> None:
    global _protocol
    request, calls = await cancellation.preview(scope, receive), cancellation.calls()
    head = Request(scope)
    plain_call = _recognise(head, request.message)

    def admit_and_try() -> tuple[Admission, Response | None]:
        admission = _admit(head)
        return admission, plain_call.answer(admission) if plain_call else None

    # The call is registered first, because its cancellation may arrive while it is being admitted.
    with calls.serving(request.call) as cancelled:
        try:
            admission, answer = await long_poll.with_database(admit_and_try)
        except Exception as error:
            answer = _problem(as_refusal(error, doing="An MCP call"))
        if answer is None and plain_call and plain_call.name in admission.tools.tools:
            answer = await plain_call.wait(admission, receive, cancelled)  # The preview has read the whole body.
        if answer is not None:
            await answer(scope, request.receive, send)
            return
        if request.cancels:
            await calls.cancel(request.cancels)
        if request.starts_session:
            send = cancellation.with_new_session(send)
        # The SDK takes a second to import, which should neither delay every start nor hold up other requests.
        _protocol = _protocol or await asyncio.to_thread(import_module, "apps.mcp.protocol")
        await _protocol.serve(admission, {**scope, "cancelled": cancelled}, request.receive, send)


def _admit(request: Request) -> Admission:
    _refuse_other_sites(request)
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise Unauthenticated(
            "missing_token", "Send the header `Authorization: Bearer TOKEN`. `hivecenter connect` sets that up."
        )
    rate.charge(token.strip(), REQUESTS_PER_SECOND)
    caller = access.authenticate(token.strip())
    query = Query.model_validate({name: value for name, value in request.query_params.items() if value})
    return Admission(access.acting_in(caller, query.hive or _only_hive(caller)), TOOL_SETS[query.tools])


def _only_hive(caller: access.Caller) -> str:
    if isinstance(caller, Agent):
        return caller.hive.slug
    slugs = list(access.hives_of(caller).values_list("slug", flat=True))
    if len(slugs) != 1:
        raise BadInput("hive_required", f"Name a hive with /mcp?hive=SLUG. Yours are: {', '.join(slugs) or 'none'}.")
    return slugs[0]


def _refuse_other_sites(request: Request) -> None:
    """The protocol demands this against DNS rebinding. Django, which checks the host elsewhere, is not in the path."""
    host = request.headers.get("host", "")
    origin = request.headers.get("origin", host)
    for address in (host, origin.rpartition("://")[2]):
        if not validate_host(split_domain_port(address)[0], settings.ALLOWED_HOSTS):
            raise Forbidden("host_not_allowed", f"{address[:100]!r} is not among HIVECENTER_ALLOWED_HOSTS.")


def _recognise(request: Request, message: object) -> PlainCall | None:
    headers = request.headers
    usual = (
        request.method == "POST"
        and headers.get("mcp-protocol-version") in VERSIONS
        and headers.get("content-type") == JSON
        and ACCEPTS_JSON.search(headers.get("accept", ""))
    )
    match message if usual else None:
        case {
            "jsonrpc": "2.0",
            "id": int() | str() as call_id,
            "method": "tools/call",
            "params": {"name": str(name), "arguments": dict(arguments), **more},
            **others,
        } if not others and not isinstance(call_id, bool) and _is_only_meta(more):
            return PlainCall(call_id, name, arguments)
    return None


def _is_only_meta(parameters: dict[Any, Any]) -> bool:
    """Clients send a progress token and ids of their own there, which a reply in one piece has no use for."""
    return parameters.keys() <= {"_meta"} and isinstance(parameters.get("_meta", {}), dict)


def _problem(refusal: Refusal) -> JSONResponse:
    body = {"title": HTTPStatus(refusal.status).phrase, **replies.refusal(refusal)}
    return JSONResponse(body, refusal.status, refusal.headers, "application/problem+json")
