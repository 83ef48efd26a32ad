"""What a scripted agent says at a step. It judges nothing that the demo did not write, and raises LookupError."""

from typing import Any

from hivecenter.demo import council, queen_run

PREFIX = "scripted-"
ROLES = {"architect": "architect", "dba": "analyst", "security": "reviewer", "tester": "tester", "coder": "coder"}
AGENTS = [PREFIX + name for name in ROLES]


def line(agent: str, step: dict[str, Any]) -> dict[str, Any]:
    name, objective = agent.removeprefix(PREFIX), step["input"]["objective"]
    if objective == queen_run.OBJECTIVE:
        return queen_run.after_send_back(step)
    if objective == council.QUESTION and step["input"].get("options", council.OPTIONS) == council.OPTIONS:
        return council.output(name, step)
    return council.stand_in(name, step)
