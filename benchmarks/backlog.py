"""The Backlog page and a claim, as the backlog grows."""

from collections.abc import Callable, Iterator
from functools import partial

import psycopg
from more_itertools import chunked

from benchmarks.harness import Result, Stopwatch, medians, milliseconds
from tests.support.backlog import crew
from tests.support.server import Server
from tests.support.sockets import sign_in


def _timers(server: Server, items: int) -> dict[str, Callable[[], float]]:
    """Half the items wait for the one before them, and the rest for a worker of one of three repositories."""
    hive = server.owner.new_hive()
    for part, numbers in enumerate(chunked(range(items // 2), 250)):
        checklist = "".join(f"- [ ] Feature {number}\n  - [ ] Its groundwork\n" for number in numbers)
        hive.post("/backlog/import", checklist=checklist, repository=f"repository-{part % 3}")
    with psycopg.connect(server.home.database_url) as database:
        database.execute("ANALYZE")  # As autovacuum does within a minute.
    http, (agent, *_) = sign_in(server), crew(hive, "another")
    return {
        "The Backlog page": lambda: http.get(f"/h/{hive.slug}/backlog/").raise_for_status().elapsed.total_seconds(),
        "A claim": partial(Stopwatch(server).post, agent, "/steps/claim", agent.offer),
    }


def backlog(server: Server) -> Iterator[Result]:
    """The small backlog has a server of its own, so that it shares no table with the large one."""
    with Server() as other:
        large, small = _timers(server, 5000), _timers(other.start(), 50)
        for name in small:
            few, many = medians(41, small[name], large[name])
            yield Result(f"{name} with 5,000 items / 50", many / few, milliseconds(many, few), at_most=2)
