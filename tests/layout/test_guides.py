import re
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]


def test_the_guides_name_only_paths_that_exist():
    for page in (CHECKOUT / "CONTRIBUTING.md", CHECKOUT / "docs/architecture.md"):
        paths = re.findall(r"`((?:apps|hivecenter|client|tests|docs|templates)/[\w/.]*)`", page.read_text())
        assert paths and [path for path in paths if not (CHECKOUT / path).exists()] == []
