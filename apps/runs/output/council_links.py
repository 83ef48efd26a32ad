"""The runs and decisions that came before and after a council."""

from dataclasses import dataclass
from uuid import UUID

from apps.decisions.models import Proposal
from apps.runs.models import Run
from apps.runs.schemas import RunOut


@dataclass(frozen=True)
class Link:
    # Stands before the label in a sentence.
    words: str
    id: UUID
    label: str
    excerpt: str

    def __str__(self) -> str:
        return f"{self.words} {self.label}: {self.excerpt}"


def successor(run: RunOut) -> Link | None:
    """The later decision that has replaced this council's."""
    replaced_by = run.votes[-1].superseded_by if run.votes else None
    later = Proposal.objects.filter(id=replaced_by).first() if replaced_by else None
    if later is None:
        return None
    return Link("This decision no longer stands. It was superseded by", later.id, later.label, later.excerpt)


def follow_ups(run: RunOut) -> list[Link]:
    runs = Run.objects.only("number", "objective").order_by("number")
    earlier = runs.filter(id=run.follows) if run.follow_up and run.follows else []
    later = runs.filter(follows=run.id, settings__follow_up=True) if run.finished_at else []
    return [
        *(Link("It follows up", each.id, each.label, each.excerpt) for each in earlier),
        *(Link("It was followed up in", each.id, each.label, each.excerpt) for each in later),
    ]
