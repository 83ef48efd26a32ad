"""The calls to time, the proof that they cover all that the code offers, and how each is made."""

import json
import re
import shlex
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.urls import URLResolver, get_resolver, resolve
from typer.main import get_command

from apps.api.application import api
from apps.mcp.ruflo.tools import RUFLO
from apps.mcp.tools import DEFAULT
from benchmarks.everything.subjects import Subjects
from hivecenter.cli import application
from tests.api.test_permissions import RULES
from tests.support.tools import JSON

LINE = re.compile(r"(whole )?((?:\$\w+ )*)([A-Z]+) (.+?)(?: < (.+)| (\{.*\}))?(?: -- (.+))?")
PLACEHOLDER = re.compile(r"\$(\w+)")


class Refused(Exception):
    pass


def _commands(command: Any, *words: str) -> Iterator[str]:
    if not hasattr(command, "commands"):
        yield " ".join(words)
    for name, each in getattr(command, "commands", {}).items():
        yield from _commands(each, *words, name)


def _routes(resolver: URLResolver, prefix: str = "") -> Iterator[str]:
    for each in resolver.url_patterns:
        route = prefix + str(each.pattern)
        yield from _routes(each, route) if isinstance(each, URLResolver) else [route]


def _path(target: str) -> str:
    return re.sub("^P", "/h/team", re.sub("^H", "/api/v1/hives/team", target))


COMMANDS = list(_commands(get_command(application())))


@dataclass(frozen=True)
class Call:
    method: str
    target: str
    body: str = ""
    scene: str = ""
    whole: bool = False
    why_untimed: str = ""

    def __str__(self) -> str:
        words = [*re.findall(r'"action": "(\w+)"', self.body), *(f"({each})" for each in self.scene.split())]
        return " ".join(["hivecenter" if self.method == "RUN" else self.method, self.target, *words]).replace("$", "")

    @property
    def covers(self) -> str:
        """Its name in `offered`."""
        if self.method == "RUN":
            return next((name for name in COMMANDS if f"{self.target} ".startswith(f"{name} ")), self.target)
        if self.method == "MCP":
            return f"MCP {self.target}"
        route = resolve(PLACEHOLDER.sub("0", _path(self.target)).partition("?")[0]).route
        return f"{self.method} /" + re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", route) if "api/" in route else route

    def make(self, subjects: Subjects) -> tuple[float, int]:
        """The seconds that it took, and the bytes of its output."""
        made: dict[str, str] = {}

        def subject(name: re.Match[str]) -> str:
            if name[1] not in made:
                made[name[1]] = getattr(subjects, name[1])() or ""
            return made[name[1]]

        subjects.begin()
        _, target, body = (PLACEHOLDER.sub(subject, text) for text in (self.scene, self.target, self.body))
        send = {"RUN": _run, "MCP": _use_tool}.get(self.method, _request)
        try:
            started = time.perf_counter()
            output = send(subjects, self.method, target, body)
            return time.perf_counter() - started, len(output)
        finally:
            if self.method != "GET":
                subjects.tidy()


def _run(subjects: Subjects, _: str, words: str, stdin: str) -> bytes:
    caller = {"HIVECENTER_TOKEN": subjects.caller.token} if subjects.caller is not subjects.hive else {}
    done = subjects.server.run(*shlex.split(words), stdin=f"{stdin}\n".encode(), HIVECENTER_HIVE="team", **caller)
    if done.returncode:
        raise Refused(done.stderr or done.stdout)
    return done.stdout.encode()


def _use_tool(subjects: Subjects, _: str, tool: str, arguments: str) -> bytes:
    call = {"name": tool, "arguments": json.loads(arguments or "{}")}
    message = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
    output = _request(
        subjects, "POST", f"/mcp?hive=team&tools={'ruflo' if tool in RUFLO.tools else 'default'}", message
    )
    if b'"isError":false' not in output:
        raise Refused(output.decode())
    return output


def _request(subjects: Subjects, method: str, target: str, body: str) -> bytes:
    path, upload = _path(target), subjects.upload
    if path.startswith(("/api/", "/mcp", "/metrics")):
        headers = JSON | ({"Authorization": f"Bearer {token}"} if (token := subjects.caller.token) else {})
        reply = subjects.hive.transport.send(method, path, upload or body.encode(), headers)
    elif method == "GET":
        reply = subjects.browser.get(path, follow_redirects=True, timeout=70)
    else:
        headers = {"X-CSRFToken": subjects.browser.cookies["csrftoken"], "HX-Request": "true"}
        files = upload and dict.fromkeys(("file", "files"), ("notes.md", upload))
        reply = subjects.browser.post(path, data=json.loads(body or "{}"), files=files, headers=headers, timeout=70)
    if reply.status_code >= 400:
        raise Refused(f"{reply.status_code} {reply.text}")
    return reply.content


def offered() -> set[str]:
    """Every operation of the OpenAPI document, other route, MCP tool and command."""
    paths = api.get_openapi_schema()["paths"]
    return {
        *(f"{method.upper()} {path}" for path, methods in paths.items() for method in methods),
        *(route for route in _routes(get_resolver()) if "api/" not in route),
        *(f"MCP {name}" for name in DEFAULT.tools | RUFLO.tools),
        *COMMANDS,
    }


def listed() -> list[Call]:
    """The permission matrix has an example of each route and tool, and those that need no fresh subject serve here."""
    own = []
    for line in Path(__file__).with_name("calls.txt").read_text().splitlines():
        if line and not line.startswith("#"):
            whole, scene, method, target, stdin, body, why = LINE.fullmatch(line).groups("")
            own.append(Call(method, target, stdin or body, scene, bool(whole), why))
    covered = {call.covers for call in own}
    examples = [
        Call(rule.method, rule.target, rule.body or "", "$as_queen " * (rule.method == "MCP")) for rule in RULES
    ]
    examples = [call for call in examples if call.covers not in covered]
    # The pages come first, before the actions have added to the hive.
    first_action = next(place for place, call in enumerate(own) if call.method == "POST")
    reading = [call for call in examples if call.method == "GET"]
    return [*reading, *own[:first_action], *(call for call in examples if call not in reading), *own[first_action:]]
