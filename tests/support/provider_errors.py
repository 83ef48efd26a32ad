"""Errors as each provider shapes them. The codes and key phrases are the providers', since clients go by those."""

ANTHROPIC_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}
GOOGLE_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
}
MAXIMUM = "This model's maximum context length is 8192 tokens."


def plain(provider, status, message, **fields):
    if provider == "anthropic":
        return {"type": "error", "error": {"type": ANTHROPIC_TYPES.get(status, "api_error"), "message": message}}
    kind = "invalid_request_error" if status < 500 else "server_error"
    own = {
        "google": {"code": status, "status": GOOGLE_STATUSES.get(status, "UNKNOWN")},
        "openrouter": {"code": status},
        "azure": {"code": str(status)},
        "vllm": {"type": "BadRequestError", "param": None, "code": status},
    }
    return {"error": {"message": message} | own.get(provider, {"type": kind, "param": None, "code": None}) | fields}


def _google(kind, **fields):
    return {"details": [{"@type": f"type.googleapis.com/google.rpc.{kind}", **fields}]}


_WORDS = {
    "openai": {
        "bad_key": (401, "Incorrect API key provided.", {"code": "invalid_api_key"}),
        "no_credit": (429, "You exceeded your current quota.", dict.fromkeys(("type", "code"), "insufficient_quota")),
        "too_long": (400, MAXIMUM, {"code": "context_length_exceeded", "param": "messages"}),
        "busy": (503, "The engine is currently overloaded.", {}),
    },
    "anthropic": {
        "bad_key": (401, "invalid x-api-key", {}),
        "no_credit": (400, "Your credit balance is too low to access the Anthropic API.", {}),
        "too_long": (400, "prompt is too long: 210000 tokens > 200000 maximum", {}),
        "busy": (529, "Overloaded", {}),
    },
    "google": {
        "bad_key": (400, "API key not valid.", _google("ErrorInfo", reason="API_KEY_INVALID")),
        "no_credit": (
            429,
            "You exceeded your current quota.",
            _google("QuotaFailure", violations=[{"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}]),
        ),
        "too_long": (400, "The input token count (9000) exceeds the maximum number of tokens allowed (8192).", {}),
        "busy": (503, "The model is overloaded.", {}),
    },
    "openrouter": {
        "bad_key": (401, "User not found.", {}),
        "no_credit": (402, "Insufficient credits.", {}),
        "too_long": (400, "This endpoint's maximum context length is 8192 tokens.", {}),
        "busy": (502, "Provider returned error", {}),
    },
    "azure": {
        "bad_key": (401, "Access denied due to invalid subscription key or wrong API endpoint.", {}),
        "too_long": (400, MAXIMUM, {"code": "context_length_exceeded", "type": "invalid_request_error"}),
        "busy": (429, "Requests have exceeded the token rate limit of your pricing tier.", {}),
    },
    "deepseek": {
        "bad_key": (401, "Authentication Fails", {"type": "authentication_error"}),
        "no_credit": (402, "Insufficient Balance", {"type": "unknown_error"}),
        "too_long": (400, MAXIMUM, {}),
        "busy": (503, "Server overloaded", {}),
    },
    "ollama": {
        "too_long": (400, "request (7900 tokens) exceeds the available context size (4096 tokens)", {}),
        "busy": (503, "server busy, please try again", {"type": "api_error"}),
    },
    "vllm": {"too_long": (400, MAXIMUM, {})},
}
# By provider and fault: the status and the body.
FAULTS = {
    provider: {
        name: (status, plain(provider, status, words, **fields)) for name, (status, words, fields) in rows.items()
    }
    for provider, rows in _WORDS.items()
}
FAULTS["vllm"]["bad_key"] = (401, {"error": "Unauthorized"})
