"""Archiving, unarchiving and deleting a hive."""

import re

import pytest
from django.apps import apps
from django.db import connection
from django.urls import reverse

from apps.core.errors import HiveGone
from apps.hives.changes import upkeep
from apps.hives.models import Hive
from apps.memory.search import indexer
from apps.ops.tasks import close_proposals, forget_old_events
from apps.webhooks import deliveries
from hivecenter.home import Home
from tests.support.api import Caller
from tests.support.archives import busy_hive, exported, imported
from tests.support.panel import browser_of
from tests.support.runs import claim, start

ARCHIVED = (409, "hive_archived")


def slugs(owner, **query):
    return [hive["slug"] for hive in owner.get("/hives", **query)["items"]]


def rows():
    counts = {model._meta.label: model._base_manager.count() for model in apps.get_models()}
    with connection.cursor() as cursor:
        return counts | {"shards": cursor.execute("SELECT count(*) FROM memory_shardrow").fetchone()[0]}


def test_an_archived_hive_is_read_and_exported_but_takes_no_change(owner, hive):
    worker = hive.agent("w")
    entry, proposal = worker.write("The port is 6432."), hive.propose()
    invitation = hive.post("/invitations")["token"]
    assert hive.post("/archive")["archived"]
    newcomer = {"invitation": invitation, "name": "ada", "password": "a long enough phrase"}
    assert {
        worker.attempt("/entries", kind="fact", content="More.").refusal(),
        worker.try_vote(proposal, "approve").refusal(),
        hive.attempt(f"/entries/{entry['id']}/retract").refusal(),
        hive.attempt("/agents", name="x").refusal(),
        hive.attempt("/resume").refusal(),
        hive.send("PATCH", "", {"name": "New"}).refusal(),
        Caller(hive.transport, None).attempt("/invitations/accept", **newcomer).refusal(),
    } == {ARCHIVED}
    assert worker.recalled("port") == ["The port is 6432."]
    assert worker.get("/briefing").status == 200
    copy = imported(owner, exported(hive))
    assert (copy.get()["archived"], copy.contents()) == (False, ["The port is 6432."])


def colleague(hive, rank):
    newcomer = {"invitation": hive.post("/invitations", rank=rank)["token"], "name": "ada", "password": "a long phrase"}
    token = Caller(hive.transport, None).post("/invitations/accept", **newcomer)["token"]
    return Caller(hive.transport, token, hive.slug)


def test_access_to_an_archived_hive_can_be_ended_but_not_given(hive):
    ada, (revoked, removed) = colleague(hive, "admin"), (hive.agent(name) for name in ("revoked", "removed"))
    invitation, webhook = hive.post("/invitations"), hive.post("/webhooks", url="http://127.0.0.1:9/")
    removed.post("/permissions", action="rm -r build")
    hive.post("/auto-merge", repository="shop")
    hive.post("/archive")
    assert ada.send("GET", "/checkpoints").status == 200

    assert hive.send("PATCH", "/agents/ada", {"rank": "observer"})["rank"] == "observer"
    assert ada.send("GET", "/export").status == 403
    assert {
        hive.send("PATCH", "/agents/ada", {"rank": "worker"}).refusal(),
        hive.send("PATCH", "/agents/revoked", {"rank": "observer", "group": "ops"}).refusal(),
        hive.attempt("/agents/revoked/token").refusal(),
        hive.attempt("/invitations").refusal(),
    } == {ARCHIVED}
    for path in ("agents/ada", "agents/revoked/token", "agents/removed", "auto-merge/shop"):
        hive.delete(f"/{path}")
    hive.delete(f"/invitations/{invitation['id']}")
    hive.delete(f"/webhooks/{webhook['id']}")
    assert [each.send("GET", "/entries").status for each in (ada, revoked, removed)] == [404, 401, 401]
    assert [hive.get(path)["items"] for path in ("/invitations", "/webhooks", "/auto-merge")] == [[], [], []]


def test_the_panel_of_an_archived_hive_offers_to_end_access(hive):
    colleague(hive, "admin"), hive.agent("coder"), hive.post("/invitations")
    hive.post("/archive")
    client, root = browser_of(), f"/h/{hive.slug}"
    pages = client.get(f"{root}/agents/").text + client.get(reverse("settings-people", args=[hive.slug])).text
    offered = re.findall(r'hx-post="([^"]+/(?:revoke|remove)/)"', pages)
    assert len(offered) == 4
    assert {client.post(path).status_code for path in offered} == {204}
    assert [each["name"] for each in hive.get("/agents")["items"]] == ["owner"]


def test_an_archived_hive_is_listed_only_when_asked_for(owner, hive):
    other = owner.new_hive()
    hive.post("/archive")
    assert (slugs(owner), slugs(owner, archived=True)) == ([other.slug], [hive.slug])
    hive.post("/unarchive")
    assert (slugs(owner), slugs(owner, archived=True)) == ([hive.slug, other.slug], [])


def test_nothing_happens_in_an_archived_hive_until_it_comes_back(clock, hive):
    hive.agent("w")
    hive.post("/webhooks", url="http://127.0.0.1:9/")
    proposal = hive.propose(timeout_seconds=60)
    assert deliveries.due().exists()
    hive.post("/archive")
    log = hive.events()
    clock(100 * 86_400)
    close_proposals()
    forget_old_events()
    assert (hive.proposal(proposal)["status"], hive.events(), deliveries.due().exists()) == ("open", log, False)
    hive.post("/unarchive")
    assert hive.proposal(proposal)["status"] == "no_quorum"


def test_a_run_goes_on_after_its_hive_comes_back(hive):
    workers = hive.workers(4)
    start(hive)
    for _ in range(2):
        hive.post("/archive")
    assert not workers[0].attempt("/steps/claim").get("step")
    for _ in range(2):
        assert not hive.post("/unarchive")["paused"]
    assert any(claim(each) for each in workers)
    assert len(hive.events("hive.archived")) == len(hive.events("hive.unarchived")) == 1


def test_a_hive_that_was_paused_comes_back_paused(hive):
    hive.post("/pause")
    hive.post("/archive")
    assert hive.post("/unarchive")["paused"]


@pytest.mark.parametrize("query", ["", "?confirm=", "?confirm=yes"])
def test_nothing_is_deleted_without_the_slug(hive, query):
    assert hive.send("DELETE", query).refusal() == (422, "confirmation_required")
    assert hive.get()


def test_deleting_leaves_no_row_shard_row_or_checkpoint_and_spares_other_hives(owner, clock):
    kept = owner.new_hive()
    kept.write("This stays.")
    kept.post("/checkpoints")
    indexer.file_new()
    before = rows()
    busy = busy_hive(owner)
    hive = busy.hive
    hive.send("POST", "/entries", {"kind": "fact", "content": "Keyed."}, {"Idempotency-Key": "k"})
    hive.post("/webhooks", url="http://127.0.0.1:9/")
    hive.post("/invitations")
    hive.post("/checkpoints")
    indexer.file_new()
    assert rows()["shards"] > before["shards"]
    hive.post("/archive")

    assert hive.delete(f"?confirm={hive.slug}")["slug"] == hive.slug

    # People and their personal tokens belong to the server.
    assert {name for name, count in rows().items() if count != before[name]} <= {"hives.Person", "hives.Token"}
    folders = {folder.name for folder in (Home.locate().path / "checkpoints").iterdir()}
    assert (kept.slug in folders, hive.slug in folders) == (True, False)
    assert (hive.send("GET", "").status, busy.agents[0].send("GET", "").status) == (404, 401)
    assert kept.recalled("stays") == ["This stays."]
    again = owner.new_hive(slug=hive.slug)
    assert (again.contents(), again.get("/checkpoints")["items"]) == ([], [])


def test_no_model_keeps_a_hive_from_being_deleted():
    doomed, unchecked, frontier = set(), set(), {Hive}
    while frontier:
        doomed |= frontier
        links = [link for model in frontier for link in model._meta.get_fields(include_hidden=True)]
        rules = {link: link.on_delete.__name__ for link in links if link.auto_created and not link.concrete}
        left = [link for link, rule in rules.items() if rule in ("PROTECT", "DO_NOTHING")]
        assert [link for link in left if rules[link] == "PROTECT" or link.field.db_constraint] == []
        unchecked |= {link.related_model for link in left}
        frontier = {link.related_model for link, rule in rules.items() if rule == "CASCADE"} - doomed
    names_a_hive = {model for model in apps.get_models() if hasattr(model, "hive_id") and model._meta.managed}
    assert names_a_hive | unchecked <= doomed


def test_a_change_that_waited_for_a_deleted_hive_is_told_so(hive):
    hive_id = Hive.objects.get().id
    hive.delete(f"?confirm={hive.slug}")
    with pytest.raises(HiveGone), upkeep(hive_id):
        pass
