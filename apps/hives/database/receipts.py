"""Idempotency: a request and the receipt for it commit together or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from apps.hives.agents.access import Caller
from apps.hives.errors import BadInput, Conflict
from apps.hives.models import Receipt

LIFETIME = timedelta(hours=24)


def checked(key: str) -> str:
    if not 0 < len(key) <= 255 or not key.isprintable():
        raise BadInput("invalid_input", "Idempotency-Key: must be 1 to 255 printable characters.")
    return key


@contextmanager
def receipt_for(caller: Caller, key: str, request_digest: str) -> Iterator[Receipt]:
    """Yields the earlier receipt if there is one. Otherwise a blank one, which is kept if the block fills it in."""
    now = timezone.now()
    identity = {"caller": f"{caller._meta.model_name}:{caller.id}", "key": checked(key)}
    with transaction.atomic():
        Receipt.objects.filter(**identity, created_at__lte=now - LIFETIME).delete()
        # A simultaneous twin waits here, on the unique index, until the first request has committed.
        receipt, new = Receipt.objects.get_or_create(
            **identity, defaults={"request_digest": request_digest, "created_at": now}
        )
        if receipt.request_digest != request_digest:
            raise Conflict(
                "idempotency_key_reused", "This Idempotency-Key was used for a different request. Use a new key."
            )
        yield receipt
        if transaction.get_rollback():
            return
        if receipt.status is None:
            receipt.delete()
        elif new:
            receipt.save()
