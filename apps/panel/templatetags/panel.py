import html
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from enum import StrEnum
from functools import cache
from urllib.parse import urlencode, urlsplit

from django import template
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from apps.decisions.schemas import ProposalOut
from apps.evals import results
from apps.panel import navigation
from apps.panel.display import activity, choices, lanes, tallies, text
from apps.runs.digests import without_markdown
from apps.webhooks.schemas import DeliveryOut
from hivecenter.durations import spell
from hivecenter.text import clip

register = template.Library()
for _filter in (
    without_markdown,
    *(clip, spell, html.unescape, text.as_stored, text.excerpt, text.folded, text.markdown, text.pretty_json),
    *(activity.place, results.points, results.change, tallies.stance, tallies.blocs, tallies.bar, tallies.decides),
):
    register.filter(_filter)
register.filter("duration", lambda seconds: lanes.duration(timedelta(seconds=seconds)))
register.simple_tag(lanes.phases)
register.simple_tag(tallies.open_to, name="endings_open_to")

PLAIN = ("idle", "t3")
# A status is an icon, a word and a colour.
LOOKS = {
    "working": ("work", "busy"),
    "running": ("work", "busy"),
    "open": ("work", "busy"),
    "waiting": ("clock", "t2"),
    "queued": ("clock", "t2"),
    "unconfirmed": ("clock", "t2"),
    "expired": ("clock", "t3"),
    "lost": ("lost", "bad"),
    "no_quorum": ("lost", "bad"),
    "disputed": ("flag", "you"),
    "awaiting_sign_off": ("queen", "you"),
    "superseded": ("to", "t3"),
    "consolidated": ("mem", "t3"),
    "retracted": ("x", "bad"),
    "not_approved": ("x", "bad"),
    "failed": ("block", "bad"),
    "vetoed": ("block", "bad"),
    "deadlocked": ("pause", "bad"),
    "cancelled": ("dash", "t3"),
    "undone": ("undo", "t3"),
    "paused": ("pause", "t2"),
    "not_delivered": ("dash", "t3"),
    "proposed": ("flag", "you"),
    "review": ("vote", "you"),
    "ready": ("clock", "t2"),
    "dropped": ("dash", "t3"),
    "blocked": ("block", "bad"),
    "absent": ("lost", "bad"),
    "refuted": ("x", "t2"),
    "confirmed": ("check", "t2"),
    "delivered": ("check", "ok"),
    "pending": ("clock", "t2"),
    "halted": ("block", "bad"),
    "retrying": ("undo", "bad"),
    "pass": ("check", "ok"),
    "pass_with_notes": ("check", "ok"),
    "active": ("check", "ok"),
    "done": ("check", "ok"),
    "decided": ("check", "ok"),
    "approved": ("check", "ok"),
}


@register.filter
def spoken(word: str) -> str:
    return word.replace("sign_off", "sign-off").replace("_", " ").capitalize()


@register.filter
def pairs(mapping: Mapping[str, int]) -> list[tuple[str, int]]:
    """`mapping.items` in a template would look up an option called "items"."""
    return list(mapping.items())


@register.filter
def delivery_status(delivery: DeliveryOut) -> str:
    return "retrying" if delivery.due_at and delivery.attempts else delivery.status


@register.filter
def host(url: str) -> str:
    """The rest of a webhook's address is often its secret."""
    return urlsplit(url).hostname or ""


@register.filter
def tone(word: str) -> str:
    return LOOKS.get(word, PLAIN)[1]


@register.simple_tag(takes_context=True)
def route(context: template.Context, name: str, *arguments: object) -> str:
    """Django's `url` for the routes of the hive that the page shows."""
    return navigation.route(context["hive"], name, *arguments)


@register.simple_tag
@cache
def icon(name: str) -> SafeString:
    return format_html('<svg class="i" aria-hidden="true"><use href="#i-{}"/></svg>', name)


@register.simple_tag
def options(words: Iterable[StrEnum], chosen: str = "") -> SafeString:
    rows = ((word, " selected" * (word == chosen), choices.explained(word)) for word in words)
    return format_html_join("", '<option value="{}"{}>{}</option>', rows)


@register.simple_tag
def status(word: str) -> SafeString:
    return format_html('<span class="st {}">{}{}</span>', tone(word), icon(LOOKS.get(word, PLAIN)[0]), spoken(word))


@register.simple_tag
def outcome(proposal: ProposalOut) -> SafeString:
    if proposal.status == "decided" and sorted(proposal.options) == ["approve", "reject"]:
        return status("approved" if proposal.winner == "approve" else "not_approved")
    return status(proposal.status)


@register.simple_tag
def when(moment: datetime, style: str) -> SafeString:
    """The browser fills in the text, in the reader's zone, and keeps it current."""
    return format_html(
        '<time datetime="{}" data-style="{}">{}</time>',
        moment.isoformat(timespec="milliseconds"),
        style,
        f"{moment:%H:%M} UTC",
    )


@register.simple_tag
def query(parameters: Mapping[str, str] | None, **changes: object) -> str:
    return "?" + urlencode({name: value for name, value in {**(parameters or {}), **changes}.items() if value})


@register.simple_tag(takes_context=True)
def page_links(context: template.Context, cursor: object, name: str) -> dict[str, str | None]:
    parameters = context.get("parameters") or {}
    return {
        "first": query(parameters, **{name: None}) if parameters.get(name) else None,
        "next": query(parameters, **{name: cursor}) if cursor else None,
    }
