"""Whether background work is getting done, and has room to go on."""

from django.utils import timezone

from apps.ops.models import Pulse
from hivecenter.home import Home

QUEUES = ("upkeep", "models")
# Beat sends a pulse every 10 s.
STALLED_SECONDS = 30


def pulse(queue: str) -> None:
    Pulse.objects.bulk_create(
        [Pulse(queue, timezone.now())], update_conflicts=True, unique_fields=["queue"], update_fields=["at"]
    )


def ages() -> dict[str, float]:
    """Seconds since each queue's last pulse. One from the future, as the clock went back, is no fresher for that."""
    now, seen = timezone.now(), dict(Pulse.objects.values_list("queue", "at"))
    return {queue: abs(now - seen[queue]).total_seconds() if queue in seen else float("inf") for queue in QUEUES}


def trouble() -> str | None:
    stalled = [queue for queue, age in ages().items() if age > STALLED_SECONDS]
    if not stalled:
        return None
    suspect = "beat, Redis and the workers" if len(stalled) == len(QUEUES) else f"the {stalled[0]} worker"
    return f"No background work has been done on {' or '.join(stalled)} for {STALLED_SECONDS} s. Check {suspect}."


def disk_warning() -> str | None:
    return Home.locate().disk_warning()
