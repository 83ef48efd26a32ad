"""The run that an item becomes."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from apps.backlog.models import Item
from apps.hives import errors
from apps.hives.errors import BadInput
from apps.hives.models import Agent
from apps.runs.flows.index import Flow
from apps.runs.options import RunIn

# These say what the work is about or may cost, and not who can do it.
NOT_ABOUT_THE_TEAM = ("attachments", "text", "budget")


def build(objective: str, repository: str | None, options: Mapping[str, Any]) -> RunIn:
    if "objective" in options:
        raise BadInput("invalid_input", "run_options.objective: give it as the item's own `objective`.")
    if repository and str(options.get("repository") or repository).lower() != repository:
        raise BadInput("invalid_input", "run_options.repository: differs from the item's `repository`. Give one.")
    given = {"flow": Flow.QUEEN, "wait_for_agents": True, **options, "objective": objective}
    try:
        spec = RunIn.model_validate(given | ({"repository": repository} if repository else {}))
    except ValidationError as error:
        faults = (fault | {"loc": ("run_options", *fault["loc"])} for fault in error.errors())
        raise errors.from_validation(faults) from None
    if spec.flow == Flow.QUEEN and "triage" not in options:
        spec.triage = False  # A task that triage calls simple is not reviewed, and so could not be merged.
    return spec


def of(item: Item) -> RunIn:
    return build(item.objective, item.repository, item.run_options)


def starter(item: Item) -> Agent:
    """Whoever starts a review is taken to have written the change, and is kept from reviewing it."""
    return item.author if item.sponsor is None or of(item).flow == Flow.REVIEW else item.sponsor


def team_key(item: Item) -> str:
    options = {name: value for name, value in item.run_options.items() if name not in NOT_ABOUT_THE_TEAM}
    author = item.author_id if "flow" in options else None
    return hashlib.sha256(json.dumps([item.repository, author, options], sort_keys=True).encode()).hexdigest()[:16]
