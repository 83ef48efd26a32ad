"""`hivecenter revert` with no worker up, on a real server and a real repository. The agents are scripted."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.backlog import add, crew, statuses
from tests.support.runs import new_file, play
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
