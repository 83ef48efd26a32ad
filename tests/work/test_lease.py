"""A worker's heartbeats beside its report. The server's part is given by hand."""

import asyncio
import threading

import pytest

from hivecenter.worker.link import Lease, Step, first_of, patient
from hivecenter_client.errors import Refused
from hivecenter_client.rest import Client
from tests.support.backlog import crew
from tests.support.runs import claim, start


def test_a_heartbeat_that_the_result_has_overtaken_does_not_lose_the_lease(hive):
    team, answered = crew(hive, "shop"), threading.Event()
    start(hive, small=True, triage=False)
    step = Step.model_validate(next(filter(None, map(claim, team))))

    def beat():
        threading.Timer(0.1, answered.set).start()
        raise Refused(409, "stale_attempt", "Attempt 1 no longer holds the lease.")

    def lease():
        made = Lease(patient(Client("", "")), step)
        made._held.beat_seconds, made._held.beat, made._held.complete = 0.01, beat, lambda output: answered.wait(30)
        return made

    async def both():
        done = lease()
        await first_of(done.complete({}), done.keep())
        assert done.completed
        with pytest.raises(Refused):
            await lease().keep()

    asyncio.run(both())
