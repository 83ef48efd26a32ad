"""The headers helper of Claude Code and Codex, which keeps the token out of their settings."""

import json

from hivecenter.rest import Client


def run() -> None:
    print(json.dumps(Client.from_environment().headers))
