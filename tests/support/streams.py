"""The streamed replies that coding agents ask a provider for."""

import json
from dataclasses import dataclass


@dataclass
class ToolCall:
    name: str
    arguments: dict
    # Codex groups the tools of an MCP server.
    namespace: str | None = None


def named_events(events):
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def chat(answer, call_id, tokens):
    if isinstance(answer, ToolCall):
        function = {"name": answer.name, "arguments": json.dumps(answer.arguments)}
        delta = {"tool_calls": [{"index": 0, "id": call_id, "type": "function", "function": function}]}
    else:
        delta = {"content": answer}
    usage = {"prompt_tokens": tokens[0], "completion_tokens": tokens[1], "total_tokens": sum(tokens)}
    chunks = [
        {"choices": [{"index": 0, "delta": {"role": "assistant"} | delta}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop" if "content" in delta else "tool_calls"}]},
        {"choices": [], "usage": usage},
    ]
    return "".join(f"data: {json.dumps({'id': 'mock'} | chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"


def responses(answer, call_id, tokens):
    if isinstance(answer, ToolCall):
        item = {"type": "function_call", "call_id": call_id, "name": answer.name, "namespace": answer.namespace}
        item, deltas = item | {"arguments": json.dumps(answer.arguments)}, []
    else:
        item = {"type": "message", "id": call_id.replace("call", "text"), "role": "assistant", "content": []}
        deltas = [
            {"type": "response.output_item.added", "item": item},
            {"type": "response.output_text.delta", "item_id": item["id"], "delta": answer},
        ]
        item = item | {"content": [{"type": "output_text", "text": answer}]}
    usage = {"input_tokens": tokens[0], "output_tokens": tokens[1], "total_tokens": sum(tokens)}
    return named_events(
        [
            {"type": "response.created", "response": {"id": "mock"}},
            *deltas,
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": "mock", "usage": usage}},
        ]
    )
