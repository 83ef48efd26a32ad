"""What the owner's list of models needs to know of runs."""

from collections.abc import Iterator

from apps.hives.model_calls import endpoints
from apps.llm.models import Endpoint
from apps.runs.models import ACTIVE, Run
from apps.runs.steps import prompts
from apps.runs.steps.outputs import Review

SAMPLE_PROMPT = """# Your step: review

This is a test of the connection. Review this change, and return `findings`. An empty list says that you found nothing.

```quoted diff
-greeting = "Helo"
+greeting = "Hello"
```"""


def register() -> None:
    endpoints.USERS.append(runs_using)
    endpoints.SAMPLE_STEPS.append(lambda: endpoints.SampleStep(Review, prompts.instructions(), SAMPLE_PROMPT))


def runs_using(endpoint: Endpoint) -> Iterator[tuple[str, str]]:
    for run in Run.objects.filter(status__in=ACTIVE, settings__model=endpoint.name).select_related("hive"):
        yield run.hive.slug, f"the run {run.label}"
