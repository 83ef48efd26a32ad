"""Create a hive, and change its settings."""

from django.db import IntegrityError, transaction

from apps.core.errors import BadInput, Conflict
from apps.core.messages import Term
from apps.hives import endpoints
from apps.hives.agents import access
from apps.hives.changes import changing
from apps.hives.events import HiveCreated, HiveUpdated
from apps.hives.models import Agent, Hive
from apps.hives.schemas import HiveChanges, HiveIn
from apps.hives.vocabulary import Rank


@transaction.atomic
def create_hive(caller: access.Caller, spec: HiveIn) -> Agent:
    """Returns the owner as the new hive's first agent."""
    owner = access.require_owner(caller, "create a hive")
    hive = Hive(slug=spec.slug, name=spec.slug)
    _apply(hive, spec)
    try:
        hive.save()
    except IntegrityError:
        raise Conflict("slug_taken", f"A hive called {spec.slug!r} exists already. Choose another.") from None
    founder = hive.agents.create(name=owner.username, rank=Rank.ADMIN, person=owner, last_seen_at=hive.created_at)
    with changing(founder) as change:
        change.emit(HiveCreated(), hive.slug)
    founder.hive = change.hive
    return founder


def update_hive(actor: Agent, changes: HiveChanges) -> Hive:
    actor.require(Rank.ADMIN, "change the hive")
    if changes.slug not in (None, actor.hive.slug):
        raise BadInput(
            "slug_is_fixed",
            "slug: cannot change, because agents and links use it. Change ",
            Term("`name`", "the name"),
            " instead.",
        )
    return _update(actor, changes)


def organise(actor: Agent, changes: HiveChanges) -> Hive:
    """What a queen may change: how the hive works together, and not its name or its policy."""
    actor.require(Rank.QUEEN, "organise the hive")
    given = changes.model_dump(include={"topology", "strategy", "queen_type", "max_agents"}, exclude_none=True)
    return _update(actor, HiveChanges(**given))


def _update(actor: Agent, changes: HiveChanges) -> Hive:
    with changing(actor) as change:
        _apply(change.hive, changes)
        change.hive.save()
        change.emit(HiveUpdated(changes=changes.model_dump(mode="json", exclude_unset=True)), change.hive.slug)
    actor.hive = change.hive
    return change.hive


def _apply(hive: Hive, changes: HiveChanges) -> None:
    for name, value in changes.model_dump(mode="json", exclude_none=True, exclude={"slug", "policy"}).items():
        setattr(hive, name, value)
    if changes.policy:
        if changes.policy.model:
            endpoints.named(changes.policy.model)
        hive.policy = hive.policy.merged(changes.policy)
        hive.policy_departures = hive.policy.departures()
