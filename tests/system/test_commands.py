import json
import subprocess
import sys

import pytest
from typer.main import get_command

from hivecenter import cli
from tests.support.api import Caller


@pytest.fixture
def hive(server):
    return server.owner.new_hive()


def test_token_and_login_link_print_only_that(server):
    [token] = server.run("token").stdout.splitlines()
    assert Caller(server.owner.transport, token).get("/hives").status == 200
    [link] = server.run("login-link").stdout.splitlines()
    assert link.startswith(f"{server.url}/login/")


def test_manage_runs_against_the_same_database_with_debug_off(server, hive):
    script = f"from django.conf import settings; print(settings.DEBUG, Hive.objects.filter(slug='{hive.slug}').count())"
    assert server.run("manage", "shell", "-v0", "-c", script).stdout == "False 1\n"
    assert server.run("manage", "makemigrations", "--check", "--dry-run").returncode == 0
    assert server.run("manage", "nonsense").returncode == 1


def test_memory_from_a_terminal(server, hive):
    def run(*arguments, **options):
        return server.run(*arguments, HIVECENTER_HIVE=hive.slug, **options)

    assert run("remember", "The port is 5432.", "--key", "port", "--tag", "db", "--pin").stdout == "M-1  fact, pinned\n"
    piped = run(
        "remember", "-", "--kind", "Result", "--json", stdin="\ufeffTests pass.\r\n\x1b[2JAll of them.\r\n".encode()
    )
    assert json.loads(piped.stdout)["content"] == "Tests pass.\n\x1b[2JAll of them."
    assert run("recall", "which port").stdout == "M-1  fact by owner: The port is 5432.\n"
    briefing = run("briefing").stdout
    assert briefing.startswith("## Pinned\n- [M-1]") and "\x1b" not in briefing
    assert "## Consolidation schedule" in run("spec").stdout
    refused = run("remember", "x", "--kind", "rumour")
    assert (refused.returncode, refused.stderr[:17]) == (1, "hivecenter: kind:")


def test_an_agents_token_needs_no_hive_and_the_owners_token_stays_at_home(server, hive):
    elsewhere = {"HIVECENTER_HOME": str(server.folder / "none"), "HIVECENTER_URL": server.url + "/"}
    assert "Set HIVECENTER_TOKEN" in server.run("briefing", **elsewhere).stderr
    assert "Set HIVECENTER_TOKEN" in server.run("briefing", HIVECENTER_URL="http://127.0.0.1:1").stderr
    server.run("remember", "From afar.", HIVECENTER_TOKEN=hive.agent("a").token, **elsewhere)
    assert hive.contents(author="a") == ["From afar."]


def test_the_demo_is_labelled_and_leaves_a_vote_for_the_person(server):
    played = json.loads(server.run("demo", "--pace", "0", "--json").stdout)
    hive = Caller(server.owner.transport, server.owner.token, played["hive"])
    assert all(agent["name"].startswith("scripted-") for agent in hive.get("/agents")["items"] if not agent["human"])
    assert [choice["winner"] for choice in hive.proposal(played["proposal"])["my_choices"]] == [
        "approve",
        "reject",
        "reject",
    ]
    assert json.loads(server.run("demo", "--pace", "0", "--json").stdout)["hive"] != played["hive"]


@pytest.mark.parametrize(
    ("program", "libraries"),
    [
        ("from hivecenter import cli; cli.application()", {"django", "acp", "mcp"}),
        ("import hivecenter.server.asgi, hivecenter.server.urls", {"pydantic_ai", "openai", "mcp", "onnxruntime"}),
    ],
)
def test_a_start_does_not_import_the_large_libraries_that_few_processes_need(program, libraries):
    imported = subprocess.check_output([sys.executable, "-c", f"import sys; {program}; print(*sys.modules)"], text=True)
    assert not libraries.intersection(imported.split())


def test_every_command_has_a_heading_and_every_command_and_flag_has_help():
    def lacking(words, command):
        yield from (f"{words} {each.name}" for each in (command, *command.params) if not each.help)
        for name, child in getattr(command, "commands", {}).items():
            yield from lacking(f"{words} {name}", child)

    program = get_command(cli.application())
    assert list(lacking("hivecenter", program)) == []
    assert set(program.commands) - set(" ".join(cli.SECTIONS.values()).split()) == set()
