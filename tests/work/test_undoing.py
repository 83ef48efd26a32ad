"""`hivecenter revert` and `merge` with no worker up, on a real server and a real repository. Agents are scripted."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.backlog import add, crew, statuses
from tests.support.runs import new_file, play
from tests.support.runs import start as start_run
from tests.work.rig import Checkout


def test_a_change_merged_by_hand_is_reverted_once_and_can_be_merged_again(server, tmp_path):
    hive = server.owner.new_hive()
    team = crew(hive, "shop", abilities=())
    shop = Checkout(tmp_path / "shop", {"hivecenter.toml": '[checks]\ntests = "test -e tax || ! test -e total"\n'})
    start = shop.git("rev-parse", "HEAD").strip()

    def typed(*arguments):
        return server.run(*arguments, "--hive", hive.slug, cwd=shop.path)

    add(hive, "Add the tax", repository="shop")
    add(hive, "Add the total", repository="elsewhere", after=["T-1"])
    hive.attempt("/backlog/T-1/start")
    hive.post("/runs/R-1/checkout", base="main", base_commit=start)
    play(team, {"work": {"result": "Done.", "diff": new_file("tax", "20")}})
    shop.commit({"tax": "20\n", "total": "120\n"})

    before, refused = shop.state(), typed("revert", "R-1")
    assert (refused.returncode, shop.state(), statuses(hive)) == (1, before, ["done", "ready"])
    assert "Not reverted. Without R-1, main would fail tests." in refused.stderr

    shop.git("rm", "total")
    shop.commit({"footer": ""})
    with ThreadPoolExecutor() as pool:
        both = list(pool.map(lambda _: typed("revert", "R-1"), range(2)))
    assert [(each.returncode, "T-2" in each.stdout) for each in both] == [(0, True)] * 2, both
    assert shop.git("log", "--format=%s").splitlines() == ['Revert "Add the tax"', "Change", "Change", "Change"]
    assert (shop.git("ls-files").split(), statuses(hive)) == (["footer", "hivecenter.toml"], ["blocked", "waiting"])

    assert typed("merge", "R-1").returncode == 0
    assert ((shop.path / "tax").read_text(), statuses(hive)) == ("20\n", ["done", "ready"])
    assert shop.git("branch", "--format=%(refname:short)") == "main\n"


def test_several_runs_are_each_checked_on_the_one_before_and_a_failure_stops_no_other(server, tmp_path):
    hive = server.owner.new_hive()
    team = crew(hive, "shop", count=2, abilities=())
    shop = Checkout(tmp_path / "shop", {"hivecenter.toml": '[checks]\ntests = "! test -e euros || ! test -e pounds"\n'})
    for name in ("euros", "pounds", "footer"):
        run = start_run(hive, objective=name, small=True, repository="shop", dimensions=["style"])
        hive.post(f"/runs/{run['id']}/checkout", base="main", base_commit=shop.git("rev-parse", "HEAD").strip())
        play(team, {"work": {"result": "Done.", "diff": new_file(name, "1")}})

    done = server.run("merge", "R-1", "R-9", "R-2", "r-1", "R-3", "--hive", hive.slug, cwd=shop.path)
    lines = done.stdout.splitlines()
    assert [line.split()[:2] for line in lines] == [
        ["R-9", "Not"],
        ["R-1", "Merged"],
        ["R-2", "Not"],
        ["R-3", "Merged"],
    ]
    assert done.returncode == 2 and "On today's main it failed tests." in lines[2]
    assert shop.git("log", "--format=%s").split() == ["footer", "euros", "Change"]
