import math
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from apps.decisions.rules.poll import Ballot, Poll
from apps.decisions.rules.tally import Outcome, Rule, Status
from apps.hives.vocabulary import Strategy

CHOICES = st.sampled_from(["approve", "reject", "abstain"])


def at(seconds):
    return datetime(2030, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)


def play(strategy, seats, script, until=0):
    """`script` holds (second, seat, choice). Rounds last 5 s, and the deadline is at 3600."""
    poll = Poll(Rule(Strategy(strategy), seats), dict.fromkeys(range(seats), 1), at(3600))
    for second, seat, choice in script:
        poll.advance(at(second))
        poll.cast(seat, Ballot(choice), at(second))
    poll.advance(at(until))
    return poll


def now(*choices):
    return [(0, seat, choice) for seat, choice in enumerate(choices)]


APPROVED, DEADLOCKED = Outcome(Status.DECIDED, "approve"), Outcome(Status.DEADLOCKED)
SPLIT = now("approve", "approve", "reject")


@pytest.mark.parametrize(
    ("strategy", "seats", "script", "closes_at", "outcome"),
    [
        pytest.param("gossip", 3, SPLIT, 10, APPROVED, id="gossip settles after a quiet round"),
        pytest.param("gossip", 9, now(*["approve"] * 5), 20, APPROVED, id="gossip waits for round B"),
        pytest.param(
            "gossip",
            3,
            [*SPLIT, (7, 0, "reject")],
            15,
            Outcome(Status.DECIDED, "reject"),
            id="gossip lets minds change",
        ),
        pytest.param("gossip", 3, [*SPLIT, (7, 0, "approve")], 10, APPROVED, id="a repeat is no change"),
        pytest.param("gossip", 2, now("approve", "reject"), 10, DEADLOCKED, id="gossip ties"),
        pytest.param(
            "gossip",
            10,
            [(100, 0, "approve")],
            140,
            Outcome(Status.NO_QUORUM, exhausted=True),
            id="gossip needs turnout",
        ),
        pytest.param(
            "gossip",
            4,
            now("approve", "approve"),
            20,
            Outcome(Status.NO_QUORUM, exhausted=True),
            id="half is no turnout",
        ),
        pytest.param(
            "gossip",
            2,
            [*now("approve", "reject"), (6, 1, "abstain")],
            10,
            Outcome(Status.DEADLOCKED, exhausted=True),
            id="restless gossip is exhausted",
        ),
        pytest.param("gossip", 3, [], 3600, Outcome(Status.NO_QUORUM), id="rounds start at the first ballot"),
        pytest.param("crdt", 3, [*SPLIT, (4, 2, "abstain")], 9, APPROVED, id="crdt closes after quiet"),
        pytest.param("crdt", 4, SPLIT, 3600, APPROVED, id="crdt counts at the deadline"),
        pytest.param("crdt", 10, now("approve"), 3600, Outcome(Status.NO_QUORUM), id="crdt needs turnout"),
        pytest.param("crdt", 2, now("abstain", "abstain"), 5, DEADLOCKED, id="abstentions choose nothing"),
    ],
)
def test_when_and_how_it_ends(strategy, seats, script, closes_at, outcome):
    assert play(strategy, seats, script, closes_at - 0.001).outcome is None
    assert play(strategy, seats, script, closes_at).outcome == play(strategy, seats, script, 10**6).outcome == outcome


def test_gossip_settles_at_once_when_every_seat_agrees():
    assert play("gossip", 3, [*SPLIT, (1, 2, "approve")], 1).outcome == APPROVED


@settings(max_examples=300)
@given(st.integers(1, 40), st.lists(st.tuples(st.floats(0, 80), st.integers(0, 39), CHOICES), min_size=1, max_size=80))
def test_gossip_always_ends_by_round_2b_and_never_decides_without_turnout(seats, ballots):
    script = sorted((second, seat % seats, choice) for second, seat, choice in ballots)
    last_round = 2 * max(1, math.ceil(math.log2(seats)))
    poll = play("gossip", seats, script, script[0][0] + 5 * last_round + 0.001)
    assert poll.outcome is not None
    assert poll.round <= last_round
    if winner := poll.outcome.winner:
        assert 2 * len(poll.ballots) > seats
        assert poll.tally[winner] > min(poll.tally.values())


@settings(max_examples=300)
@given(
    st.lists(st.tuples(st.integers(0, 4), CHOICES, st.sampled_from([None, "why"]), st.integers(0, 3)), max_size=20),
    st.randoms(use_true_random=False),
)
def test_crdt_converges_under_any_order_and_repetition(messages, rng):
    def merged(order):
        poll = play("crdt", 5, [])
        for seat, *ballot in order:
            poll.cast(seat, Ballot(*ballot), at(0))
        poll.advance(at(3600))
        return poll.ballots, poll.outcome

    noisy = messages + [rng.choice(messages) for _ in messages]
    rng.shuffle(noisy)
    assert merged(noisy) == merged(messages)
    for seat, ballot in merged(noisy)[0].items():
        assert ballot.version == max(message[3] for message in messages if message[0] == seat)
