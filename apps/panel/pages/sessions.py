"""The connected sessions, on the Agents page."""

from typing import Any

from django.urls import URLPattern

from apps.connections import reading
from apps.hives.database.paging import PageQuery
from apps.hives.models import Agent
from apps.panel.regions import ALWAYS, Parameters, region

PER_PAGE = 20

urlpatterns: list[URLPattern] = []


@region(ALWAYS, reads=("sessions",))
def sessions(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    return {"page": reading.listing(viewer, PageQuery(limit=PER_PAGE, cursor=parameters.get("sessions")))}
