"""The two scores: evidence found without a model, and answers graded by one."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from statistics import fmean, median

from more_itertools import map_reduce

from apps.evals.schemas import Grade

PENALTY = 0.5


def recall(results: Sequence[int], evidence: Collection[int]) -> float:
    return sum(entry in results for entry in evidence) / len(evidence)


def penalty(results: Sequence[int], evidence: Collection[int], misleading: Collection[int]) -> float:
    """For each misleading entry that is ranked above some evidence."""
    last = max((rank for rank, entry in enumerate(results) if entry in evidence), default=0)
    return PENALTY * sum(entry in misleading for entry in results[:last])


def settle(gradings: Sequence[Mapping[str, Grade]]) -> dict[str, Grade]:
    """For each dimension the median score, with the reasoning of the grading that is nearest to it."""

    def middle(grades: Sequence[Grade]) -> Grade:
        score = median(grade.score for grade in grades)
        return Grade(score=score, reasoning=min(grades, key=lambda grade: abs(grade.score - score)).reasoning)

    return {dimension: middle([grading[dimension] for grading in gradings]) for dimension in gradings[0]}


def by_category(scores: Iterable[tuple[str, float]]) -> dict[str, float]:
    return dict(map_reduce(scores, lambda pair: pair[0], lambda pair: pair[1], fmean))
