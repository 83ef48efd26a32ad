"""Scripted agents and mock models for runs."""

import re


def diff_of(path, line="x = 1"):
    return f"diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n-x = 0\n+{line}\n"


DIFF = diff_of("app.py")
OUTPUTS = {
    "triage": {"simple": False},
    "design": {"result": "Add one module."},
    "plan": {"subtasks": [{"role": "coder", "task": "Set x"}], "rationale": "It is one change."},
    "work": {"result": "x is 1.", "diff": DIFF},
    "integrate": {"diff": DIFF, "conflicts": []},
    "check": {"checks": [{"name": "tests", "command": "pytest -q", "status": "passed"}]},
    "merge": {"status": "merged", "commit": "c0ffee1"},
    "review": {"findings": []},
    "verify": {"verdict": "confirmed", "reason": "It reproduces."},
    "critique": {"critique": "It has no test."},
    "position": {"stance": "approve", "argument": "It is cheap."},
    "rebuttal": {"stance": "approve", "replies": []},
    "ballot": {"choice": "approve", "rationale": "It is sound.", "dissent": "withdraw"},
    "synthesize": {"summary": "All done."},
}
FAIL = object()


def finding(category="style", claim="It is untidy.", **fields):
    return {"claim": claim, "category": category, "severity": "warning"} | fields


def plan(*tasks, **fields):
    subtasks = [{"role": "coder", "task": task} if isinstance(task, str) else task for task in tasks]
    return {"subtasks": subtasks, "rationale": "They are separate."} | fields


def ballot(choice, rationale="Because.", dissent="withdraw"):
    return {"choice": choice, "rationale": rationale, "dissent": dissent}


def check(status="passed", name="tests", **fields):
    failed = {"exit_code": 1, "output": "1 failed"} if status == "failed" else {}
    return {"name": name, "command": "pytest -q", "status": status} | failed | fields


def new_file(path, *lines):
    header = f"diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}\n"
    return header + f"@@ -0,0 +1,{len(lines)} @@\n" + "".join(f"+{line}\n" for line in lines)


def claim(agent):
    """An agent that has an `offer` lists it in every claim."""
    return agent.post("/steps/claim", **getattr(agent, "offer", {})) or None


def report(agent, step, output):
    if output is FAIL:
        return agent.attempt(f"/steps/{step['id']}/fail", attempt=step["attempt"], error="It broke.")
    return agent.attempt(f"/steps/{step['id']}/complete", attempt=step["attempt"], output=output)


def play(agents, answers=None, *, until=None):
    """The agents take steps until none is left, or until one of that kind or key is claimed. Returns those claimed.

    `answers` maps a step's key or kind to its output, to FAIL, or to a function of the step.
    """
    answers, taken, idle = OUTPUTS | (answers or {}), [], 0
    while idle < len(agents):
        for agent in agents:
            if not (step := claim(agent)):
                idle += 1
                continue
            idle, step.by = 0, agent
            taken.append(step)
            if until in (step["kind"], step["key"]):
                return taken
            answer = answers.get(step["key"], answers[step["kind"]])
            reply = report(agent, step, answer(step) if callable(answer) else answer)
            assert reply.status == 200, reply
    return taken


def start(caller, flow="queen", objective="Set x to 1", **fields):
    return caller.post("/runs", flow=flow, objective=objective, **fields)


def fresh(caller, run, **query):
    return caller.get(f"/runs/{run['id']}", **query)


def transcript(caller, run):
    headers = {"Authorization": f"Bearer {caller.token}"}
    return caller.transport.send("GET", f"{caller.prefix}/runs/{run['id']}/transcript", None, headers).content.decode()


def kind_of(request):
    return re.search(r"# Your step: (\w+)", request.text)[1]


def mock_model(answers=None):
    """An `answer` for the mock provider. `answers` maps a kind to a reply, or to a function of the request."""

    def answer(request):
        reply = (OUTPUTS | (answers or {}))[kind_of(request)]
        return reply(request) if callable(reply) else reply

    return answer
