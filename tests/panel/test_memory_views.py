import re

import pytest

from apps.memory import tasks
from tests.support.panel import HTMX, browser_of, follow, offered, words


@pytest.fixture
def memory(hive):
    client = browser_of()
    return lambda query="": client.get(f"/h/{hive.slug}/memory/{query}").text


def labels(page):
    return re.findall(r"</b>·<span>(M-\d+)</span>", page)


def test_an_entry_is_shown_as_stored_and_its_data_whole(hive, memory):
    content = "Edit apps/__init__.py\n  */5 * * * *\n2*3*4"
    hive.write(content, data={"log": "x" * 5000 + "END"})
    page = memory("?entry=M-1")
    assert f'<span class="stored">{content}</span>' in page and "x" * 5000 + "END" in page


def test_the_search_keeps_its_filters_in_every_status(hive, memory):
    ann, bob = hive.agent("ann"), hive.agent("bob")
    hive.patch(policy={"confirmations_required": 1})
    ann.write("Deploying needs a ticket.", tags=["ops"])
    bob.write("Deploys are frozen.", kind="context", tags=["ops"])
    ann.write("We deploy on Fridays.", kind="context")
    hive.act("retract", ann.write("The ticket for deploys is gone.", kind="context", tags=["ops"]))
    assert labels(memory("?q=ticket&tag=ops")) == ["M-1"]
    assert sorted(labels(memory("?q=deploy&author=ANN"))) == ["M-1", "M-3"]
    assert labels(memory("?q=deploy&author=ann&tag=ops")) == ["M-1"]
    assert labels(memory("?q=deploy+tickets&status=retracted&tag=ops")) == ["M-4"]
    assert labels(memory("?q=m-2")) == ["M-2"]
    page = memory("?q=deploy&author=ann&tag=ops")
    assert 'name="author" value="ann"' in page and 'name="tag" value="ops"' in page


def test_every_match_can_be_paged_to(hive, memory):
    hive.post("/entries/batch", entries=[{"kind": "task", "content": f"Invoice {n} is paid."} for n in range(60)])
    seen, query = [], "?q=invoice"
    while query:
        seen += labels(page := memory(query))
        query = follow(page, "Older")
    assert sorted(seen) == sorted(f"M-{n}" for n in range(1, 61))


def test_an_unreadable_filter_is_explained_under_the_form(hive):
    page = browser_of().get(f"/h/{hive.slug}/memory/?q=port&since=whenever")
    assert page.status_code == 422 and 'name="q" value="port"' in page.text
    assert re.search(r'role="alert">.*Since', page.text)


def test_a_consolidation_can_be_undone_after_previews_and_each_preview_read(hive, memory):
    def consolidate(**options):
        tasks.consolidate((run := hive.post("/consolidations", **options))["id"])
        return hive.get(f"/consolidations/{run['id']}")

    hive.patch(policy={"stale_after_seconds": 0, "consolidate_min": 1})
    hive.write("Step one is done.", kind="task")
    real = consolidate()
    for number in range(8):
        hive.agent(f"a{number}").write(f"Private note {number}.", kind="task", to=f"a{number}")
    *_, preview = (consolidate(dry_run=True) for _ in range(3))
    undo = f"/h/{hive.slug}/consolidations/{real['id']}/undo/"
    assert undo not in offered(memory())
    assert undo in offered(memory(follow(memory(), "Older").partition("#")[0]))
    assert undo in offered(memory(f"?entry={real['summaries'][0]}"))
    whole = words(browser_of().get(follow(memory(), "See all 8 summaries")).text)
    assert len(preview["preview"]) == 8 and all(f"Private note {number}." in whole for number in range(8))


def test_confirm_and_retract_are_offered_exactly_when_allowed(hive):
    wanda = hive.human("wanda", "worker")
    wanda.write("Mine.")
    hive.write("The owner's.")
    client = browser_of("wanda")

    def verbs(label):
        page = client.get(f"/h/{hive.slug}/memory/?entry={label}&q={label}").text
        return {place.split("/")[-2] for place in offered(page) if hive.get(f"/entries/{label}")["id"] in place}

    assert (verbs("M-1"), verbs("M-2")) == ({"retract", "dispute"}, {"confirm", "dispute"})
    assert "you cannot undo that" in client.get(f"/h/{hive.slug}/memory/").text


def test_a_correction_carries_the_data_that_its_form_holds(hive):
    hive.write("The port is 5432.", data={"port": 5432})
    place, client = f"/h/{hive.slug}/memory/M-1/correct/", browser_of()
    assert client.post(place, {"content": "6432", "data": "{port"}, headers=HTMX).text.startswith(
        "Data: write valid JSON"
    )
    client.post(place, {"content": "The port is 6432.", "data": '{"port": 6432}'})
    assert hive.get("/entries/M-2")["data"] == {"port": 6432}
