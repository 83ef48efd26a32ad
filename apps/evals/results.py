"""The evaluations that a server keeps, and their comparison. They hold nothing of any hive, so any caller may read."""

import re
from collections.abc import Iterable, Iterator, Sequence
from statistics import median

from django.db import transaction
from more_itertools import map_reduce

from apps.core import paging
from apps.core.errors import NotFound
from apps.core.messages import Link, Term
from apps.core.paging import Page, PageQuery
from apps.evals.models import Asked, Evaluation
from apps.evals.schemas import (
    Arrangement,
    Comparison,
    Contender,
    EvaluationOut,
    Figure,
    OutcomeQuery,
    QuestionOutcome,
    Scores,
    Verdict,
    counted,
)
from apps.hives.agents import access

ENOUGH_SEEDS = 3
TOLERATED_LOSS = 0.05
GUARDED = ("distractor_resistance", "adversarial_distractor", "temporal_trap")


def compare(runs: Iterable[Scores]) -> list[Comparison]:
    """One comparison for each set of conditions, the latest first, so that the two measures never meet."""
    latest_first = sorted(runs, key=lambda run: run.finished_at, reverse=True)
    return [_comparison(alike) for alike in map_reduce(latest_first, lambda run: run.conditions).values()]


def loses_too_much(category: str, figure: Figure) -> bool:
    return -(figure.difference or 0) > (0 if category in GUARDED else TOLERATED_LOSS)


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


def page(query: PageQuery) -> Page[EvaluationOut]:
    rows, cursor = paging.cut(Evaluation.objects.all(), query, "-id")
    return Page[EvaluationOut](items=[_shown(row) for row in rows], next=cursor)


def comparisons() -> list[Comparison]:
    return compare(everything())


def by_label(reference: str) -> EvaluationOut:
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


def points(share: float) -> str:
    return f"{100 * share:.1f}"


def change(difference: float | None) -> str:
    return "" if difference is None else f"{100 * difference:+.1f}"


def _find(reference: str) -> Evaluation:
    label = re.fullmatch(r"[Ee]-([0-9]{1,17})", reference)
    if label and (evaluation := Evaluation.objects.filter(id=int(label[1])).first()):
        return evaluation
    raise NotFound(
        "evaluation_not_found",
        f"There is no evaluation {reference[:60]!r}. ",
        Term("GET evaluations lists them."),
        Link("See the evaluations", "evaluations/"),
    )


def _shown(evaluation: Evaluation) -> EvaluationOut:
    """jsonb keeps no order of keys, so the categories are put in one."""
    categories = dict(sorted(evaluation.scores["categories"].items()))
    return EvaluationOut.model_validate(evaluation.scores | {"id": evaluation.label, "categories": categories})


def _comparison(runs: Sequence[Scores]) -> Comparison:
    # A seed that was run again counts once, by its latest result.
    counting = {(run.team, run.seed): run for run in reversed(runs)}.values()
    ordered = sorted(counting, key=lambda run: (list(Arrangement).index(run.topology), run.num_agents, run.team))
    teams = map_reduce(ordered, lambda run: run.team)
    single = _contender(teams[Arrangement.SINGLE], None) if Arrangement.SINGLE in teams else None
    contenders = [_contender(seeds, single) for seeds in teams.values()]
    return Comparison(
        conditions=runs[0].conditions,
        measure=runs[0].measure,
        categories=sorted({name for contender in contenders for name in contender.categories}),
        contenders=contenders,
        warnings=list(_warnings(contenders, single)),
    )


def _figure(scores: Iterable[float], baseline: Figure | None) -> Figure:
    score = round(median(scores), 6)
    return Figure(score=score, difference=round(score - baseline.score, 6) if baseline else None)


def _contender(runs: Sequence[Scores], single: Contender | None) -> Contender:
    is_single = runs[0].topology == Arrangement.SINGLE
    baseline = None if is_single else single
    scores = map_reduce((pair for run in runs for pair in run.categories.items()), lambda p: p[0], lambda p: p[1])
    categories = {name: _figure(each, baseline and baseline.categories.get(name)) for name, each in scores.items()}
    overall = _figure((run.score for run in runs), baseline)
    reasons = list(_shortfalls(overall, categories))
    verdict = Verdict.NOT_BETTER if reasons else Verdict.BETTER
    return Contender(
        **dict(overall),
        team=runs[0].team,
        topology=runs[0].topology,
        seeds=sorted(run.seed for run in runs),
        categories=categories,
        verdict=Verdict.BASELINE if is_single else verdict if baseline else None,
        reasons=reasons,
    )


def _shortfalls(overall: Figure, categories: dict[str, Figure]) -> Iterator[str]:
    if overall.difference is not None and overall.difference <= 0:
        yield "its median is not higher"
    for name, figure in categories.items():
        if loses_too_much(name, figure):
            yield f"{name} is down {-100 * (figure.difference or 0):.1f} points"


def _warnings(contenders: Sequence[Contender], single: Contender | None) -> Iterator[str]:
    if single is None:
        yield "There is no run of “single” under these conditions, so there is no baseline."
    for each in contenders:
        if len(each.seeds) < ENOUGH_SEEDS:
            yield f"{each.team}: only {counted(len(each.seeds), 'seed')}. A verdict needs {ENOUGH_SEEDS} to be trusted."
        if single and each.seeds != single.seeds:
            yield f"{each.team}: its seeds are not those of “single”, so it was asked other questions."
