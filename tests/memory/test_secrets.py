import json

import pytest

from apps.hives.models import Agent
from apps.memory import found_secrets, tasks
from apps.memory.models import Entry, SearchRow
from apps.memory.schemas import BrowseQuery
from apps.memory.search import recall
from tests.memory.test_consolidation import consolidate
from tests.memory.test_credentials import STRIPE

LEAK = f"We decided that billing uses the key {STRIPE}."


def flagged():
    return [entry.label for entry in found_secrets.awaiting(Agent.objects.get(name="owner"))]


def test_a_secret_is_stored_and_flagged_and_masked_in_every_read(clock, hive):
    hive.patch(policy={"consolidate_min": 1})
    author, reader = hive.workers(2)
    # The excerpt's cut falls within the second copy.
    entry = author.write(f"{LEAK} {'x' * 100} {STRIPE}", key="billing", data={"key": STRIPE})
    author.write(LEAK, kind="context")
    assert ("Stripe" in entry["warnings"][0], entry["secret"], flagged()) == (True, "Stripe Access Key", ["M-1", "M-2"])
    reads = [
        reader.get("/recall", q="billing key"),
        reader.get("/briefing"),
        reader.get("/entries"),
        reader.post("/ask", question="Which key does billing use?"),
        reader.write("Billing uses a new key, we decided.", related=True),
    ]
    clock(3600)
    consolidate(hive)
    hive.act("retract", entry, reason=f"{STRIPE} leaked.")
    later = [reader.contents(author="consolidation-agent"), reader.contents(kind="signal"), reader.events("entry.wr")]
    for read in reads + later:
        assert "sk_live" not in json.dumps(read) and "[withheld: Stripe Access Key]" in json.dumps(read)


def test_a_persons_search_does_not_confirm_a_piece_of_a_withheld_secret(hive):
    hive.agent("author").write(LEAK, kind="signal")
    viewer = Agent.objects.get(name=hive.agent("viewer", rank="observer").name)
    found = [len(recall.browse(viewer, BrowseQuery(q=text)).items) for text in ("billing", STRIPE[6:10])]
    assert found == [1, 0]


@pytest.mark.parametrize("who", ["author", "owner", "worker", "observer", "admin"])
def test_only_its_author_and_human_admins_read_a_withheld_entry_whole(hive, who):
    author = hive.agent("author")
    entry = author.write(LEAK, key="billing", data={"key": STRIPE})
    reader = {"author": author, "owner": hive}.get(who) or hive.agent(who, rank=who)
    reads = [reader.entry(entry), reader.get("/entries", key="billing"), reader.get(f"/entries/{entry['id']}/history")]
    assert [STRIPE in json.dumps(read) for read in reads] == [who in ("author", "owner")] * 3


def test_a_model_is_not_sent_a_secret(hive, provider):
    hive.write(LEAK)
    hive.use_model(provider)
    provider.says({"answer": "It is withheld.", "citations": ["M-1"]})
    hive.post("/ask", question="Which key does billing use?")
    assert "billing uses the key [withheld" in provider.requests[0].text


def test_the_policy_may_refuse_or_allow(hive):
    harmless = hive.write("Billing has a key.")
    hive.patch(policy={"secrets": "refuse"})
    for refused in (
        hive.attempt("/entries", kind="fact", content="The key.", data=[STRIPE]),
        hive.attempt(f"/entries/{harmless['id']}/correct", content=LEAK),
    ):
        assert (refused.refusal(), STRIPE in refused["detail"]) == ((422, "secret_refused"), False)
    hive.patch(policy={"secrets": "allow"})
    assert (hive.write(LEAK)["warnings"], hive.recalled("decided"), flagged()) == ([], [LEAK], [])


def test_a_human_can_say_that_it_is_no_secret(hive):
    hive.act("dismiss-secret", hive.write(LEAK))
    assert (hive.recalled("decided"), flagged()) == ([LEAK], [])


def test_entries_from_an_earlier_release_are_searched_and_indexed_again(hive):
    hive.write(f"renderInvoiceFooter uses {STRIPE}")
    Entry.objects.update(secret=None)
    SearchRow.objects.update(edition=0)
    tasks.embed_new()
    assert (flagged(), len(hive.recalled("invoice"))) == (["M-1"], 1)
