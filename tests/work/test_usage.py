"""What the worker counts of the usage that a coding agent reports, through the SDK's real connection."""

import asyncio
import json
import socket
from collections import Counter
from contextlib import suppress

import acp
import pytest

from hivecenter.worker.agent.usage import Meter


def update(cost=None, currency="USD", **fields):
    fields |= {"cost": {"amount": cost, "currency": currency}} if cost is not None else {}
    news = {"sessionUpdate": "usage_update", "used": 1, "size": 2} | fields
    return {"method": "session/update", "params": {"sessionId": "s", "update": news}}


def reply(reason="end_turn", **usage):
    return {"result": {"stopReason": reason} | ({"usage": usage} if usage else {})}


class Deaf:
    async def session_update(self, session_id, update, **extra):
        pass


def counted(*turns):
    """Each turn is the messages that a scripted agent sends for one prompt. After the last it hangs up."""
    total = Counter()

    def spend(read, written, cost_usd, calls, model):
        total.update(read=read, written=written, usd=cost_usd or 0, calls=calls, unknown=calls * (cost_usd is None))

    async def agent(reader, writer):
        for messages in turns:
            request = json.loads(await reader.readline())
            for message in messages:
                answer = {} if "method" in message else {"id": request["id"]}
                writer.write(json.dumps({"jsonrpc": "2.0"} | answer | message).encode() + b"\n")
        writer.close()

    async def talk():
        (reader, writer), theirs = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
        meter, answering = Meter(spend), asyncio.create_task(agent(*theirs))
        connection = acp.connect_to_agent(Deaf(), writer, reader, observers=[meter.observe])
        for _ in turns:
            with suppress(ConnectionError, acp.RequestError), meter.turn():
                await connection.prompt(session_id="s", prompt=[])
        await answering
        await connection.close()
        writer.close()

    asyncio.run(talk())
    return +total


@pytest.mark.parametrize(
    ("usage", "read", "written"),
    [
        pytest.param({"cachedReadTokens": 900, "cachedWriteTokens": 7, "totalTokens": 1027}, 107, 20, id="claude"),
        pytest.param({"cachedReadTokens": 900, "thoughtTokens": 5, "totalTokens": 1020}, 100, 20, id="codex"),
        pytest.param({"cachedReadTokens": 900, "thoughtTokens": 5, "totalTokens": 1025}, 100, 25, id="opencode"),
    ],
)
def test_the_tokens_in_each_turns_reply_are_added_up(usage, read, written):
    turn = [reply(inputTokens=100, outputTokens=20, **usage)]
    assert counted(turn, turn) == {"calls": 2, "unknown": 2, "read": 2 * read, "written": 2 * written}


def test_claudes_sub_agents_are_counted_from_its_rows_by_model():
    main = {"inputTokens": 100, "outputTokens": 20, "cachedWriteTokens": 7, "totalTokens": 1027}
    helper = {"inputTokens": 300, "outputTokens": 50, "cachedInputTokens": 4000, "totalTokens": 4350}
    rows = [{"model": "large", "token_count": main | {"cachedInputTokens": 900}}, {"token_count": helper}]
    turn = reply(cachedReadTokens=900, **main)
    turn["result"]["_meta"] = {"quota": {"model_usage": rows}}
    assert counted([turn], [turn]) == {"calls": 2, "unknown": 2, "read": 2 * 407, "written": 2 * 70}


def test_a_running_total_of_tokens_is_counted_once():
    def so_far(turns):
        total = {"totalTokens": 1000 * turns, "outputTokens": 50 * turns, "cachedReadTokens": 700 * turns}
        return [update(0.25 * turns, cumulativeUsage=total), reply(inputTokens=100, outputTokens=20)]

    assert counted(so_far(1), so_far(2)) == {"calls": 2, "usd": 0.5, "read": 500, "written": 100}


@pytest.mark.parametrize(
    "turn",
    [
        pytest.param([reply()], id="no usage"),
        pytest.param([update(0.25), reply()], id="no rise in cost"),
        pytest.param([update(9, "EUR"), reply()], id="another currency"),
        pytest.param([update("much", cumulativeUsage=[]), reply(inputTokens=-1)], id="nonsense"),
        pytest.param([reply("cancelled")], id="cancelled"),
        pytest.param([{"error": {"code": -32603, "message": "Broken"}}], id="an error"),
        pytest.param([], id="the agent died"),
    ],
)
def test_a_turn_without_a_price_is_an_unknown_call_beside_the_known_cost(turn):
    assert counted([update(0.25), reply()], turn) == {"calls": 2, "unknown": 1, "usd": 0.25}


def test_a_turn_that_is_stopped_midway_keeps_what_it_had_cost_and_is_unknown():
    assert counted([update(0.25), reply("cancelled")]) == {"calls": 1, "unknown": 1, "usd": 0.25}
