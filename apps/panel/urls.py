from django.urls import include, path, register_converter
from django.urls.converters import StringConverter

from apps.panel.pages import (
    agents,
    archives,
    decisions,
    entrance,
    evaluations,
    memory,
    memory_actions,
    overview,
    permissions,
    run_actions,
    runs,
    settings,
)


class NameConverter(StringConverter):
    regex = r"[\w.@-]+"


register_converter(NameConverter, "name")

in_hive = [
    path("", overview.overview),
    path("memory/", memory.memory),
    path("memory/add/", memory_actions.add),
    path("memory/briefing/", memory_actions.show_briefing),
    path("memory/<slug:reference>/answer/", memory_actions.answer),
    path("memory/<slug:reference>/correct/", memory_actions.correct),
    path("memory/<slug:reference>/vote/", memory_actions.put_to_vote),
    path("memory/<slug:reference>/<slug:verb>/", memory_actions.act),
    path("consolidations/", memory_actions.consolidate),
    path("consolidations/<slug:reference>/undo/", memory_actions.undo),
    path("decisions/", decisions.index),
    path("decisions/open/", decisions.propose),
    path("decisions/threshold/", decisions.threshold),
    path("decisions/<slug:reference>/", decisions.detail),
    path("decisions/<slug:reference>/vote/", decisions.vote),
    path("decisions/<slug:reference>/<slug:verb>/", decisions.end),
    path("runs/", runs.index),
    path("runs/convene/", run_actions.convene),
    path("runs/<slug:reference>/", runs.detail),
    path("runs/<slug:reference>/transcript/", runs.transcript),
    path("runs/<slug:reference>/approve/", run_actions.approve),
    path("runs/<slug:reference>/notes/", run_actions.note),
    path("runs/<slug:reference>/resume/", run_actions.resume),
    path("runs/<slug:reference>/send-back/", run_actions.send_back),
    path("runs/<slug:reference>/waive/", run_actions.waive),
    path("runs/<slug:reference>/<slug:verb>/", run_actions.act),
    path("steps/<slug:reference>/", runs.step),
    path("steer/<slug:verb>/", run_actions.steer_hive),
    path("agents/", agents.agents),
    path("agents/add/", agents.add),
    path("agents/<name:name>/token/", agents.replace_token),
    path("agents/<name:name>/remove/", agents.remove),
    path("settings/", settings.settings),
    path("settings/save/", settings.save),
    path("settings/models/", settings.add_model),
    path("settings/models/<name:name>/remove/", settings.remove_model),
    *archives.URLS,
    *evaluations.URLS,
    *permissions.URLS,
]

urlpatterns = [
    path("", entrance.home),
    path("hives/", entrance.hives),
    path("hives/list/", entrance.hive_list),
    path("hives/create/", entrance.create_hive),
    path("login/<slug:secret>/", entrance.login),
    path("logout/", entrance.logout),
    path("h/<slug:slug>/", include(in_hive)),
]
