"""A call to this machine never goes through a proxy, which would be handed its token or key."""

from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit


def is_local(url: str) -> bool:
    host = (urlsplit(url).hostname or "").rstrip(".")
    try:
        address = ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def client_options(url: str) -> dict[str, Any]:
    """For an httpx2 client that calls `url`. The certificates that the environment names still count."""
    import httpx2  # Here, so that commands that need only `is_local` start without it.

    return {"trust_env": False, "verify": httpx2.create_ssl_context()} if is_local(url) else {}
