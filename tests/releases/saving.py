"""`python -m tests.releases.saving VERSION` saves a database and an archive of this checkout, and their replies."""

import json
import sys
from pathlib import Path

from tests.support.api import Caller
from tests.support.backlog import add, crew
from tests.support.runs import claim, plan, play, start
from tests.support.server import Server, eventually

# The fields that every later release must give unchanged.
KEPT = {
    "/entries": ("kind", "key", "content", "author", "tags", "pinned", "confirmations", "correction", "created_at"),
    "/proposals": ("question", "status", "tally", "seats"),
    "/runs": ("flow", "objective", "findings", "diff", "merged_text", "rule", "steps", "verdict", "brief", "checks"),
    "/backlog": ("objective", "priority", "repository", "author", "created_at"),
}


def fill_demo(server: Server) -> Caller:
    assert server.run("demo", "--pace", "0").returncode == 0
    hive = Caller(server.owner.transport, server.owner.token, "demo")
    hive.act("correct", hive.write("Refunds time out after 30 seconds."), content="Refunds time out after 45 seconds.")
    earlier = hive.write("The staging database listens on port 5432.")
    hive.write("The staging database listens on port 6432.")
    eventually(lambda: hive.get(f"/entries/{earlier['id']}")["newer"])
    add(hive, "Retry refunds", repository="shop", priority=1)
    add(hive, "Document the retries", repository="shop", after=["T-1"])
    hive.post("/schedules", cron="@yearly", item={"objective": "Renew the certificate"}, paused=True)
    hive.post("/pause")
    return hive


def leave_a_run_under_way(server: Server) -> None:
    """Its plan and its first sub-task are done, and an agent holds the second."""
    hive = server.owner.new_hive(slug="under-way")
    team = crew(hive, "shop", count=5)
    start(hive, triage=False)
    play(team, {"plan": plan("Set x", {"role": "coder", "task": "Set y", "after": [1]})}, until="work:2")
    assert not any(map(claim, team))
    hive.post("/pause")


def replies(hive: Caller, path: str, names: tuple[str, ...]) -> list[dict[str, object]]:
    items = (hive.get(f"{path}/{listed['label']}") for listed in hive.everything(path))
    return [{name: item[name] for name in ("label", *names)} for item in items]


def save(folder: Path) -> None:
    folder.mkdir()
    with Server() as server:
        hive = fill_demo(server.start())
        leave_a_run_under_way(server)
        expected = {path: replies(hive, path, names) for path, names in KEPT.items()}
        (folder / "expected.json").write_text(json.dumps(expected, ensure_ascii=False) + "\n", encoding="utf-8")
        for command in (
            ("export", "--hive", "demo", "--output", str(folder / "archive.json.gz")),
            ("backup", str(folder / "database.dump")),
        ):
            done = server.run(*command)
            assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    save(Path(__file__).parent.resolve() / sys.argv[1])
