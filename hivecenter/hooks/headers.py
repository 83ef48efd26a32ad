"""Claude Code's `headersHelper`, which keeps the token out of `.mcp.json`."""

import json

from hivecenter.rest import Client


def run() -> None:
    print(json.dumps(Client.from_environment().headers))
