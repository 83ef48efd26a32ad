"""The inbox's count, whose SQL is written once, and its page of cards."""

import re
from collections import Counter
from datetime import timedelta

import pytest
from django.utils import timezone

from apps.core import statements
from apps.hives.models import Hive
from tests.support.panel import browser_of, follow


def test_the_count_follows_the_clock_and_the_policy(hive, clock):
    agent = hive.agent("asker")
    agent.write("Which port?", "question", to=["humans"], ttl_seconds=60)
    agent.write("The deploy uses password=Zq7hT4mWx92LpQ")
    counts = [hive.get("/inbox")["count"]]
    clock(61)
    counts.append(hive.get("/inbox")["count"])
    hive.patch(policy={"secrets": "allow"})
    assert [*counts, hive.get("/inbox")["count"]] == [2, 1, 0]


@pytest.mark.parametrize(
    "query",
    [
        lambda hive: hive.agents.filter(name=hive.name).values_list("id"),
        lambda hive: hive.agents.filter(joined_at__gt=timezone.now() - timedelta(hours=1)).values_list("id"),
    ],
    ids=["a field that was not declared", "another time"],
)
def test_a_query_that_would_go_stale_is_refused(hive, query):
    with pytest.raises(TypeError, match="written once"):
        statements.rows()(query)(Hive.objects.get())


def test_a_flood_of_an_urgent_kind_leaves_room_for_the_others_and_the_next_page_has_the_rest(hive):
    agent = hive.agent("asker", quota=100)
    for number in range(18):
        agent.write(f"May I use port {number}?", "question", to=["humans"])
    for number in range(5):
        hive.agent(f"w{number}").post("/backlog", objective=f"Job {number}")
    browser, address = browser_of(), f"/h/{hive.slug}/"
    first = browser.get(address).text
    pages = [first, browser.get(address + follow(first, "3 more")).text]
    cards = [re.findall(r'<li class="ask" id="needs-(\w+)-([^"]+)', page) for page in pages]
    assert [Counter(kind for kind, _ in each) for each in cards] == [{"question": 15, "item": 5}, {"question": 3}]
    assert len({*cards[0], *cards[1]}) == 23
