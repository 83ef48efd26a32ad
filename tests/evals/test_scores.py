import pytest

from apps.evals import commands, evaluation
from apps.evals.results import compare
from apps.evals.schemas import Grade
from tests.evals.samples import scores

SINGLE = [scores("single", seed) for seed in (1, 2, 3)]


@pytest.mark.parametrize(
    ("results", "recall", "penalty"),
    [([1, 2, 8], 1, 0), ([8, 1, 2], 1, 0.5), ([1, 9, 8, 2], 1, 1), ([5, 1, 8], 0.5, 0), ([8, 9], 0, 0), ([], 0, 0)],
)
def test_only_a_misleading_entry_above_evidence_is_penalised(results, recall, penalty):
    assert (evaluation.evidence_recall(results, [1, 2]), evaluation.penalty_for(results, [1, 2], [8, 9])) == (
        recall,
        penalty,
    )


def test_each_dimension_keeps_its_median_and_the_reasoning_nearest_to_it():
    gradings = [
        {"a": Grade(score=a, reasoning=name), "b": Grade(score=b, reasoning=name)}
        for name, a, b in [("first", 1, 0.2), ("second", 0, 0.1), ("third", 0.7, 0.9)]
    ]
    settled = evaluation.settle_scores(gradings)
    assert settled == {"a": Grade(score=0.7, reasoning="third"), "b": Grade(score=0.2, reasoning="first")}


@pytest.mark.parametrize(
    ("categories", "reasons"),
    [
        ({"needle_in_haystack": 0.9}, []),
        ({"needle_in_haystack": 0.9, "meta_memory": 0.45}, []),
        ({"needle_in_haystack": 0.9, "meta_memory": 0.449}, ["meta_memory is down 5.1 points"]),
        ({"needle_in_haystack": 0.9, "temporal_trap": 0.499}, ["temporal_trap is down 0.1 points"]),
        ({}, ["its median is not higher"]),
    ],
)
def test_better_needs_a_higher_median_and_no_real_loss(categories, reasons):
    [comparison] = compare([*SINGLE, *(scores("flat", seed, **categories) for seed in (1, 2, 3))])
    single, flat = comparison.contenders
    assert (single.verdict, flat.reasons, comparison.warnings) == ("baseline", reasons, [])
    assert flat.verdict == ("not_better" if reasons else "better")


@pytest.mark.parametrize("category", ["distractor_resistance", "adversarial_distractor"])
def test_no_loss_is_allowed_on_a_distractor(category):
    runs = [scores("single", **{category: 0.5}), scores("flat", needle_in_haystack=1, **{category: 0.49})]
    assert compare(runs)[0].contenders[1].reasons == [f"{category} is down 1.0 points"]


def test_one_lucky_seed_does_not_move_the_median_and_a_repeated_seed_counts_once():
    flat = [scores("flat", seed, meta_memory=value) for seed, value in [(1, 0.2), (2, 0.9), (3, 1)]]
    [comparison] = compare([*flat, scores("flat", 2, minute=1, meta_memory=0.35), *SINGLE])
    team = comparison.contenders[1]
    assert (team.seeds, team.score, team.difference) == ([1, 2, 3], 0.45, -0.05)
    assert "35.0  -15.0" in commands.comparison_table(comparison)


def test_with_too_few_seeds_it_compares_and_warns():
    [comparison] = compare([*SINGLE, scores("flat", meta_memory=0.8)])
    assert comparison.contenders[1].difference == 0.1
    assert "flat, 5 agents: only 1 seed" in comparison.warnings[0] and "other questions" in comparison.warnings[1]


def test_the_two_measures_never_meet():
    graded, evidence = compare([*SINGLE, scores("flat", minute=1, measure="graded")])
    assert ([team.verdict for team in graded.contenders], len(evidence.contenders)) == ([None], 1)
    assert "no run of “single”" in graded.warnings[0]
