import json
from concurrent.futures import ThreadPoolExecutor

from django.db import connection

from apps.archives import exports
from apps.backlog.models import Item, ItemRun
from apps.hives.models import Person, Token
from apps.llm.models import Endpoint
from apps.runs import tasks
from apps.runs.models import Run
from hivecenter.demo import OBJECTIVE, OUTPUTS
from tests.support.api import Caller
from tests.support.archives import (
    UUID,
    attempt_import,
    busy_hive,
    do_steps,
    exported,
    imported,
    parsed,
    smallest,
    view,
    with_new_token,
)


def test_a_busy_hive_comes_back_equal_for_every_reader_and_goes_on_from_there(owner, clock):
    busy = busy_hive(owner)
    ItemRun.objects.create(item=Item.objects.get(number=1), run=Run.objects.get(number=1))  # As after a retry.
    Run.objects.filter(number=1).update(set_aside="T-1 was started again from nothing.")
    file, before = exported(busy.hive), busy.hive.get()
    empty = {part for part, rows in parsed(file).items() if not rows}
    assert empty <= {"spending", "charges", "links", "note_origins", "ruflo_hive", "ruflo_workers"}
    uncounted = parsed(file)
    counters = uncounted["hive"].pop("counters")
    assert parsed(exported(imported(owner, uncounted)))["hive"]["counters"] == counters | {
        "event": counters["event"] + 1
    }
    copy = imported(owner, file)
    assert (copy.report["warnings"], copy.report["without_token"]) == ([], ["a", "b", "c", "d"])
    a, b, c, d = agents = [with_new_token(copy, agent.name) for agent in busy.agents]

    last = before["last_seq"]
    for original, twin in ((busy.hive, copy), (busy.agents[1], b), (busy.agents[2], c)):
        assert view(twin, last) == view(original, last)
    assert copy.get() == before | {"slug": copy.slug, "paused": True, "last_seq": last + 1 + len(agents)}

    again = parsed(exported(copy))
    for step in again["steps"]:
        step["prompt"] = None  # It quotes the briefing as it was then.
    assert set(UUID.findall(json.dumps(again))).isdisjoint(UUID.findall(json.dumps(parsed(file))))

    # The ids inside audiences, confirmations and hashes are the new hive's.
    assert c.write(busy.private["content"], key="port", data=busy.private["data"]).status == 200
    c.write("Now it is 7432.", key="port")
    assert (c.contents(key="port"), d.contents(key="port")) == (["Now it is 7432."], [])
    (shared,) = b.get("/entries", tag="deploys")["items"]
    assert b.act("confirm", shared)["confirmations"] == 1
    assert b.vote({"id": "D-2"}, "approve")["seats"][0]["voted"]

    assert a.post("/steps/claim").status == 204
    copy.post("/resume")
    do_steps(agents)
    run = copy.get("/runs/R-4")
    assert (run["status"], run["verdict"]["outcome"], run["verdict"]["absent"]) == ("done", "blocked", [])
    by_kind = {kind: {step["agent"] for step in run["steps"] if step["kind"] == kind} for kind in ("work", "review")}
    assert by_kind["work"].isdisjoint(by_kind["review"])
    assert busy.hive.get("/runs/R-4")["status"] == "running"

    copy.vote({"id": copy.get("/runs/R-2")["awaited"]}, "reject")
    do_steps(agents)
    verdict = copy.get("/runs/R-2")["verdict"]
    assert (verdict["winner"], [voice["agent"] for voice in verdict["dissent"]]) == ("reject", ["a", "c"])

    copy.post("/runs/R-1/waive", reason="Accepted.")
    assert len(copy.contents(key=f"run/{copy.get('/runs/R-1')['id']}", status="all")) == 2
    assert busy.hive.get("/runs/R-1")["verdict"]["outcome"] == "blocked"


def test_a_step_on_its_last_attempt_loses_nothing_while_the_copy_waits(hive, clock):
    (worker,) = hive.workers(1)
    hive.post("/runs", flow="review", objective="A text.", dimensions=["style"])
    step = worker.post("/steps/claim")
    worker.post(f"/steps/{step['id']}/fail", attempt=1, error="Once.")
    assert worker.post("/steps/claim")["attempt"] == 2

    copy = imported(hive, exported(hive))
    assert copy.report["warnings"] == ["Steps that were in progress wait to be claimed again: 1."]
    for _ in range(3):
        clock(3600)
        tasks.sweep()
    twin = with_new_token(copy, "w1")
    copy.post("/resume")
    step = twin.post("/steps/claim")
    assert [attempt["cause"] for attempt in step["lineage"]][1:] == [None]
    twin.post(f"/steps/{step['id']}/complete", attempt=2, output={"findings": []})
    step = twin.post("/steps/claim")
    if step:
        twin.post(f"/steps/{step['id']}/complete", attempt=1, output=OUTPUTS["synthesize"])
    assert copy.get("/runs/R-1")["verdict"]["outcome"] == "pass"


def test_a_copy_that_is_resumed_before_its_agents_have_tokens_waits_for_them(hive, clock):
    hive.workers(1)
    hive.post("/runs", flow="review", objective="A text.", dimensions=["style"])
    copy = imported(hive, exported(hive))
    copy.patch(policy={"lease_seconds": 10})
    copy.post("/resume")
    for _ in range(8):
        clock(5)
        tasks.sweep()
    assert with_new_token(copy, "w1").post("/steps/claim")["attempt"] == 1


def test_an_archive_holds_no_secret_and_old_tokens_do_not_open_the_copy(hive, provider):
    agent, model = hive.agent("coder"), hive.use_model(provider)
    hive.human("ada", "queen")
    Person.objects.update(password="pbkdf2-of-a-password")
    file = exported(hive)
    secrets = [agent.token, hive.token, *Token.objects.values_list("digest", flat=True), "pbkdf2", "127.0.0.1"]
    assert [secret for secret in secrets if secret in json.dumps(parsed(file))] == []
    copy = imported(hive, file)
    assert Caller(agent.transport, agent.token, copy.slug).send("GET", "").status == 404
    assert copy.get()["policy"]["model"] == model


def test_a_server_without_its_models_imports_it_and_says_what_has_none(hive, provider):
    model = hive.use_model(provider)
    hive.agent("seat", model=model)
    hive.post("/runs", flow="queen", objective=OBJECTIVE, model=model)
    archive = json.loads(json.dumps(parsed(exported(hive))).replace(model, "elsewhere"))
    copy = imported(hive, archive)
    assert "no model called 'elsewhere', so these now have none: seat," in copy.report["warnings"][0]
    assert copy.report["warnings"][0].endswith("the hive's settings, R-1.")
    assert (copy.get()["policy"]["model"], copy.get("/agents/seat")["model"]) == (None, None)
    assert list(Endpoint.objects.values_list("name", flat=True)) == [model]
    assert imported(hive, exported(hive)).get("/agents/seat")["model"] == model


def test_a_file_lets_no_person_in_unless_the_owner_says_so(hive):
    ada = hive.human("ada", "queen")
    ada.write("Ada was here.")
    archive = parsed(exported(hive))
    archive["agents"].append({"id": 10**9, "name": "eve", "person": "eve", "rank": "admin"})

    def reaches(copy):
        return Caller(ada.transport, ada.token, copy.slug).send("GET", "").status == 200

    closed, opened = imported(hive, archive), imported(hive, archive, keep_people=True)
    assert (reaches(closed), reaches(opened)) == (False, True)
    assert closed.report["warnings"][0].endswith("ada, eve.")
    assert opened.report["warnings"][0].endswith(": eve.")
    assert [(entry["author"], entry["author_human"]) for entry in closed.everything("/entries")] == [("ada", True)]
    assert set(Person.objects.values_list("username", flat=True)) == {"owner", "ada"}


def test_missing_columns_take_their_defaults_and_numbers_go_on_from_the_highest(owner):
    hive = imported(owner, smallest(), slug="")
    assert (hive.slug, hive.get()["topology"], hive.get("/agents/owner")["rank"]) == ("small", "mesh", "admin")
    assert hive.recalled("port") == ["The Zürich port is 6432."]
    assert hive.write("Next.")["label"] == "M-2"


def test_an_export_is_one_moment_and_holds_up_no_writer(hive, monkeypatch):
    hive.write("Before.")
    rows = exports._rows

    def write_meanwhile():
        hive.write("Meanwhile.")
        connection.close()

    def interrupted(table, *arguments):
        if table.name == "entries":
            with ThreadPoolExecutor(1) as other:
                other.submit(write_meanwhile).result(60)
        yield from rows(table, *arguments)

    monkeypatch.setattr(exports, "_rows", interrupted)
    archive = parsed(exported(hive))
    assert [entry["content"] for entry in archive["entries"]] == ["Before."]
    assert archive["events"][-1]["seq"] == archive["hive"]["counters"]["event"] == hive.get()["last_seq"] - 1


def test_a_hive_that_could_not_be_imported_again_is_not_exported(hive, monkeypatch):
    monkeypatch.setattr(exports, "MAX_ARCHIVE_BYTES", 500)
    assert hive.send("GET", "/export").refusal() == (413, "archive_too_large")
    assert hive.attempt("/checkpoints").refusal() == (413, "archive_too_large")
    assert hive.everything("/checkpoints") == []


def test_only_human_admins_export_and_only_the_owner_imports(hive):
    robot, queen, admin = hive.agent("robot", rank="admin"), hive.human("q", "queen"), hive.human("ada", "admin")
    assert robot.send("GET", "/export").refusal() == (403, "humans_only")
    assert queen.send("GET", "/export").refusal() == (403, "rank_too_low")
    assert attempt_import(admin, exported(admin)).refusal() == (403, "owner_only")
    assert hive.send("GET", "/export?format=zip").status == 422


def test_an_import_past_the_limit_for_bodies_is_made_once_under_one_key(owner):
    file, key = json.dumps(smallest()).encode() + b" " * 9 * 2**20, {"Idempotency-Key": "k"}
    first, second = (attempt_import(owner, file, key, slug="once") for _ in range(2))
    assert (first.status, second.status, second) == (201, 201, first)
    assert attempt_import(owner, file + b" ", key, slug="once").refusal() == (409, "idempotency_key_reused")
    assert attempt_import(owner, file, slug="once").refusal() == (409, "slug_taken")
