"""The whole server: idle, as fast as it can go, and crowded."""

import asyncio
import itertools
import json
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

import psutil
from websockets.asyncio.client import connect

from benchmarks.harness import Result, fill, milliseconds, note
from tests.support.api import Caller, OverHttp
from tests.support.server import Server, eventually, free_port
from tests.support.sockets import sign_in

POLLERS, PAGES, WRITERS, CROWD_SECONDS = 200, 100, 32, 120
IDLE_HIVES, IDLE_SECONDS, BURST_SECONDS, BURST_WRITERS = 200, 60, 10, 8
WRITES_A_SECOND = 20
Call = Callable[..., Any]


def family(server: Server) -> list[psutil.Process]:
    launcher = psutil.Process(server.process.pid)
    return [launcher, *launcher.children(recursive=True)]


def megabytes(server: Server) -> float:
    """A page that processes share is counted once."""
    total = 0
    for process in family(server):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 1e6


def idle_percent(server: Server) -> float:
    def busy() -> float:
        return sum(sum(process.cpu_times()[:4]) for process in family(server))

    before = busy()
    time.sleep(IDLE_SECONDS)
    return 100 * (busy() - before) / IDLE_SECONDS


def idle_hives(server: Server) -> Iterator[Result]:
    """Half of them are adaptive, and each has an agent and entries that will go stale."""
    alone = idle_percent(server)
    for number in range(IDLE_HIVES):
        hive = server.owner.new_hive(topology="adaptive" if number % 2 else "mesh")
        hive.agent("coder").post("/entries/batch", entries=[note(kind="context") for _ in range(6)])
    time.sleep(15)  # Until they have been indexed.
    yield Result("200 idle hives: percent of a core", idle_percent(server), f"{alone:.1f} with none", at_most=3)


def resting(server: Server) -> tuple[float, float]:
    """The percent of a core and the megabytes, after the demo and a recall with the default embedding model."""
    server.stop()
    del server.variables["HIVECENTER_EMBEDDING_MODEL"]
    server.start().run("demo", "--pace", "0")
    hive = Caller(server.owner.transport, server.owner.token, "demo")
    eventually(lambda: hive.get()["memory"]["unembedded"] == 0, 300)
    hive.recalled("Which port does the database use?")
    time.sleep(5)
    return idle_percent(server), megabytes(server)


def idle(server: Server) -> Iterator[Result]:
    percent, memory = resting(server)
    yield Result("Idle: percent of a core", percent, "", at_most=2)
    yield Result("Idle: MB in all processes", memory, "", at_most=900)


@asynccontextmanager
async def line(port: int, caller: Caller, prefix: str | None = None) -> AsyncIterator[Call]:
    """One kept-alive connection, thin enough to leave the cores to the server."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)

    async def call(method: str, path: str, body: object = None) -> tuple[int, Any]:
        data = b"" if body is None else json.dumps(body).encode()
        head = f"Host: localhost\r\nAuthorization: Bearer {caller.token}\r\nContent-Length: {len(data)}"
        head += "\r\nContent-Type: application/json\r\nAccept: application/json"
        writer.write(
            f"{method} {caller.prefix if prefix is None else prefix}{path} HTTP/1.1\r\n{head}\r\n\r\n".encode() + data
        )
        reply = (await reader.readuntil(b"\r\n\r\n")).lower()
        length = int(reply.partition(b"content-length:")[2].split()[0])
        return int(reply.split()[1]), json.loads(await reader.readexactly(length))

    try:
        yield call
    finally:
        writer.close()


async def write_for(seconds: float, port: int, writer: Caller, statuses: Counter[int]) -> None:
    until = time.monotonic() + seconds
    async with line(port, writer) as call:
        while time.monotonic() < until:
            status, _ = await call("POST", "/entries", note())
            statuses[status] += 1


def throughput(server: Server) -> Iterator[Result]:
    services, port = server.home.server(), free_port()
    shared = {
        "DATABASE_URL": services.database_url,
        "REDIS_URL": services.redis_url,
        "HIVECENTER_SECRET_KEY": server.home.secret_key(),
    }

    async def burst(ports: Sequence[int], writers: Sequence[Caller]) -> float:
        statuses: Counter[int] = Counter()
        pairs = zip(itertools.cycle(ports), writers)
        await asyncio.gather(*(write_for(BURST_SECONDS, port, writer, statuses) for port, writer in pairs))
        return statuses[201] / BURST_SECONDS

    with subprocess.Popen([*server.program, "serve", "web", "--port", str(port)], env=server.env | shared) as second:
        try:
            first, server.owner = server.owner, Caller(OverHttp(f"http://127.0.0.1:{port}"), server.owner.token)
            eventually(server.healthy)
            for ports, count in itertools.product(([server.port], [server.port, port]), (1, 4)):
                hives = [first.new_hive() for _ in range(count)]
                writers = [writer for hive in hives for writer in hive.workers(BURST_WRITERS // count, quota=10**9)]
                yield Result(
                    f"Writes a second: {count} hives, {len(ports)} web", asyncio.run(burst(ports, writers)), ""
                )
        finally:
            second.terminate()


def neighbours(server: Server) -> Iterator[Result]:
    """A read in a quiet hive, while 25 agents of another write as fast as they can."""
    quiet, writers = server.owner.new_hive(), server.owner.new_hive().workers(25, quota=10**9)
    fill(quiet, (note() for _ in range(10)))

    async def median_read(seconds: float) -> float:
        times, until = [], time.monotonic() + seconds
        async with line(server.port, quiet) as call:
            while (started := time.monotonic()) < until:
                await call("GET", "/entries")
                times.append(time.monotonic() - started)
                await asyncio.sleep(0.05)
        return statistics.median(times)

    async def both() -> tuple[float, float]:
        calm = await median_read(BURST_SECONDS)
        burst = [write_for(BURST_SECONDS, server.port, writer, Counter()) for writer in writers]
        return (await asyncio.gather(median_read(BURST_SECONDS), *burst))[0], calm

    during, calm = asyncio.run(both())
    yield Result("A read during another hive's burst / without", during / calm, milliseconds(during, calm), at_most=2)


async def _news_over_rest(call: Call, hive: Caller, cursor: str) -> Any:
    return (await call("GET", f"{hive.prefix}/events?after={cursor}&wait=50&limit=500"))[1]


async def _news_over_mcp(call: Call, hive: Caller, cursor: str) -> Any:
    asked = {"name": "wait_for_news", "arguments": {"after": cursor}}
    _, reply = await call("POST", "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": asked})
    return json.loads(reply["result"]["content"][0]["text"])


def listeners(server: Server) -> Iterator[Result]:
    yield _listening(server, "REST", _news_over_rest)
    yield _listening(server, "MCP", _news_over_mcp)


def _listening(server: Server, adapter: str, news: Call) -> Result:
    """200 agents follow the log while others write at a steady rate. A delay counts from when the write was sent."""
    hive = server.owner.new_hive(max_agents=POLLERS + BURST_WRITERS)
    agents = hive.workers(POLLERS + BURST_WRITERS, quota=10**9)
    first, total = hive.get()["last_seq"], WRITES_A_SECOND * BURST_SECONDS * 2
    sent, writes, delays = dict[str, float](), list[float](), list[float]()
    web = psutil.Process(server.children()["web"])

    async def listen(agent: Caller) -> None:
        cursor, heard = str(first), []
        async with line(server.port, agent, prefix="") as call:
            while len(heard) < total:
                page = await news(call, hive, cursor)
                cursor, now = page["cursor"], time.monotonic()
                heard += [(event["subject"], now) for event in page["items"] if event["type"] == "entry.written"]
        await asyncio.sleep(1)  # The last writer may not have its reply yet.
        delays.extend(at - sent[entry] for entry, at in heard)

    async def write(agent: Caller, moments: Sequence[float]) -> None:
        async with line(server.port, agent) as call:
            for moment in moments:
                await asyncio.sleep(moment - time.monotonic())
                _, entry = await call("POST", "/entries", note())
                sent[entry["id"]] = moment
                writes.append(time.monotonic() - moment)

    async def everyone() -> None:
        moments = [time.monotonic() + 3 + number / WRITES_A_SECOND for number in range(total)]
        writers = (write(agent, moments[place::BURST_WRITERS]) for place, agent in enumerate(agents[POLLERS:]))
        async with asyncio.timeout(CROWD_SECONDS):
            await asyncio.gather(*map(listen, agents[:POLLERS]), *writers)

    before = sum(web.cpu_times()[:2])
    asyncio.run(everyone())
    share = (sum(web.cpu_times()[:2]) - before) / (total / WRITES_A_SECOND)
    detail = f"median {statistics.median(delays):.2f} s; a write takes {milliseconds(statistics.median(writes))}"
    detail += f"; {share:.0%} of a core"
    return Result(f"Longest delay to 200 listeners over {adapter}, in seconds", max(delays), detail, at_most=1)


@dataclass(frozen=True)
class Crowded:
    statuses: Counter[int]
    missed_events: int
    # After each quarter of the time.
    megabytes: list[float]

    @property
    def writes(self) -> int:
        return self.statuses[201]


def crowded(server: Server, seconds: float) -> Crowded:
    hive = server.owner.new_hive(max_agents=POLLERS + WRITERS)
    agents = hive.workers(POLLERS + WRITERS, quota=10**9)
    cookie = "; ".join(f"{name}={value}" for name, value in sign_in(server).cookies.items())
    first, statuses, memory = hive.get()["last_seq"], Counter[int](), []

    async def poll(agent: Caller) -> int:
        """Returns how many events it missed."""
        cursor, seen = first, 0
        async with line(server.port, agent) as call:
            while True:
                status, page = await call("GET", f"/events?after={cursor}&wait=50&limit=500")
                statuses[status] += 1
                if status == 200:
                    cursor, seen = page["cursor"], seen + len(page["items"])
                    if any(event["data"].get("question") == "The end?" for event in page["items"]):
                        return int(cursor) - first - seen

    async def watch() -> None:
        address = f"ws://127.0.0.1:{server.port}/h/{hive.slug}/live/overview/"
        options = {"additional_headers": {"Cookie": cookie}, "proxy": None, "max_size": None, "ping_interval": None}
        async with connect(address, origin=server.url, open_timeout=120, **options) as socket:
            while "The end?" not in await socket.recv():
                pass

    async def write_and_end() -> None:
        await asyncio.sleep(10)  # Until the others have connected.
        writing = asyncio.gather(*(write_for(seconds, server.port, each, statuses) for each in agents[POLLERS:]))
        for _ in range(4):
            await asyncio.sleep(seconds / 4)
            memory.append(megabytes(server))
        await writing
        await asyncio.to_thread(hive.propose, "The end?")

    async def everyone() -> int:
        async with asyncio.timeout(3 * CROWD_SECONDS), asyncio.TaskGroup() as group:
            polls = [group.create_task(poll(agent)) for agent in agents[:POLLERS]]
            for job in (*(watch() for _ in range(PAGES)), write_and_end()):
                group.create_task(job)
        return sum(each.result() for each in polls)

    return Crowded(statuses, asyncio.run(everyone()), memory)


def crowd(server: Server) -> Iterator[Result]:
    done = crowded(server, CROWD_SECONDS)
    statuses, memory = done.statuses, done.megabytes
    yield Result("Crowded: writes a second", done.writes / CROWD_SECONDS, "")
    failed = sum(count for status, count in statuses.items() if status >= 500)
    yield Result("Crowded: 5xx replies", failed, f"by status: {dict(statuses)}", at_most=0)
    yield Result("Crowded: missed events", done.missed_events, "", at_most=0)
    yield Result(
        "Crowded: memory at the end / at half time",
        memory[3] / memory[1],
        f"{[round(each) for each in memory]} MB",
        at_most=1.1,
    )
