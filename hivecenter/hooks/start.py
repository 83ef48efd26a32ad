"""`SessionStart`: the agent has its briefing before its first turn, whether or not it ever calls a tool."""

import json
import os

from hivecenter.errors import CommandFailed
from hivecenter.hooks import deadline
from hivecenter.rest import Client, connect

# Past this, Claude Code hands the model a file's name instead of the text. It counts as JavaScript does, in UTF-16.
CAP = 10_000


def run() -> None:
    warning = {}
    try:
        with deadline():
            text = briefing(connect(os.environ.get("HIVECENTER_HIVE")))
    except (CommandFailed, OSError) as error:
        text = f"Hivecenter's briefing is missing, so you may not know the hive's pins and decisions. {error}"
        warning = {"systemMessage": f"Hivecenter gave no briefing. {error}"}
    output = {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": text}}
    print(json.dumps(output | warning))


def briefing(client: Client) -> str:
    text = client.get("/briefing")["text"]
    if len(text.encode("utf-16-le")) // 2 < CAP:
        return text
    return client.get("/briefing", max_chars=CAP // 2 - 1)["text"]
