from tests.support.archives import exported, imported, with_new_token
from tests.support.backlog import add, advance, crew, item, statuses
from tests.support.runs import play


def test_a_copy_keeps_items_schedules_and_evidence_and_does_not_merge_by_itself(hive, owner):
    team = crew(hive, "shop", count=2)
    hive.post("/auto-merge", repository="shop")
    hive.post("/schedules", cron="@yearly", item={"objective": "Tidy"}, time_zone="Asia/Tokyo")
    add(hive, repository="shop", run_options={"dimensions": ["correctness"]})
    hive.post("/backlog/import", checklist="- [ ] Two\n  - [ ] One", repository="blog")
    hive.patch("/backlog/T-2", after=["T-1"])
    advance(), play(team)
    copy = imported(owner, exported(hive))

    def without_ids(caller, path):
        return [{**each, "id": None, "run": None, "reason": None} for each in caller.everything(path)]

    for path in ("/backlog", "/schedules"):
        assert without_ids(copy, path) == without_ids(hive, path)
    assert copy.get("/track-record") == hive.get("/track-record") and copy.get("/auto-merge")["items"] == []
    assert item(copy, "T-1")["reason"] == "R-1 passed, and waits for a human to merge it."
    assert copy.post("/backlog/import", checklist="- [ ] Two", repository="blog")["added"] == []
    copy.post("/resume"), copy.post("/runs/R-1/merge")
    worker = with_new_token(copy, "w1")
    worker.offer = team[0].offer
    play([worker])
    assert statuses(copy) == ["done", "ready", "waiting"] and statuses(hive) == ["review", "waiting", "waiting"]
    assert add(copy)["label"] == "T-4"
