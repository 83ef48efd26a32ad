from decimal import Decimal

import pytest
from pydantic import BaseModel

from apps.llm.calls import call
from apps.llm.models import Endpoint
from apps.llm.usage import ModelFailed
from tests.support.provider import HANG, Failure
from tests.support.server import free_port

every_provider = pytest.mark.parametrize("kind", ["openai", "anthropic", "google"])


class Colour(BaseModel):
    name: str
    warmth: int


RED = {"name": "red", "warmth": 9}


def ask(provider, kind="openai", **fields):
    output = "native" if kind == "openai" else "tool"
    endpoint = Endpoint(**provider.endpoint("mock", kind) | {"output": output, "timeout_seconds": 60} | fields)
    return call(endpoint, Colour, "Name colours.", "A warm one?")


@every_provider
def test_a_call_returns_structured_output_and_usage(provider, kind):
    provider.says(RED)
    reply = ask(provider, kind)
    assert reply.output == Colour(**RED)
    assert (reply.usage.calls, reply.usage.input_tokens, reply.usage.output_tokens) == (1, 100, 20)
    assert "Name colours." in provider.requests[0].text


@pytest.mark.parametrize("output", ["tool", "prompted"])
def test_a_server_without_json_schema_can_use_another_output_mode(provider, output):
    provider.says(RED)
    assert ask(provider, output=output).output.name == "red"
    assert "json_schema" not in provider.requests[0].body.get("response_format", {})


@every_provider
def test_invalid_output_is_told_why_and_asked_once_more(provider, kind):
    provider.says({"name": "red"}, RED)
    assert ask(provider, kind).usage.calls == 2
    assert "at warmth: required" in provider.requests[1].text


def test_the_failure_names_the_field_that_was_wrong(provider):
    provider.says({})
    with pytest.raises(ModelFailed, match=r"invalid output. Name: must be filled in"):
        ask(provider, "openai")


@every_provider
def test_nonsense_twice_fails_and_is_paid_for(provider, kind):
    provider.says("I like turtles")
    with pytest.raises(ModelFailed, match="invalid output") as failure:
        ask(provider, kind)
    assert (len(provider.requests), failure.value.usage.tokens) == (2, 240)


@every_provider
@pytest.mark.parametrize(
    ("status", "cause"), [(401, "key was refused"), (402, "no credit"), (429, "rate limited"), (500, "failed")]
)
def test_an_http_error_names_its_cause_and_is_not_retried(provider, kind, status, cause):
    provider.says(Failure(status, headers={"Retry-After": 7}))
    with pytest.raises(ModelFailed, match=f"HTTP {status} .*{cause}") as failure:
        ask(provider, kind)
    assert (len(provider.requests), failure.value.status, failure.value.retry_after) == (1, status, 7)


@every_provider
def test_a_hanging_model_times_out(provider, kind):
    provider.says(HANG)
    with pytest.raises(ModelFailed, match=r"no answer within 0\.3 s"):
        ask(provider, kind, timeout_seconds=0.3)


def test_an_endpoint_that_is_not_there_is_named(provider):
    with pytest.raises(ModelFailed, match="could not be reached"):
        ask(provider, base_url=f"http://127.0.0.1:{free_port()}/v1")


def test_a_known_model_is_priced_and_an_unknown_one_is_not_free(provider):
    provider.says(RED)
    provider.tokens = (100_000, 10_000)
    # 0.15 and 0.60 USD a million tokens.
    assert ask(provider, model="gpt-4o-mini").usage.cost_usd == Decimal("0.021")
    assert ask(provider).usage.cost_usd is None


@every_provider
def test_the_key_comes_from_the_named_variable_and_never_shows_in_an_error(provider, kind, monkeypatch):
    with pytest.raises(ModelFailed, match="MOCK_KEY is not set"):
        ask(provider, kind, key_env="MOCK_KEY")
    assert not provider.requests
    monkeypatch.setenv("MOCK_KEY", "dummy-secret")
    provider.says(Failure(401, "Bad key dummy-secret"))
    with pytest.raises(ModelFailed) as failure:
        ask(provider, kind, key_env="MOCK_KEY")
    assert "dummy-secret" in str(provider.requests[0].headers)
    assert "dummy-secret" not in str(failure.value)


@every_provider
def test_a_providers_usual_key_never_goes_to_another_address(provider, kind, monkeypatch):
    for variable in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "GOOGLE_API_KEY"):
        monkeypatch.setenv(variable, "dummy-secret")
    provider.says(RED)
    ask(provider, kind)
    assert "dummy-secret" not in str(provider.requests[0].headers)


@pytest.mark.parametrize("status", [400, 422, 500])
def test_a_server_that_refuses_json_schema_is_told_the_schema_in_the_prompt(provider, status):
    def answer(request):
        refused = "json_schema" in request.body.get("response_format", {})
        return Failure(status, "response_format.type 'json_schema' is not supported") if refused else RED

    provider.answer = answer
    assert ask(provider).output.name == "red" and "warmth" in provider.requests[-1].text


def test_a_request_that_is_refused_without_a_reason_names_the_remedy(provider):
    provider.answer = lambda request: Failure(400)
    with pytest.raises(ModelFailed, match="structured output to “prompted”"):
        ask(provider)
