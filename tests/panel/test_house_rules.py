"""What holds for every route and template of the panel."""

import re
from pathlib import Path

from django.conf import settings

from apps.panel import urls

TEMPLATES = sorted(Path(settings.TEMPLATES[0]["DIRS"][0]).rglob("*.html"))


def lines_where(wrong):
    return [
        f"{file.name}:{number}"
        for file in TEMPLATES
        for number, line in enumerate(file.read_text().splitlines(), 1)
        if wrong(line)
    ]


def test_every_route_has_a_name_of_its_own():
    *outside, in_hive = urls.urlpatterns
    names = [route.name for route in (*outside, *in_hive.url_patterns)]
    assert None not in names and len(set(names)) == len(names)


def test_no_template_spells_out_an_address_of_the_panel():
    assert lines_where(lambda line: re.search(r'(href|action|hx-post|hx-get)="(/(?!api/)|{{ base)', line)) == []


def test_no_template_line_passes_160_characters():
    assert TEMPLATES and lines_where(lambda line: len(line) > 160) == []
