"""The pages that a socket may ask to watch."""

from apps.panel.pages import agents, archives, decisions, evaluations, memory, overview, permissions, runs, settings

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
        settings.PAGE,
        *archives.PAGES,
        *evaluations.PAGES,
        *permissions.PAGES,
    )
}
