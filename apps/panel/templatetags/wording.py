"""Filters that keep what a page says in the panel's words, and true."""

import re

from django import template
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from apps.core import messages
from apps.hives.agents import access

register = template.Library()


@register.filter
def label(name: str) -> str:
    return messages.label(name)


@register.filter
def fingerprint(secret: str) -> str:
    """The stored digest of a token, or of the secret with which a link ends."""
    return access.digest(secret.rstrip("/").rpartition("/")[2])


@register.filter
def with_code(cause: str) -> SafeString:
    """Agents, and causes that release 0.2.0 stored, mark commands with backticks. Nothing else is read as markup."""
    parts = re.split(r"(?<!`)`([^`\n]{1,300})`(?!`)", cause or "")
    pairs = format_html_join("", "{}<code>{}</code>", zip(parts[::2], parts[1::2], strict=False))
    return format_html("{}{}", pairs, parts[-1])
