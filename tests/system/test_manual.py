"""The manual's examples. Those of gate.md, work.md and the JSON of archives.md run beside their features' tests."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from hivecenter import cli
from tests.support.api import Caller
from tests.support.runs import ballot, mock_model

CHECKOUT = Path(__file__).parents[2]
PAGES = [CHECKOUT / "README.md", CHECKOUT / "CONTRIBUTING.md", *sorted(CHECKOUT.glob("docs/*.md"))]


def example(page, language, containing):
    blocks = re.findall(rf"```{language}\n(.*?)```", (CHECKOUT / page).read_text(), re.S)
    [block] = [block for block in blocks if containing in block]
    return block


def shell(server, script, **variables):
    path = f"{Path(sys.executable).parent}:{server.env['PATH']}"
    env = server.env | {"PATH": path} | variables
    ran = subprocess.run(["sh", "-ec", script], env=env, cwd=server.folder, capture_output=True, text=True, timeout=180)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def test_the_readmes_example_runs(server):
    shell(server, example("README.md", "sh", "curl").replace(".venv/bin/", ""), HIVECENTER_URL=server.url)
    hive = Caller(server.owner.transport, server.owner.token, "shop")
    assert hive.contents(key="db-port", author="coder") == ["The database is on port 6432."]
    assert hive.get("/proposals/D-1")["needs_human"] is True


def test_the_archive_example_copies_a_hive(server):
    server.owner.new_hive(slug="payments").write("Refunds retry three times.")
    shell(server, example("docs/archives.md", "sh", "export"))
    copy = Caller(server.owner.transport, server.owner.token, "payments-2")
    assert copy.contents() == ["Refunds retry three times."]


def test_the_run_and_council_examples_reach_a_verdict(server, provider):
    hive = server.owner.new_hive(strategy="quorum")
    provider.answer = mock_model(
        {"ballot": lambda request: ballot("Redis" if "Which queue?" in request.text else "approve")}
    )
    script = example("docs/runs.md", "sh", "hivecenter run") + example("docs/councils.md", "sh", "hivecenter decide")
    printed = shell(server, script.replace("my-model", hive.use_model(provider)), HIVECENTER_HIVE=hive.slug)
    assert re.findall(r"^[A-Z]+$", printed, re.M) == ["PASS", "DECIDED", "DECIDED"]


def test_the_json_examples_are_accepted(owner, hive):
    model = json.loads(re.search(r"--json '(.+)'", example("docs/models.md", "sh", "/api/v1/models"))[1])
    assert owner.post("/models", **model)["name"] == model["name"]
    for page in ("docs/gate.md", "docs/councils.md"):
        change = json.loads(example(page, "json", '"policy"'))
        assert hive.patch(**change)["policy"].items() >= change["policy"].items()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_names_only_files_commands_and_flags_that_exist(page):
    text, program = page.read_text(), get_command(cli.application())
    for target in re.findall(r"\]\(([^)#:]+)[)#]", text):
        assert (page.parent / target).exists(), target
    for line in re.findall(r"(?:`|^ *|\|\| )hivecenter ([a-z][^`|#\n]*)", text, re.M):
        command, flags = program, set()
        for word in line.split():
            command = getattr(command, "commands", {}).get(word, command)
            flags |= {flag for parameter in command.params for flag in parameter.opts + parameter.secondary_opts}
        assert command is not program, line
        assert command.name == "manage" or set(re.findall(r"--[a-z-]+", line)) <= flags, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_link_to_a_section_finds_its_heading(page):
    for target, section in re.findall(r"\]\(([^)#:]*)#([^)]+)\)", page.read_text()):
        headings = re.findall(r"^#+ (.+)", (page.parent / target if target else page).read_text(), re.M)
        assert section in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], target


def test_the_table_of_commands_lists_every_command():
    section = (CHECKOUT / "docs/running.md").read_text().split("## Commands")[1].split("\n## ")[0]
    listed = {name for cell in re.findall(r"^\| (.+?) \|", section, re.M) for name in re.findall(r"`(.+?)`", cell)}
    assert listed == set(get_command(cli.application()).commands)


def test_the_docs_name_only_routes_that_exist(owner):
    def shape(path):
        return re.sub(r"\{\w+\}", "{}", path)

    paths = owner.get("/openapi.json")["paths"]
    routes = [f"{method.upper()} {shape(path)}" for path, methods in paths.items() for method in methods]
    for page in PAGES:
        for method, path in re.findall(r"`(GET|POST|PUT|PATCH|DELETE)\s+([^`?\s]+)", page.read_text()):
            if path in ("/learn", "/answer", "/reset"):  # Those of `eval serve`.
                continue
            # H stands for a hive's prefix, and an ellipsis for what the sentence has said.
            pattern = re.escape(shape(re.sub("^H", "/hives/{slug}", path))).replace("…", ".*")
            assert any(re.fullmatch(f"{method} .*{pattern}", route) for route in routes), (page.name, method, path)
