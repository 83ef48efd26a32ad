"""The evaluations that a server keeps. They hold nothing of any hive, so whoever may call the server may read them."""

import re
from collections.abc import Sequence

from django.db import transaction

from apps.evals.models import Asked, Evaluation
from apps.evals.results import comparing
from apps.evals.schemas import Comparison, EvaluationOut, OutcomeQuery, QuestionOutcome, Scores
from apps.hives.agents import access
from apps.hives.database import paging
from apps.hives.database.paging import Page, PageQuery
from apps.hives.errors import NotFound


@transaction.atomic
def record(scores: Scores, outcomes: Sequence[QuestionOutcome]) -> EvaluationOut:
    evaluation = Evaluation.objects.create(scores=scores.model_dump(mode="json"))
    Asked.objects.bulk_create(
        Asked(evaluation=evaluation, place=place, outcome=outcome.model_dump(mode="json"))
        for place, outcome in enumerate(sorted(outcomes, key=lambda outcome: outcome.score), 1)
    )
    return _shown(evaluation)


def everything() -> list[EvaluationOut]:
    return [_shown(evaluation) for evaluation in Evaluation.objects.order_by("-id")]


def listing(query: PageQuery) -> Page[EvaluationOut]:
    rows, cursor = paging.cut(Evaluation.objects.all(), query, "-id")
    return Page[EvaluationOut](items=[_shown(row) for row in rows], next=cursor)


def comparisons() -> list[Comparison]:
    return comparing.compare(everything())


def get(reference: str) -> EvaluationOut:
    return _shown(_find(reference))


def outcomes(reference: str, query: OutcomeQuery) -> Page[QuestionOutcome]:
    asked = _find(reference).asked.all()
    if query.category:
        asked = asked.filter(outcome__category=query.category.replace("-", "_"))
    rows, cursor = paging.cut(asked, query, "place")
    return Page[QuestionOutcome](items=[QuestionOutcome.model_validate(row.outcome) for row in rows], next=cursor)


def delete(caller: access.Caller, reference: str) -> EvaluationOut:
    access.require_owner(caller, "delete an evaluation")
    evaluation = _find(reference)
    shown = _shown(evaluation)
    evaluation.delete()
    return shown


def _find(reference: str) -> Evaluation:
    label = re.fullmatch(r"[Ee]-([0-9]{1,17})", reference)
    if label and (evaluation := Evaluation.objects.filter(id=int(label[1])).first()):
        return evaluation
    raise NotFound("evaluation_not_found", f"There is no evaluation {reference[:60]!r}. GET evaluations lists them.")


def _shown(evaluation: Evaluation) -> EvaluationOut:
    """jsonb keeps no order of keys, so the categories are put in one."""
    categories = dict(sorted(evaluation.scores["categories"].items()))
    return EvaluationOut.model_validate(evaluation.scores | {"id": evaluation.label, "categories": categories})
