"""Words and a remedy for each way in which a call fails. Each finishes the sentence "Model NAME ..."."""

import json
import logging
import re
from dataclasses import dataclass

from pydantic_ai import ModelResponse
from pydantic_ai import exceptions as errors

from apps.llm import windows
from apps.llm.models import Endpoint
from apps.llm.usage import PROVIDER_SAID, Outlook

logger = logging.getLogger(__name__)

# How Ollama, llama.cpp and vLLM say it. pydantic-ai knows the hosted providers' words.
TOO_LONG = re.compile(r"exceeds? (the )?(available |model's )?(maximum )?context|maximum model length", re.IGNORECASE)
WINDOW_REMEDY = "Set the model's context window so that material is cut to fit, or use a model with a larger one."
PROMPTED_REMEDY = "If it takes no JSON schema, set the model's structured output to “prompted”."
# By pydantic-ai's class of error: what it means, and the remedy. The first class that fits decides.
MEANINGS: dict[Outlook, dict[type[Exception], tuple[str, str]]] = {
    Outlook.FINAL_FOR_MODEL: {
        errors.ModelQuotaExceededError: ("the account has no credit or quota left", "Add some with the provider."),
        errors.ModelAuthenticationError: ("the key was refused", "{key_remedy}"),
        errors.ModelNotFoundError: ("no such model or address", "Check the model's id and base URL."),
        errors.ModelFeatureUnsupportedError: ("it lacks this output mode", PROMPTED_REMEDY),
    },
    Outlook.FINAL_FOR_PROMPT: {
        errors.ModelContextWindowExceededError: ("the prompt is too long for its context window", WINDOW_REMEDY),
        errors.ModelSchemaTooComplexError: ("the schema is too much for it", PROMPTED_REMEDY),
        errors.ModelRequestRejectedError: ("the request was rejected", f"{PROMPTED_REMEDY} Check its temperature."),
    },
    Outlook.PASSING: {
        errors.ModelRateLimitError: ("rate limited", ""),
        errors.ModelUnavailableError: ("the provider is overloaded or unavailable", ""),
        errors.ModelServerError: ("the provider failed", ""),
        errors.ModelTimeoutError: ("the provider timed out", ""),
        errors.ModelEmptyResponseError: ("the reply was empty", ""),
    },
    Outlook.UNCERTAIN: {
        errors.ModelInvalidResponseError: ("the reply is not in the provider's format", "Check its base URL."),
        Exception: ("an unexpected error", ""),
    },
}


@dataclass(frozen=True)
class Diagnosis:
    words: str
    outlook: Outlook


def of_error(error: Exception, endpoint: Endpoint) -> Diagnosis:
    if isinstance(error, InterruptedError):
        return Diagnosis("was called off.", Outlook.UNWANTED)
    if isinstance(error, TimeoutError):
        words = f"gave no answer within {endpoint.timeout_seconds:g} s. If it is just slow, give it longer."
        return Diagnosis(words, Outlook.UNCERTAIN)
    status = getattr(error, "status_code", None)
    if isinstance(error, errors.ModelConnectionError) and not status:
        words = "broke off its reply" if error.phase == "read" else "could not be reached"
        return Diagnosis(f"{words} at {endpoint.address}. Check that it is running there.", Outlook.PASSING)
    said, kind = provider_words(error), type(error)
    if isinstance(error, errors.ModelRequestRejectedError) and (status == 413 or TOO_LONG.search(said or str(error))):
        kind = errors.ModelContextWindowExceededError
    elif status == 402 and "in_flight" in str(getattr(error, "body", "")):  # OpenRouter's limit on calls under way.
        kind = errors.ModelRateLimitError
    outlook, (meaning, remedy) = next(
        (outlook, row) for outlook, rows in MEANINGS.items() for base, row in rows.items() if issubclass(kind, base)
    )
    if not said:
        logger.warning("A call of the model %s raised %s", endpoint.name, kind.__name__)
    if status == 403 and isinstance(error, errors.ModelAuthenticationError):
        meaning = "the key may not use this model"
    key_remedy = (
        f"Check {endpoint.key_variable} in the server's environment, and restart the server."
        if endpoint.key_variable
        else "None was sent: name the variable that holds it in the model's settings."
    )
    words = f"answered HTTP {status} ({meaning})." if status else f"failed ({meaning})."
    return Diagnosis(
        f"{words} {remedy.format(key_remedy=key_remedy)}".strip() + (said and PROVIDER_SAID + said), outlook
    )


def of_response(response: ModelResponse, endpoint: Endpoint, sent: str) -> Diagnosis | None:
    """Why a reply must not be used, even if it reads well."""
    if windows.was_truncated(sent, response.usage.input_tokens):
        return Diagnosis(
            f"read only {response.usage.input_tokens:,} tokens of a prompt of about {len(sent) // 4:,}, so its server "
            "dropped the rest. Raise the server's context window (for Ollama, OLLAMA_CONTEXT_LENGTH), and set the "
            "model's own to match.",
            Outlook.FINAL_FOR_PROMPT,
        )
    if response.finish_reason == "length":
        words = f"was cut off at its output limit, after {response.usage.output_tokens:,} tokens."
        return Diagnosis(f"{words} Ask for less at once, or use a model that can write more.", Outlook.FINAL_FOR_PROMPT)
    if response.finish_reason == "content_filter":
        words = "refused to answer, or its provider's content filter did. Reword the request, or use another model."
        return Diagnosis(words, Outlook.FINAL_FOR_PROMPT)
    return None


def refuses_schema(error: Exception) -> bool:
    """Servers share no code for this. Most name the parameter, with one status or another."""
    words = str(getattr(error, "body", None) or error).lower()
    named = any(name in words for name in ("json_schema", "response_format"))
    return named and getattr(error, "status_code", None) in (400, 404, 422, 500, 501)


def provider_words(error: Exception) -> str:
    """What the provider itself said. Without a body, the error's text is some library's, and is for the log."""
    body = getattr(error, "body", None) or ""
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        body = inner
    return body if isinstance(body, str) else json.dumps(body, ensure_ascii=False, default=str)
