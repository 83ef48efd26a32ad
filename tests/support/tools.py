"""MCP tools as tests call them: plain JSON-RPC to a real server, as an agent of the REST helpers."""

import json


class Tools:
    """`call` insists on success, and `refused` on a tool error."""

    def __init__(self, caller, tools="default"):
        self.caller, self.path = caller, f"/mcp?hive={caller.slug}&tools={tools}"

    def post(self, method, params=None, **options):
        headers = {"Authorization": f"Bearer {self.caller.token}"}
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}
        return self.caller.transport.http.post(
            self.path, content=json.dumps(message), headers=headers | JSON, **options
        )

    def listed(self):
        return {tool["name"]: tool for tool in self.post("tools/list").json()["result"]["tools"]}

    def _result(self, tool, arguments, *, error):
        result = self.post("tools/call", {"name": tool, "arguments": arguments}).json()["result"]
        [block] = result["content"]
        assert result["isError"] == error, block["text"]
        return block["text"] if tool == "briefing" and not error else json.loads(block["text"])

    def call(self, tool, /, **arguments):
        return self._result(tool, arguments, error=False)

    def refused(self, tool, /, **arguments):
        return self._result(tool, arguments, error=True)


JSON = {"Content-Type": "application/json", "Accept": "application/json"}


class Ruflo(Tools):
    def __init__(self, caller):
        super().__init__(caller, "ruflo")

    def do(self, tool, /, **arguments):
        reply = self.call(f"hive-mind_{tool}", **arguments)
        assert reply["success"] is True
        return reply

    def code(self, tool, /, **arguments):
        """The code of the refusal."""
        reply = self.refused(tool if tool.startswith("memory_") else f"hive-mind_{tool}", **arguments)
        assert reply["success"] is False and reply["error"]
        return reply["code"]

    def spawn(self, count, **arguments):
        return [worker["agentId"] for worker in self.do("spawn", count=count, **arguments)["workers"]]

    def propose(self, value="Ship it?", **arguments):
        return self.do("consensus", action="propose", value=value, **arguments)

    def vote(self, proposal, voter, vote):
        return self.do("consensus", action="vote", proposalId=proposal["proposalId"], voterId=voter, vote=vote)

    def refused_vote(self, proposal, voter, vote=True):
        return self.code("consensus", action="vote", proposalId=proposal["proposalId"], voterId=voter, vote=vote)

    def standing(self, proposal):
        return self.do("consensus", action="status", proposalId=proposal["proposalId"])

    def set(self, key, value, type="knowledge", **arguments):
        return self.do("memory", action="set", key=key, value=value, type=type, **arguments)

    def get(self, key):
        return self.do("memory", action="get", key=key)
