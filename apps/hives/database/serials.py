"""Rows whose id is a serial number. To callers it is an opaque string, like every other id."""

from typing import Annotated

from django.db.models import Q
from pydantic import BeforeValidator

Serial = Annotated[str, BeforeValidator(str)]


def serial(reference: str) -> Q:
    """Matches the row with this id, and nothing if the reference cannot be one."""
    return Q(id=int(reference)) if reference.isdecimal() and len(reference) < 19 else Q(id__in=[])
