"""Settings, in sections with addresses of their own. Models, people, webhooks and archives have their own modules."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.safestring import SafeString

from apps.archives import lifecycle
from apps.hives import hives
from apps.hives.changes import changing
from apps.hives.events import HiveEvent, ModelEvent
from apps.hives.models import Agent
from apps.hives.schemas import HiveChanges
from apps.hives.vocabulary import Rank
from apps.panel import forms
from apps.panel.navigation import MANAGES, Command, route
from apps.panel.pages.hives import demo_removals
from apps.panel.pages.settings import fields, models
from apps.panel.pages.settings.people import people
from apps.panel.pages.settings.webhooks import NEW_WEBHOOK, webhooks
from apps.panel.pages.shell import SHELL
from apps.panel.regions import Page, Parameters, Region, region
from apps.panel.routes import Done, action, allowed, filled, view
from apps.runs.team.personas import PERSONAS


@dataclass(frozen=True)
class Tab:
    title: str
    route: str
    # What the palette finds it by.
    holds: str
    # Its panels, in two columns. Each is a form of `fields.FORMS`, or a template in templates/panel/settings/.
    left: tuple[str, ...] = ()
    right: tuple[str, ...] = ()


SECTIONS = {
    "general": Tab(
        "General", "settings", "name, budget, time zone, archive, delete", ("hive",), ("budget", "housekeeping")
    ),
    "memory": Tab("Memory", "settings-memory", "pins, secrets, lifetimes", ("memory",), ("lifetimes",)),
    "runs": Tab("Runs", "settings-runs", "violations, backlog, trigger paths", ("runs",), ("triggers",)),
    "councils": Tab("Councils", "settings-councils", "rules of debate, personas", ("councils",), ("personas",)),
    "providers": Tab("Models", "settings-models", "providers, API keys, prices", ("models",)),
    "people": Tab("People", "settings-people", "invitations, ranks, sign-in links", ("people",)),
    "notifications": Tab("Webhooks", "settings-webhooks", "Slack, Discord, notifications", ("webhooks",)),
}
ARCHIVES = Tab("Archives", "archives", "export, import, checkpoints, backup")
EVERYTHING = Tab(
    "All",
    "settings-all",
    "every setting on one page",
    ("hive", "budget", "memory", "lifetimes", "runs", "councils", "personas"),
    ("models", "people", "triggers", "webhooks", "housekeeping"),
)
TABS = (*SECTIONS.values(), ARCHIVES, EVERYTHING)


@region(HiveEvent)
def triggers(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    return {"paths": viewer.hive.policy.trigger_paths}


@region(HiveEvent)
def personas(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    return {"personas": viewer.hive.policy.personas, "built_in": list(PERSONAS)}


@dataclass(frozen=True)
class SectionRegion(Region):
    """It is rendered only in a section that has a panel of the same name."""

    def render(self, viewer: Agent, parameters: Parameters) -> SafeString:
        is_there = self.name.removesuffix("_form") in parameters.get("panels", "").split()
        return super().render(viewer, parameters) if is_there else SafeString()


def _form_region(name: str, form: fields.Form) -> Region:
    """A form is live, so that each field that the person has not changed shows what is stored."""

    def load(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
        shown = fields.shown(viewer.hive)
        values = [(setting, shown[setting.path]) for setting in form.settings]
        return {"name": name, "form": form, "values": values, **models.section_context()}

    return SectionRegion(f"{name}_form", load, (HiveEvent, ModelEvent), ("panels",), False, "setting_form")


FORM_REGIONS = {name: _form_region(name, form) for name, form in fields.FORMS.items()}
IN_SECTIONS = [
    replace(SectionRegion(**vars(each)), reads=("panels",)) for each in (triggers, personas, people, webhooks)
]
PAGE = Page("settings", "settings", (*SHELL, *IN_SECTIONS, *FORM_REGIONS.values()))


def frame_context(current: str) -> dict[str, Any]:
    """What settings/frame.html needs."""
    return {"tabs": TABS, "current_tab": current}


@view("settings/", EVERYTHING.route)
def settings(request: HttpRequest, viewer: Agent, tab: Tab = EVERYTHING) -> HttpResponse:
    return PAGE.respond(
        request,
        viewer,
        {"panels": " ".join((*tab.left, *tab.right))},
        columns=(tab.left, tab.right),
        forms=fields.FORMS,
        ranks=list(Rank),
        **frame_context(tab.route),
        **models.section_context(),
        **NEW_WEBHOOK,
        may_archive=allowed(lifecycle.require_may_archive, viewer),
        may_delete=allowed(lifecycle.require_may_delete, viewer),
        demos=demo_removals(viewer.person, [viewer.hive]) if viewer.person else [],
    )


for _name, _tab in SECTIONS.items():
    view(f"settings/{_name}/", _tab.route, tab=_tab)(settings)


def palette_commands(viewer: Agent) -> Iterator[Command]:
    for tab in (*SECTIONS.values(), ARCHIVES):
        yield Command("set", f"{tab.title}: {tab.holds}", route(viewer.hive, tab.route), "Settings", words=MANAGES)
    for tab in SECTIONS.values():
        for name in (name for name in (*tab.left, *tab.right) if name in fields.FORMS):
            form = fields.FORMS[name]
            for setting in form.settings:
                place = route(viewer.hive, tab.route, fragment=f"{name}:{setting.path}")
                words = f"settings change edit {setting.words} {re.sub('[._]', ' ', setting.path)}"
                yield Command("set", f"{form.title}: {setting.label}", place, "Setting", words=words)


@action("settings/save/", "save-settings")
def save(request: HttpRequest, actor: Agent) -> HttpResponse:
    actor.require(Rank.ADMIN, "change the hive")
    # The lock keeps anybody's change from slipping in between the comparison and the saving.
    with changing(actor) as change:
        hives.update_hive(actor, fields.changes(forms.changed(request.POST, fields.shown(change.hive))))
    # The form comes with the word, so that the two agree even while the page's socket lags.
    saved = [name for name, form in fields.FORMS.items() if any(each.path in request.POST for each in form.settings)]
    return HttpResponse(["Saved.", *(FORM_REGIONS[name].render(actor, {"panels": name}) for name in saved)])


def _put(actor: Agent, mapping: str, key: str, value: object) -> None:
    """With no value, the key is removed."""
    hives.update_hive(actor, HiveChanges.model_validate({"policy": {mapping: {key: value}}}))


@action("settings/triggers/", "set-trigger")
def set_trigger(request: HttpRequest, actor: Agent) -> Done | None:
    """Undo sends its fields in the address."""
    fields = filled(request.GET or request.POST, "dimensions")
    glob, before = fields.get("glob", ""), actor.hive.policy.trigger_paths
    _put(actor, "trigger_paths", glob, fields.get("dimensions"))
    if "dimensions" not in fields and (dimensions := before.get(glob)):
        return Done(f"Removed {glob}.", route(actor.hive, "set-trigger", glob=glob, dimensions=",".join(dimensions)))
    return None


@action("settings/personas/", "set-persona")
def set_persona(request: HttpRequest, actor: Agent) -> None:
    fields = filled(request.POST)
    _put(actor, "personas", fields.get("persona", ""), fields.get("method"))


@action("settings/archive/", "archive-hive")
def archive(request: HttpRequest, actor: Agent) -> str:
    lifecycle.archive(actor)
    return route(actor.hive, "settings")


@action("settings/unarchive/", "unarchive-hive")
def unarchive(request: HttpRequest, actor: Agent) -> str:
    lifecycle.unarchive(actor)
    return route(actor.hive, "overview")


@action("settings/delete/", "delete-hive")
def delete(request: HttpRequest, actor: Agent) -> str:
    lifecycle.delete(actor, request.POST.get("confirm"))
    return reverse("hives")
