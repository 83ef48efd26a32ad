"""A call to this machine never goes through a proxy, which would be handed its token or key."""

from typing import Any

import httpx2

from hivecenter_client.transport import is_loopback


def client_options(url: str) -> dict[str, Any]:
    """For an httpx2 client that calls `url`. The certificates that the environment names still count."""
    return {"trust_env": False, "verify": httpx2.create_ssl_context()} if is_loopback(url) else {}
