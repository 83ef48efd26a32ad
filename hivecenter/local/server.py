"""`hivecenter up`: the whole product under one supervisor."""

import signal
import socket
import time
from collections.abc import Callable
from types import FrameType

import httpx2

from hivecenter.errors import CommandFailed
from hivecenter.home import Home, Server
from hivecenter.local.roles import Role, command
from hivecenter.local.stack import Environment, django, start_services
from hivecenter.local.supervisor import Program, supervising

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
EVERY_ADDRESS = ("0.0.0.0", "::")


class Stopped(BaseException):
    """A signal asked the launcher to stop."""


def serve(home: Home, host: str, port: int, say: Callable[[str], None], on_ready: Callable[[str, str], None]) -> None:
    """Run until a signal comes. `on_ready` gets the server's address and a sign-in link."""

    def stop(number: int, frame: FrameType | None) -> None:
        for each in STOP_SIGNALS:
            signal.signal(each, signal.SIG_IGN)  # A second Ctrl-C must not cut the clean-up short.
        raise Stopped

    for number in STOP_SIGNALS:
        signal.signal(number, stop)
    url_host = "localhost" if host in EVERY_ADDRESS else f"[{host}]" if ":" in host else host
    url = f"http://{url_host}:{port}"
    try:
        with supervising(home, say, patience=2) as supervisor:
            _check_port(host, port)
            say(f"Starting Hivecenter from {home.path}")
            env = start_services(supervisor)
            env.setdefault("HIVECENTER_ALLOWED_HOSTS", "*" if host in EVERY_ADDRESS else url_host)
            say("Bringing the database up to date")
            login_path = django(env, "prepare")
            say("Starting the web server, the workers and beat")
            for program in _programs(env, host, port):
                supervisor.start(program)
            home.announce(Server(url, env["DATABASE_URL"], env["REDIS_URL"]))
            supervisor.wait_until("web", lambda: _healthy(url))
            on_ready(url, url + login_path)
            while True:
                time.sleep(0.5)
                supervisor.restart_dead()
    except Stopped:
        say("Stopped")


def _programs(env: Environment, host: str, port: int) -> list[Program]:
    # daphne and Celery import from their working directory, so it must not be the user's.
    return [Program(role, command(role, host, port), {"env": env, "cwd": env["HIVECENTER_HOME"]}) for role in Role]


def _check_port(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise CommandFailed(
            f"Cannot listen on {host} port {port}: {error.strerror}. Choose another with --port."
        ) from error


def _healthy(url: str) -> bool:
    try:
        return httpx2.get(f"{url}/healthz", trust_env=False, verify=False).is_success
    except httpx2.TransportError:
        return False
