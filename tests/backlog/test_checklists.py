import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from apps.backlog import checklists, imports
from apps.backlog.models import Item
from apps.hives.models import Event
from tests.support.backlog import labels
from tests.support.effort import cpu_limit
from tests.support.runs import fresh, plan, play, start

MIB = 2**20


def bring(hive, checklist, **more):
    return hive.post("/backlog/import", checklist=checklist, **more)


def titles(result):
    return [each["title"] for each in result["added"]]


def nested(depth):
    return "".join(f"{'  ' * level}- [ ] Level {level + 1}\n" for level in range(depth))


@pytest.mark.parametrize("headings", ["# Week {}", "# Week {}\n## Backend", "Week {}\n======"])
def test_the_same_words_under_a_new_heading_are_new_work(hive, headings):
    first, second = (f"{headings.format(week)}\n- [ ] Write tests\n" for week in (1, 2))
    bring(hive, first)
    hive.post("/backlog/T-1/done")
    assert titles(result := bring(hive, second)) == ["Write tests"] and result["notes"] == []
    assert bring(hive, f"{second}\n{first}")["added"] == []
    assert bring(hive, "# Later\n- [ ] Write tests")["notes"] == ["Still open, with the title of a new item: T-2."]


@pytest.mark.parametrize(
    "group", ["- {}:\n  - [ ] Add tests\n", "**{}**\n- [ ] Add tests\n\n", "{}:\n1. [ ] Add tests\n\n"]
)
def test_a_label_above_a_box_is_in_its_objective_and_tells_it_apart(hive, group):
    auth, billing, search = (group.format(name) for name in ("Auth", "Billing", "Search"))
    added = bring(hive, f"# Sprint\n{auth}{billing}")["added"]
    assert [each["objective"].rpartition(": ")[2] for each in added] == ["Sprint > Auth", "Sprint > Billing"]
    hive.post("/backlog/T-1/done")
    [new] = bring(hive, f"# Sprint\n{search}{billing}")["added"]
    assert new["objective"].endswith("Sprint > Search")


def test_a_box_that_is_struck_through_is_named_and_left_out(hive):
    result = bring(
        hive, "- [ ] ~~Drop CSV~~\n  - [ ] Its tests\n- [ ] ~~Add SSO~~ (next year)\n- [ ] ~~Port~~ Rewrite the parser"
    )
    assert titles(result) == ["~~Port~~ Rewrite the parser"]
    assert result["notes"] == ["Struck through, and so left out: line 2; line 1; line 3."]


def test_a_box_with_another_mark_is_named_and_the_boxes_under_it_are_imported(hive):
    result = bring(
        hive, "- [ ] Shop\n  - [~] Refunds\n    - [ ] The table\n- [/] Invoices\n- [x] Taxes\n- [1] A source"
    )
    assert [(each["title"], each["after"]) for each in result["added"]] == [("The table", []), ("Shop", ["T-1"])]
    assert result["notes"] == [
        "Ticked, and so left out: 1.",
        "Neither open nor ticked, and so left out until you write [ ]: line 2, [~] Refunds; line 4, [/] Invoices.",
    ]


@pytest.mark.parametrize("stray", ["<details>\n- [ ] Two", "```\n- [ ] Two", "<!--\n- [ ] Two", "Then:\n2. [ ] Two"])
def test_a_box_that_markdown_does_not_read_as_one_is_named(hive, stray):
    result = bring(hive, f"- [ ] One\n\n{stray}\n")
    assert (titles(result), result["notes"]) == (["One"], ["Not in a list, and so left out: line 4."])


def test_deep_boxes_are_imported_up_to_a_limit_that_names_the_line(hive):
    assert titles(bring(hive, nested(40))) == [f"Level {level}" for level in range(40, 0, -1)]
    assert "line 41 is nested more than 40 deep" in hive.attempt("/backlog/import", checklist=nested(41))["detail"]


@pytest.mark.parametrize(
    ("written", "title"),
    [
        ("Refund an order through\n  the API", "Refund an order through the API"),
        ("Refund through the\nStripe client", "Refund through the Stripe client"),
        ("Refund an order in full through the\n  Stripe client.", "Refund an order in full through the Stripe client."),
        ("Refund an order.\n  Keep the old API.", "Refund an order."),
        ("\n  Refund an order", "Refund an order"),
        ("**Refunds:** add *one* ***table***", "Refunds: add one table"),
        ("**Fix the\n  [bug](https://example.invalid/1)** _right now_", "Fix the bug right now"),
        *((same, same) for same in ("Tidy __init__.py", "Match src/**/*.py", "Pass *args, **kwargs", "Keep `**a**`")),
    ],
)
def test_a_title_is_whole_and_plain(written, title):
    assert [box.title for box in checklists.read(f"- [ ] {written}").boxes] == [title]


def test_wrapping_and_emphasis_make_no_new_item_and_the_objective_keeps_a_link(hive):
    [added] = bring(hive, "- [ ] Fix **the**\n  [bug](https://example.invalid/1)")["added"]
    assert added["objective"] == "Fix **the** [bug](https://example.invalid/1)"
    assert bring(hive, "- [ ] Fix the bug")["added"] == []


def test_items_that_0_2_0_stored_are_recognised_under_their_own_heading(hive):
    stored = [
        (["**refund** through"], 1, "**Refund** through\n\nthe API\n\nIn the checklist it stands under: Week 1"),
        (["write tests"], 1, "Write tests\n\nIn the checklist it stands under: Week 1"),
        (["the table"], 1, "Rewritten by hand"),
        (["lint"], 1, "Lint"),
    ]
    for words, count, objective in stored:
        digest = hashlib.sha256(json.dumps([words, count]).encode()).hexdigest()[:32]
        made = hive.post("/backlog", objective=objective)
        Item.objects.filter(id=made["id"]).update(source=f"checklist:{digest}:")
    week = "# Week 1\n- [ ] **Refund** through\n  the API\n- [ ] Write tests\n- [~] Shop\n  - [ ] The table\n"
    again = bring(hive, f"- [ ] Lint\n{week}")
    assert again["added"] == [] and len(again["existing"]) == 4
    added = bring(hive, f"# Week 2\n- [ ] Write tests\n- [ ] Lint\n{week}")["added"]
    assert [each["objective"] for each in added] == [
        f"{title}\n\nIn the checklist it stands under: Week 2" for title in ("Write tests", "Lint")
    ]


def test_a_dry_run_answers_as_the_import_does_and_changes_nothing(hive):
    team, run = hive.workers(4), start(hive, approve_plan=True)
    play(team, {"plan": plan("The API", "The table")})
    events = Event.objects.count()
    assert titles(hive.post("/backlog/import", plan="R-1", dry_run=True)) == ["The API", "The table"]
    tried = bring(hive, nested(2), dry_run=True)
    assert (labels(hive), Event.objects.count(), fresh(hive, run)["status"]) == ([], events, "waiting")
    for result in (tried, bring(hive, nested(2))):
        assert [(each["label"], each["after"]) for each in result["added"]] == [("T-1", []), ("T-2", ["T-1"])]


def test_a_mebibyte_of_boxes_is_refused_before_it_is_parsed(hive, monkeypatch):
    monkeypatch.delattr(checklists, "_parser")
    refused = hive.attempt("/backlog/import", checklist="- [ ] x\n" * (MIB // 8))
    assert refused.refusal() == (413, "too_large") and "20,000 lines" in refused["detail"]


@pytest.mark.parametrize(
    ("start", "repeated"),
    [("[", " "), ("- [", " "), ("- [ ] ", "**a "), ("- [ ] ", "[a]("), ("- [ ] a", "\n" + "b" * 20), ("# ", "# ")],
)
def test_a_long_checklist_is_read_in_linear_time(start, repeated):
    with cpu_limit():
        boxes = checklists.read(f"{start}{repeated * (300_000 // len(repeated))}\n- [ ] Last").boxes
        assert list(imports.from_checklist(boxes, None))[-1].title == "Last"


def test_many_quotes_are_read_in_linear_time():
    with cpu_limit():
        assert len(checklists.read("> # a\nb\n" * 5000 + "- [ ] Last").boxes) == 1


PIECES = ["- ", "[ ] ", "[x] ", "[~]", "[", "]", "\n", "\n\n", "  ", "\t", "> ", "1. ", "# ", "```", "**", "a", "<!--"]


@given(st.lists(st.sampled_from([*PIECES, "\r", "\x0c", "\u2028", "\xa0", "---", ":", "\n- [ ] "]), max_size=40))
def test_any_text_gives_drafts_that_differ_and_follow_what_they_come_after(pieces):
    seen = set()
    for draft in imports.from_checklist(checklists.read("".join(pieces)).boxes, None):
        assert draft.title and draft.source not in seen and seen.issuperset(draft.after)
        seen.add(draft.source)
