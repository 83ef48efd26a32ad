"""A plain call is answered without the SDK, and must get the reply that the SDK would give."""

import pytest

from tests.support.tools import JSON


@pytest.mark.parametrize(
    ("tools", "name", "arguments"),
    [
        ("default", "briefing", {}),
        ("default", "recall", {"query": "größe"}),
        ("default", "remember", {"kind": "nonsense"}),
        ("ruflo", "hive-mind_memory", {"action": "get", "key": "size"}),
        ("ruflo", "hive-mind_spawn", {}),
    ],
)
def test_the_reply_is_the_sdks(server, hive, tools, name, arguments):
    agent = hive.agent("ada")
    agent.write("Die Größe ist 5.", key="size")
    message = {"jsonrpc": "2.0", "id": "one", "method": "tools/call", "params": {"name": name, "arguments": arguments}}
    headers = JSON | {"Authorization": f"Bearer {agent.token}"}
    plain, by_sdk = (
        server.owner.transport.http.post(f"/mcp?tools={tools}", json=message, headers=headers | {"Content-Type": each})
        for each in ("application/json", "application/json; charset=utf-8")
    )
    assert (plain.status_code, plain.json()) == (200, by_sdk.json())
