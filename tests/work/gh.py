"""A stand-in for GitHub's `gh`, which needs no network. It knows `gh pr create`."""

import json
import os
import sys

SCRIPT = """#!{python} -S
import json, pathlib, sys
folder, words = pathlib.Path(__file__).parent, sys.argv[1:]
if (folder / "signed-out").exists():
    print("To get started with GitHub CLI, please run:  gh auth login", file=sys.stderr)
    sys.exit(4)
assert words[:2] == ["pr", "create"], words
request = {{flag.removeprefix("--"): value for flag, value in zip(words[2::2], words[3::2])}}
requests = json.loads((folder / "requests.json").read_text())
heads = [each["head"] for each in [*requests, request]]
url = f"https://github.example/shop/pull/{{heads.index(request['head']) + 1}}"
if request["head"] in heads[:-1]:
    sys.exit('a pull request for branch "{{head}}" into branch "{{base}}" already exists:\\n'.format_map(request) + url)
(folder / "requests.json").write_text(json.dumps([*requests, request]))
print(url)
"""


class Gh:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        (folder / "requests.json").write_text("[]")
        (folder / "gh").write_text(SCRIPT.format(python=sys.executable))
        (folder / "gh").chmod(0o755)
        # The PATH on which it is found first.
        self.path = f"{folder}{os.pathsep}{os.environ['PATH']}"

    @property
    def requests(self):
        """Each has `base`, `head`, `title` and `body`."""
        return json.loads((self.folder / "requests.json").read_text())

    def signed_in(self, yes):
        (self.folder / "signed-out").unlink(missing_ok=True) if yes else (self.folder / "signed-out").touch()
