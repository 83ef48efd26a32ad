import base64
import hmac
import json
import sys
from functools import partial

import pytest
from django.utils import timezone
from django.utils.http import http_date

from apps.hives.agents.control_loop import Action, Verb
from apps.hives.changes import upkeep
from apps.hives.models import Agent, Hive
from apps.runs.team import autoscaler
from apps.webhooks import deliveries, notifications, tasks
from apps.webhooks.models import Delivery, Webhook
from apps.webhooks.schemas import WebhookIn
from tests.support.api import at_once
from tests.support.panel import reviewed_run
from tests.support.receiver import Receiver
from tests.support.runs import play, start
from tests.support.server import free_port


@pytest.fixture
def receiver():
    with Receiver() as listening:
        yield listening


@pytest.fixture
def webhook(hive, receiver):
    return hive.post("/webhooks", url=receiver.url)


def send_due():
    for delivery in deliveries.due().order_by("id"):
        tasks.deliver(delivery.id)


def log(hive, webhook):
    return hive.get(f"/webhooks/{webhook['id']}/deliveries")["items"]


def test_a_message_is_signed_and_an_agents_words_cannot_mention_or_link(clock, hive, webhook, receiver):
    hive.agent("coder").write("<!channel> May I\n<http://example.invalid|go> & ship?", kind="question", to="humans")
    send_due()
    [(headers, body)], [message] = receiver.received, receiver.messages
    assert message["text"] == (
        f"[{hive.slug}] coder asks: &lt;!channel&gt; May I &lt;http://example.invalid|go&gt; &amp; ship?\n"
        f"http://testserver/h/{hive.slug}/"
    )
    assert message["event"] == hive.events("entry.written")[0]
    signed = f"{headers['webhook-id']}.{int(timezone.now().timestamp())}.".encode() + body
    digest = hmac.digest(base64.b64decode(webhook["secret"].removeprefix("whsec_")), signed, "sha256")
    assert headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"
    assert [each["status"] for each in log(hive, webhook)] == ["delivered"]


def test_whatever_needs_a_human_is_sent_and_nothing_else(owner, hive, webhook):
    owner.new_hive().propose("In another hive?")
    hive.propose("The queen sits alone?")
    worker = hive.agent("w")
    worker.write("For another agent?", kind="question", to="owner")
    worker.act("dispute", hive.write("Doubtful."))
    worker.vote(worker.propose("Only the queen is left?"), "approve")
    worker.vote(hive.propose("Sign?", strategy="quorum", sign_off=True), "approve")
    worker.vote(hive.propose("Settled among agents?", strategy="quorum"), "approve")
    worker.post("/permissions", action="Run: make deploy")
    team = [worker, hive.agent("v")]
    start(hive, review="critic", approve_plan=True)
    play(team)
    start(hive, "decision")
    play(team)
    with upkeep(Hive.objects.get(slug=hive.slug).id) as change:
        autoscaler._do(change, Action(Verb.HALT, "It kept changing its mind."))
    hive.patch(policy={"daily_tokens": 0})
    start(hive, review="critic")
    assert [each["body"]["event"]["type"] for each in reversed(log(hive, webhook))] == [
        "proposal.opened",
        "entry.disputed",
        "proposal.opened",
        "proposal.awaiting_queen",
        "proposal.awaiting_sign_off",
        "permission.requested",
        "run.waiting",
        "proposal.awaiting_queen",
        "hive.control_halted",
        "run.paused",
    ]


def test_a_steps_question_is_sent_once_and_not_as_a_plan(hive, webhook):
    team = hive.workers(4)
    start(hive)
    play(team, {"work": {"question": "Which port?"}})
    for _ in range(2):
        tasks.announce_needs()
    (sent,) = log(hive, webhook)
    assert "Which port?" in sent["body"]["text"]


def test_a_blocked_verdict_is_news_under_both_topics_and_a_pass_under_one(hive, webhook, receiver):
    urgent, agents = hive.post("/webhooks", url=f"{receiver.url}/urgent", topics="Needs-You"), hive.workers(3)
    reviewed_run(hive, agents, "Clean")
    reviewed_run(hive, agents, "Risky", unsafe=True)

    def headlines(which):
        return [each["body"]["text"].splitlines()[0].partition("] ")[2] for each in log(hive, which)]

    assert headlines(webhook) == ["R-2 ended as blocked: Risky", "R-1 ended as pass: Clean"]
    assert headlines(urgent) == ["R-2 ended as blocked: Risky"]


def test_a_failure_is_tried_six_more_times_ever_later_and_then_on_request(clock, hive, webhook, receiver):
    receiver.status, delivery = 500, hive.post(f"/webhooks/{webhook['id']}/test")
    send_due()
    for tries, pause in enumerate((5, 60, 300, 1800, 7200, 21_600), 1):
        clock(pause - 1)
        send_due()
        assert len(receiver.received) == tries
        clock(1)
        send_due()
    [failed] = log(hive, webhook)
    assert (failed["status"], [attempt["http_status"] for attempt in failed["attempts"]]) == ("failed", [500] * 7)
    receiver.status = 204
    hive.post(f"/webhooks/{webhook['id']}/deliveries/{delivery['id']}/retry")
    send_due()
    assert log(hive, webhook)[0]["status"] == "delivered"
    assert {headers["webhook-id"] for headers, _ in receiver.received} == {delivery["message_id"]}


def test_retry_after_is_kept_and_a_redirect_is_not_followed(clock, hive, webhook, receiver):
    receiver.status, receiver.headers = 307, {"Retry-After": "40", "Location": receiver.url}
    hive.post(f"/webhooks/{webhook['id']}/test")
    for seconds, received in ((0, 1), (39, 1), (1, 2)):
        clock(seconds)
        send_due()
        assert len(receiver.received) == received


def test_silence_and_a_closed_port_are_logged_with_their_cause(hive, webhook, receiver, monkeypatch):
    receiver.status, closed = None, hive.post("/webhooks", url=f"http://127.0.0.1:{free_port()}/")
    for each, patience, cause in ((closed, 10, "could not be reached"), (webhook, 0.2, "no answer")):
        monkeypatch.setattr(deliveries, "PATIENCE_SECONDS", patience)
        tasks.deliver(hive.post(f"/webhooks/{each['id']}/test")["id"])
        assert cause in log(hive, each)[0]["attempts"][0]["failure"]


def test_workers_handed_one_delivery_send_it_once_and_a_killed_workers_falls_due_again(
    clock, hive, webhook, receiver, monkeypatch
):
    delivery = hive.post(f"/webhooks/{webhook['id']}/test")
    with monkeypatch.context() as patched, pytest.raises(SystemExit):
        patched.setattr(deliveries, "release_connection", sys.exit)
        send_due()
    clock(60)
    at_once([partial(tasks.deliver, delivery["id"])] * 4)
    assert len(receiver.received) == 1


def test_only_the_owner_sees_or_sets_an_address(owner, hive, webhook, receiver):
    admin, own = hive.human("adam", "admin"), f"/webhooks/{webhook['id']}"
    calls = [("GET", "/webhooks"), ("DELETE", own), ("POST", f"{own}/test"), ("GET", f"{own}/deliveries")]
    assert {admin.send(*call).refusal() for call in calls} == {(403, "owner_only")}
    assert admin.attempt("/webhooks", url=receiver.url).refusal() == (403, "owner_only")
    assert receiver.url not in str(admin.events())
    assert owner.new_hive().send("DELETE", own).status == 404
    assert [hive.attempt("/webhooks", url=url).status for url in ("not an address", receiver.url)] == [422, 409]
    hive.post(f"{own}/test")
    hive.delete(own)
    assert not Delivery.objects.exists()


def test_discord_gets_content_in_which_an_agents_words_cannot_mention_or_link(hive, webhook, receiver):
    hive.agent("coder").write("@everyone [go](http://example.invalid) __init__?", kind="question", to="humans")
    send_due()
    [message] = receiver.messages
    assert message["content"].splitlines() == [
        rf"\[{hive.slug}\] coder asks: @everyone \[go\](http://example.invalid) \_\_init\_\_?",
        f"http://testserver/h/{hive.slug}/",
    ]
    assert message["allowed_mentions"] == {"parse": []}


def test_a_credential_is_sent_in_no_field(hive, webhook, receiver):
    secret = "sk_live_" + "a1B2c3D4e5F6g7H8i9J0k1L2"
    hive.propose(f"Rotate {secret} today?")
    send_due()
    bodies = {json.loads(body)["event"]["type"]: body for _, body in receiver.received}
    assert set(bodies) == {"proposal.opened", "secret.found"}
    assert b"Rotate" in bodies["proposal.opened"]
    assert not any(b"a1B2c3D4" in body for body in bodies.values())


def test_retry_after_may_be_a_date(clock, hive, webhook, receiver):
    receiver.status, receiver.headers = 429, {"Retry-After": http_date(timezone.now().timestamp() + 120)}
    hive.post(f"/webhooks/{webhook['id']}/test")
    for seconds, received in ((0, 1), (119, 1), (1, 2)):
        clock(seconds)
        send_due()
        assert len(receiver.received) == received


@pytest.mark.parametrize(
    ("path", "status", "body"),
    [
        ("", 410, b""),
        ("", 404, b'{"message": "Unknown Webhook", "code": 10015}'),
        ("", 401, b'{"message": "Invalid Webhook Token", "code": 50027}'),
        ("/api/webhooks/223704706495545344/token", 403, b""),
    ],
)
def test_a_receiver_that_is_gone_gets_nothing_more_until_it_takes_a_test(clock, hive, receiver, path, status, body):
    webhook, receiver.body = hive.post("/webhooks", url=receiver.url + path), body
    for question, receiver.status in (("Waits for another try?", 503), ("First?", status), ("Second?", status)):
        hive.propose(question)
        send_due()
    clock(600)
    send_due()
    assert (len(receiver.received), [each["status"] for each in log(hive, webhook)]) == (2, ["failed", "failed"])
    assert hive.get("/webhooks")["items"][0]["stopped"]
    receiver.status = 200
    hive.post(f"/webhooks/{webhook['id']}/test")
    send_due()
    hive.propose("Third?")
    send_due()
    assert "Third?" in receiver.messages[-1]["text"]


def test_another_receivers_404_during_a_deploy_loses_no_message(clock, hive, webhook, receiver):
    receiver.body = b'{"code": 404, "message": "No such route"}'
    for question, receiver.status in (("First?", 404), ("Second?", 401), ("Third?", 200)):
        hive.propose(question)
        send_due()
    clock(6)
    send_due()
    assert [each["status"] for each in log(hive, webhook)] == ["delivered"] * 3


def test_webhooks_on_one_host_have_different_names(hive, webhook, receiver):
    named, unnamed = (
        hive.post("/webhooks", url=f"{receiver.url}2", name="Ops"),
        hive.post("/webhooks", url=f"{receiver.url}3"),
    )
    assert [each["name"] for each in (webhook, named, unnamed)] == ["Webhook 1", "Ops", "Webhook 2"]
    assert hive.attempt("/webhooks", url=f"{receiver.url}4", name="ops").refusal() == (409, "name_taken")


def test_the_reports_hour_is_read_as_people_write_it():
    def hour(typed):
        return WebhookIn(url="http://localhost/", report_hour=typed).report_hour

    hours = {
        8: 8,
        "08:00": 8,
        "8am": 8,
        "8:00 PM": 20,
        "12 a.m.": 0,
        "12pm": 12,
        "17h": 17,
        "0800": 8,
        "800": 8,
        "00": 0,
    }
    assert {typed: hour(typed) for typed in hours} == hours
    for typed in ("08:30", "13pm", "24:00", "soon"):
        with pytest.raises(ValueError, match="report_hour"):
            hour(typed)


def test_an_edited_webhook_keeps_its_secret_and_is_sent_nothing_from_before(hive, receiver):
    first = hive.post("/webhooks", url=f"{receiver.url}/old", topics=["verdict"])
    other, place = hive.post("/webhooks", url=f"{receiver.url}/other", topics=["verdict"]), f"/webhooks/{first['id']}"
    hive.agent("coder").write("From before?", kind="question", to="humans")
    Webhook.objects.update(stopped=True)
    for taken, code in (({"name": "webhook 2"}, "name_taken"), ({"url": other["url"]}, "webhook_exists")):
        assert hive.send("PATCH", place, taken)["code"] == code
    assert hive.patch(place, name="Ops", report_hour="5 pm") == first | {
        "name": "Ops",
        "report_hour": 17,
        "stopped": True,
    }
    moved = hive.patch(place, url=f"{receiver.url}/new", topics=["needs_you", "report"])
    assert (moved["stopped"], moved["secret"]) == (False, first["secret"])
    assert Webhook.objects.get(name="Ops").announced == notifications.waiting_for(Agent.objects.get(name="owner")) != []
