from collections.abc import Iterator

from benchmarks.harness import Result, Stopwatch, medians, milliseconds
from tests.support.server import Server


def ballots(server: Server) -> Iterator[Result]:
    """Under `unanimous` every ballot counts and the last one closes, so both sizes go through a whole vote."""
    watch = Stopwatch(server)

    def voting(seats: int) -> Iterator[float]:
        hive = server.owner.new_hive(strategy="quorum")
        workers = hive.workers(seats)
        while True:
            proposal = hive.propose(preset="unanimous")
            for worker in workers:
                yield watch.post(
                    worker, f"/proposals/{proposal['id']}/votes", {"choice": "approve", "rationale": "It is sound."}
                )

    few, many = medians(300, voting(5).__next__, voting(100).__next__)
    yield Result("A ballot on 100 seats / on 5", many / few, milliseconds(many, few), at_most=2)
