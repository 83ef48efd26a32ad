"""The manual's examples, typed as they stand."""

import json
import re
import subprocess
import sys
from pathlib import Path

from hivecenter.worker.checks import config
from tests.manual.pages import CHECKOUT, PAGES, examples
from tests.support.api import Caller
from tests.support.backlog import crew
from tests.support.runs import ballot, mock_model, new_file, play, start
from tests.work.rig import Checkout

TYPED_HERE = "hives models memory recall secrets work merging runs councils api archives connect ruflo running"
# Each of these files reads the page's example, and types it.
TYPED_ELSEWHERE = {
    "README": "tests/support/tutorial.py",
    "tutorial": "tests/support/tutorial.py",
    "checks": "tests/system/test_run_commands.py",
}
# These have placeholders or take minutes, so each file runs such commands with values of its own.
NOT_TYPED = {
    "production": "tests/system/test_production.py",
    "evaluation": "tests/browser/test_evaluations.py",
    "CONTRIBUTING": ".ci/run",
}


def shell(server, page, folder=None, edit=str, **variables):
    env = server.env | {"PATH": f"{Path(sys.executable).parent}:{server.env['PATH']}"} | variables
    script = edit("".join(examples(f"docs/{page}.md", "sh")))
    ran = subprocess.run(["sh", "-ec", script], env=env, cwd=folder or server.folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def test_no_page_has_an_example_that_nothing_runs():
    elsewhere = TYPED_ELSEWHERE | NOT_TYPED
    assert {page.stem for page in PAGES if examples(page, "sh")} == {*TYPED_HERE.split(), *elsewhere}
    assert all((CHECKOUT / path).exists() for path in elsewhere.values())
    tutorial = "".join(examples("docs/tutorial.md", "sh")).splitlines()
    assert set("".join(examples("README.md", "sh")).splitlines()) <= set(tutorial)


def test_a_hive_is_made_written_to_and_erased_from(server):
    token = shell(server, "hives").split()[-1]
    coder = Caller(server.owner.transport, token, "billing")
    assert shell(server, "memory", HIVECENTER_HIVE="billing").count("Staging is on port 6432.") >= 3
    shell(server, "secrets", HIVECENTER_HIVE="billing")
    assert coder.contents() == []
    shell(server, "api", HIVECENTER_URL=server.url)
    assert coder.contents() == ["Staging is on port 6432."]
    shell(server, "archives")
    assert Caller(server.owner.transport, server.owner.token, "billing-2").contents() == ["Staging is on port 6432."]


def test_the_clients_example_remembers_and_then_works(server):
    hive = server.owner.new_hive()
    [code] = examples("docs/api.md", "python")
    run = hive.post(
        "/runs", flow="queen", objective="Say hello", small=True, agents=[each.name for each in hive.workers(2)]
    )
    script = "my_agent = str.upper\n" + code.replace("prompt)})", "prompt)}, max_steps=1)")
    env = {"HIVECENTER_URL": server.url, "HIVECENTER_TOKEN": hive.post("/agents/w1/token")["token"]}
    assert subprocess.check_output([sys.executable, "-c", script], env=env, timeout=60) == b"Staging is on port 6432.\n"
    assert "SAY HELLO" in hive.get(f"/steps/{run['steps'][0]['id']}")["output"]["result"]


def test_a_model_is_added_and_takes_a_run_and_a_council_to_their_verdicts(server, provider):
    hive, mock = server.owner.new_hive(strategy="quorum"), f"vllm --base-url http://127.0.0.1:{provider.server_port}/v1"
    provider.answer = lambda request: {"findings": []}
    shell(server, "models", edit=lambda script: script.replace("anthropic", mock))
    provider.answer = mock_model({"ballot": lambda call: ballot("Redis" if "Which queue?" in call.text else "approve")})
    printed = "".join(shell(server, page, HIVECENTER_HIVE=hive.slug) for page in ("runs", "councils"))
    assert re.findall(r"^[A-Z]+$", printed, re.M) == ["PASS", "DECIDED", "DECIDED"]


def test_work_is_queued_notes_are_learned_and_an_agent_is_connected(server, tmp_path):
    hive = server.owner.new_hive()
    notes = {"CLAUDE.md": "# Testing\n\nRun pytest.\n", "docs/adr/1.md": "# Use PostgreSQL\n\nIt has transactions.\n"}
    Checkout(tmp_path / "shop", notes)
    for page in ("work", "recall", "connect", "ruflo"):
        shell(server, page, tmp_path / "shop", HIVECENTER_HIVE=hive.slug)
    assert [item["after"] for item in hive.get("/backlog")["items"]] == [["T-1"], []]
    assert hive.get("/schedules")["items"][0]["time_zone"] == "Europe/Berlin"
    assert len(hive.contents(tag="notes")) == 2
    assert set(json.loads((tmp_path / "shop/.mcp.json").read_text())["mcpServers"]) == {"ruflo"}


def test_a_change_is_read_merged_and_reverted(server, tmp_path):
    hive = server.owner.new_hive()
    team = crew(hive, "shop", count=2, abilities=())
    shop = Checkout(tmp_path / "shop", {"hivecenter.toml": '[checks]\ntests = "true"\n'})
    start(hive, objective="Add the tax", small=True, repository="shop", dimensions=["style"])
    hive.post("/runs/R-1/checkout", base="main", base_commit=shop.git("rev-parse", "HEAD").strip())
    play(team, {"work": {"result": "Done.", "diff": new_file("tax", "20")}})
    assert "\n+20\n" in shell(server, "merging", shop.path, HIVECENTER_HIVE=hive.slug)
    assert shop.git("log", "--format=%s").splitlines() == ['Revert "Add the tax"', "Add the tax", "Change"]


def test_a_server_is_started_stopped_and_backed_up(own_server):
    """`start` types the first line, with a free port."""
    server = own_server.start()
    shell(server, "running", edit=lambda script: script.removeprefix("hivecenter up "))
    assert server.process.wait(60) == 0
    assert (server.folder / "before-upgrade.dump").read_bytes().startswith(b"PGDMP")


def test_the_settings_and_requests_are_accepted(hive):
    assert config.parse(*examples("docs/checks.md", "toml")).checks.keys() == {"tests", "lint"}
    assert config.parse(*examples("docs/sandbox.md", "toml")).allowance.ports == (5432,)
    for page in ("docs/checks.md", "docs/councils.md"):
        [change] = map(json.loads, examples(page, "json"))
        assert hive.patch(**change)["policy"].items() >= change["policy"].items()
    [voter], [requests] = hive.workers(1), examples("docs/decisions.md", "text")
    for method, path, body in re.findall(r"(\w+) +H(\S+) *(.*)", requests.replace("wait=50", "wait=0")):
        reply = voter.send(method, path, json.loads(body) if body else None)
    assert [seat["choice"] for seat in reply["seats"] if seat["voted"]] == ["approve"]
