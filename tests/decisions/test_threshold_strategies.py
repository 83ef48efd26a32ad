"""Every ballot set in every order, up to six seats, against a second tally that shares no code with the first."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache

import pytest

from apps.decisions.rules.poll import Ballot, Effect, Poll
from apps.decisions.rules.tally import Preset, Rule
from apps.hives.vocabulary import Strategy

NOW = datetime(2030, 1, 1, tzinfo=UTC)
DEADLINE = NOW + timedelta(hours=1)
# What each rule needs for N = 1 to 7.
NEEDS = {
    ("weighted", None): (3, 3, 4, 4, 5, 5, 6),
    ("byzantine", None): (1, 2, 3, 3, 4, 5, 5),
    ("raft", None): (1, 2, 2, 3, 3, 4, 4),
    ("quorum", "majority"): (1, 2, 2, 3, 3, 4, 4),
    ("quorum", "supermajority"): (1, 2, 3, 3, 4, 5, 5),
    ("quorum", "unanimous"): (1, 2, 3, 4, 5, 6, 7),
}


def rule_of(strategy, preset, workers, options=("approve", "reject")):
    return Rule(Strategy(strategy), workers, options, preset and Preset(preset))


@pytest.mark.parametrize(("strategy", "preset"), NEEDS)
def test_the_thresholds_are_those_of_the_table(strategy, preset):
    assert tuple(rule_of(strategy, preset, n).required for n in range(1, 8)) == NEEDS[strategy, preset]


def test_every_threshold_is_a_majority_so_two_options_can_never_both_reach_it():
    rules = [rule_of(*kind, workers) for kind in NEEDS for workers in range(1, 501)]
    assert all(rule.total_weight < 2 * rule.required <= 2 * rule.total_weight for rule in rules)


@pytest.mark.parametrize("options", [("approve", "reject"), ("a", "b"), ("a", "b", "c")], ids="/".join)
@pytest.mark.parametrize(("strategy", "preset"), NEEDS)
def test_no_order_of_any_ballots_changes_the_outcome(strategy, preset, options):
    """A poll's state is its counted ballots and its outcome, so visiting each state once covers every order."""
    for workers in range(1, 7):
        weights = [1] * workers + [3] * (strategy == "weighted")
        if len(weights) > 6 and len(options) > 2:
            continue
        needed = NEEDS[strategy, preset][workers - 1]
        choices = (*options, "abstain")

        @cache
        def endings(ballots, weights=tuple(weights), needed=needed, choices=choices):
            """The naive tally: fill every empty seat in every way, and see who wins."""
            if None in ballots:
                seat = ballots.index(None)
                return frozenset().union(
                    *(endings((*ballots[:seat], choice, *ballots[seat + 1 :])) for choice in choices)
                )
            winners = [
                option
                for option in options
                if sum(w for w, b in zip(weights, ballots, strict=True) if b == option) >= needed
            ]
            assert len(winners) <= 1
            if options == ("approve", "reject"):
                return frozenset([("decided", "approve" if winners == ["approve"] else "reject")])
            return frozenset([("decided", winners[0]) if winners else ("deadlocked", None)])

        start = (None,) * len(weights)
        seen = {start: Poll(rule_of(strategy, preset, workers, options), dict(enumerate(weights)), DEADLINE)}
        queue = [start]
        while queue:
            ballots = queue.pop()
            poll = seen[ballots]
            if len(endings(ballots)) > 1:
                assert poll.outcome is None
                silent = replace(poll)
                silent.advance(DEADLINE)
                assert (silent.outcome.status, silent.outcome.winner) == ("no_quorum", None)
            else:
                assert {(poll.outcome.status, poll.outcome.winner)} == endings(ballots)
                if poll.outcome.winner not in (None, "reject"):
                    assert poll.tally[poll.outcome.winner] >= needed
            for seat in (seat for seat, ballot in enumerate(ballots) if ballot is None):
                for choice in choices:
                    after = poll.supposing(seat, choice, NOW)
                    if poll.outcome:
                        assert (after.outcome, after.ballots) == (poll.outcome, poll.ballots)
                    elif (state := (*ballots[:seat], choice, *ballots[seat + 1 :])) in seen:
                        assert (after.outcome, after.ballots) == (seen[state].outcome, seen[state].ballots)
                    else:
                        seen[state] = after
                        queue.append(state)


def test_an_equivocator_takes_its_weight_out_of_reach():
    poll = Poll(rule_of("byzantine", None, 4), dict.fromkeys(range(4), 1), DEADLINE)
    script = [(0, "approve"), (1, "approve"), (0, "reject"), (0, "approve"), (2, "abstain")]
    effects = [poll.cast(seat, Ballot(choice), NOW) for seat, choice in script]
    assert effects == [Effect.COUNTED, Effect.COUNTED, Effect.EQUIVOCATION, Effect.BARRED, Effect.COUNTED]
    assert (poll.tally, poll.outcome.winner) == ({"approve": 1, "reject": 0}, "reject")
