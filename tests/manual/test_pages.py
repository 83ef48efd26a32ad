"""The manual names only what exists, its reference is current, and it stays short."""

import re

import pytest
from typer.main import get_command

from apps.hives.policy import Policy
from hivecenter import cli
from hivecenter.variables import VARIABLES
from tests.manual import reference
from tests.manual.pages import PAGES
from tests.releases import surface

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def test_the_reference_is_what_the_code_gives():
    stored = {page.name: page.read_text() for page in reference.FOLDER.iterdir()}
    outdated = [name for name, text in reference.pages().items() if stored.pop(name, None) != text]
    assert (outdated, stored) == ([], {}), "Run `make reference`."


def test_every_route_and_variable_is_described():
    operations = [each for methods in surface.openapi()["paths"].values() for each in methods.values()]
    assert [each["operationId"] for each in operations if not each.get("description")] == []
    assert set(surface.settings()) - set(VARIABLES) == {"HIVECENTER_CANARY_TOKEN"}


def test_the_written_pages_can_be_read_in_two_hours():
    assert sum(len(page.read_text().split()) for page in PAGES) < 25_000


@pytest.mark.parametrize("page", [*PAGES, *sorted(reference.FOLDER.iterdir())], ids=lambda page: page.name)
def test_each_link_finds_its_file_and_heading(page):
    for target, section in set(re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text())):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.+)", path.read_text(), re.M) if section else [""]
        assert section in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], target


@each_page
def test_a_page_names_only_commands_and_flags_that_exist(page):
    program = get_command(cli.application())
    for line in re.findall(r"(?:`|^ *|\|\| )hivecenter\s([a-z][^`|#\n]*)", page.read_text(), re.M):
        command, flags = program, set()
        for word in line.split():
            command = getattr(command, "commands", {}).get(word, command)
            flags |= {flag for parameter in command.params for flag in parameter.opts + parameter.secondary_opts}
        assert command is not program, line
        assert command.name == "manage" or set(re.findall(r"--[a-z-]+", line)) <= flags, line


def test_the_pages_name_only_routes_and_settings_that_exist():
    def shape(path):
        return re.sub(r"\{\w+\}", "{}", path)

    paths, text = surface.openapi()["paths"], "\n".join(page.read_text() for page in PAGES)
    routes = {(method.upper(), shape(path)) for path, methods in paths.items() for method in methods}
    named = re.findall(r"`(GET|POST|PUT|PATCH|DELETE)\s+H([^`?\s]*)", text)
    assert named and {(method, shape(reference.HIVE + path)) for method, path in named} <= routes
    assert set(re.findall(r"`policy\.(\w+)", text)) <= set(Policy.model_fields)
