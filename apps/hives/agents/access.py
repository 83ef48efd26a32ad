"""Who is calling: tokens with their rate limit, sign-in links, and the agent that a caller acts as."""

import hashlib
import secrets
import threading
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from functools import cache

import redis
from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.db.models import QuerySet
from django.utils import timezone
from redis.backoff import NoBackoff
from redis.retry import Retry

from apps.core import fast_sql
from apps.core.errors import Forbidden, NotFound, TooMany, Unauthenticated
from apps.core.messages import HIVES, Term, literal
from apps.hives.models import Agent, Hive, LoginLink, Person, Token
from apps.hives.vocabulary import OWNER
from hivecenter.home import Home, write_private

LINK_LIFETIME = timedelta(hours=24)
SEEN_RESOLUTION = timedelta(seconds=2)

# A locked row is left for the next call, so that noting an agent's presence never waits.
HEARD_FROM = """
    UPDATE hives_agent SET last_seen_at = %s
    WHERE id IN (SELECT id FROM hives_agent WHERE id = ANY(%s) FOR NO KEY UPDATE SKIP LOCKED)
"""
MEMBERSHIP = """
    SELECT rank, "group" FROM hives_agent WHERE id = %s AND removed_at IS NULL
    AND (%s OR id = (SELECT agent_id FROM hives_token WHERE digest = %s))
"""

Caller = Agent | Person

REQUESTS_PER_SECOND = 200
# A process adds a token's requests to the count in Redis this many at a time, so most tokens never cause a call.
BATCH = 10
PATIENCE_SECONDS = 0.2
REST_SECONDS = 5


def digest(secret: str) -> str:
    # The secrets are 256 random bits, so a fast hash is enough.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def owner() -> Person:
    defaults = {"is_superuser": True, "password": make_password(None)}
    return Person.objects.get_or_create(username=OWNER, defaults=defaults)[0]


def issue_token(holder: Caller, label: str = "") -> str:
    secret = f"hc_{secrets.token_urlsafe(32)}"
    holder.tokens.create(digest=digest(secret), label=label)
    return secret


def local_digest() -> str | None:
    """The digest of the token that the commands on this machine use."""
    file = Home.locate().token_file
    return digest(file.read_text()) if file.exists() else None


def ensure_local_token() -> None:
    """Writes a new token for the commands on this machine, unless their file holds one that works."""
    if not Token.objects.filter(digest=local_digest()).exists():
        write_private(Home.locate().token_file, issue_token(owner(), "local commands"))


def authenticate(secret: str) -> Caller:
    hashed = digest(secret)
    if agent := _with_hive("hives_agent.id = (SELECT agent_id FROM hives_token WHERE digest = %s)", hashed):
        agent.token_digest = hashed
        return agent
    holds_it = "WHERE is_active AND id = (SELECT person_id FROM hives_token WHERE digest = %s)"
    for person in fast_sql.select(Person, holds_it, hashed):
        return person
    raise Unauthenticated(
        "invalid_token", "This token is unknown or was revoked. Ask an admin of the hive for a new one."
    )


def login_secret(person: Person, *, handed_on: bool = False) -> str:
    secret = secrets.token_urlsafe(32)
    expires_at = timezone.now() + LINK_LIFETIME
    LoginLink.objects.create(digest=digest(secret), person=person, expires_at=expires_at, handed_on=handed_on)
    return secret


def login_path(person: Person) -> str:
    return f"/login/{login_secret(person)}/"


def usable_links() -> QuerySet[LoginLink]:
    return LoginLink.objects.filter(expires_at__gt=timezone.now(), person__is_active=True)


def redeem_link(secret: str) -> Person | None:
    links = usable_links().filter(digest=digest(secret))
    link = links.select_related("person").first()
    # Of two simultaneous visits, only one deletes the row.
    return link.person if link and links.delete()[0] else None


def require_owner(caller: Caller, action: str) -> Person:
    if isinstance(caller, Person) and caller.is_owner:
        return caller
    raise Forbidden(
        "owner_only", f"Only the server's owner may {action}. Use the token from ", literal("hivecenter token"), "."
    )


def hives_of(caller: Caller, *, archived: bool = False) -> QuerySet[Hive]:
    """A person's hives that are in use, or else those that are archived. An agent has one, whichever it is."""
    if isinstance(caller, Agent):
        return Hive.objects.filter(id=caller.hive_id)
    mine = Hive.objects.filter(agents__person=caller, agents__removed_at=None)
    return mine.filter(archived_at__isnull=not archived).order_by("slug")


def titles(hives: Iterable[Hive]) -> dict[str, str]:
    """What to call each hive, by slug: its name, with the slug where names repeat."""
    names = {hive.slug: hive.name for hive in hives}
    uses = Counter(name.casefold() for name in names.values())
    return {
        slug: name if uses[name.casefold()] == 1 or name == slug else f"{name} ({slug})" for slug, name in names.items()
    }


def acting_in(caller: Caller, slug: str) -> Agent:
    """The caller as a member of that hive. Being here counts as being heard from."""
    slug = slug.lower()
    if isinstance(caller, Agent):
        if caller.hive.slug != slug:
            raise NotFound(
                "hive_not_found", f"This token works only in the hive {caller.hive.slug!r}, not in {slug!r}."
            )
        agent = caller
    elif found := _with_hive("person_id = %s AND removed_at IS NULL AND slug = %s", caller.id, slug):
        agent = found
    else:
        raise NotFound(
            "hive_not_found", f"You are in no hive called {slug!r}. ", Term("GET /api/v1/hives lists yours."), HIVES
        )
    heard_from([agent])
    return agent


def confirm_membership(agent: Agent) -> None:
    """A long call repeats this, so that a revoked token or a new rank takes effect and the agent counts as present."""
    if not (found := fast_sql.fetch(MEMBERSHIP, agent.id, agent.token_digest is None, agent.token_digest)):
        raise Unauthenticated("invalid_token", f"{agent.name} was removed from the hive, or its token was replaced.")
    agent.rank, agent.group = found[0]
    heard_from([agent])


def heard_from(agents: Iterable[Agent]) -> None:
    now = timezone.now()
    silent = [
        agent
        for agent in agents
        if not agent.last_seen_at or abs(now - agent.last_seen_at) > _resolution(agent.hive.policy.lease_seconds)
    ]
    if silent:
        fast_sql.fetch(HEARD_FROM, now, [agent.id for agent in silent])
    for agent in silent:
        agent.last_seen_at = now


def _with_hive(condition: str, *parameters: object) -> Agent | None:
    tables = "hives_agent JOIN hives_hive ON hives_hive.id = hive_id"
    if found := fast_sql.fetch_joined(Agent, Hive, f"{tables} WHERE {condition}", *parameters):
        agent, hive = found
        agent.hive = hive
        return agent
    return None


@cache
def _resolution(lease_seconds: float) -> timedelta:
    return min(SEEN_RESOLUTION, timedelta(seconds=lease_seconds / 4))


@dataclass
class Count:
    here: int = 0
    # This was the count of all processes when this one last asked.
    everywhere: int = 0


class RateLimit:
    """Counts a token's calls in each second of the clock, over REST and MCP and in all processes.

    Each further process may let up to a batch more through, and without Redis up to the whole limit.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.second = 0
        self.counts: dict[str, Count] = {}
        self.redis = redis.Redis.from_url(
            settings.REDIS_URL,
            socket_timeout=PATIENCE_SECONDS,
            socket_connect_timeout=PATIENCE_SECONDS,
            retry=Retry(NoBackoff(), 0),
        )
        self.redis_rests_until = 0.0

    def charge(self, token: str, limit: int) -> None:
        with self.lock:
            if (second := int(time.time())) != self.second:
                self.second, self.counts = second, {}
            count = self.counts.setdefault(token, Count())
            before, count.here = count.here, count.here + 1
        if before and before % BATCH == 0 and count.everywhere < limit:
            count.everywhere = self._add_batch(f"hivecenter:rate:{digest(token)}:{second}")
        if max(before, count.everywhere) >= limit:
            raise TooMany(
                "rate_limited",
                f"A token may make {limit} requests a second. Slow down, or send batches.",
                retry_after=1,
            )

    def _add_batch(self, key: str) -> int:
        if time.monotonic() < self.redis_rests_until:
            return 0
        try:
            both = self.redis.pipeline()
            both.incrby(key, BATCH)
            both.expire(key, 5)
            return both.execute()[0]
        except redis.RedisError:
            self.redis_rests_until = time.monotonic() + REST_SECONDS
            return 0


rate = RateLimit()
