import random
import re
import time
from collections import Counter

import pytest
from django.db import connection
from markdown_it.rules_block import StateBlock

from apps.core.errors import BadInput, TooLarge
from apps.hives.agents.audience import PUBLIC
from apps.hives.changes import changing
from apps.hives.models import Agent
from apps.hives.vocabulary import Kind
from apps.memory import tasks
from apps.memory.entries import drafts
from apps.memory.notes import files as note_files
from apps.memory.notes import sources
from apps.memory.notes.sections import LONGEST, MAX_HEADINGS, split
from tests.support.archives import exported, imported

NOTES = """\
# Shop

Read this first.

## Testing

Run `make test`.

```sh
# not a heading
```

## Deploying

Deploys go out on Tuesdays.
"""
SECTIONS = [
    "Shop\n\nRead this first.",
    "Shop › Testing\n\nRun `make test`.\n\n```sh\n# not a heading\n```",
    "Shop › Deploying\n\nDeploys go out on Tuesdays.",
]


def learn(hive, text, source="shop/CLAUDE.md", **options):
    return [each["outcome"] for each in hive.post("/learn", source=source, text=text, **options)["sections"]]


@pytest.mark.parametrize(
    "saved",
    [
        NOTES,
        "\ufeff" + NOTES.replace("\n", "\r\n"),
        NOTES.replace("\n", "\r").replace(" ", "\xa0"),
        NOTES.replace("\n", "  \n").rstrip(),
        "\n\n" + NOTES.replace("\n\n", "\n\n\n"),
        "---\ntitle: Shop\ntags:\n  - a\n---\n" + NOTES,
        "+++\ndraft = false\n+++\n<!-- A comment -->\n" + NOTES,
        NOTES.replace("# Shop", "Shop\n====").replace("## Testing", "## Testing ##") + "\n---\n## Empty\n",
    ],
)
def test_a_file_gives_the_same_sections_however_it_was_saved(saved):
    assert [section.content for section in split(saved)] == SECTIONS


@pytest.mark.parametrize(
    "text", ["One line.", "A paragraph.\n\n" * 900, "- An item\n" * 2000, "word " * 9000, "字" * 9000, "---\nA\n\nB"]
)
def test_a_file_without_headings_loses_nothing_and_every_part_fits(text):
    parts = split(text)
    assert "".join("".join(part.body for part in parts).split()) == "".join(text.removeprefix("---").split())
    assert all(len(part.body) <= LONGEST for part in parts) and len({part.anchor for part in parts}) == len(parts)


def test_each_entry_of_a_record_that_no_longer_holds_says_so():
    record = "# 3. Use Mongo\n\n## Status\n\nSuperseded by 7\n\n## Decision\n\nWe use Mongo."
    assert [each.content for each in split(record)] == [
        "3. Use Mongo (Status: Superseded by 7)\n\n## Status\n\nSuperseded by 7\n\n## Decision\n\nWe use Mongo."
    ]
    first, second = split(f"{record}\n\n## Consequences\n\n{'It has no joins. ' * 235}")
    assert first.title == "3. Use Mongo › Decision (Status: Superseded by 7)" and first.body.endswith("We use Mongo.")
    assert second.title == "3. Use Mongo › Consequences (Status: Superseded by 7)"


RECORD = "# 3. Use Mongo\n\n{}\n\n## Context\n\nOrders vary.\n\n## Decision\n\nWe use Mongo."


@pytest.mark.parametrize(
    ("header", "status"),
    [
        (
            "Date: 2023-04-05\n\n## Status\n\nAccepted\n\nSuperceded by [7. Use SQL](0007.md)",
            "Superceded by 7. Use SQL",
        ),
        ("Date: 2023-04-05\n\n## Status\n\nAccepted\n\nSupersedes [1. Use files](0001.md)", None),
        ("## Date\n\n5 April 2023\n\n## Status\n\n~~Accepted~~ **Deprecated**", "Deprecated"),
        ("## Date\n\n2023/4/5\n\n## Status\n\n- 2023-04-01: Proposed\n- 2023-04-05: Accepted", None),
        ("Date: 2023-04-05\n\n## Status\n\n- [x] Accepted\n- [ ] Rejected", None),
        ("Date: 2023-04-05\n\n## Status: Rejected", "Rejected"),
        ("* Status: proposed\n* Deciders: the team\n* Date: 2023-04-05", "proposed"),
        ("- Status: Accepted, then superseded by ADR-7\n- Date: April 5, 2023", "superseded by ADR-7"),
        ("- Status: Accepted (deprecated calls go in May)\n- Date: 2023-04-05\n- Superseded by: N/A", None),
        ("**Status:** ✅ Accepted  \n**Date:** 2023-04-05  \n**Superseded by:** ADR-7", "Superseded by ADR-7"),
        ("**Date**: 2023-04-05 | **Status**: Draft, awaiting review", "Draft, awaiting review"),
        ("| Field | Value |\n|---|---|\n| **Status** | Superseded |\n| Date | 2023-04-05 |", "Superseded"),
        ("| Status | Date |\n|:--|:--|\n| Withdrawn | 2023-04-05 |", "Withdrawn"),
        ("| Date | Owner | Status |\n|-|-|-|\n| 2023-04-05 | data | Rejected |", "Rejected"),
        ("## Metadata\n\n| | |\n|-|-|\n| Status | Obsolete |\n| Date | 2023-04-05 |", "Obsolete"),
        ("> **Status**: superseded in part by 7\n> **Date**: 2023-04-05", "superseded in part by 7"),
        ("> [!WARNING]\n> This ADR has been replaced by ADR-7.\n\nDate: 2023-04-05", "replaced by ADR-7"),
        ("> **Note:** Superseded by ADR-7\n\nDate: 2023-04-05\n\n## Status\n\nAccepted", "Superseded by ADR-7"),
        ("> **Deprecated.** See ADR-7\n\nDate: 2023-04-05", "Deprecated. See ADR-7"),
        ("```\nPEP: 3\nStatus: Final\nCreated: 05-Apr-2023\nSuperseded-By: 7\n```", "Superseded by 7"),
        ('---\nstatus: "superseded by ADR-7"\ndate: 2023-04-05\n---\n', "superseded by ADR-7"),
        (
            "---\nstatus: implemented\ncreation-date: 2023-04-05\nsuperseded-by:\n  - kep-7\n---\n",
            "Superseded by kep-7",
        ),
        ("---\nstatus: implementable\ncreation-date: 2023-04-05\nsuperseded-by: []\n---\n", None),
    ],
)
def test_a_short_record_stays_whole_with_the_status_and_date_that_a_reader_would_see(header, status):
    [record] = split(header + RECORD.format("") if header.startswith("---") else RECORD.format(header))
    assert (record.title, str(record.day)) == ("3. Use Mongo" + f" (Status: {status})" * bool(status), "2023-04-05")


@pytest.mark.parametrize(
    "text",
    [
        "- status: draft, published or archived",
        "- Status: draft | published",
        "- title: any text\n- status: draft",
        "A new post has:\n\n- Status: draft",
        "```yaml\nStatus: draft\n```",
        "| Record | Status |\n|-|-|\n| 1 | Superseded |\n| 2 | Accepted |",
        "## Status\n\nDraft pull requests are not reviewed.",
        "Deprecated fields stay for a year.",
        "Date: 01/02/2024",
    ],
)
def test_what_only_looks_like_a_status_or_a_date_marks_nothing(text):
    found = split(f"# Blog\n\n{text}\n\n## Testing\n\nRun make.")
    assert [(each.day, "(Status" in each.title) for each in found] == [(None, False)] * 2


def test_each_record_of_a_log_has_its_own_status():
    log = "# Log\n\n## Mongo\n\nStatus: Rejected\n\n### Why\n\nNo joins.\n\n## SQL\n\nStatus: Accepted\n\nIt has joins."
    assert [each.title for each in split(log)] == ["Log › Mongo (Status: Rejected)", "Log › SQL"]


@pytest.mark.parametrize(
    ("before", "unit", "after", "opening"),
    [
        ("", "Rule {} holds, e.g. For the\nshop. ", "", "Rule "),
        ("", "- Rule {} is wrapped\n  over two lines.\n", "", "- Rule "),
        ("- Rules\n", "  - Rule {} is wrapped\n    over two lines.\n", "", ("Rules", "- Rule ")),
        ("", "> Rule {} is wrapped\n> over two lines.\n", "", "Rule "),
        ("| Rule | Owner |\n|-|-|\n", "| Number {} | the team |\n", "", "| Rule | Owner |\n|-|-|\n| Number"),
        ("```sh\n", "make target-{}\n\n", "```", "```sh\n"),
        ("", "Run this:\n\n```sh\nmake target-{}\n```\n\n", "", "Run this:"),
    ],
)
def test_the_parts_of_a_long_section_stand_alone(before, unit, after, opening):
    parts = split(f"# Rules\n\n{before}{''.join(map(unit.format, range(1000, 1500)))}{after}")
    assert len({part.title for part in parts}) == len(parts) > 2
    assert all(part.body.startswith(opening) and part.body.count("```") % 2 == 0 for part in parts)
    assert re.findall(r"\d{4}", "".join(part.body for part in parts)) == list(map(str, range(1000, 1500)))


def test_badges_and_navigation_are_no_content():
    readme = """<p align="center">\n  <a href="/"><img src="logo.png"\n alt="Shop"></a>\n</p>

# Shop [![CI](ci.svg)](ci)

[![Version][v]][index] ![Licence](
l_(1).svg)

English | [Deutsch](README.de.md) | [中文](README.zh.md)

## Contents

- [Use](#use)
  - [Flags](#flags)

## Use

<details><summary>On Linux</summary>

Run `shop <name>`, as [the guide][guide] says.

</details>

[v]: v.svg
[index]: /index
[guide]: /guide
"""
    assert [each.content for each in split(readme)] == [
        "Shop › Use\n\nOn Linux\n\nRun `shop <name>`, as [the guide][guide] says.\n[guide]: /guide"
    ]


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("# Ports <!-- private -->\n\nUse 80.<!-- and\n81 --> Not 8080.", "Ports\n\nUse 80. Not 8080."),
        ("- One\n  <!-- private -->\n- Two", "- One\n  \n- Two"),
        ("Write `<!-- this -->`.\n\n```html\n<!-- that -->\n```", None),
        ("A lone ` here.<!-- private --> And <!-- no end.", "A lone ` here. And <!-- no end."),
    ],
)
def test_a_comment_is_left_out_wherever_it_stands_unless_it_is_code(text, left):
    assert [section.content for section in split(text)] == [left or text]


@pytest.mark.parametrize("unit", ["# h\n", "# h\nx\n", "h\n=\n"])
def test_a_mebibyte_of_headings_is_refused_before_it_is_parsed(unit, monkeypatch):
    tokens, push = [], StateBlock.push
    monkeypatch.setattr(StateBlock, "push", lambda *given: tokens.append(None) or push(*given))
    with pytest.raises(TooLarge, match="more than 4,000 headings"):
        split(unit * (2**20 // len(unit)))
    assert len(tokens) < 7 * MAX_HEADINGS


def test_headings_in_code_do_not_count_toward_the_limit():
    assert len(split("```sh\n" + "# a comment\n" * 5000 + "```")) == 20


@pytest.mark.parametrize(
    ("before", "unit", "after", "sections"),
    [
        ("---\ntitle: a", " ", "b\n---\nText.", 1),
        ("---\nstatus: ", "\t", "draft\n---\nText.", 1),
        ("# a", "\u0301\u0316", "\nText.", 1),
        ("", "> # a\nb\n", "", 63),
        ("# ", "a", "\n" + "## b\nText.\n" * 2000, 2000),
        ("", "[![a](", "", 50),
        ("", "- [a](#b) ", "x", 50),
        ("", "[a](b) | ", "", 51),
        ("Status: a", ", a", "", 51),
    ],
    ids=["title", "status", "marks", "quotes", "heading", "images", "contents", "row", "choices"],
)
def test_a_long_run_of_one_character_is_read_in_linear_time(before, unit, after, sections):
    started = time.process_time()
    assert len(split(before + unit * (200_000 // len(unit)) + after)) == sections
    # Each takes a fraction of a second of the processor's time, and over a minute if it is quadratic.
    assert time.process_time() - started < 10


def test_no_text_breaks_the_parser_or_its_promises():
    pieces = [*"#-=>*`~[]<\\:'\" \t\n\n\n\r\x0b\x0c\x85\u2028\ufeff\u0301字a", "---\n", "+++\n", "title: ", "status: "]
    pieces += ["<!--", "-->", "```", "\n# ", "\n## ", "[a]: b", "    ", "1. ", "word " * 900]
    chance = random.Random(1)
    for _ in range(500):
        text = "".join(chance.choices(pieces, k=chance.randint(0, 30)))
        found = split(text)
        assert all(each.body.strip() and len(each.body) <= LONGEST for each in found), text
        assert len({each.anchor for each in found}) == len(found), text


def numbered(version, count=130):
    return "".join(f"## Part {number}\n\nIt has version {version}.\n\n" for number in range(count))


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_large_file_holds_the_lock_for_a_few_sections_at_a_time(hive, monkeypatch, dry_run):
    learn(hive, numbered(1))
    by_transaction = Counter()

    def counting(service, sections):
        def counted(*given):
            with connection.cursor() as cursor:
                by_transaction[cursor.execute("SELECT txid_current()").fetchone()] += sections(given)
            return service(*given)

        return counted

    monkeypatch.setattr(note_files, "_write", counting(note_files._write, lambda given: len(given[-1])))
    monkeypatch.setattr(note_files, "_retire", counting(note_files._retire, lambda given: 1))
    body = {"source": "shop/CLAUDE.md", "text": numbered(2, 70), "dry_run": dry_run}
    counts = hive.send("POST", "/learn", body, {"Idempotency-Key": "k"})["counts"]
    assert (counts["updated"], counts["retired"], sorted(by_transaction.values())) == (70, 60, [20, 30, 40, 40])
    assert len(hive.everything("/entries")) == (130 if dry_run else 70)


def test_a_file_past_an_agents_quota_is_refused_whole_with_the_cause(hive):
    agent = hive.agent("a", write_policy={"max_entries_per_session": 100})
    refused = agent.attempt("/learn", source="a.md", text=numbered(1))
    assert (refused.refusal(), hive.contents()) == ((429, "quota_exceeded"), [])
    assert "130 new or changed sections" in refused["detail"]


def test_again_it_updates_what_changed_retires_what_went_and_brings_back_what_returns(hive):
    assert learn(hive, NOTES, dry_run=True) == ["added"] * 3 and hive.events("entry.") == []
    assert learn(hive, NOTES) == ["added"] * 3
    assert {(each["data"]["source"], each["kind"]) for each in hive.get("/entries")["items"]} == {
        ("shop/CLAUDE.md", "fact")
    }
    events = hive.events()
    assert learn(hive, NOTES.replace("\n", "\r\n")) == ["unchanged"] * 3 and hive.events() == events
    edited = "# Shop\n\nRead this first.\n\n## Deploying\n\nDeploys go out on Thursdays."
    assert learn(hive, edited, dry_run=True) == ["unchanged", "updated", "retired"] and hive.events() == events
    assert learn(hive, edited) == ["unchanged", "updated", "retired"]
    assert hive.contents() == ["Shop › Deploying\n\nDeploys go out on Thursdays.", SECTIONS[0]]
    assert learn(hive, NOTES) == ["unchanged", "added", "updated"]
    assert learn(hive, "Another repository's.", source="blog/CLAUDE.md") == ["added"]
    assert learn(hive, "") == ["retired"] * 3
    assert [each["source"] for each in hive.get("/learn/sources")["items"]] == ["blog/CLAUDE.md"]


def test_an_unchanged_file_undoes_nothing_that_was_put_right_in_the_hive(hive):
    learn(hive, NOTES)
    hive.post("/entries/M-1/retract")
    hive.post("/entries/M-2/correct", content="Run `make check`.")
    hive.agent("a").write("Deploys go out on Fridays.", supersedes=["M-3"])
    assert learn(hive, NOTES) == ["skipped"] * 3
    assert hive.contents() == ["Deploys go out on Fridays.", "Run `make check`."]


def test_a_pin_and_anothers_entry_are_not_retired_and_the_reply_says_why(hive):
    learn(hive, NOTES)
    hive.post("/entries/M-1/pin")
    sections = hive.agent("a").post("/learn", source="shop/CLAUDE.md", text="# Shop\n\nNew.")["sections"]
    assert [(each["outcome"], "queen" in each["note"]) for each in sections] == [("skipped", True)] * 3
    assert sorted(learn(hive, "")) == ["retired", "retired", "skipped"]


@pytest.mark.parametrize("policy", ["withhold", "refuse", "allow"])
def test_a_secret_is_never_stored(hive, policy):
    hive.patch(policy={"secrets": policy})
    key = "sk_live_" + "a1B2" * 6
    reply = hive.post("/learn", source="a.md", text=f"# Key {key}\n\nUse {key} to pay.")
    assert "masked" in reply["sections"][0]["note"]
    assert (
        "to pay" in hive.contents()[0] and key.lower() not in str([reply, hive.get("/entries"), hive.events()]).lower()
    )


def test_long_names_and_repeated_headings_stay_apart(hive):
    for source in ("a/" * 200 + "x.md", "b/" + "a/" * 200 + "x.md", "x.md", "x.md#notes"):
        assert learn(hive, f"# Notes\n\nOne.\n\n# Notes\n\nTwo.\n\n# {'Long ' * 99}\n\nThree.", source) == ["added"] * 3
    assert len(hive.contents()) == 12


def test_a_section_is_not_taken_for_its_namesake_under_another_heading(hive):
    web, api = (f"## {part}\n\n### Setup\n\nRun make {part}.\n\n" for part in ("web", "api"))
    learn(hive, f"# Shop\n\n{api}")
    assert learn(hive, f"# Shop\n\n{web}{api}") == ["added", "unchanged"]
    assert learn(hive, f"# The shop\n\n{api}") == ["updated", "retired"]


@pytest.mark.parametrize("level", ["#", "##"])
def test_a_section_stays_as_it_is_when_it_gains_or_loses_its_only_neighbour(hive, level):
    keys, ports = f"{level} Keys\n\nIn the vault.\n\n", f"{level} Ports\n\nFrom 8000 up.\n"
    learn(hive, keys)
    assert learn(hive, keys + ports) == ["unchanged", "added"]
    assert learn(hive, ports) == ["unchanged", "retired"]


def test_notes_follow_what_agents_wrote_in_a_briefing_and_name_their_file_once(hive):
    hive.agent("a").write("Refunds are never retried.")
    learn(hive, "# Testing\n\n" + "Run the tests. " * 100, "shop/testing.md")
    _, written, heading, note = hive.get("/briefing")["text"].splitlines()
    assert written.endswith("Refunds are never retried.") and heading == "## From the team's notes"
    assert ', from "shop/testing.md": Testing Run the tests.' in note and note.endswith("…") and len(note) < 300


def test_a_session_in_a_busy_hive_is_told_its_house_rules_first_and_whole(hive):
    rule = "Never change the default output. " * 60 + "Ask first."
    learn(
        hive, f"# Shop\n\n## History\n\n{'It began long ago. ' * 210}\n\n## Output\n\n{rule}\n\n## Style\n\nUse tabs."
    )
    learn(hive, "# Blog\n\nPosts are Markdown.", "blog/CLAUDE.md")
    hive.write("We release on Thursdays.")
    coder = hive.agent("coder", write_policy={"max_entries_per_session": 200})
    coder.post("/entries/batch", entries=[{"kind": "result", "content": f"Built {n}. " * 40} for n in range(100)])
    with changing(Agent.objects.get(hive__slug=hive.slug, name="coder")) as change:
        for n in range(10):
            run = {"author_name": "hive", "audience": [PUBLIC], "key": f"run/{n}"}
            drafts.add_entry(change, drafts.draft(change, Kind.RESULT, f"Run {n} passed. " * 80, **run))
    text = hive.agent("reader").post("/sessions/start", repository="Shop", max_chars=6000)["text"]
    titles = ["Standing rules", "What humans stated", "Latest", "From the team's notes", "The latest runs"]
    assert re.findall("^## (.*)", text, re.MULTILINE) == titles
    rules, _, rest = text.partition("## What humans stated")
    assert "Use tabs." in rules and "…" not in rules and "Posts are" not in rules
    assert "Thursdays" in rest and "Run 9" in rest and "Run 6" not in rest and "some of: Standing rules" in rest
    assert rule in hive.post("/sessions/start", repository="shop")["text"]


def test_a_section_is_not_outdated_by_its_neighbour_nor_by_a_superseded_record(hive):
    orders = "We store the shop's orders in {}."
    learn(hive, f"# Orders\n\n## Decision\n\n{orders.format('PostgreSQL 16')}\n\n## Why\n\n{orders.format('rows')}")
    tasks.embed_new()
    assert [entry["newer"] for entry in hive.everything("/entries")] == [[], []]
    learn(hive, f"---\nstatus: superseded\n---\n# Orders\n\n## Decision\n\n{orders.format('PostgreSQL 12')}", "old.md")
    tasks.embed_new()
    text = hive.get("/briefing", q="orders decision PostgreSQL")["text"]
    assert 0 < text.find("PostgreSQL 16") < text.find("PostgreSQL 12")
    assert "see also M-3" in text and "see the later" not in text


def test_a_record_that_0_2_0_cut_into_sections_becomes_one_entry_with_its_own_date(hive):
    record, key = RECORD.format("Date: 2023-04-05"), "shop/3.md#"
    for anchor, text in (("3-use-mongo", "\n\nDate: 2023-04-05"), ("decision", " › Decision\n\nWe use Mongo.")):
        hive.write(
            f"3. Use Mongo{text}", key=key + anchor, tags=["notes"], session="learn-1", data={"source": key[:-1]}
        )
    assert hive.post("/learn", source=key[:-1], text=record, dry_run=True)["recognised"] == 2
    hive.post("/entries/M-2/retract")
    assert learn(hive, record, key[:-1]) == ["skipped"]
    hive.post("/entries/M-2/restore")
    assert learn(hive, record, key[:-1]) == ["updated", "retired"]
    assert [each["observed_at"][:10] for each in hive.everything("/entries")] == ["2023-04-05"]


def test_a_masked_key_does_not_shift_the_dates_of_the_lines_below_it(hive):
    key = "\n".join(
        ["-----BEGIN RSA " + "PRIVATE KEY-----", *["MIIEow" + "a1B2" * 14] * 5, "-----END RSA PRIVATE KEY-----"]
    )
    history = [{"count": 9, "changed_at": "2021-01-01T00:00Z"}, {"count": 2, "changed_at": "2022-01-01T00:00Z"}]
    learn(hive, f"# Key\n{key}\n\n# Ports\nUse 80.", history=history)
    assert [each["observed_at"][:4] for each in hive.everything("/entries")] == ["2022", "2021"]


def test_a_file_known_only_by_its_name_is_the_one_that_it_resembles(hive):
    def called(text):
        return sources.source_called(Agent.objects.get(hive__slug=hive.slug), "CLAUDE.md", text)

    learn(hive, NOTES, "CLAUDE.md")
    assert learn(hive, NOTES) == ["unchanged"] * 3 and len(hive.contents()) == 3
    learn(hive, "# Blog\n\nPosts are Markdown.", "blog/CLAUDE.md")
    texts = [NOTES.replace("Tuesdays", "Fridays"), "# Blog\n\nPosts are HTML.", "# Wiki\n\nAnyone edits."]
    assert list(map(called, texts)) == ["shop/CLAUDE.md", "blog/CLAUDE.md", "CLAUDE.md"]
    learn(hive, NOTES, "fork/CLAUDE.md")
    with pytest.raises(BadInput, match=r"fork/CLAUDE.md or shop/CLAUDE.md"):
        called(NOTES)


def test_an_archive_keeps_the_names_of_repositories(hive):
    repository = {"name": "shop", "marks": ["root:1a2b"]}
    learn(hive, NOTES, repository=repository, dry_run=True)
    assert hive.get("/learn/sources")["repositories"] == []
    learn(hive, NOTES, repository=repository)
    assert imported(hive, exported(hive)).get("/learn/sources")["repositories"] == [repository]
