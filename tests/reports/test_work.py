"""What the report, the inbox and the backlog say of each piece of work, and merging several. Agents are scripted."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.backlog.models import Dependency, Item
from apps.runs import tasks
from apps.runs.digests import opening
from tests.support.backlog import add, advance, crew, item
from tests.support.panel import HTMX, browser_of, words
from tests.support.runs import OUTPUTS, check, claim, diff_of, finding, play, report, start

ONE_REVIEW = {"dimensions": ["correctness"]}


def finish(team, result="It is done.", diff=None, usd=0, **answers):
    """Plays what is to be done. Only a writer costs anything."""
    advance()
    answers = OUTPUTS | {"work": {"result": result, "diff": diff}} | answers
    while steps := [(agent, step) for agent in team if (step := claim(agent))]:
        for agent, step in steps:
            usage = {"cost_usd": usd if step["kind"] == "work" else 0}
            agent.post(f"/steps/{step['id']}/complete", attempt=1, output=answers[step["kind"]], usage=usage)


def passed(hive, team, name, **fields):
    add(hive, f"Add {name}", run_options=ONE_REVIEW, **fields)
    finish(team, f"The shop has {name} now.", diff_of(f"{name}.py"))


def by_label(hive, **period):
    return {each["item"] or each["run"]: each for each in hive.get("/report", **period)["work"]}


@pytest.mark.parametrize(
    ("account", "sentence"),
    [
        (
            "## Summary\n\nI added **tax** to `shop.total()`,\nat 1.2 times. It is tested.",
            "I added tax to shop.total(), at 1.2 times.",
        ),
        ("Done. Refunds reach the card, e.g. Visa. More.", "Done. Refunds reach the card, e.g. Visa."),
        (
            "These are the changes that I made:\n\n- Tax is added\n- More",
            "These are the changes that I made: Tax is added",
        ),
        ("```\nmake test\n```", ""),
    ],
)
def test_an_account_is_cut_to_its_first_telling_sentence(account, sentence):
    assert opening(account) == sentence


def test_an_item_is_told_by_what_it_produced_and_costs_all_its_runs(hive):
    team = crew(hive, "shop", count=2)
    add(hive, "Add the tax", run_options=ONE_REVIEW, done_when=["A test shows it."])
    met = {"findings": [], "criteria": [{"number": 1, "met": True, "evidence": "test_tax"}]}
    advance()
    assert item(hive, "T-1")["cost"]["in_words"] == "no usage reported"
    finish(team, diff=diff_of("wrong.py"), usd=1, review=met)
    hive.post("/backlog/T-1/retry")
    finish(team, "Totals now include a tax of 19%. Run the migration first.", diff_of("tax.py"), 2, review=met)
    hive.post("/runs/R-2/send-back", text="It is 20%.")
    flaky = {"checks": [check(flaky=True)], "evidence": {"old_tests": "passed", "new_tests": "fail_on_base"}}
    diff = diff_of("tax.py") + diff_of("rate.py")
    answers = {"review": met | {"findings": [finding()]}, "check": flaky, "integrate": {"diff": diff, "conflicts": []}}
    finish(team, "The rate is now 20%, in a file of its own.", diff_of("rate.py"), 4, **answers)
    hive.post("/runs/R-3/recheck")
    finish(team, **answers)

    [(label, work)] = by_label(hive).items()
    assert (label, work["run"], work["stage"], work["mergeable"]) == ("T-1", "R-4", "waiting", True)
    assert work["summary"].startswith("Totals now include a tax of 19%.")
    assert work["size"] == {"files": 2, "added": 2, "removed": 2, "in_words": "+2 −2 in tax.py, rate.py"}
    for fact in ("(flaky)", "not sandboxed", "The base's tests pass", "fail without it", "Criteria met: 1 of 1."):
        assert fact in " ".join(work["evidence"])
    assert sum("It is untidy." in each for each in work["open"]) == 1
    assert (work["cost"]["cost_usd"], work["cost"]["runs"]) == (7, ["R-1", "R-2", "R-3", "R-4"])
    assert item(hive, "T-1")["cost"] == work["cost"]

    [need] = hive.get("/inbox")["items"]
    beside_merge = browser_of().get(f"/h/{hive.slug}/runs/R-4/").text.split('id="merge"')[1].split("<form")[0]
    assert need["work"] == work
    for text in (" ".join(need["details"]), words(beside_merge)):
        assert "Run the migration first." in text and "It is untidy." in text

    hive.post("/runs/R-4/merge")
    merging, told = by_label(hive)["T-1"], ("summary", "size", "evidence", "open")
    assert (merging["stage"], *map(merging.get, told)) == ("going", *map(work.get, told))


def test_a_run_without_an_item_stands_once_and_a_claim_does_not_outweigh_its_diff(hive):
    team = crew(hive, "shop", count=2)
    start(hive, small=True, **ONE_REVIEW)
    finish(team, "Refunds work now.", usd=1)
    assert by_label(hive)["R-1"]["summary"] == "No file was changed. It says: Refunds work now."
    hive.post("/runs/R-1/send-back", text="They do not.")
    play(team)
    hive.post("/runs/R-2/merge"), play(team)
    hive.post("/runs/R-2/send-back", text="Now add receipts.")
    found = {label: (each["stage"], each["cost"]["in_words"]) for label, each in by_label(hive).items()}
    assert found == {"R-2": ("merged", "$1.00 and 2 calls of unknown cost"), "R-3": ("going", "no usage reported")}


def test_several_merge_in_turn_and_a_failure_holds_back_only_what_needs_it(hive):
    team, panel = crew(hive, "shop", count=2), browser_of()
    for name in ("receipts", "refunds", "tax", "hours", "logo"):
        passed(hive, team, name)
    # So it stands when T-1 was built on T-2, and T-2 was then reverted and done again.
    Dependency.objects.create(item=Item.objects.get(number=1), earlier=Item.objects.get(number=2))
    seen = {each["run"]: each["diff_sha256"] for each in by_label(hive).values()} | {"R-5": "another"}
    chosen = [f"{label} {seen[label]}" for label in ("R-1", "R-4", "R-5", "R-2", "R-3")]
    page = panel.post(f"/h/{hive.slug}/report/merge/", {"run": chosen}, headers=HTMX)["HX-Redirect"]
    assert page.endswith("merging=R-4+R-5+R-2+R-1+R-3")

    refused = {"status": "refused", "reason": "You have uncommitted changes to refunds.py."}
    for label, outcome in (("R-4", OUTPUTS["merge"]), ("R-2", refused), ("R-3", OUTPUTS["merge"])):
        tasks.sweep()
        step = claim(team[0])
        assert (step["run"], claim(team[1])) == (hive.get(f"/runs/{label}")["id"], None)
        report(team[0], step, outcome)
    results = words(panel.get(page).text).split("Your merges")[1].split("Needs you")[0].split(" T-")[1:]
    wanted = ["Merged as c0ffee1", "not the one that you chose", "uncommitted", "after R-2, which was not", "Merged as"]
    assert all(text in result for text, result in zip(wanted, results, strict=True)), results
    assert [each["label"] for each in hive.get("/report")["stuck"]] == ["R-1", "R-2"]


def test_the_page_takes_as_many_queries_for_many_items_as_for_few(hive):
    team, panel = crew(hive, "shop", count=2), browser_of()

    def queries_after_a_day(day):
        passed(hive, team, f"merged{day}")
        hive.post(f"/runs/{hive.get('/runs')['items'][0]['label']}/merge"), play(team)
        passed(hive, team, f"ready{day}")
        add(hive, run_options=ONE_REVIEW), finish(team, "Nothing had to change.")
        add(hive, run_options=ONE_REVIEW | {"fix_rounds": 0})
        finish(team, diff=diff_of(f"bad{day}.py"), check={"checks": [check("failed")]})
        start(hive, small=True, **ONE_REVIEW), finish(team, diff=diff_of(f"loose{day}.py"))
        start(hive, budget={"model_calls": 1}, **ONE_REVIEW), finish(team)
        add(hive, repository=f"blog{day}")
        with CaptureQueriesContext(connection) as queries:
            assert panel.get(f"/h/{hive.slug}/report/").status_code == 200
        return len(queries)

    assert queries_after_a_day(1) == queries_after_a_day(2)
