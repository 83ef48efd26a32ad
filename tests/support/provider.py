"""A mock model provider: an HTTP server on loopback that answers in each provider's documented wire format."""

import json
import threading
import time
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import provider_errors, provider_formats, streams
from tests.support.provider_formats import Said
from tests.support.streams import ToolCall

# What follows the mock's address in each provider's base_url.
PATHS = {
    "openai": "/v1",
    "anthropic": "",
    "google": "",
    "openrouter": "/openrouter/api/v1",
    "azure": "/azure",
    "deepseek": "/deepseek",
    "ollama": "/ollama/v1",
    "vllm": "/vllm/v1",
}
HANG = object()


@dataclass
class Failure:
    status: int
    message: str = "mock failure"
    headers: dict = field(default_factory=dict)


@dataclass
class Fault:
    """A failure that providers word differently: `bad_key`, `no_credit`, `too_long` or `busy`."""

    name: str


@dataclass
class LateFailure:
    """OpenRouter's error inside a 200."""

    status: int
    message: str = "Provider returned error"


@dataclass
class CutOff:
    """The model reached its output limit."""

    text: str


@dataclass
class Gated:
    """A streamed answer that stops after the piece that completes `after`, until `gate` is set."""

    answer: dict
    after: str
    gate: threading.Event


@dataclass
class Request:
    path: str
    headers: dict
    body: dict

    @property
    def text(self):
        """Every string in the request, whatever the wire format."""

        def strings(value):
            if isinstance(value, str):
                return [value]
            parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
            return [text for part in parts for text in strings(part)]

        return "\n".join(strings(self.body))

    @property
    def provider(self):
        if (first := self.path.split("/")[1]) in PATHS:
            return first
        return "anthropic" if "/messages" in self.path else "google" if "/models/" in self.path else "openai"

    @property
    def streamed(self):
        return bool(self.body.get("stream")) or ":streamGenerateContent" in self.path

    @property
    def tool(self):
        """The name of the first tool on offer."""
        tool = (self.body.get("tools") or [{}])[0]
        return (tool.get("function") or tool.get("functionDeclarations", [tool])[0]).get("name")


class MockProvider(ThreadingHTTPServer):
    """`answer` maps a request to a dict (structured output), a str, a ToolCall, HANG or one of the classes above."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests = []
        self.answer = lambda request: Failure(500, "the test gave no answer")
        self.tokens = (100, 20)
        # Reported with the usage, as OpenRouter does.
        self.cost = None
        # The model that a reply names, where that is not the one asked for, as with an Azure deployment.
        self.model = None
        # Called before each piece of a stream, with the time of the first and the share that this one completes.
        self.pace = lambda began, share: None
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def says(self, *answers):
        """These in turn, and then the last one for ever."""
        queue = list(answers)
        self.answer = lambda request: queue.pop(0) if len(queue) > 1 else queue[0]

    def endpoint(self, name, kind="openai"):
        address = f"http://127.0.0.1:{self.server_port}{PATHS[kind]}"
        return {"name": name, "provider": kind, "model": "mock-model", "base_url": address}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = Request(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        self.server.requests.append(request)
        try:
            self.answer(request, self.server.answer(request))
        except ConnectionError:  # The caller was stopped or killed.
            self.close_connection = True

    def answer(self, request, answer):
        call_id = f"mockcall{uuid.uuid4().hex[:8]}"
        if answer is HANG:
            self.server.closing.wait()
        elif isinstance(answer, Failure):
            body = provider_errors.plain(request.provider, answer.status, answer.message)
            self.reply(answer.status, body, answer.headers)
        elif isinstance(answer, Fault):
            self.reply(*provider_errors.FAULTS[request.provider][answer.name])
        elif isinstance(answer, LateFailure):
            error = provider_errors.plain("openrouter", answer.status, answer.message)
            self.stream(provider_formats.failed_stream(error)) if request.streamed else self.reply(200, error)
        elif "/responses" in self.path:
            self.stream([streams.responses(answer, call_id, self.server.tokens)])
        else:
            said = self.said(request, answer, call_id)
            whole, in_pieces = provider_formats.FORMATS.get(request.provider, provider_formats.CHAT)
            self.stream(in_pieces(said)) if request.streamed else self.reply(200, whole(said))

    def said(self, request, answer, call_id):
        server, gated = self.server, answer if isinstance(answer, Gated) else None
        cut = isinstance(answer, CutOff)
        answer = answer.answer if gated else answer.text if cut else answer
        if isinstance(answer, ToolCall):
            tool, text = answer.name, json.dumps(answer.arguments)
        else:
            tool, text = (None, answer) if isinstance(answer, str) else (request.tool, json.dumps(answer))

        def pieces():
            starts = range(0, len(text), max(16, len(text) // 200))
            began = time.monotonic()
            for number, start in enumerate(starts, 1):
                if gated and gated.after in text[:start]:
                    gated.gate.wait(30)
                server.pace(began, number / len(starts))
                yield text[start : start + starts.step]

        model = server.model or request.body.get("model", "mock-model")
        return Said(request.provider, model, text, pieces(), tool, call_id, cut, *server.tokens, server.cost)

    def stream(self, events):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            self.wfile.write(event.encode())

    def reply(self, status, body, headers=None):
        content = json.dumps(body).encode()
        self.send_response(status)
        for name, value in (
            {"Content-Type": "application/json", "Content-Length": len(content)} | (headers or {})
        ).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)
