"""Erase an entry or a string from a hive for good, and say what is out of reach."""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from apps.erasing import targets
from apps.erasing.copies import Copies
from apps.erasing.erasure import Erasure
from apps.erasing.schemas import Erased
from apps.erasing.targets import SHORTEST
from apps.hives.errors import BadInput, Conflict, Unavailable
from apps.hives.events.changes import changing
from apps.hives.models import Agent
from apps.memory.entries import allowed, queries
from apps.memory.search.shards import servers, sync


def erase_text(actor: Agent, text: str) -> Erased:
    allowed.erase(actor)
    if len(text.strip()) < SHORTEST or targets.is_the_servers(text.strip()):
        raise BadInput(
            "too_common",
            f"text: must have {SHORTEST} characters or more, and be no id, date or word that the server itself uses. "
            "Give more of it, or erase the entry.",
        )
    with _erasure(actor) as erasure:
        erasure.scrub(Copies([], targets.with_lines(text)))
    return erasure.report


def erase_secrets(actor: Agent, reference: str | UUID) -> Erased:
    allowed.erase(actor)
    with _erasure(actor) as erasure:
        entry = queries.find(actor, reference)
        if not (secrets := targets.secrets_in(entry)):
            raise Conflict(
                "no_secret",
                f"{entry.label} holds no credential that can be told from other text. Erase the whole entry instead.",
            )
        erasure.scrub(Copies([], secrets))
    return erasure.report


def erase_entry(actor: Agent, reference: str | UUID) -> Erased:
    """It is retracted first, so that those who were told it hear, and what was built on it is withdrawn."""
    allowed.erase(actor)
    with _erasure(actor) as erasure:
        entry = queries.find(actor, reference)
        if down := erasure.shards_down:
            raise Unavailable(
                "shard_unavailable",
                f"The search shard at {down[0]} is not answering. Try again when it is back, or erase the text.",
            )
        erasure.remove(entry)
    return erasure.report


@contextmanager
def _erasure(actor: Agent) -> Iterator[Erasure]:
    """One transaction, so that a failure never leaves copies of a text that is no longer there to be named."""
    with sync.turn():
        down = [shard.address for shard in servers.layout() if shard.server and not servers.answers(shard)]
        with changing(actor) as change:
            erasure = Erasure(change, down)
            yield erasure
            erasure.finish()
        sync.catch_up_all()
