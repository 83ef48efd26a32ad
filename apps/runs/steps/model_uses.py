"""What the owner's list of models needs to know of runs."""

from collections.abc import Iterator

from apps.hives.events import changes
from apps.hives.model_calls import endpoints
from apps.hives.model_calls.event_types import ModelChanged
from apps.hives.models import Event
from apps.llm.models import Endpoint
from apps.runs import queries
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
    changes.subscribe(ModelChanged, _forget_refusals)
    endpoints.USERS.append(runs_using)
    endpoints.SAMPLE_STEPS.append(lambda: endpoints.SampleStep(Review, prompts.instructions(), SAMPLE_PROMPT))


def runs_using(endpoint: Endpoint) -> Iterator[tuple[str, str]]:
    for run in Run.objects.filter(status__in=ACTIVE, settings__model=endpoint.name).select_related("hive"):
        yield run.hive.slug, f"the run {run.label}"


def _forget_refusals(change: changes.Change, event: Event) -> None:
    """The owner may have mended what the provider refused, so runs under way call the model again."""
    endpoint = str(endpoints.named(event.subject).id)
    for run in queries.active(change.hive).only("refusing", "cooling"):
        if any([run.refusing.pop(endpoint, None), run.cooling.pop(endpoint, None)]):
            run.save(update_fields=["refusing", "cooling"])
