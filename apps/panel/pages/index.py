"""The pages that a socket may ask to watch."""

from apps.panel.pages import agents, archives, decisions, evaluations, memory, overview, runs, settings, timeline

PAGES = {
    page.name: page
    for page in (
        overview.PAGE,
        runs.LIST,
        runs.DETAIL,
        memory.PAGE,
        decisions.LIST,
        decisions.DETAIL,
        agents.PAGE,
        timeline.PAGE,
        settings.PAGE,
        archives.PAGE,
        evaluations.LIST,
        evaluations.DETAIL,
    )
}
