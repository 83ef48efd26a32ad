"""A small coding agent for tests, with the tools `write`, `bash` and `publish`, which does nothing.

Usage: toy_agent.py PROVIDER_URL [--no-mcp]

If its model says `ERROR {…}`, it ends the turn with that protocol error.
"""

import json
import os
import queue
import subprocess
import sys
import threading
from pathlib import Path
from urllib.request import Request, urlopen

OPTIONS = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_always", "allow_once", "reject_once")]
PRICE_OF_A_CALL = 0.01
answers, cancelled, history, servers = queue.Queue(), threading.Event(), [], []


def send(**message):
    sys.stdout.write(json.dumps({"jsonrpc": "2.0"} | message) + "\n")
    sys.stdout.flush()


def update(kind, **fields):
    send(method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": kind} | fields})


def post(url, body, headers=()):
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream", **dict(headers)}
    with urlopen(Request(url, json.dumps(body).encode(), headers)) as reply:
        return json.load(reply)


def mcp(method, **params):
    headers = [(header["name"], header["value"]) for header in servers[0]["headers"]]
    return post(servers[0]["url"], {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, headers)["result"]


def use(name, arguments, call):
    if name not in ("write", "bash", "publish"):
        return mcp("tools/call", name=name.removeprefix("hivestep_"), arguments=arguments)["content"][0]["text"]
    facts = {"kind": "edit", "locations": [{"path": arguments["path"]}]} if name == "write" else {"kind": "execute"}
    facts = {"kind": "other"} if name == "publish" else facts
    asking = {"sessionId": "s", "toolCall": {"toolCallId": call, "rawInput": arguments} | facts, "options": OPTIONS}
    send(id=call, method="session/request_permission", params=asking)
    if answers.get()["result"]["outcome"].get("optionId") != "allow_once":
        return "Not allowed."
    if name == "publish":
        return "Published."
    if name == "write":
        return str(Path(arguments["path"]).write_text(arguments["content"]))
    # Like Codex, it leaves the command running when its turn is cancelled.
    with (log := Path(os.environ["TMPDIR"], call)).open("w") as output:
        process = subprocess.Popen(arguments["command"], shell=True, stdin=subprocess.DEVNULL, stdout=output)
    while process.poll() is None and not cancelled.wait(0.02):
        pass
    return log.read_text()


def turn(request):
    history.append(request["params"]["prompt"][0]["text"])
    offered = mcp("tools/list")["tools"] if servers else []
    tools = [{"name": "bash"}, *(tool | {"name": f"hivestep_{tool['name']}"} for tool in offered)]
    while not cancelled.is_set():
        body = {"model": "mock", "messages": [str(Path.cwd()), *history], "tools": tools}
        (block,) = post(f"{sys.argv[1]}/v1/messages", body)["content"]
        if block["type"] == "text" and block["text"].startswith("ERROR "):
            send(id=request["id"], error=json.loads(block["text"].removeprefix("ERROR ")))
            return
        if block["type"] == "text":
            update("agent_message_chunk", content=block)
            break
        update("tool_call", toolCallId=block["id"], title=block["input"].get("command") or block["name"])
        output = use(block["name"], block["input"], block["id"])
        history.append(f"{block['id']}: {output}")
        update("tool_call_update", toolCallId=block["id"], status="completed", rawOutput=output)
    update("usage_update", used=1, size=2, cost={"amount": PRICE_OF_A_CALL * len(history), "currency": "USD"})
    usage = {"inputTokens": 100, "outputTokens": 20, "totalTokens": 120}
    send(id=request["id"], result={"stopReason": "cancelled" if cancelled.is_set() else "end_turn", "usage": usage})


for request in map(json.loads, sys.stdin):
    match request.get("method"):
        case None:
            answers.put(request)
        case "initialize":
            abilities = {"mcpCapabilities": {"http": "--no-mcp" not in sys.argv}}
            send(id=request["id"], result={"protocolVersion": 1, "agentCapabilities": abilities})
        case "session/new":
            servers += request["params"]["mcpServers"]
            send(id=request["id"], result={"sessionId": "s"})
        case "session/set_config_option":
            send(id=request["id"], result={"configOptions": []})
        case "session/prompt":
            cancelled.clear()
            threading.Thread(target=turn, args=[request], daemon=True).start()
        case "session/cancel":
            cancelled.set()
