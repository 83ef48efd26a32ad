"""Put a hive away, bring it back, or delete it for good."""

import logging

from django.db import connection, transaction

from apps.archives import exports
from apps.core.errors import BadInput, Unavailable
from apps.hives import hints
from apps.hives.agents import access
from apps.hives.changes import Change, upkeep
from apps.hives.events import HiveArchived, HiveUnarchived
from apps.hives.models import Agent, Hive
from apps.hives.vocabulary import Rank
from apps.memory.search import indexer
from apps.memory.search.shards import ShardDown, answers, layout, using
from apps.runs import control

logger = logging.getLogger(__name__)


def require_may_archive(actor: Agent) -> None:
    actor.require(Rank.ADMIN, "archive or unarchive a hive", human=True)


def require_may_delete(actor: Agent) -> None:
    access.require_owner(actor.person or actor, "delete a hive")


def archive(actor: Agent) -> None:
    """It can still be read and exported. Its runs are paused, and no webhook or model is called for it."""
    require_may_archive(actor)
    with transaction.atomic():
        hive = _locked(actor)
        if not hive.archived:
            control.pause_hive(actor)
            with upkeep(hive.id, actor.name) as change:
                _mark(change, archived=True, paused_by_archiving=not hive.paused)
                change.emit(HiveArchived(), hive.slug)
    actor.hive.refresh_from_db()


def unarchive(actor: Agent) -> None:
    require_may_archive(actor)
    with transaction.atomic():
        hive = _locked(actor)
        if hive.archived:
            with upkeep(hive.id, actor.name) as change:
                _mark(change, archived=False, paused_by_archiving=False)
                change.emit(HiveUnarchived(), hive.slug)
            if hive.paused_by_archiving:
                control.resume_hive(actor)
    actor.hive.refresh_from_db()


def delete(actor: Agent, confirmation: str | None) -> None:
    """Every row that leads to the hive goes by its foreign key, whichever app it belongs to."""
    require_may_delete(actor)
    hive = actor.hive
    if (confirmation or "").strip().lower() != hive.slug:
        raise BadInput("confirmation_required", f"confirm: must be the hive's slug, {hive.slug}. Nothing was deleted.")
    shards = layout()
    if down := [shard.address for shard in shards if shard.server and not answers(shard)]:
        raise Unavailable(
            "shard_unavailable",
            f"The search shard at {down[0]} is not answering, and holds words of this hive. Try again when it is back.",
        )
    with transaction.atomic(), connection.cursor() as cursor:
        # Where one hive has most rows, PostgreSQL would read whole tables to see that none refers to this one.
        cursor.execute("SET LOCAL enable_seqscan = off; SET LOCAL jit = off")
        # Unlike a change's lock, this one also holds off whatever would add a row that refers to the hive.
        for locked in Hive.objects.select_for_update().filter(id=hive.id):
            locked.delete()
        transaction.on_commit(lambda: _clear_up_after(hive))


def _locked(actor: Agent) -> Hive:
    """The lock lasts until the caller's transaction ends, and so spans the changes that follow."""
    with upkeep(actor.hive_id) as change:
        return change.hive


def _mark(change: Change, *, archived: bool, paused_by_archiving: bool) -> None:
    change.hive.archived_at = change.now if archived else None
    change.hive.paused_by_archiving = paused_by_archiving
    change.hive.save(update_fields=["archived_at", "paused_by_archiving"])


def _clear_up_after(hive: Hive) -> None:
    hints.hive_changed(hive.id)
    exports.remove_checkpoints(hive)
    with indexer.turn():
        for shard in layout():
            try:
                with using(shard, indexer.SHIP_SECONDS) as cursor:
                    cursor.execute(f"DELETE FROM {shard.table} WHERE hive_id = %s", [hive.id])
            except ShardDown:
                logger.error("The shard at %s still holds rows with the hive_id %s.", shard.address, hive.id)
