import pytest

from apps.runs import tasks
from apps.runs.models import Step
from apps.runs.steps import model_runner


@pytest.fixture
def team(hive):
    return hive.workers(4)


@pytest.fixture
def serve():
    """Does here what the models worker does, until no model-backed agent holds a step."""

    def serve_all():
        waiting = Step.objects.filter(
            status="running", lease_until=None, run__status="running", run__hive__paused=False
        )
        while step := waiting.order_by("position").first():
            model_runner.serve(str(step.id))

    return serve_all


@pytest.fixture
def wait(hive, clock):
    """Lets time pass with beat sweeping. Leases last 10 s, and the agents that are named keep calling."""
    hive.patch(policy={"lease_seconds": 10})

    def pass_time(seconds, *present):
        for _ in range(0, seconds, 5):
            clock(5)
            for agent in present:
                agent.get()
            tasks.sweep()

    return pass_time
