"""A form is carried out once, however often it arrives. The page sends the same key until it has had an answer."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django_htmx.http import HttpResponseClientRedirect

from apps.hives.database import receipts
from apps.hives.errors import Conflict
from apps.hives.models import Receipt


def carry_out_once(request: HttpRequest, act: Callable[[], HttpResponse]) -> HttpResponse:
    """No transaction spans the action, which may wait on a model. Its reply may hold a secret, and is not kept."""
    if (key := request.headers.get("Idempotency-Key")) is None:
        return act()
    receipt, first = Receipt.objects.get_or_create(
        caller=f"panel:{request.user.pk}",
        key=receipts.checked(key),
        defaults={"request_digest": "", "created_at": timezone.now()},
    )
    if not first:
        return _repeat(receipt)
    try:
        response = act()
    except Exception:
        receipt.delete()
        raise
    Receipt.objects.filter(id=receipt.id).update(status=response.status_code, body=response.get("HX-Redirect"))
    return response


def _repeat(receipt: Receipt) -> HttpResponse:
    if receipt.body:
        return HttpResponseClientRedirect(receipt.body)
    state = "is still being carried out" if receipt.status is None else "was carried out"
    raise Conflict("sent_already", f"This was sent before and {state}, so it was not done again.")
