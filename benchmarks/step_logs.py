"""What a step's log costs the others. A scripted agent's updates go through the worker's own transcript and sender."""

import asyncio
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path

from acp.connection import StreamDirection, StreamEvent

from benchmarks.harness import Result, Stopwatch, medians, milliseconds, note
from benchmarks.memory import writers
from hivecenter.worker.agent.transcript import Transcript
from hivecenter.worker.log import Log
from hivecenter_client.rest import Client
from tests.support.runs import claim, start
from tests.support.server import Server, eventually
from tests.support.sockets import sign_in

CALLS, BURSTS, BURST_SECONDS = 10_000, 20, 2.0
OUTPUT = "".join(f"tests/test_shop.py::test_{number} PASSED\n" for number in range(8))


def _agent(client: Client, step_id: str, orders: Connection) -> None:
    """It has its own process, as a worker does. Each order is a number of calls, and the seconds that they take."""

    async def work() -> None:
        log = Log(lambda items: client.post_repeatable(f"/steps/{step_id}/log", attempt=1, items=items))
        transcript, made = Transcript(log, Path()), 0
        log.start()
        while True:
            calls, seconds = await asyncio.to_thread(orders.recv)
            for number in range(made + 1, (made := made + calls) + 1):
                call = {"toolCallId": str(number), "kind": "execute", "rawInput": {"command": f"pytest -k {number}"}}
                for update in ({}, {"status": "completed", "rawOutput": {"output": OUTPUT, "exit_code": 0}}):
                    update |= call | {"sessionUpdate": "tool_call_update" if update else "tool_call"}
                    message = {"method": "session/update", "params": {"update": update}}
                    transcript.observe(StreamEvent(StreamDirection.INCOMING, message))
                await asyncio.sleep(seconds / calls)
            await log.flush()
            orders.send(made)

    asyncio.run(work())


def step_log(server: Server) -> Iterator[Result]:
    """The agent makes 250 calls a second, in bursts. Each burst is compared with the pause before it, by mean time."""
    hive, http, watch = server.owner.new_hive(policy={"lease_seconds": 3600}), sign_in(server), Stopwatch(server)
    team, steps, agents = writers(hive), [], []
    for _ in range(2):
        start(hive, dimensions=["style"])
        steps.append(claim(seat := next(team)))
        ours, theirs = multiprocessing.Pipe()
        arguments = Client(server.url, seat.token).in_hive(hive.slug), steps[-1]["id"], theirs
        multiprocessing.get_context("fork").Process(target=_agent, args=arguments, daemon=True).start()
        agents.append(ours)
        ours.send((50, 0))
        eventually(lambda: len(hive.get(f"/steps/{steps[-1]['id']}/log")["items"]) == 150)
        ours.recv()

    def page(step: dict[str, str]) -> float:
        paths = f"runs/{step['run']}/", f"steps/{step['id']}/log/"
        return sum(http.get(f"/h/{hive.slug}/{path}").raise_for_status().elapsed.total_seconds() for path in paths)

    def means(until: Callable[[], bool]) -> list[float]:
        samples = []
        while not samples or not until():
            write = statistics.mean(watch.post(next(team), "/entries", note()) for _ in range(10))
            samples.append((write, page(steps[0])))
        return [statistics.mean(column) for column in zip(*samples, strict=True)]

    quiet, busy = [], []
    for _ in range(BURSTS):
        end = time.monotonic() + BURST_SECONDS
        quiet.append(means(lambda: time.monotonic() > end))  # noqa: B023
        agents[0].send((CALLS // BURSTS, BURST_SECONDS))
        busy.append(means(agents[0].poll))
        agents[0].recv()
    for column, name in enumerate(("A write", "Its page")):
        slow, fast = (statistics.median(row[column] for row in rows) for rows in (busy, quiet))
        yield Result(f"{name} while a step logs 10,000 calls / not", slow / fast, milliseconds(slow, fast), at_most=1.2)
    long, short = medians(60, lambda: page(steps[0]), lambda: page(steps[1]))
    yield Result("Its page after 10,000 calls / after 50", long / short, milliseconds(long, short), at_most=1.2)
