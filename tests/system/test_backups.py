"""Backup and restore, and what each release stored."""

import json
import re
from pathlib import Path

import pytest

from tests.support.api import Caller
from tests.support.runs import diff_of, fresh, play, report
from tests.support.server import Server, eventually

RELEASES = sorted(dump.parent for dump in Path(__file__).parents[1].glob("releases/*/database.dump"))
UUID = re.compile(r"\w{8}(-\w{4}){3}-\w{12}")


def test_a_backup_of_a_running_server_restores_into_a_new_home_only(server, own_server):
    hive, file = server.owner.new_hive(), str(own_server.folder / "a backup")
    writer = hive.agent("writer")
    writer.write("Kept.")
    assert server.run("backup", file).returncode == 0
    assert "exists already" in server.run("backup", file).stderr
    cut = own_server.folder / "cut"
    cut.write_bytes(Path(file).read_bytes()[:-2000])
    assert "is not a backup" in own_server.run("restore", __file__).stderr
    assert "nothing was changed" in own_server.run("restore", str(cut)).stderr
    assert own_server.run("restore", file).returncode == 0
    assert "not empty" in own_server.run("restore", file).stderr
    assert Caller(own_server.start().owner.transport, writer.token, hive.slug).recalled("kept") == ["Kept."]


def holds(now, then):
    """Whether everything that was there is still there. Later versions may add fields."""
    if isinstance(then, dict):
        return all(name in now and holds(now[name], value) for name, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    if isinstance(then, str):  # An import gives everything a new id.
        return UUID.sub("", now) == UUID.sub("", then)
    return now == then


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_the_database_and_the_archive_of_a_release_open_whole_and_its_runs_can_finish(release):
    expected = json.loads((release / "expected.json").read_text())
    with Server() as server:
        assert server.run("restore", str(release / "database.dump")).returncode == 0
        server.start()
        assert server.run("import", str(release / "archive.json.gz"), "--hive", "copy").returncode == 0
        for slug in ("demo", "copy"):
            hive = Caller(server.owner.transport, server.owner.token, slug)
            for path, items in expected.items():
                assert holds([hive.get(f"{path}/{item['label']}") for item in items], items), (slug, path)
            hive.post("/resume")
            council = hive.get("/runs/R-2")
            hive.vote(council["votes"][0], "approve")
            name = "scripted-architect"
            play([Caller(hive.transport, hive.post(f"/agents/{name}/token")["token"], slug, name)])
            # The server plays a demo's seats from 0.2.0 on, so it may have taken that step first.
            assert fresh(hive, council, wait=30)["verdict"]["winner"] == "approve"
        under_way = Caller(server.owner.transport, server.owner.token, "under-way")
        assert_the_run_under_way_finishes(under_way, checked=release.name != "0.1.0")


def assert_the_run_under_way_finishes(hive, *, checked):
    """Its plan and its first sub-task were done, and an agent held the second, when the database was saved."""
    team = [Caller(hive.transport, hive.post(f"/agents/w{n}/token")["token"], hive.slug, f"w{n}") for n in range(1, 6)]
    for agent in team:  # The run keeps the flow of its release, so one of 0.1.0 takes no check from them.
        agent.offer = {"abilities": ["check", "merge"], "repositories": ["shop"] * checked}
    hive.post("/resume")
    [held] = [step for step in hive.get("/runs/R-1")["steps"] if step["key"] == "work:2"]
    holder = next(agent for agent in team if agent.name == held["agent"])
    report(holder, held, {"result": "y is 1.", "diff": diff_of("other.py")})  # Refused if its lease has lapsed.

    def played_out():
        play(team)
        return (run := hive.get("/runs/R-1"))["verdict"] and run

    run = eventually(played_out)
    assert (run["verdict"]["outcome"], len(run["checks"])) == ("pass", checked)
    assert [step["kind"] for step in run["steps"]] == [
        "plan",
        "work",
        "work",
        "integrate",
        *["check"] * checked,
        *["review"] * 3,
        "synthesize",
    ]
