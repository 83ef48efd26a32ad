"""Keys, tags, options and names in any script."""

import unicodedata

import pytest

ENGLAND = "\U0001f3f4\U000e0067\U000e0062\U000e0065\U000e006e\U000e0067\U000e007f"
LINES = ["می\u200cخواهم", "10\xa0km", "👩\u200d💻", "❤️", ENGLAND, "สวัสดี\u200bครับ", "\U0001fae8"]
DECOMPOSED = unicodedata.normalize("NFD", "café")


def test_keys_tags_and_options_take_joiners_special_spaces_and_emoji(hive):
    worker = hive.agent("w")
    for line in LINES:
        entry = hive.write("A fact.", key=line, tags=[line])
        assert (entry["key"], entry["tags"]) == (line, [line])
        proposal = hive.propose(options=[line, "other"], strategy="quorum")
        assert worker.vote(proposal, line)["winner"] == line


def test_a_line_takes_nothing_that_breaks_reverses_or_hides_it(hive):
    for line in ("a\nb", "a\tb", "a\x1b[0m", "a\x85b", "a\u2028b", "a\u202eb", "a\U000e0041", "\u200d", "\u200b\xa0"):
        assert hive.attempt("/entries", kind="fact", content="A fact.", key=line).status == 422, ascii(line)


@pytest.mark.parametrize("name", ["प्रिया", "สมศักดิ์", "علی\u200cرضا", "n\u0304a"])
def test_a_name_may_hold_the_marks_and_joiners_of_its_script(hive, name):
    assert hive.agent(name).write("A fact.")["author"] == name


def test_a_name_cannot_pass_for_another_by_an_unseen_character(hive):
    for name in ("own\u200der", "owner\ufe0f", "\u0301a", "प्रिया\u200d", "a b"):
        assert hive.attempt("/agents", name=name).status == 422, ascii(name)


def test_composed_and_decomposed_spellings_are_one_name_tag_and_option(hive):
    worker = hive.agent(DECOMPOSED)
    assert hive.attempt("/agents", name="café").refusal() == (409, "name_taken")
    assert hive.get(f"/agents/{DECOMPOSED}")["name"] == "café"
    assert hive.write("A fact.", tags=["café", DECOMPOSED])["tags"] == ["café"]
    assert hive.attempt("/proposals", question="Where?", options=["café", DECOMPOSED]).status == 422
    proposal = hive.propose(options=["le\xa0café", "tea"], strategy="quorum")
    assert worker.vote(proposal, f"le {DECOMPOSED}")["winner"] == "le\xa0café"
