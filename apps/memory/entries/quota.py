"""How many entries an agent may write: this many for each session label or, without one, in any hour."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db.models import BigIntegerField, F, OuterRef, QuerySet, Subquery
from django.db.models.fields.json import KT
from django.db.models.functions import Cast, Coalesce
from django.utils import timezone
from more_itertools import map_reduce
from pydantic import Field

from apps.core import fast_sql
from apps.core.errors import TooMany
from apps.core.fields import Output
from apps.core.messages import AGENTS, Message, Term
from apps.hives.models import Agent, Hive
from apps.hives.policy import WritePolicy
from apps.memory.models import Entry

WINDOW = timedelta(hours=1)
LAST = "SELECT coalesce(max(ordinal), 0) FROM memory_entry WHERE author_id = %s AND session = %s"


class QuotaUse(Output):
    name: str
    quota: int
    past_hour: int = Field(description="Entries with no session label.")
    session: str | None = Field(description="The session that it began last.")
    in_session: int

    @property
    def fullest(self) -> int:
        return max(self.past_hour, self.in_session)


def charge(writer: Agent, entries: Sequence[Entry], now: datetime) -> None:
    """Number the new entries, or refuse them all."""
    if writer.human:
        return
    quota = writer.write_policy.max_entries_per_session
    for session, new in map_reduce(entries, lambda entry: entry.session).items():
        [(last,)] = fast_sql.fetch(LAST, writer.id, session)
        for ordinal, entry in enumerate(new, last + 1):
            entry.ordinal = ordinal
        if (excess := last + len(new) - quota) <= 0:
            continue
        remedy = Message("An admin can raise ", Term("write_policy.max_entries_per_session", "its quota"), AGENTS, ".")
        if session or len(new) > quota:
            scope = f"in session {session!r}, and has written {last}" if session else f"an hour, and this is {len(new)}"
            raise TooMany(
                "quota_exceeded",
                f"{writer.name} may write {quota} entries {scope}. ",
                remedy,
                retry_after=WINDOW.seconds,
            )
        # The write fits once this entry has left the window.
        earlier = Entry.objects.filter(author=writer, session=session, ordinal=excess, created_at__gt=now - WINDOW)
        if blocker := earlier.values_list("created_at", flat=True).first():
            wait = math.ceil((blocker + WINDOW - now).total_seconds())
            raise TooMany(
                "quota_exceeded",
                f"{writer.name} may write {quota} entries an hour. Try again in {wait} s. ",
                remedy,
                retry_after=wait,
            )


def of_hive(hive: Hive) -> dict[int, QuotaUse]:
    """Each agent's use of its quota, by the agent's id. Humans have no quota."""
    agents = hive.agents.present().filter(person=None)
    own = Entry.objects.filter(author=OuterRef("id"))
    unlabelled = own.filter(session="")
    within_quota = unlabelled.filter(ordinal__gt=OuterRef("last") - OuterRef("quota"))
    # The index is read from the newest entry back to the first that has left the window.
    lapsed = _first(within_quota.filter(created_at__lte=timezone.now() - WINDOW), "ordinal", "-ordinal")
    counted = within_quota.filter(ordinal__gt=OuterRef("lapsed"))
    given = Cast(KT("write_policy_given__max_entries_per_session"), BigIntegerField())
    rows = agents.annotate(
        quota=Coalesce(given, WritePolicy().max_entries_per_session, output_field=BigIntegerField()),
        last=_first(unlabelled, "ordinal", "-ordinal"),
        lapsed=Coalesce(lapsed, 0),
        past_hour=Coalesce(F("last") - _first(counted, "ordinal", "ordinal") + 1, 0),
        session=_first(own.filter(session__gt="", ordinal=1), "session", "-number"),
        in_session=Coalesce(_first(own.filter(session=OuterRef("session")), "ordinal", "-ordinal"), 0),
    )
    return {row["id"]: QuotaUse.model_validate(row) for row in rows.values("id", *QuotaUse.model_fields)}


def _first(entries: QuerySet[Entry], column: str, order: str) -> Subquery:
    return Subquery(entries.order_by(order).values(column)[:1])
