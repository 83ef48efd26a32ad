"""How much of its quota each agent has used, in one query that reads no more entries than the quotas allow."""

from django.db.models import BigIntegerField, F, OuterRef, QuerySet, Subquery
from django.db.models.fields.json import KT
from django.db.models.functions import Cast, Coalesce
from django.utils import timezone
from pydantic import Field

from apps.hives.fields import Output
from apps.hives.models import Hive
from apps.hives.policy import WritePolicy
from apps.memory.entries.quota import WINDOW
from apps.memory.models import Entry


class QuotaUse(Output):
    name: str
    quota: int
    past_hour: int = Field(description="Entries with no session label.")
    session: str | None = Field(description="The session that it began last.")
    in_session: int

    @property
    def fullest(self) -> int:
        return max(self.past_hour, self.in_session)


def _first(entries: QuerySet[Entry], column: str, order: str) -> Subquery:
    return Subquery(entries.order_by(order).values(column)[:1])


def of_hive(hive: Hive) -> dict[int, QuotaUse]:
    """By agent id. Humans have no quota."""
    agents = hive.agents.present().filter(person=None)
    own = Entry.objects.filter(author=OuterRef("id"))
    unlabelled = own.filter(session="")
    counted = unlabelled.filter(
        ordinal__gt=OuterRef("last") - OuterRef("quota"), created_at__gt=timezone.now() - WINDOW
    )
    given = Cast(KT("write_policy_given__max_entries_per_session"), BigIntegerField())
    rows = agents.annotate(
        quota=Coalesce(given, WritePolicy().max_entries_per_session, output_field=BigIntegerField()),
        last=_first(unlabelled, "ordinal", "-ordinal"),
        past_hour=Coalesce(F("last") - _first(counted, "ordinal", "ordinal") + 1, 0),
        session=_first(own.filter(session__gt="", ordinal=1), "session", "-number"),
        in_session=Coalesce(_first(own.filter(session=OuterRef("session")), "ordinal", "-ordinal"), 0),
    )
    return {row["id"]: QuotaUse.model_validate(row) for row in rows.values("id", *QuotaUse.model_fields)}
