"""Every provider, against a mock that answers in that provider's own format."""

import json
import threading
from decimal import Decimal

import pytest
from pydantic import BaseModel

from apps.llm import structure, windows
from apps.llm.calls import call
from apps.llm.models import VENDORS, Endpoint
from apps.llm.usage import ModelFailed, Outlook
from apps.runs.steps.outputs import Plan, Review
from tests.support.provider import HANG, CutOff, Failure, Fault, Gated, LateFailure, MockProvider
from tests.support.provider_errors import FAULTS

every_provider = pytest.mark.parametrize("kind", VENDORS)
both_ways = pytest.mark.parametrize("watch", [None, lambda text: None], ids=["whole", "streamed"])


class Note(BaseModel):
    text: str


NOTE = {"text": "The first half of it, and then the second half of it, which is longer."}
CODE = "".join(f"+    total_{n} = price_of(item, quantity) + shipping\n" for n in range(2000))


def endpoint(provider, kind="openai", **fields):
    usual = {"output": VENDORS[kind].output, "timeout_seconds": 60}
    model = {"model": "vendor/mock-model"} if kind == "openrouter" else {}
    return Endpoint(**provider.endpoint("mock", kind) | usual | model | fields)


def ask(model, prompt="Write a note.", output_type=Note, **options):
    return call(model, output_type, "Be brief.", prompt, **options)


def failure_of(*arguments, **options):
    with pytest.raises(ModelFailed) as caught:
        ask(*arguments, **options)
    return caught.value


@every_provider
@both_ways
def test_the_first_call_succeeds_and_sends_no_temperature(provider, kind, watch):
    provider.says(NOTE)
    reply = ask(endpoint(provider, kind), watch=watch)
    assert (reply.output, reply.usage.input_tokens, reply.usage.output_tokens) == (Note(**NOTE), 100, 20)
    (request,) = provider.requests
    assert request.provider == kind and "temperature" not in json.dumps(request.body)
    assert request.streamed or not watch


def test_a_temperature_is_sent_once_it_is_set(provider):
    provider.says(NOTE)
    ask(endpoint(provider, temperature=0))
    assert provider.requests[0].body["temperature"] == 0


@every_provider
def test_words_arrive_while_they_are_written(provider, kind):
    gate, heard = threading.Event(), []

    def watch(text):
        heard.append(structure.words_so_far(text, ["text"]))
        if "first half" in heard[-1]:
            gate.set()

    provider.says(Gated(NOTE, "first half", gate))
    ask(endpoint(provider, kind), watch=watch)
    assert any("first half" in words and "longer" not in words for words in heard)


def test_a_model_that_may_not_be_streamed_is_asked_whole_from_then_on(provider):
    refusal = Failure(400, "Your organization must be verified to stream this model.")
    provider.answer = lambda request: refusal if request.streamed else NOTE
    for _ in range(2):
        assert ask(endpoint(provider), watch=print).usage.calls == 1
    assert [request.streamed for request in provider.requests] == [True, False, False]


def test_an_answer_that_a_gateway_loses_in_a_stream_is_asked_for_whole(provider):
    provider.answer = lambda request: "" if request.streamed else NOTE
    reply = ask(endpoint(provider), watch=print)
    assert (reply.output, reply.usage.tokens) == (Note(**NOTE), 240)


EXPECTED = {
    "bad_key": ("the key was refused", Outlook.FINAL_FOR_MODEL),
    "no_credit": ("no credit or quota", Outlook.FINAL_FOR_MODEL),
    "too_long": ("context window", Outlook.FINAL_FOR_PROMPT),
    "busy": ("HTTP", Outlook.PASSING),
}


@both_ways
@pytest.mark.parametrize(("kind", "fault"), [(kind, fault) for kind in FAULTS for fault in FAULTS[kind]])
def test_each_fault_has_its_own_words_and_outlook(provider, kind, fault, watch):
    provider.says(Fault(fault))
    failure, (words, outlook) = failure_of(endpoint(provider, kind), watch=watch), EXPECTED[fault]
    assert words in failure.brief
    assert (failure.outlook, failure.usage.cost_usd, len(provider.requests)) == (outlook, 0, 1)


@every_provider
@both_ways
def test_output_cut_at_the_limit_is_final_and_paid_for(provider, kind, watch):
    provider.says(CutOff('{"text": "The fir'))
    failure = failure_of(endpoint(provider, kind), watch=watch)
    assert "output limit" in failure.brief
    assert (failure.outlook, failure.usage.tokens, len(provider.requests)) == (Outlook.FINAL_FOR_PROMPT, 120, 1)


@both_ways
@pytest.mark.parametrize("kind", ["openrouter", "openai"])
@pytest.mark.parametrize(("status", "outlook"), [(402, Outlook.FINAL_FOR_MODEL), (502, Outlook.PASSING)])
def test_an_error_inside_a_200_is_read_as_that_error(provider, kind, watch, status, outlook):
    provider.says(LateFailure(status))
    failure = failure_of(endpoint(provider, kind), watch=watch)
    assert (failure.status, failure.outlook, len(provider.requests)) == (status, outlook, 1)


@pytest.mark.parametrize("read", [4096, 2050])
def test_a_prompt_that_the_server_cut_silently_fails(provider, read):
    provider.says({"findings": []})
    provider.tokens = (read, 5)
    failure = failure_of(endpoint(provider, "ollama"), CODE, Review)
    assert "OLLAMA_CONTEXT_LENGTH" in failure.brief and failure.outlook == Outlook.FINAL_FOR_PROMPT


@pytest.mark.parametrize("text", [CODE, "plain words of prose " * 3000, " " * 90_000 + "-" * 90_000, "数据库" * 9000])
def test_a_prompt_that_was_read_whole_is_not_taken_for_a_cut_one(text):
    sparsest = max(300, len(text.split()), len(text.strip(" -")) // 5 * (not text.isascii()), text.count("\n") * 12)
    assert not windows.was_truncated(text, sparsest)


def test_gemini_gets_no_bound_on_any_list_and_the_answer_is_still_held_to_it(provider):
    provider.says({"subtasks": [{"role": "coder", "task": "Do it."}] * 9, "rationale": "Many."})
    assert "at most 8" in str(failure_of(endpoint(provider, "google"), output_type=Plan))
    assert "maxItems" not in json.dumps(provider.requests[0].body) and "At most 8 items" in provider.requests[0].text


@both_ways
@pytest.mark.parametrize("kind", ["openrouter", "openai"])
def test_the_cost_that_a_reply_reports_is_the_cost(provider, kind, watch):
    provider.says(NOTE)
    provider.cost = 0.0123
    assert ask(endpoint(provider, kind), watch=watch).usage.cost_usd == Decimal("0.0123")


def test_the_owners_prices_come_before_the_published_ones(provider):
    provider.says(NOTE)
    provider.tokens = (100_000, 10_000)
    model = endpoint(provider, model="gpt-4o", input_usd_per_million=1, output_usd_per_million=3.5)
    assert ask(model).usage.cost_usd == Decimal("0.135")


def test_a_deployment_is_priced_as_the_model_that_its_reply_names(provider):
    provider.says(NOTE)
    provider.tokens, provider.model = (100_000, 10_000), "gpt-4o-mini-2024-07-18"
    assert ask(endpoint(provider, "azure", model="our-deployment")).usage.cost_usd == Decimal("0.021")
    assert provider.requests[0].path == "/azure/openai/v1/chat/completions"


def test_a_call_that_was_cut_off_has_an_unknown_cost(provider):
    provider.says(HANG)
    assert failure_of(endpoint(provider, model="gpt-4o", timeout_seconds=0.3)).usage.cost_usd is None


def test_an_invalid_reply_is_not_sent_back_once_the_call_is_unwanted(provider):
    provider.says("I like turtles")
    failure = failure_of(endpoint(provider), still_wanted=lambda: False)
    assert (failure.outlook, failure.usage.tokens, len(provider.requests)) == (Outlook.UNWANTED, 120, 1)


@both_ways
@pytest.mark.parametrize(
    "wrap",
    [
        "Here it is: {} Hope it helps",
        "</think>\n{}",
        '<think>{{"text": "x"}} {{"oh</think>```json\n{}\n```',
        "{0} or {0}",
    ],
)
def test_an_answer_is_read_whatever_stands_around_it(provider, wrap, watch):
    note = {"text": "A <think> tag, a </think> tag and a } in it."}
    provider.says(wrap.format(json.dumps(note)))
    assert ask(endpoint(provider), watch=watch).output == Note(**note)
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    "text",
    [
        'A clean one is {"findings": []}, but: {"findings": [{"claim": "It leaks."}]}',
        '{"findings": [{"claim": "It leaks.",}]} or {"findings": []}',
        '<think>Perhaps {"findings": []}',
        '{"findings":' * 5000,
    ],
    ids=["two", "broken", "thinking", "deep"],
)
def test_a_doubtful_answer_is_never_read_as_a_clean_review(text):
    with pytest.raises(structure.Unreadable):
        structure.read(text, Review, None)


@pytest.mark.parametrize("scheme", ["http", "socks5"])
@pytest.mark.parametrize("kind", ["openai", "anthropic", "google"])
def test_a_model_on_this_machine_is_never_called_through_a_proxy(provider, monkeypatch, kind, scheme):
    provider.says(NOTE)
    with MockProvider() as proxy:
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, f"{scheme}://127.0.0.1:{proxy.server_port}")
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        ask(endpoint(provider, kind))
    assert (len(provider.requests), proxy.requests) == (1, [])


@pytest.mark.parametrize(
    ("kind", "typed", "address"),
    [
        ("azure", "https://x.openai.azure.com", "https://x.openai.azure.com/openai/v1"),
        (
            "azure",
            "https://x.openai.azure.com/openai/deployments/d/chat/completions",
            "https://x.openai.azure.com/openai/v1",
        ),
        ("ollama", "http://localhost:11434", "http://localhost:11434/v1"),
        ("anthropic", "https://api.anthropic.com/v1", "https://api.anthropic.com"),
        ("openai", "http://localhost:8080/v1/chat/completions", "http://localhost:8080/v1"),
    ],
)
def test_an_address_is_read_as_people_paste_it(kind, typed, address):
    assert Endpoint(provider=kind, base_url=typed).address == address


def test_a_window_is_the_owners_figure_or_the_published_one():
    assert windows.size(Endpoint(provider="openai", model="gpt-4o")) == 128_000
    assert windows.size(Endpoint(provider="openai", model="gpt-4o", base_url="http://localhost:1/v1")) is None
    assert windows.room(Endpoint(provider="ollama", model="qwen3", context_tokens=4096)) == 3072 * 3
