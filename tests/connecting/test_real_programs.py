"""One session learns something, and another program's session has it without calling a tool. The model is scripted.

opencode always runs. REAL_AGENTS=claude,codex,gemini,opencode chooses others, and each is followed by the next.
"""

import os
import re
import threading

import pytest

from tests.connecting.real_programs import RealProgram, installed
from tests.support.server import eventually
from tests.support.streams import ToolCall

CHOSEN = os.environ.get("REAL_AGENTS", "opencode").split(",")
PIN = "Never deploy on Fridays."
LESSON = "The checkout tests fail unless TZ is set to UTC."
TASK, ERRAND = "Please mend the login page.", "Count the buttons."


@pytest.mark.parametrize(("first", "second"), list(zip(CHOSEN, [*CHOSEN[1:], CHOSEN[0]], strict=True)))
def test_what_one_session_learns_reaches_the_next(
    first, second, hive, project, command, provider, tmp_path, unavailable
):
    learner, asker = (
        RealProgram(name, installed(name, unavailable), provider, project.path, tmp_path / home)
        for name, home in ((first, "first"), (second, "second"))
    )
    hive.patch(policy={"trigger_paths": {"auth/**": ["security"]}})
    hive.act("pin", hive.write(PIN))
    project.write("auth/a.py", "x\n")
    project.git("add", ".")
    for name in {first, second}:
        command("connect", name, "--gate", "--ask-in-panel")
    moves = [learner.write("notes.txt"), learner.shell("git commit -m x"), learner.delegate(ERRAND)]
    asks_in_panel = first in ("claude", "opencode")  # `codex exec` asks nobody, and Gemini CLI has no such hook.
    moves += [learner.shell("touch approved.txt")] * asks_in_panel
    saving = []

    def model(request):
        if TASK not in request.text and ERRAND in request.text and first == "gemini":
            return ToolCall("complete_task", {"response": "Three."})
        if TASK not in request.text or not request.body.get("tools"):
            return "Three."
        if (label := re.search(r'session="([\w-]+)"', request.text)) and not saving:
            saving.append(learner.remember(kind="fact", content=LESSON, session=label[1]))
            return saving[0]
        if len(moves) == 1 and asks_in_panel:
            approving.start()
        if not moves:  # Codex would end before its sub-agent has begun.
            eventually(lambda: any(ERRAND in each.text and TASK not in each.text for each in provider.requests))
        return moves.pop(0) if moves else "Done."

    def approve():
        [request] = eventually(lambda: hive.get("/permissions")["items"], 200)
        hive.post(f"/permissions/{request['id']}/approve")

    provider.answer, approving = model, threading.Thread(target=approve, daemon=True)
    with learner.session(TASK):
        eventually(lambda: hive.contents(author=first))
    texts = [request.text for request in provider.requests]
    assert hive.contents(author=first) == [LESSON]
    assert any("touches auth/a.py" in text for text in texts)
    assert any(PIN in text and ERRAND in text and TASK not in text for text in texts)
    assert sum("before you stop, save" in text for text in texts) <= 2  # To save, and to say so.
    assert (project.path / "approved.txt").exists() == asks_in_panel

    # So much has been written since that the briefing no longer holds it.
    hive.post("/entries/batch", entries=[{"kind": "fact", "content": f"Filler {n} " * 99} for n in range(20)])
    provider.requests.clear()
    with asker.session("Why do the checkout tests fail on my machine?"):
        assert any(re.search(f"From the hive's memory.*\n.*{LESSON}", request.text) for request in provider.requests)
    assert not any("before you stop, save" in request.text for request in provider.requests)
    assert [session["saved"] for session in hive.get("/sessions")["items"]] == [0, 1]
