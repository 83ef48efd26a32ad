"""The default tools as models really call them, and within what coding agents accept."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from apps.mcp import cancellation, size_limits
from tests.support.server import eventually
from tests.support.tools import JSON, Tools

WAY_ON = re.compile(r"get\(id=(\S+), part=(\S+), offset=(\d+)\)")


def sent(tools, tool, **arguments):
    """The reply, once it is known to fit."""
    text = tools.post("tools/call", {"name": tool, "arguments": arguments}).json()["result"]["content"][0]["text"]
    assert len(text.encode("utf-16-le")) // 2 <= 25_000
    return text if tool == "briefing" else json.loads(text)


def read_on(tools, cut):
    """The whole of a text that was cut, by following what it says."""
    reference, part, offset = WAY_ON.search(cut).groups()
    text, page = cut[: int(offset)], {"next_offset": offset}
    while "next_offset" in page:
        page = sent(tools, "get", id=reference, part=part, offset=page["next_offset"])
        text += page["text"]
    return text


@pytest.mark.parametrize("tags", ['["billing", "retry"]', "['billing', 'retry']", "billing, retry"])
def test_a_list_that_comes_as_text_is_a_list(hive, tags):
    first, _ = map(Tools, hive.workers(2))
    blanks = {"key": "", "thread": None, "ttl_seconds": "null"}
    entry = first.call("remember", kind="fact", content="[1]", tags=tags, to='["w2"]', data='{"n": 3}', **blanks)
    stored = hive.entry(entry)
    assert [stored[name] for name in ("content", "tags", "to", "data", "key")] == [
        "[1]",
        ["billing", "retry"],
        ["w2"],
        {"n": 3},
        None,
    ]


def test_options_and_output_may_come_as_text_and_a_lone_word_stays_one(hive):
    author, reviewer = map(Tools, hive.workers(2))
    assert author.call("remember", kind="fact", content="x", tags="[wip]")["tags"] == ["[wip]"]
    assert author.call("propose", question="Which?", options='["red, warm", "blue"]')["options"] == [
        "red, warm",
        "blue",
    ]
    run = author.call("start_run", flow="review", objective="Sound?", dimensions='[{"name": "logic"}]')
    step = reviewer.call("claim_step", wait=None)
    reviewer.call("complete_step", id=step["id"], attempt="1", output='{"findings": "[]"}')
    assert author.call("get", id=run["id"], wait=50)["verdict"]["outcome"] == "pass"


def test_long_notes_and_large_data_are_cut_and_can_be_read_whole(hive):
    notes = {f'Ledger {n}: "🐝" \\ ' + f"ledger line {n}\n" * 900 + "End." for n in range(10)}
    data = {"rows": [f"row {n}" for n in range(9000)]}
    hive.post("/entries/batch", entries=[{"kind": "fact", "content": note, "data": data} for note in notes])
    reader = Tools(hive.agent("a"))
    hits = sent(reader, "recall", q="ledger")["items"]
    assert len(hits) == 10 and {read_on(reader, hit["content"]) for hit in hits} == notes
    assert json.loads(read_on(reader, sent(reader, "get", id="M-1")["data"])) == data
    assert "Ledger" in sent(reader, "briefing", max_chars=1_000_000)
    assert reader.refused("get", id="M-1", part="date")["code"] == "unknown_part"


def test_a_reply_of_many_short_things_says_how_many_it_left_out():
    reply = size_limits.fit({"items": [{"id": f"M-{n}", "content": "x" * 150, "tags": ["a"] * 9} for n in range(500)]})
    assert size_limits.size(reply) <= 25_000
    assert reply["items_left_out"].startswith(f"{500 - len(reply['items'])} more") and len(reply["items"]) > 50


@pytest.mark.parametrize("lines", [1, 4000])
def test_a_claimed_step_holds_its_diff_once(hive, lines):
    reviewer = Tools(hive.agent("a"))
    added = "".join(f"+marker_{n} = {n}\n" for n in range(lines))
    diff = f"diff --git a/a.py b/a.py\n--- /dev/null\n+++ b/a.py\n@@ -0,0 +1,{lines} @@\n{added}"
    hive.post("/runs", flow="review", objective="Sound?", diff=diff, dimensions=["logic"])
    step = sent(reviewer, "claim_step")
    assert json.dumps(step).count("+marker_0 ") == 1 and "findings" in step["output_schema"]["properties"]
    whole = hive.get(f"/steps/{step['id']}")["prompt"]
    assert (step["prompt"] if lines == 1 else read_on(reviewer, step["prompt"])) == whole


def test_an_unknown_tool_is_an_error_of_the_protocol(hive):
    error = Tools(hive).post("tools/call", {"name": "hive-mind_init"}).json()["error"]
    assert error["code"] == -32602 and "remember" in error["message"]


def test_a_cancelled_wait_claims_nothing_and_only_its_caller_can_cancel_it(hive):
    waiter, other = map(Tools, hive.workers(2))

    def cancel(tools):
        message = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
        headers = JSON | {"Authorization": f"Bearer {tools.caller.token}"}
        assert hive.transport.http.post(tools.path, json=message, headers=headers).status_code == 202

    def start():
        return hive.post("/runs", flow="review", objective="x", dimensions=["logic"], agents=["w1"])

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(waiter.refused, "claim_step", wait=50)
        eventually(lambda: cancel(waiter) or waiting.done())
        assert waiting.result()["code"] == "caller_gone"
        assert [step["status"] for step in start()["steps"]] == ["pending"]
        assert waiter.call("claim_step")["id"]
        waiting = pool.submit(waiter.call, "claim_step", wait=50)
        other.call("wait_for_news", after=str(hive.get()["last_seq"]), wait=0.2)
        cancel(other)
        hive.post("/stop")
        hive.post("/resume")
        assert start()["id"] == waiting.result()["run"]


def test_of_two_windows_with_one_token_each_cancels_only_its_own_wait(hive):
    agent, cursor = hive.agent("a"), str(hive.get()["last_seq"])

    def send(headers, **message):
        headers = JSON | {"Authorization": f"Bearer {agent.token}"} | headers
        return hive.transport.http.post("/mcp", json={"jsonrpc": "2.0", **message}, headers=headers)

    def window():
        about = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        return {"Mcp-Session-Id": send({}, id=0, method="initialize", params=about).headers["Mcp-Session-Id"]}

    windows, news = [window(), window()], {"name": "wait_for_news", "arguments": {"after": cursor, "wait": 50}}
    with ThreadPoolExecutor() as pool:
        other, own = (pool.submit(send, each, id=1, method="tools/call", params=news) for each in windows)
        eventually(lambda: send(windows[1], method="notifications/cancelled", params={"requestId": 1}) and own.done())
        hive.write("Still listening.")
        assert "caller_gone" in own.result().text and "entry.written" in other.result().text


def test_a_cancellation_reaches_a_call_in_another_process(transactional_db):
    async def cancel_from_elsewhere():
        here, elsewhere = cancellation.Calls(), cancellation.Calls()
        here.listen()
        with here.serving("mine") as cancelled, here.serving("another") as untouched:
            async with asyncio.timeout(60):
                while not cancelled.is_set():
                    await elsewhere.cancel("mine")
            return untouched.is_set()

    assert asyncio.run(cancel_from_elsewhere()) is False


def test_a_note_outlasts_a_lost_heartbeat_reply_until_it_is_confirmed(hive):
    holder = Tools(hive.agent("a"))
    run = hive.post("/runs", flow="review", objective="Sound?", dimensions=["logic"])
    hive.post(f"/runs/{run['id']}/notes", text="In the prompt.")
    lease = {"id": holder.call("claim_step")["id"], "attempt": 1}
    hive.post(f"/runs/{run['id']}/notes", text="Mind the cache.")
    holder.call("heartbeat", **lease)  # Its reply is lost.
    reply = holder.call("heartbeat", **lease)
    assert [note["text"] for note in reply["notes"]] == ["Mind the cache."]
    assert holder.call("heartbeat", **lease, last_note=reply["last_note"])["notes"] == []


def test_remember_names_related_entries_and_supersedes_the_outdated_one(hive):
    old, writer = hive.agent("b").write("The staging database listens on port 5432."), Tools(hive.agent("a"))
    new = {"kind": "fact", "content": "The staging database listens on port 6432."}
    reply = writer.call("remember", **new)
    assert [each["label"] for each in reply["related"]] == ["M-1"] and "supersedes" in reply["advice"]
    assert "advice" not in writer.call("remember", **new, supersedes="M-1")
    assert hive.entry(old)["status"] == "superseded"


def test_an_item_for_the_backlog_is_only_proposed(hive):
    writer = Tools(hive.agent("a"))
    assert writer.call("add_to_backlog", objective="Tidy up")["status"] == "proposed"
    assert writer.call("get", id="t-1")["objective"] == "Tidy up"
