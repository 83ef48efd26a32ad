"""A successful reply as each provider's API reference shapes it, whole and streamed."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from tests.support.streams import named_events

# Where a provider puts a reasoning model's thinking, which is never part of the answer.
THINKING_FIELDS = {
    "deepseek": "reasoning_content",
    "openrouter": "reasoning",
    "ollama": "reasoning",
    "vllm": "reasoning",
}
THINKING = 'Perhaps {"not": "the answer"}.'
SAFE = {name: {"filtered": False, "severity": "safe"} for name in ("hate", "self_harm", "sexual", "violence")}
PROMPT_FILTERS = {"prompt_filter_results": [{"prompt_index": 0, "content_filter_results": SAFE}]}


@dataclass
class Said:
    provider: str
    model: str
    text: str
    pieces: Iterator[str]
    # Set if the text is the arguments of a call to this tool.
    tool: str | None
    call_id: str
    cut: bool
    read: int
    written: int
    cost: float | None


def data(value):
    return f"data: {json.dumps(value)}\n\n"


def _envelope(said, kind):
    own = {
        "openai": {"service_tier": "default", "system_fingerprint": "fp_mock"},
        "openrouter": {"provider": "Mock"},
        "ollama": {"system_fingerprint": "fp_ollama"},
    }
    return {"id": "chatcmpl-mock", "object": kind, "created": 1, "model": said.model} | own.get(said.provider, {})


def _usage(said):
    usage = {"prompt_tokens": said.read, "completion_tokens": said.written, "total_tokens": said.read + said.written}
    if said.provider == "deepseek":
        usage |= {"prompt_cache_hit_tokens": 0, "prompt_cache_miss_tokens": said.read}
    elif said.provider == "vllm":
        usage |= {"prompt_tokens_details": None}
    elif said.provider != "ollama":
        usage |= {"prompt_tokens_details": {"cached_tokens": 0}, "completion_tokens_details": {"reasoning_tokens": 0}}
    return usage if said.cost is None else usage | {"cost": said.cost, "is_byok": False}


def _choice(said, *, ended, **fields):
    reason = None if not ended else "length" if said.cut else "tool_calls" if said.tool else "stop"
    own = {
        "openrouter": {"native_finish_reason": reason},
        "azure": {"content_filter_results": SAFE},
        "vllm": {"stop_reason": None},
    }
    return {"index": 0, "finish_reason": reason, **fields} | own.get(said.provider, {})


def _opening(said, text):
    message = {"role": "assistant", "content": None if said.tool else text}
    if said.tool:
        function = {"name": said.tool, "arguments": text}
        message["tool_calls"] = [{"index": 0, "id": said.call_id, "type": "function", "function": function}]
    return message


def _thinking(said):
    return {THINKING_FIELDS[said.provider]: THINKING} if said.provider in THINKING_FIELDS else {}


def chat(said):
    choice = _choice(said, ended=True, message=_opening(said, said.text) | _thinking(said))
    filters = PROMPT_FILTERS if said.provider == "azure" else {}
    return _envelope(said, "chat.completion") | {"choices": [choice], "usage": _usage(said)} | filters


def chat_stream(said):
    envelope = _envelope(said, "chat.completion.chunk")

    def chunk(delta, ended=False, **fields):
        return data(envelope | {"choices": [_choice(said, ended=ended, delta=delta)]} | fields)

    if said.provider == "azure":
        yield data({"id": "", "object": "", "created": 0, "model": "", "choices": []} | PROMPT_FILTERS)
    yield {"openrouter": ": OPENROUTER PROCESSING\n\n", "deepseek": ": keep-alive\n\n"}.get(said.provider, "")
    if thinking := _thinking(said):
        yield chunk({"role": "assistant"} | thinking)
    yield chunk(_opening(said, ""))
    for piece in said.pieces:
        yield chunk(
            {"tool_calls": [{"index": 0, "function": {"arguments": piece}}]} if said.tool else {"content": piece}
        )
    if said.provider == "deepseek":
        yield chunk({"content": ""}, ended=True, usage=_usage(said))
    else:
        yield chunk({}, ended=True)
        yield data(envelope | {"choices": [], "usage": _usage(said)})
    yield "data: [DONE]\n\n"


def failed_stream(error):
    choice = {"index": 0, "delta": {"content": ""}, "finish_reason": "error"}
    envelope = {"id": "gen-mock", "object": "chat.completion.chunk", "created": 1, "model": "mock", "provider": "Mock"}
    yield data(envelope | error | {"choices": [choice]})


def anthropic(said):
    block = {"type": "text", "text": said.text}
    if said.tool:
        block = {"type": "tool_use", "id": said.call_id, "name": said.tool, "input": json.loads(said.text)}
    return {
        "id": "msg_mock",
        "type": "message",
        "role": "assistant",
        "model": said.model,
        "content": [block],
        "stop_reason": "max_tokens" if said.cut else "tool_use" if said.tool else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": said.read, "output_tokens": said.written},
    }


def anthropic_stream(said):
    message = anthropic(said)
    empty = message["content"][0] | ({"input": {}} if said.tool else {"text": ""})
    begun = message | {"content": [], "stop_reason": None, "usage": {"input_tokens": said.read, "output_tokens": 1}}
    yield named_events(
        [
            {"type": "message_start", "message": begun},
            {"type": "content_block_start", "index": 0, "content_block": empty},
            {"type": "ping"},
        ]
    )
    for piece in said.pieces:
        delta = (
            {"type": "input_json_delta", "partial_json": piece} if said.tool else {"type": "text_delta", "text": piece}
        )
        yield named_events([{"type": "content_block_delta", "index": 0, "delta": delta}])
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield named_events(
        [
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": ending, "usage": {"output_tokens": said.written}},
            {"type": "message_stop"},
        ]
    )


def google(said, text=None, ended=True):
    part = {"text": said.text if text is None else text}
    if said.tool:
        part = {"functionCall": {"name": said.tool, "args": json.loads(said.text)}}
    ending = {"finishReason": "MAX_TOKENS" if said.cut else "STOP"} if ended else {}
    written = said.written if ended else 0
    return {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "index": 0} | ending],
        "usageMetadata": {
            "promptTokenCount": said.read,
            "candidatesTokenCount": written,
            "totalTokenCount": said.read + written,
        },
        "modelVersion": said.model,
        "responseId": "mock",
    }


def google_stream(said):
    """Gemini streams text in pieces, and a function call whole."""
    for piece in () if said.tool else said.pieces:
        yield data(google(said, piece, ended=False))
    yield data(google(said, ""))


CHAT = (chat, chat_stream)
FORMATS = {"anthropic": (anthropic, anthropic_stream), "google": (google, google_stream)}
