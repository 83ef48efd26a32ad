import subprocess
import sys
from socket import create_connection, create_server
from threading import Event
from types import SimpleNamespace

import pytest
from django.db import connection

from apps.api import parameters
from apps.api.application import api
from apps.api.calls import NEVER_QUEUED
from apps.core import transactions
from apps.hives import endpoints
from apps.hives.changes import changing
from apps.hives.models import Agent, Receipt
from apps.llm import embeddings
from apps.memory.search import recall
from apps.ops.tasks import forget_old_secrets
from tests.support.api import at_once
from tests.support.panel import HTMX, browser_of
from tests.support.provider import Failure

KEY = {"Idempotency-Key": "abc"}
BODY = {"question": "Ship it?", "sealed": True}


def test_a_repeat_gets_the_first_reply_and_takes_no_effect(hive):
    first = hive.send("POST", "/proposals", BODY, KEY)
    again = hive.send("POST", "/proposals", b'{"sealed":true,  "question":"Ship it?"}', KEY)
    assert (again.status, again, again.headers["Idempotent-Replayed"]) == (201, first, "true")
    assert len(hive.everything("/proposals")) == 1


def test_another_request_under_the_key_is_a_conflict(hive):
    hive.send("POST", "/proposals", BODY, KEY)
    assert hive.send("POST", "/proposals", {"question": "Other?"}, KEY).refusal() == (409, "idempotency_key_reused")
    assert hive.send("POST", "/proposals/threshold", BODY, KEY).refusal() == (409, "idempotency_key_reused")


def test_keys_are_per_caller(hive):
    replies = [caller.send("POST", "/proposals", BODY, KEY) for caller in (hive, *hive.workers(2))]
    assert len({reply["id"] for reply in replies}) == 3


def test_simultaneous_repeats_take_effect_once(hive):
    replies = at_once([lambda: hive.send("POST", "/proposals", BODY, KEY)] * 10)
    assert {(reply.status, reply["id"]) for reply in replies} == {(201, hive.everything("/proposals")[0]["id"])}
    assert len(hive.events("proposal.opened")) == 1


def test_a_refusal_does_not_use_up_the_key(hive):
    assert hive.send("POST", "/proposals", {}, KEY).status == 422
    assert hive.send("POST", "/proposals", BODY, KEY).status == 201


def test_a_stored_reply_never_holds_a_token(hive):
    token = hive.send("POST", "/agents", {"name": "a"}, KEY)["token"]
    again = hive.send("POST", "/agents", {"name": "a"}, KEY)
    assert (again.status, again["name"], again["token"]) == (201, "a", None)
    assert token not in Receipt.objects.get().body


def test_a_key_is_forgotten_after_a_day(clock, hive):
    first = hive.send("POST", "/proposals", BODY, KEY)
    clock(24 * 3600 - 1)
    assert hive.send("POST", "/proposals", BODY, KEY)["id"] == first["id"]
    clock(1)
    assert hive.send("POST", "/proposals", BODY, KEY)["id"] != first["id"]
    clock(24 * 3600)
    forget_old_secrets()
    assert not Receipt.objects.exists()


def test_a_failure_after_the_write_undoes_it_so_that_the_retry_counts_once(hive, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr("apps.decisions.proposals.present_all", lambda *_: 1 / 0)
        assert hive.send("POST", "/proposals", BODY, KEY).status == 500
    assert hive.send("POST", "/proposals", BODY, KEY)["label"] == "D-1"


def test_a_checkpoint_retried_during_its_first_try_is_saved_once(hive):
    replies = at_once([lambda: hive.send("POST", "/checkpoints", {}, KEY)] * 4)
    [saved] = hive.get("/checkpoints")["items"]
    assert {(reply.status, reply["id"]) for reply in replies} == {(201, saved["id"])}


def test_a_question_retried_while_the_model_thinks_is_asked_once(hive, provider, monkeypatch):
    hive.use_model(provider)
    hive.write("The port is 6432.")
    twin_waits = Event()
    monkeypatch.setattr("apps.hives.receipts.time", SimpleNamespace(sleep=lambda _: twin_waits.set()))
    provider.answer = lambda request: twin_waits.wait(30) and Failure(400)
    first, second = at_once([lambda: hive.send("POST", "/ask", {"question": "Which port?"}, KEY)] * 2)
    assert (first.status, first, len(provider.requests)) == (200, second, 1)


def test_a_slow_request_that_died_with_its_process_frees_its_key(clock, hive):
    hive.send("POST", "/checkpoints", {}, KEY)
    Receipt.objects.update(status=None, body=None)
    clock(15)
    assert "Idempotent-Replayed" not in hive.send("POST", "/checkpoints", {}, KEY).headers


def test_the_routes_that_are_treated_apart_exist():
    routes = [route.replace("<", "{").replace(">", "}") for route in (*NEVER_QUEUED, *parameters.FILE_ROUTES)]
    posts = {path for path, methods in api.get_openapi_schema()["paths"].items() if "post" in methods}
    assert {f"/api/v1/{route}".replace("H", "hives/{slug}") for route in routes} <= posts


RELATED = {"kind": "fact", "content": "The port is 6432.", "related": True}


def open_transactions():
    """As another connection sees them."""

    def count():
        with connection.cursor() as cursor:
            cursor.execute("SELECT count(*) FROM pg_stat_activity WHERE state = 'idle in transaction'")
            return cursor.fetchone()[0]

    return at_once([count])[0]


@pytest.mark.parametrize("path", ["/entries", "/entries/batch"])
def test_others_write_while_a_keyed_write_looks_for_what_is_related(hive, monkeypatch, path):
    other, seen, search = hive.agent("other"), [], recall.related_to
    hive.write("The port is 5432.")

    def slow_search(*arguments):
        seen.append(open_transactions())
        if seen == [0]:
            at_once([lambda: other.write("Meanwhile.")])
        return search(*arguments)

    monkeypatch.setattr(recall, "related_to", slow_search)
    body = RELATED if path == "/entries" else {"entries": [RELATED]}
    first, again = (hive.send("POST", path, body, KEY) for _ in range(2))
    assert (seen, first.status, again.status, again) == ([0], 201, 201, first)
    assert [each["label"] for each in first.get("items", [first])[0]["related"]] == ["M-1"]


@pytest.mark.parametrize("died", [False, True], ids=["the search fails", "the process dies"])
def test_a_write_whose_search_never_ended_is_not_made_again(clock, hive, monkeypatch, died):
    with monkeypatch.context() as broken:
        broken.setattr(recall, "related_to", lambda *_: 1 / 0)
        assert hive.send("POST", "/entries", RELATED | {"key": "port"}, KEY).status == 500
    if died:
        Receipt.objects.update(status=None)
        clock(15)
    hive.write("The port is 7000.", key="port")
    again = hive.send("POST", "/entries", RELATED | {"key": "port"}, KEY)
    assert (again.status, again["label"], hive.contents()) == (200, "M-1", ["The port is 7000."])


def test_a_models_test_under_a_key_holds_no_transaction_and_is_made_once(owner, provider):
    owner.post("/models", **provider.endpoint("mock"))
    seen = []
    provider.answer = lambda request: seen.append(open_transactions()) or {"findings": []}
    first, again = (owner.send("POST", "/models/mock/test", {}, KEY) for _ in range(2))
    assert (seen, first["ok"], again) == ([0], True, first)
    reply = browser_of().post(
        f"/h/{owner.new_hive().slug}/settings/models/mock/test/", headers=HTMX | {"Idempotency-Key": "p"}
    )
    assert (reply.status_code, seen) == (200, [0, 0])


@pytest.mark.parametrize("work", ["embedding", "search", "model call", "connection", "program"])
def test_slow_work_under_a_hives_lock_fails_a_test(hive, provider, slow_in_transaction, work):
    model, actor = hive.use_model(provider), Agent.objects.get()
    do = {
        "embedding": lambda: embeddings.embed_query("port"),
        "search": lambda: recall.search(actor, "port", 5),
        "model call": lambda: endpoints.try_out(actor.person, model),
        "connection": lambda: create_connection(listener.getsockname()).close(),
        "program": lambda: subprocess.run([sys.executable, "-V"], check=True),
    }[work]
    with create_server(("127.0.0.1", 0)) as listener, transactions.action(), changing(actor):
        do()
    assert transactions.TOO_SLOW in slow_in_transaction.pop()
    slow_in_transaction.clear()


def test_a_reply_without_a_body_is_repeated_too(hive):
    report = {"repository": "shop", "base": "main", "commit": "a" * 40}
    first, again = (hive.send("POST", "/base-checks", report, KEY) for _ in range(2))
    assert (first.status, again.status, again.headers["Idempotent-Replayed"]) == (204, 204, "true")
