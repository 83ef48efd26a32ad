"""`hivecenter up` and `down`: the whole product under one supervisor."""

import os
import re
import resource
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from enum import StrEnum
from types import FrameType

import httpx2

from hivecenter.home import Home, Server, write_private
from hivecenter.local.services import PYTHON, Environment, django, environment, start_services
from hivecenter.local.supervisor import START_SECONDS, HomeInUse, Program, Supervisor, supervising
from hivecenter.terminal import Say
from hivecenter_client.errors import HiveError

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
EVERY_ADDRESS = ("0.0.0.0", "::")
DOWN_SECONDS = 60
# macOS refuses more than its OPEN_MAX, even where the hard limit is "unlimited".
OPEN_FILES = 10_240 if sys.platform == "darwin" else 65_536


class Role(StrEnum):
    WEB = "web"
    UPKEEP = "upkeep"
    MODELS = "models"
    BEAT = "beat"


class Stopped(BaseException):
    """A signal asked the launcher to stop."""


def command(
    role: Role, host: str, port: int, *, proxy_headers: bool = False, shared: socket.socket | None = None
) -> list[str]:
    """Several web processes take their connections from one `shared` socket, which they inherit."""
    address = ["--fd", str(shared.fileno())] if shared else ["--bind", host, "--port", str(port)]
    celery = [*PYTHON, "celery", "--app", "hivecenter.server.celery", "--quiet"]
    worker = [*celery, "worker", "--pool", "threads", "--without-gossip", "--without-mingle", "--without-heartbeat"]
    web = [*PYTHON, "hivecenter.server.web", "--verbosity", "0", *address]
    return {
        Role.WEB: [*web, *["--proxy-headers"] * proxy_headers, "hivecenter.server.asgi:application"],
        Role.UPKEEP: [*worker, "--queues", "upkeep", "--concurrency", "4"],
        # Model calls wait on the network, so they get a queue of their own and never starve upkeep.
        Role.MODELS: [*worker, "--queues", "models", "--concurrency", "100"],
        Role.BEAT: [*PYTHON, "hivecenter.server.beat"],
    }[role]


def default_web_processes() -> int:
    """One for every two cores, which leaves the others to PostgreSQL and the workers."""
    return min(4, max(1, (os.cpu_count() or 1) // 2))


def serve(
    home: Home, host: str, port: int, say: Say, on_ready: Callable[[str, str], None], web_processes: int = 1
) -> None:
    """Run until a signal comes. `on_ready` gets the server's address and a sign-in link."""

    def stop(number: int, frame: FrameType | None) -> None:
        for each in STOP_SIGNALS:
            signal.signal(each, signal.SIG_IGN)  # A second Ctrl-C must not cut the clean-up short.
        raise Stopped

    for number in STOP_SIGNALS:
        signal.signal(number, stop)
    allow_many_open_files()
    url_host = "localhost" if host in EVERY_ADDRESS else f"[{host}]" if ":" in host else host
    url = f"http://{url_host}:{port}"
    if warning := home.disk_warning():
        say(warning)
    try:
        with supervising(home, say, patience=2) as supervisor:
            _listen(host, port).close()
            write_private(home.launcher_file, str(os.getpid()))
            say(f"Starting Hivecenter from {home.path}")
            env = start_services(supervisor)
            env.setdefault("HIVECENTER_ALLOWED_HOSTS", "*" if host in EVERY_ADDRESS else url_host)
            say("Bringing the database up to date")
            login_path = django(env, "owner", "prepare")
            say("Starting the web server, the workers and beat")
            shared = _listen(host, port) if web_processes > 1 else None
            for program in _programs(env, host, port, shared, web_processes):
                supervisor.start(program)
            home.announce(Server(url, env["DATABASE_URL"], env["REDIS_URL"]))
            supervisor.wait_until("web", lambda: _healthy(url))
            on_ready(url, url + login_path)
            _watch(supervisor)
    except Stopped:
        say("Stopped")


def allow_many_open_files() -> None:
    """Each connection takes one, and launchd starts a process with 256 and systemd with 1,024. Children inherit it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def is_running(home: Home) -> bool:
    """Waits for a server that is starting. The lock tells, since a server that was killed leaves its files behind."""
    deadline = time.monotonic() + START_SECONDS
    while True:
        with suppress(HomeInUse), supervising(home, lambda text: None):
            return False
        if (server := home.server()) and _healthy(server.url):
            return True
        if time.monotonic() > deadline:
            raise HiveError(f"The server of {home.path} does not answer. See {home.logs}, or run `hivecenter down`.")
        time.sleep(0.2)


def free_port(first: int) -> int:
    for port in range(first, first + 100):
        with suppress(HiveError), _listen("127.0.0.1", port):
            return port
    return first


def start_detached(home: Home, port: int) -> str:
    """Starts `hivecenter up` so that it outlives this terminal. Returns its sign-in link once it is ready."""
    home.create()
    log = home.logs / "launcher.log"
    with log.open("ab") as output, log.open(errors="replace") as new:
        new.seek(0, os.SEEK_END)
        launcher = subprocess.Popen(
            [*PYTHON, "hivecenter", "up", "--port", str(port)],
            env=environment(home),
            cwd=home.path,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        said = ""
        try:
            while not (link := re.search(r"(http\S{1,300}/login/\S{1,300})\n", said := said + new.read())):
                if launcher.poll() is not None:
                    raise HiveError(f"The server did not start. It said:\n{(said + new.read()).strip()}")
                time.sleep(0.1)
        except KeyboardInterrupt:
            launcher.terminate()
            raise
    return link[1]


def shut_down(home: Home, say: Say) -> bool:
    """Returns once everything has ended, also what a killed launcher left behind, and says whether anything ran."""
    if not home.path.exists():
        return False
    was_running = home.launcher_file.exists()
    with suppress(HomeInUse), supervising(home, say):
        return was_running
    if not was_running:
        raise HiveError(f"Another command is using {home.path}. Stop it in its own terminal.")
    with suppress(FileNotFoundError, ProcessLookupError):  # It was stopping already.
        os.kill(int(home.launcher_file.read_text()), signal.SIGTERM)
    with supervising(home, say, patience=DOWN_SECONDS):
        return True


def _watch(supervisor: Supervisor) -> None:
    warned = supervisor.home.disk_warning() is not None
    while True:
        time.sleep(0.5)
        supervisor.restart_dead()
        supervisor.rotate_logs()
        warning = supervisor.home.disk_warning()
        if bool(warning) != warned:
            supervisor.say(warning or "The disk has room again.")
            warned = bool(warning)


def _programs(
    env: Environment, host: str, port: int, shared: socket.socket | None, web_processes: int
) -> list[Program]:
    # daphne and Celery import from their working directory, so it must not be the user's.
    options = {"env": env, "cwd": env["HIVECENTER_HOME"]}
    web = command(Role.WEB, host, port, shared=shared)
    web_options = options | {"pass_fds": [shared.fileno()] if shared else []}
    names = ["web", *(f"web-{number}" for number in range(2, web_processes + 1))]
    return [
        *(Program(name, web, web_options) for name in names),
        *(Program(role, command(role, host, port), options) for role in Role if role != Role.WEB),
    ]


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=1024, dualstack_ipv6=host == "::")
    except OSError as error:
        raise HiveError(
            f"Cannot listen on {host} port {port}: {error.strerror}. Choose another with --port."
        ) from error
    listener.setblocking(False)
    return listener


def _healthy(url: str) -> bool:
    try:
        return httpx2.get(f"{url}/healthz", trust_env=False, verify=False).is_success
    except httpx2.TransportError:
        return False
