"""Filters that keep what a page says in the panel's words, and true."""

from django import template

from apps.core.messages import label
from apps.hives.agents import access

register = template.Library()
register.filter(label)


@register.filter
def fingerprint(secret: str) -> str:
    """The stored digest of a token, or of the secret with which a link ends."""
    return access.digest(secret.rstrip("/").rpartition("/")[2])
