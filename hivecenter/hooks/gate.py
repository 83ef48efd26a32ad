"""`PreToolUse`: a commit or push that touches a trigger path needs a passing verdict.

A hook that crashes or times out lets the command through, so every failure here is a denial.
"""

import json
import re
import shlex
import sys
from pathlib import Path
from typing import Any

from hivecenter.hooks import deadline


def run() -> None:
    try:
        with deadline():
            reason = objection(json.loads(sys.stdin.buffer.read()))
    except Exception as error:
        reason = f"Hivecenter could not check this command against the review gate, so it is denied. {error}"
    if reason:
        denial = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason}
        print(json.dumps({"hookSpecificOutput": denial}))


def objection(event: dict[str, Any]) -> str | None:
    tool_input = event["tool_input"]
    command = tool_input.get("command") or ""
    script = command if isinstance(command, str) else shlex.join(command)
    if not re.search(r"\bgit\b.*\b(commit|push)\b", script, re.DOTALL):
        return None
    from hivecenter.hooks import verdicts  # Most commands end above, without paying for this import.

    return verdicts.objection(script, Path(event.get("cwd") or ".", tool_input.get("workdir") or ".").absolute())
