"""A mock model provider: an HTTP server on loopback that speaks the OpenAI, Anthropic and Google wire formats."""

import json
import threading
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import streams
from tests.support.streams import ToolCall


@dataclass
class Failure:
    status: int
    message: str = "mock failure"
    headers: dict = field(default_factory=dict)


HANG = object()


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


class MockProvider(ThreadingHTTPServer):
    """`answer` maps a request to a dict (structured output), a str, a ToolCall, a Failure, or HANG."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests = []
        self.answer = lambda request: Failure(500, "the test gave no answer")
        self.tokens = (100, 20)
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
        address = f"http://127.0.0.1:{self.server_port}"
        return {"name": name, "provider": kind, "model": "mock-model", "base_url": address + "/v1" * (kind == "openai")}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = Request(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        self.server.requests.append(request)
        answer = self.server.answer(request)
        if answer is HANG:
            self.server.closing.wait()
        elif isinstance(answer, Failure):
            error = {"type": "error", "error": {"type": "mock", "code": answer.status, "message": answer.message}}
            self.reply(answer.status, json.dumps(error), answer.headers)
        elif "/responses" in self.path:
            self.stream(streams.responses(answer, self.call_id, self.server.tokens))
        elif "/chat/" in self.path and body.get("stream"):
            self.stream(streams.chat(answer, self.call_id, self.server.tokens))
        elif "/messages" in self.path:
            self.anthropic(body, answer)
        else:
            self.reply(200, json.dumps((self.openai if "/chat/" in self.path else self.google)(body, answer)))

    @property
    def call_id(self):
        return f"mockcall{uuid.uuid4().hex[:8]}"

    def stream(self, text):
        self.reply(200, text, {"Content-Type": "text/event-stream"})

    def reply(self, status, text, headers=None):
        self.send_response(status)
        for name, value in (
            {"Content-Type": "application/json", "Content-Length": len(text.encode())} | (headers or {})
        ).items():
            self.send_header(name, str(value))
        self.end_headers()
        try:
            self.wfile.write(text.encode())
        except ConnectionError:  # The caller was stopped or killed.
            self.close_connection = True

    def openai(self, body, answer):
        message = {"role": "assistant", "content": answer if isinstance(answer, str) else json.dumps(answer)}
        if body.get("tools") and not isinstance(answer, str):
            function = {"name": body["tools"][0]["function"]["name"], "arguments": message["content"]}
            message = {"role": "assistant", "tool_calls": [{"id": "call", "type": "function", "function": function}]}
        read, written = self.server.tokens
        return {
            "id": "mock",
            "object": "chat.completion",
            "created": 1,
            "model": body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
        }

    def anthropic(self, body, answer):
        if body.get("tools") and not isinstance(answer, str | ToolCall):
            answer = ToolCall(body["tools"][0]["name"], answer)
        if isinstance(answer, ToolCall):
            block = {"type": "tool_use", "id": self.call_id, "name": answer.name, "input": answer.arguments}
        else:
            block = {"type": "text", "text": answer if isinstance(answer, str) else json.dumps(answer)}
        usage = dict(zip(("input_tokens", "output_tokens"), self.server.tokens, strict=True))
        message = {"id": "mock", "type": "message", "role": "assistant", "model": body["model"], "usage": usage}
        if not body.get("stream"):
            self.reply(200, json.dumps(message | {"content": [block], "stop_reason": "end_turn"}))
            return
        if block["type"] == "text":
            start, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            start, delta = (
                block | {"input": {}},
                {"type": "input_json_delta", "partial_json": json.dumps(block["input"])},
            )
        events = [
            {"type": "message_start", "message": message | {"content": []}},
            {"type": "content_block_start", "index": 0, "content_block": start},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
            {"type": "message_stop"},
        ]
        self.stream(streams.named_events(events))

    def google(self, body, answer):
        part = {"text": answer if isinstance(answer, str) else json.dumps(answer)}
        if body.get("tools") and not isinstance(answer, str):
            part = {"functionCall": {"name": body["tools"][0]["functionDeclarations"][0]["name"], "args": answer}}
        read, written = self.server.tokens
        return {
            "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
            "usageMetadata": {
                "promptTokenCount": read,
                "candidatesTokenCount": written,
                "totalTokenCount": read + written,
            },
            "modelVersion": "mock-model",
        }
