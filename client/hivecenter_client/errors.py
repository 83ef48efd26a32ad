"""What a call can raise."""

import json
from contextlib import suppress


class HiveError(Exception):
    """A call or a command cannot go on. The message names the cause and the remedy."""


class ServerAway(HiveError):
    """The server could not be reached, or is restarting. It is worth trying again."""


class Refused(HiveError):
    """The server said no. `code` is stable, and meant for programs."""

    def __init__(self, status: int, code: str | None, detail: str) -> None:
        super().__init__(detail)
        self.status, self.code = status, code


def failure(url: str, status: int, content_type: str, content: bytes) -> HiveError:
    """What a reply means that is not the one hoped for. A proxy answers 502 or 504 while the server restarts."""
    problem = None
    with suppress(ValueError):
        problem = json.loads(content) if "json" in content_type else None
    detail = problem.get("detail") if isinstance(problem, dict) else None
    if status in (502, 503, 504):
        return ServerAway(detail or f"{url} answered {status}.")
    if problem and detail:
        return Refused(status, problem.get("code"), detail)
    return HiveError(f"{url} answered {status}, and not as Hivecenter does. Check HIVECENTER_URL.")


def is_passing(error: HiveError) -> bool:
    """Whether the same call may succeed in a moment."""
    if isinstance(error, Refused):
        return error.status == 500 or error.code == "rate_limited"
    return isinstance(error, ServerAway)
