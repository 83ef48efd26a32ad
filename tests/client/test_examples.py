"""The examples run as they are, against a scripted model on loopback."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.streams import ToolCall

EXAMPLES = Path(__file__).parents[2] / "examples"
CLEAN = {"findings": []}


@pytest.mark.parametrize(
    ("example", "model", "answers"),
    [
        ("pydantic_ai_agent.py", "openai-chat:mock-model", [ToolCall("final_result", CLEAN)]),
        ("openai_agents_agent.py", "mock-model", ["Looks fine to me.", '{"findings": []}']),
    ],
)
def test_an_example_recalls_remembers_and_completes_a_step(server, hive, provider, example, model, answers):
    token = hive.agent("a").token
    hive.write("Staging is on port 6432.")
    run = hive.post("/runs", flow="review", objective="Is the plan sound?", dimensions=["logic"])
    provider.says(ToolCall("recall", {"query": "staging"}), ToolCall("remember", {"fact": "It is sound."}), *answers)
    env = {
        "HIVECENTER_URL": server.url,
        "HIVECENTER_TOKEN": token,
        "OPENAI_BASE_URL": f"http://127.0.0.1:{provider.server_port}/v1",
        "OPENAI_API_KEY": "dummy",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
    }
    # The SDK's default is the Responses API, which the mock serves only as a stream.
    setup = "import agents; agents.set_default_openai_api('chat_completions');" * ("openai_agents" in example)
    program = f"{setup} import runpy; runpy.run_path({str(EXAMPLES / example)!r})".strip()
    subprocess.run([sys.executable, "-P", "-c", program, model, "1"], env=env, check=True, timeout=240)
    run = hive.get(f"/runs/{run['id']}")
    assert (run["verdict"]["outcome"], run["steps"][0]["attempt"]) == ("pass", 1)
    assert run["usage"]["tokens"] == 120 * len(provider.requests)
    assert "M-1: Staging is on port 6432." in provider.requests[1].text
    assert hive.contents(author="a") == ["It is sound."]
