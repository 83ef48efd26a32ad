"""Idempotency: a request and the receipt for it commit together or not at all."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from threading import Event, Thread

from django.db import DatabaseError, connection, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.hives.agents.access import Caller
from apps.hives.database import rows
from apps.hives.database.connections import queueing_for, release_connection
from apps.hives.errors import BadInput, Conflict
from apps.hives.models import Receipt

LIFETIME = timedelta(hours=24)
# A slow request renews its blank receipt this often. One that misses three renewals has died with its process.
RENEWAL = timedelta(seconds=5)
POLL_SECONDS = 0.2

TAKE = """
    INSERT INTO hives_receipt (caller, key, request_digest, created_at, hive_id) VALUES (%s, %s, %s, %s, %s)
    ON CONFLICT (caller, key) DO NOTHING
"""
FILL_IN = "UPDATE hives_receipt SET status = %s, body = %s WHERE id = %s"


def checked(key: str) -> str:
    if not 0 < len(key) <= 255 or not key.isprintable():
        raise BadInput("invalid_input", "Idempotency-Key: must be 1 to 255 printable characters.")
    return key


@contextmanager
def receipt_for(caller: Caller, key: str, request_digest: str, hive_id: int | None = None) -> Iterator[Receipt]:
    """Yields the earlier receipt if there is one. Otherwise a blank one, which is kept if the block fills it in."""
    with queueing_for(hive_id), transaction.atomic():
        # A simultaneous twin waits here, on the unique index, until the first request has committed.
        receipt, new = _take(caller, key, request_digest, hive_id)
        yield receipt
        if new and not transaction.get_rollback():
            _settle(receipt)


@contextmanager
def slow_receipt_for(caller: Caller, key: str, request_digest: str, hive_id: int | None = None) -> Iterator[Receipt]:
    """The same for a request that cannot run in one transaction. Its blank receipt makes a twin wait for the reply."""
    receipt, new = _take(caller, key, request_digest, hive_id)
    while not new and receipt.status is None:
        release_connection()
        time.sleep(POLL_SECONDS)
        receipt, new = _take(caller, key, request_digest, hive_id)
    if not new:
        yield receipt
        return
    ended = Event()
    Thread(target=_renew, args=(receipt, ended), daemon=True).start()
    try:
        yield receipt
    finally:
        ended.set()
        _settle(receipt)


def _take(caller: Caller, key: str, request_digest: str, hive_id: int | None) -> tuple[Receipt, bool]:
    now = timezone.now()
    identity = {"caller": f"{caller._meta.model_name}:{caller.id}", "key": checked(key)}
    blank = (identity["caller"], key, request_digest, now, hive_id)
    if inserted := rows.fetch(f"{TAKE} RETURNING {rows.columns(Receipt)}", *blank):
        return rows.load(Receipt, inserted[0]), True
    lapsed = Q(created_at__lte=now - LIFETIME) | Q(status=None, created_at__lte=now - 3 * RENEWAL)
    Receipt.objects.filter(lapsed, **identity).delete()
    receipt, new = Receipt.objects.get_or_create(
        **identity, defaults={"request_digest": request_digest, "created_at": now, "hive_id": hive_id}
    )
    if receipt.request_digest != request_digest:
        raise Conflict(
            "idempotency_key_reused", "This Idempotency-Key was used for a different request. Use a new key."
        )
    return receipt, new


def _settle(receipt: Receipt) -> None:
    if receipt.status is None:
        _row(receipt).delete()
    else:
        rows.fetch(FILL_IN, receipt.status, receipt.body, receipt.id)


def _renew(receipt: Receipt, ended: Event) -> None:
    while not ended.wait(RENEWAL.total_seconds()):
        with suppress(DatabaseError):
            _row(receipt).update(created_at=timezone.now())
        connection.close()


def _row(receipt: Receipt) -> QuerySet[Receipt]:
    return Receipt.objects.filter(id=receipt.id)
