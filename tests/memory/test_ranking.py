from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from apps.memory.search import clues
from apps.memory.search.clues import Period
from apps.memory.search.index import Document, Index, Reader, highest
from apps.memory.search.ranking import Ranking


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("deploys on 3 March 2024", [Period(3, 2024, 3)]),
        ("deploys on MARCH 3rd, 2024", [Period(3, 2024, 3)]),
        ("deploys on the 3rd of mar. 2024", [Period(3, 2024, 3)]),
        ("deploys at 2024-03-03T10:00", [Period(3, 2024, 3)]),
        ("deploys in 2024/3 or in June", [Period(3, 2024), Period(6)]),
        ("deploys in May", [Period(5)]),
        ("May I ask what Jan may deploy?", []),
        ("port 2024-99", []),
    ],
)
def test_a_date_is_read_as_people_write_it(query, named):
    assert clues.named_in(query) == named


def test_a_name_is_taken_out_of_the_meaning_unless_it_is_a_noun_or_all_there_is():
    assert clues.without_names("What is Ann's plan for annual leave?", ["ann"]) == "What is plan for annual leave?"
    assert clues.without_names("Ann?", ["ann"]) == "Ann?"
    assert not clues.names("Who is the owner of billing?", "owner")


NOW = datetime(2024, 6, 1, tzinfo=UTC)


def ranked(text, documents, scopes=None):
    """A text's vector has a dimension for each letter."""

    def vector(text):
        counts = np.bincount([ord(letter) % 70 for letter in text], minlength=70).astype(np.float32)
        return counts / np.linalg.norm(counts)

    index = Index()
    for each in documents:
        index.put([each])
        index.set_vectors([each.number], vector(each.content)[None])
    mask = index.live(Reader(scopes), NOW.timestamp())
    return Ranking(index, mask, clues.Query(text, NOW, index.authors_named(text, mask)), vector(text)).best(10)


def first(text, *entries):
    """Each entry is a day later than the one before."""
    days = ((NOW - timedelta(30 - place)).timestamp() for place in range(30))
    fields = ({"content": "The port changed.", "observed": next(days)} | entry for entry in entries)
    return ranked(text, [Document(number, **each) for number, each in enumerate(fields, 1)])[0].number


def test_what_tips_the_balance_between_like_entries():
    assert first("port", {}, {}) == 2
    assert first("port", {"confirmed": True}, {}) == first("port", {}, {"disputed": True}) == 1
    assert first("When did the port change?", {"content": "The port changed yesterday."}, {}) == 1
    assert first("port on 2 May 2024", {}, {}) == first("port, says Ann", {"author": "Ann"}, {}) == 1
    assert first("port", {}, {"content": "Maybe the port changed."}) == 1


TEXTS = st.lists(st.sampled_from(["port", "disk", "ann", "Ada Berg", "svc-a", "May", "why?"]), min_size=1, max_size=4)
HIDING = [{}, {}, {}, {"audience": ["other"]}, {"live": False}, {"trusted": False}, {"expires": 0}]


@settings(max_examples=60)
@given(TEXTS, st.lists(st.tuples(TEXTS, st.sampled_from([None, "t"]), st.sampled_from(HIDING)), max_size=12))
def test_what_a_reader_may_not_see_never_changes_its_results(query, notes):
    documents = [
        Document(number, " ".join(text), number, "ann" if hidden else "bob", thread, **{"audience": ["all"]} | hidden)
        for number, (text, thread, hidden) in enumerate(notes, 1)
    ]
    seen = [each for each in documents if each.author == "bob"]
    with_hidden, without = (ranked(" ".join(query), each, {"all"}) for each in (documents, seen))
    assert [(hit.number, hit.score, hit.coverage) for hit in with_hidden] == [
        (hit.number, pytest.approx(hit.score), pytest.approx(hit.coverage)) for hit in without
    ]


@settings(max_examples=40)
@given(st.lists(st.integers(0, 5), max_size=400), st.integers(1, 40))
def test_the_highest_are_those_that_a_sort_gives(values, count):
    best = sorted((value, place) for place, value in enumerate(values) if value)[-count:]
    assert sorted(highest(np.array(values), count, np.arange(len(values)))) == sorted(place for _, place in best)
