"""The parsers that this project wrote survive any text, and take linear time. `test_patterns` holds their patterns."""

import itertools
import shlex
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pydantic import BaseModel

from apps.backlog import cron
from apps.core.errors import BadInput
from apps.llm import structure
from apps.memory.search import clues
from apps.panel import forms
from apps.panel.display.text import markdown
from apps.panel.pages.runs import patches
from apps.panel.pages.runs.patches import Patch
from apps.reports import periods
from apps.runs.review import diffs, evidence, proofs
from hivecenter import text
from hivecenter.hooks import gate, shell
from hivecenter.text import composed
from hivecenter.worker import rests
from hivecenter.worker.agent import conversation
from tests.support.effort import cpu_limit

NOW = datetime(2026, 3, 1, 12, tzinfo=UTC)
SCHEMA = {"properties": {"result": {"type": "string"}}, "required": ["result"]}


def made_of(pieces):
    return st.lists(st.sampled_from([*pieces.split("¦"), " ", "\n"]) | st.characters(codec="utf-8")).map("".join)


def changed(path, *lines):
    return "\n".join([f"diff --git a/{path} b/{path}", f"--- a/{path}", f"+++ b/{path}", "@@ -1 +1 @@", *lines, ""])


def read_diff(diff):
    assert "".join(file.text for file in diffs.files(diff)) == diff
    diffs.triggered(diff, {"*auth*.py": ["security"], "**/db/**/*.sql": ["persistence"]})
    evidence.doubts(diff, [], None)
    diffs.split(diff, 1000)
    proofs.objection(proofs.tidied(diff))
    return [file.lines for file in Patch(diff).files]


def read_shell(script):
    with suppress(ValueError):  # The hook then denies the command, with the reason.
        return list(shell.commands(script, Path("/project")))


class Answer(BaseModel):
    result: str


@pytest.mark.parametrize("thought", ['{"</think>', '{"</think>":', '{"a":[1,</think>'])
def test_an_answer_after_any_amount_of_broken_thinking_is_read_in_linear_time(thought):
    reply = thought * (2_000_000 // len(thought)) + '</think>{"result": "done"}'
    with cpu_limit():
        assert structure.read(reply, Answer, None).result == "done"


def test_a_long_proof_is_found_in_linear_time_however_it_is_wrapped():
    proof = changed("tests/test_a.py", *(f"+assert f({n}) == {n}" for n in range(30_000)))
    with cpu_limit():
        assert proofs.is_in(proof, proof.replace(") ==", ")\n+    =="))


def test_a_path_that_no_file_system_allows_triggers_a_review_in_linear_time():
    with cpu_limit():
        assert diffs.triggered(changed("auth.py/" + "auth" * 200_000, "+x"), {"*auth*.py": ["security"]}) == [
            "security"
        ]


def test_code_whose_lexer_uses_up_its_time_is_shown_whole_and_plain(monkeypatch):
    monkeypatch.setattr(patches, "thread_time", itertools.count(step=0.2).__next__)
    [file] = Patch(changed("slow.py", "+return a + b + c")).files
    assert "<span>return a + b + c</span>" in patches.rows("slow.py", file.lines)[1]


LONG_TEXTS = [
    *((read_diff, each) for each in ("--- a\n+++ b\n@@\n", "@@ -1 +1 @@\n", "diff --git ", '+++ "\\')),
    *((read_shell, each) for each in ("a", "<<a ", "cat <<a\na\n", "sh ", "if ", "cd a;", "1>a ", "(", "'", 'a"b"')),
    (shell.from_powershell, "@'\n"),
    (lambda line: gate.objection({"tool_input": {"command": line}}), "git "),
    (lambda query: clues.named_in(query, NOW.date()), "1 may "),
    (lambda message: conversation.from_message(message, SCHEMA), '{"a'),
    (markdown, "> ```\n" + "b" * 20 + "\n"),
    (text.one_line, " a"),
    (composed, "\u0301\u0316"),
]


@pytest.mark.parametrize(("read", "repeated"), LONG_TEXTS, ids=[repr(each[1]) for each in LONG_TEXTS])
def test_a_long_text_is_read_in_linear_time(read, repeated):
    with cpu_limit():
        read(repeated * (300_000 // len(repeated)))


@given(
    made_of('diff --git ¦a/x b/x¦--- ¦+++ ¦@@ -1 +1 @@¦@@ -0,0 +1¦\n+¦\n-¦"¦\\3¦/dev/null¦rename to ¦```¦\r¦def test')
)
def test_any_text_can_be_read_as_a_diff(diff):
    read_diff(diff)


@given(made_of("git ¦commit¦-C ¦cd ¦~x¦sh -c ¦<<¦EOF¦\nEOF\n¦'¦\"¦\\¦(¦)¦;¦>¦2¦#¦`¦@'\n¦\n'@"))
def test_any_text_can_be_read_as_a_line_of_shell(script):
    read_shell(script)
    read_shell(shell.from_powershell(script))


@given(st.lists(made_of("'¦\"¦;¦>¦#¦(¦a").filter(lambda word: "\\\n" not in word), max_size=4))
def test_quoted_arguments_come_back_as_they_were(arguments):
    assert read_shell(shlex.join(["git", "commit", *arguments])) == [shell.Git(Path("/project"), "commit", arguments)]


@given(made_of("2024¦1900¦02¦30¦0¦999¦-¦/¦.¦:¦may¦Sept¦of¦last ¦past ¦ days¦ months ago¦on friday¦年¦月¦日¦pm¦w¦+"))
@example("yeſterday, ſept 1")
@example("9999999999 weeks")
def test_any_text_can_be_read_for_dates_and_lengths_of_time(words):
    for period in clues.named_in(words, NOW.date()):
        assert all(first <= last for first, last in period.spans(NOW.date()))
    try:
        assert periods.read(words, None, ZoneInfo("Europe/Berlin"), NOW).since <= NOW
    except ValueError as error:
        assert str(error).startswith("since: ")
    with suppress(BadInput):
        assert forms.seconds(words, "Lease") >= 0
    for notice in (f"resets {words} 3pm (Europe)", f"resets {words}", f"try again in {words}"):
        assert rests.LEAST_REST <= rests.rest_seconds(notice, NOW) <= rests.MOST_REST


CRON_FIELDS = "* */0 */7 0 31 2 L LW 5L 1#5 MON-FRI 5-1 1,2 , - ² ٣"


@given(st.lists(st.sampled_from(CRON_FIELDS.split()), min_size=5, max_size=5))
def test_a_cron_line_is_either_refused_with_a_reason_or_due_some_day(fields):
    try:
        line = cron.normal(" ".join(fields))
    except ValueError as error:
        assert "not valid" in str(error) or "never be due" in str(error)
    else:
        assert cron.in_words(line) and next(cron.times(line, "Europe/Berlin", NOW)) > NOW


@given(made_of("\x1b[2K¦\u202e¦\t¦word"), st.integers(1, 20))
def test_any_text_becomes_one_safe_line_within_its_limit(words, limit):
    line = text.one_line(words, limit)
    assert len(line) <= limit and text.is_one_line(line)
