"""The four kinds of process that make a server."""

from enum import StrEnum
from socket import socket

from hivecenter.local.stack import PYTHON


class Role(StrEnum):
    WEB = "web"
    UPKEEP = "upkeep"
    MODELS = "models"
    BEAT = "beat"


def command(
    role: Role, host: str, port: int, *, proxy_headers: bool = False, shared: socket | None = None
) -> list[str]:
    """Several web processes take their connections from one `shared` socket, which they inherit."""
    address = ["--fd", str(shared.fileno())] if shared else ["--bind", host, "--port", str(port)]
    celery = [*PYTHON, "celery", "--app", "hivecenter.server.celery", "--quiet"]
    worker = [*celery, "worker", "--pool", "threads", "--without-gossip", "--without-mingle", "--without-heartbeat"]
    web = [*PYTHON, "hivecenter.server.web", "--verbosity", "0", *address]
    return {
        Role.WEB: [*web, *["--proxy-headers"] * proxy_headers, "hivecenter.server.asgi:application"],
        Role.UPKEEP: [*worker, "--queues", "upkeep", "--concurrency", "4"],
        # Model calls wait on the network, so they get a queue of their own and never starve upkeep.
        Role.MODELS: [*worker, "--queues", "models", "--concurrency", "100"],
        Role.BEAT: [*PYTHON, "hivecenter.server.beat"],
    }[role]
