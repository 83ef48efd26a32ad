"""The track record on the Agents page."""

from typing import Any

from apps.hives.models import Agent
from apps.panel.regions import Parameters, region
from apps.reports.track_records import counting


@region("run.", "entry.retracted", "entry.restored", "agent.")
def track_record(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    return {"records": counting.of_hive(viewer.hive)}
