import os
import plistlib
import shlex
import signal
import socket
from contextlib import ExitStack

import psutil
import pytest

from hivecenter.home import Home
from hivecenter.local.services import start_services
from hivecenter.local.supervisor import supervising
from tests.support.api import Caller, OverHttp
from tests.support.clusters import copy_migrated_into
from tests.support.server import Server, alive, eventually, free_port

CHILDREN = {"postgres", "redis", "web", "upkeep", "models", "beat"}


def family(server):
    return [process.pid for process in psutil.Process(server.process.pid).children(recursive=True)]


def test_a_life_of_starts_stops_and_crashes_keeps_the_data(own_server):
    server = own_server
    server.home = Home(server.folder / ("a long path, with spaces é " * 5).strip())
    server.from_nothing = True
    server.program = ["sh", "-c", 'ulimit -Sn 256 && exec "$@"', "as-under-launchd", *server.program]
    assert "No server is running" in server.run("down").stdout
    server.start("--web-processes", "1")
    with ExitStack() as held:
        for _ in range(300):
            held.enter_context(socket.create_connection(("127.0.0.1", server.port)))
        assert server.healthy()
    assert "Creating the database" in server.output
    assert server.children().keys() == CHILDREN
    listening = [
        c.laddr
        for pid in family(server)
        if alive(pid)
        for c in psutil.Process(pid).net_connections()
        if c.status == "LISTEN"
    ]
    assert listening == [("127.0.0.1", server.port)]
    assert all(
        (server.home.path / name).stat().st_mode & 0o077 == 0 for name in ("secret-key", "cli-token", "server.json")
    )
    hive = server.owner.new_hive()
    hive.write("Still here.")

    second = server.run("up", "--port", str(free_port()))
    assert (second.returncode, "already running" in second.stderr, server.healthy()) == (1, True, True)

    orphans = family(server)
    server.stop(signal.SIGKILL)
    server.start("--web-processes", "2")
    assert not any(map(alive, orphans))
    assert hive.contents() == ["Still here."]
    assert_either_web_process_serves_the_port(server)

    running = family(server)
    assert server.stop(signal.SIGINT) == 0
    assert not any(map(alive, running))

    token = server.run("token").stdout
    assert not (server.home.path / "children.json").exists()
    assert "No server is running" in server.run("recall", "x").stderr
    server.start("--web-processes", "1")
    assert Caller(hive.transport, token.strip(), hive.slug).contents() == ["Still here."]
    assert_every_child_that_dies_is_restarted(server)

    running = family(server)
    stopped = server.run("down")  # It sends SIGTERM.
    assert (stopped.returncode, stopped.stdout, server.process.wait(30)) == (0, "Hivecenter has stopped.\n", 0)
    assert not any(map(alive, running))


def assert_either_web_process_serves_the_port(server):
    hive = server.owner.new_hive()
    for paused in (psutil.Process(server.children()[name]) for name in ("web", "web-2")):
        paused.suspend()
        Caller(OverHttp(server.url), hive.token, hive.slug).write(f"Not through {paused.pid}.")
        paused.resume()


def assert_every_child_that_dies_is_restarted(server):
    hive = server.owner.new_hive()
    hive.write("Written before.")
    for name in sorted(CHILDREN):
        server.kill(name)
    eventually(server.healthy)
    assert hive.contents() == ["Written before."]
    hive.write("Soon gone.", ttl_seconds=0.1)
    assert eventually(lambda: hive.events("entry.expired"))


def test_with_both_urls_it_starts_no_services_of_its_own(own_server):
    with Server() as other, supervising(other.home, print) as supervisor:
        copy_migrated_into(other.home)
        env = start_services(supervisor)
        own_server.variables |= {name: env[name] for name in ("DATABASE_URL", "REDIS_URL")}
        own_server.start("--demo", "--web-processes", "1")
        assert own_server.children().keys() == CHILDREN - {"postgres", "redis"}
        assert not own_server.home.postgres.exists()
        eventually(lambda: "Cast the queen's vote" in own_server.output)
        own_server.stop()
        assert own_server.run("token", HIVECENTER_HOME=str(own_server.folder / "elsewhere")).stdout.startswith("hc_")


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"DATABASE_URL": "sqlite:///db"}, "must start with postgresql://"),
        ({"DATABASE_URL": "postgresql://x@%2Fnonexistent/x"}, "Cannot use the database"),
        ({"DATABASE_URL": "postgresql://me:pass/word@localhost/x"}, "as %2F"),
        ({"REDIS_URL": "localhost"}, "must start with redis://"),
    ],
)
def test_a_wrong_url_is_named(own_server, variables, cause):
    result = own_server.run("up", "--port", str(own_server.port), **variables)
    assert (result.returncode, cause in result.stderr, "Traceback" in result.stderr) == (1, True, False)


def test_a_port_in_use_is_named(own_server):
    with socket.create_server(("127.0.0.1", own_server.port)):
        result = own_server.run("up", "--port", str(own_server.port))
    assert (result.returncode, "Choose another with --port" in result.stderr) == (1, True)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_as_root_a_home_that_postgresql_cannot_reach_is_named_and_no_parent_is_opened(own_server):
    own_server.folder.chmod(0o700)
    result = own_server.run("up", "--port", str(own_server.port))
    assert (result.returncode, "Set HIVECENTER_HOME" in result.stderr) == (1, True)
    assert own_server.folder.stat().st_mode & 0o777 == 0o700


def test_service_prints_a_unit_or_a_job_that_names_the_home_and_no_secret(own_server):
    home = str(own_server.folder / '100% "mine"')
    variables = {"HIVECENTER_HOME": home, "HIVECENTER_SECRET_KEY": "not-to-be-printed"}
    unit, job = (
        own_server.run("service", "--port", "8123", "--for", each, **variables).stdout
        for each in ("systemd", "launchd")
    )
    settings = [line.partition("=")[::2] for line in unit.splitlines()]
    [command] = [shlex.split(value) for name, value in settings if name == "ExecStart"]
    assert ("Environment", f'"HIVECENTER_HOME={own_server.folder}/100%% \\"mine\\""') in settings
    plist = plistlib.loads(job.encode())
    assert (plist["ProgramArguments"][4:], plist["EnvironmentVariables"]["HIVECENTER_HOME"]) == (command, home)
    assert command[-5:] == ["up", "--host", "127.0.0.1", "--port", "8123"]
    assert "not-to-be-printed" not in unit + job
