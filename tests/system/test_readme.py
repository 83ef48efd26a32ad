import re
import subprocess
import sys
from pathlib import Path

from tests.support.api import Caller

CHECKOUT = Path(__file__).parents[2]


def test_the_readmes_example_runs(server):
    [example] = [
        block for block in re.findall(r"```sh\n(.*?)```", (CHECKOUT / "README.md").read_text(), re.S) if "curl" in block
    ]
    script = example.replace(".venv/bin/hivecenter", f"'{sys.executable}' -m hivecenter")
    subprocess.run(["sh", "-ec", script], env=server.env | {"HIVECENTER_URL": server.url}, check=True)
    hive = Caller(server.owner.transport, server.owner.token, "shop")
    assert hive.contents(key="db-port", author="coder") == ["The database is on port 6432."]
    assert hive.get("/proposals/D-1")["needs_human"] is True


def test_the_docs_link_only_to_files_that_exist():
    for page in [CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
