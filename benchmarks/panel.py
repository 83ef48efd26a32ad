import selectors
import socket
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack

import httpx2
import psutil
import psycopg

from benchmarks.harness import Result, Stopwatch, fill, medians, milliseconds, note
from benchmarks.memory import writers
from tests.support import panel
from tests.support.api import Caller
from tests.support.people import invited
from tests.support.server import Server
from tests.support.sockets import sign_in

# Long enough for the hub to have rested after the last change.
QUIET_SECONDS = 1.2


def _cookie(http: httpx2.Client) -> str:
    return "; ".join(f"{name}={value}" for name, value in http.cookies.items())


def _filled(server: Server, entries: int) -> Caller:
    hive = server.owner.new_hive()
    panel.fill(hive, "img", prefix="team")
    fill(next(writers(hive)), (note() for _ in range(entries)))
    with psycopg.connect(server.home.database_url) as database:
        database.execute("ANALYZE")  # As autovacuum does within a minute.
    return hive


class OpenPages:
    """Overview sockets on the thinnest client: it only looks for a word in the bytes that arrive."""

    def __init__(self, server: Server, hive: Caller, stack: ExitStack) -> None:
        self.server, self.hive, self.stack = server, hive, stack
        self.selector = stack.enter_context(selectors.DefaultSelector())

    def open(self, cookies: Iterable[str]) -> None:
        for cookie in cookies:
            connection = self.stack.enter_context(socket.create_connection(("127.0.0.1", self.server.port)))
            connection.sendall(
                f"GET /h/{self.hive.slug}/live/overview/ HTTP/1.1\r\nHost: 127.0.0.1:{self.server.port}\r\n"
                f"Origin: {self.server.url}\r\nCookie: {cookie}\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                f"Sec-WebSocket-Key: {'A' * 22}==\r\nSec-WebSocket-Version: 13\r\n\r\n".encode()
            )
            connection.recv(1, socket.MSG_PEEK)
            self.selector.register(connection, selectors.EVENT_READ)

    def spread(self) -> float:
        """Seconds from the start of a write until the last page has it."""
        time.sleep(QUIET_SECONDS)
        word = uuid.uuid4().hex
        tails = dict.fromkeys(self.selector.get_map(), b"")
        started = time.perf_counter()
        Stopwatch(self.server).post(self.hive, "/entries", {"kind": "fact", "content": word})
        while tails:
            for key, _ in self.selector.select():
                if not (data := key.fileobj.recv(2**16)):
                    raise RuntimeError("The server closed a socket.")
                if key.fd in tails:
                    tails[key.fd] = tails[key.fd][-len(word) :] + data
                    if word.encode() in tails[key.fd]:
                        del tails[key.fd]
        return time.perf_counter() - started


def _guest(server: Server, hive: Caller, name: str) -> str:
    http = httpx2.Client(base_url=server.url, trust_env=False)
    invited(hive, name, "queen")
    secret = server.owner.post(f"/people/{name}/login-link")["token"]
    http.get(f"/login/{secret}/")
    http.post(f"/login/{secret}/use/", headers={"X-CSRFToken": http.cookies["csrftoken"]})
    return _cookie(http)


def fan_out(server: Server) -> Iterator[Result]:
    """Each person's inbox is rendered apart, so pages of several people cost more than as many of one."""
    for process in (psutil.Process(), psutil.Process(server.children()["web"])):
        process.rlimit(psutil.RLIMIT_NOFILE, (process.rlimit(psutil.RLIMIT_NOFILE)[1],) * 2)
    hive, owner = _filled(server, 100), [_cookie(sign_in(server))]
    team = [_guest(server, hive, f"person{number}") for number in range(10)]

    def seconds(cookies: list[str]) -> float:
        with ExitStack() as stack:
            watching = OpenPages(server, hive, stack)
            watching.open(cookies)
            watching.spread()
            return medians(11, watching.spread)[0]

    one = seconds(owner)
    for name, cookies, target in (
        ("100", owner * 100, 3),
        ("10 people's 100", team * 10, None),
        ("1,000", owner * 1000, 15),
    ):
        many = seconds(cookies)
        yield Result(f"A write reaching {name} open pages / one", many / one, milliseconds(many, one), at_most=target)
