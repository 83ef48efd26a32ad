"""No route, API name or Python error can reach a page. A new message or template is found without a line here.

Every phrase in the apps and in the worker counts as one that a page may show, unless it is the first half of a `Term`
or is listed below. The worker's are stored, so they have only a person's wording, with what she types in “quotes”.
"""

import ast
import re
from pathlib import Path

import pytest
from django.urls import resolve
from pydantic import ValidationError
from pydantic_core._pydantic_core import list_all_errors

from apps.core.errors import BadInput, Refusal, from_validation
from apps.core.messages import Link, Term
from apps.hives.schemas import HiveChanges
from tests.support.panel import HTMX, browser_of

ROOT = Path(__file__).parents[2]
SOURCES = ("apps", "hivecenter/worker", "hivecenter/git")
JARGON = re.compile(
    r"`|\b(GET|POST|PUT|PATCH|DELETE) |/api/|\b[a-z]+(_[a-z]+)+\b|\b(policy|budget)\.[a-z]|[a-z](Error|Exception)\b"
)
# These speak only to programs, to models or to a terminal. Each is the start of a path, or of `path:name`.
NOT_ON_PAGES = (
    "apps/api/",
    "apps/mcp/",
    "apps/evals/commands.py",
    "apps/evals/harness.py",
    "apps/evals/lessons.py",
    "apps/evals/locomo.py",
    "apps/core/errors.py:API_WORDS",
    "apps/core/markdown.py",
    "apps/erasing/places.py",
    "apps/evals/long_horizon.py",
    "apps/inbox/counts.py:ONLY_FILTERS",
    "apps/memory/briefings/spec.py",
    "apps/memory/search/placement.py",
    "apps/panel/display/text.py:_stars_around_words",
    "apps/runs/steps/model_runner.py:SAMPLE",
    "apps/sessions/prompt_context.py",
    *(
        f"hivecenter/worker/agent/conversation.py:{name}"
        for name in ("PROVER", "SANDBOXED", "HAND_IN", "from_message", "opening", "_")
    ),
    "hivecenter/worker/agent/programs.py:choose",
    "hivecenter/worker/agent/tools.py",
    "hivecenter/worker/agent/transcript.py:ToolCall",
    "hivecenter/worker/checkout/workspace.py:Served",
    "hivecenter/worker/checks/config.py:KEYS",
    "hivecenter/worker/checks/config.py:SANDBOX_KEYS",
    "hivecenter/worker/checks/proposals.py",
    "hivecenter/worker/checks/scripts.py:Reach",
    "hivecenter/worker/checks/step.py:BaseWatch",
    "hivecenter/worker/crew.py",
    "hivecenter/worker/sandbox/canaries.py",
    "hivecenter/worker/sandbox/engines.py",
    "hivecenter/worker/sandbox/network.py:PIP_SOURCES",
)
SQL_OR_HTML = re.compile(r"\b(SELECT|UPDATE|INSERT|SET|FROM|JOIN|WHERE|CASE|CREATE|ALTER|AND|NULL|DROP)\b|%s|::|</|^<")
UNSHOWN_CALLS = re.compile(r"logger\.\w+|re\.\w+|literal|RawSQL|.*\.execute")
REFUSALS = {kind.__name__ for kind in Refusal.__subclasses__()}
A_REFUSAL = re.compile(r"(?i)refus|error|fault|missing|conflict|valid")
# What an `except` may take from its error and show: a person's wording, the system's own words, or a number.
PLAIN = ("message", "brief", "strerror", "start", "code", "errors", "msg")
# We write the text of these ourselves, so it is among the phrases that are checked.
OWN_ERRORS = re.compile(
    r"ModelFailed|structure.Unreadable|checklists.TooMuch|HiveError|GitFailed|GhFailed|Denied|Away|CannotCarry"
)
# These read an error's text to choose their own words, keep it for a program, or know that we wrote it.
READS_ITS_ERROR = (
    "apps/archives/documents.py:unpack",
    "apps/archives/loader.py",
    "apps/backlog/cron.py:normal",
    "apps/llm/embeddings.py:embed_documents",
    "apps/llm/structure.py:_objects",
    "apps/memory/search/shards.py:using",
    "apps/reports/reports.py:of_hive",
    "apps/runs/steps/outputs.py:_ordered",
    "apps/webhooks/deliveries.py:_post",
    # These quote where a user's file is wrong, what a coding agent says, or what it was told.
    "hivecenter/worker/agent/accounts.py",
    "hivecenter/worker/agent/conversation.py:Conversation",
    "hivecenter/worker/agent/session.py:Session",
    "hivecenter/worker/checks/config.py:at",
    # This tells only the worker's terminal.
    "hivecenter/worker/merge/pull_watch.py:PullWatch",
)


def is_plain(callee):
    return isinstance(getattr(callee, "value", callee), ast.Name)


def shown(node):
    """The node and all below it, without what no page gets: docstrings, descriptions, logs and a program's terms."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    if isinstance(node, ast.keyword) and node.arg in ("description", "help"):
        return
    if isinstance(node, ast.JoinedStr) and re.match(r"f\W+n?\s*SELECT ", ast.unparse(node)):
        return
    called = ast.unparse(node.func) if isinstance(node, ast.Call) and is_plain(node.func) else ""
    if UNSHOWN_CALLS.fullmatch(called):
        return
    yield node
    for child in node.args[1:2] if called == "Term" else ast.iter_child_nodes(node):
        yield from shown(child)


def faults_in(code, place=""):
    nodes = list(shown(code))
    # A refusal turns the field that it opens with into a label.
    refusals = [node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "id", "") in REFUSALS]
    openings = {part for call in refusals for first in call.args[1:2] for part in ast.walk(first)}
    for node in nodes:
        if isinstance(node, ast.Constant | ast.JoinedStr):
            pieces = node.values if isinstance(node, ast.JoinedStr) else [node]
            text = "X".join(each.value for each in pieces if isinstance(getattr(each, "value", None), str))
            text = re.sub(r"^[a-z_.]+: ", "", text) if node in openings else re.sub(r"\{\w+(:,)?\}", "X", text)
            text = re.sub(r"“[^”`]*”", "X", text) if place.startswith("hivecenter/") else text
            if re.search(r"[a-z] |`", text) and not SQL_OR_HTML.search(text) and JARGON.search(text):
                yield node.lineno, text
        elif isinstance(node, ast.ExceptHandler) and node.name and not place.startswith(READS_ITS_ERROR):
            yield from errors_told(node)
        elif isinstance(node, ast.Attribute) and node.attr == "detail" and A_REFUSAL.search(ast.unparse(node.value)):
            yield node.lineno, f"{ast.unparse(node)} is a program's wording"


def errors_told(handler):
    if OWN_ERRORS.fullmatch(ast.unparse(handler.type)):
        return
    for use in shown(handler):
        if isinstance(use, ast.FormattedValue) or getattr(getattr(use, "func", None), "id", "") in ("str", "repr"):
            taken = re.findall(rf"\b{handler.name}\b(?:\.(\w+))?", ast.unparse(use))
            if any(attribute not in PLAIN for attribute in taken):
                yield use.lineno, f"{ast.unparse(use)} is a Python error"


def statements():
    for file in sorted(file for top in SOURCES for file in (ROOT / top).rglob("*.py")):
        if not {"migrations", "management"} & set(file.parts):
            for statement in ast.parse(file.read_text()).body:
                target = getattr(statement, "targets", [None])[0]
                name = getattr(statement, "name", None) or getattr(target, "id", "")
                yield f"{file.relative_to(ROOT)}:{name}", statement


@pytest.fixture(scope="module")
def source():
    return [(place, code) for place, code in statements() if not place.startswith(NOT_ON_PAGES)]


def test_no_message_names_a_route_an_api_name_or_a_python_error(source):
    found = {f"{place}:{line}: {text}" for place, code in source for line, text in faults_in(code, place)}
    assert not found, "\n".join(sorted(found))


@pytest.mark.parametrize(
    "code",
    [
        'raise NotFound("gone", f"There is no {name}. GET agents lists them.")',
        'warnings.append("Raise policy.model to go on.")',
        'reason = "Name it in key_env."',
        'Term("`after`", "`after`")',
        'try: post()\nexcept Exception as error: failure = f"It failed: {error!r}"',
        "context = {'obstacle': refusal.detail}",
    ],
)
def test_the_scan_notices_each_kind_of_fault(code):
    assert list(faults_in(ast.parse(code)))


def test_no_template_names_a_route_or_an_api_name():
    found = []
    for file in (ROOT / "templates" / "panel").rglob("*.html"):
        text = file.read_text()
        found += [(file.name, each) for each in re.findall(r"refusal\.detail", text)]
        text = re.sub(r"(?s)\{%.*?%\}|\{\{.*?\}\}|\{#.*?#\}|<(code|pre)\b.*?</\1>", " ", text)
        told = re.findall(r'\b(?:title|placeholder|aria-label|hx-confirm)="([^"]*)"', text)
        found += [(file.name, each[0]) for each in JARGON.finditer(" ".join([re.sub(r"<[^>]*>", " ", text), *told]))]
    assert found == []


def test_every_link_to_a_remedy_leads_to_a_page(source):
    calls = (node for _, code in source for node in ast.walk(code) if isinstance(node, ast.Call))
    addresses = [node.args[1] for node in calls if getattr(node.func, "id", "") == "Link" and len(node.args) == 2]
    assert len(addresses) > 10
    for address in addresses:
        path = re.sub(r"\{.*?\}", "x", ast.unparse(address).lstrip("f")[1:-1]).split("#")[0].split("?")[0]
        resolve(path if path.startswith("/") else f"/h/x/{path}")


def test_none_of_pydantics_own_messages_reaches_a_person():
    for kind in list_all_errors():
        if kind["type"] not in ("value_error", "extra_forbidden"):
            fault = {"type": kind["type"], "loc": ("policy", "daily_usd"), "msg": "Its own"}
            refusal = from_validation([fault | {"ctx": kind["example_context"] or {}}])
            assert refusal.detail.startswith("policy.daily_usd: ")
            assert refusal.message.startswith("USD a day: ") and "Its own" not in refusal.message


def test_a_question_gets_no_full_stop_and_a_persons_own_key_stays_as_typed():
    with pytest.raises(ValidationError) as error:
        HiveChanges.model_validate({"policy": {"time_zone": "Europe/Berln", "personas": {"old_hand.2": 5}}})
    message = from_validation(error.value.errors()).message
    assert "Time zone: 'Europe/Berln' is not a time zone; did you mean Europe/Berlin?" in message.splitlines()
    assert "Personas, “old_hand.2”: " in message and "policy.time_zone" in message.fields


def test_quoted_words_are_never_altered():
    quoted = "`key_env` GET /api/v1/hives lists yours.\npolicy.daily_usd: no"
    refusal = BadInput("code", f"base_url: {quoted} ", Term("`a_b`", "that"), Link("Go", "agents/"))
    assert (refusal.detail, refusal.message) == (f"base_url: {quoted} `a_b`", f"Base URL: {quoted} that")
    assert refusal.message.fields == ["base_url", None]


def test_a_page_links_to_the_remedy_where_rest_names_the_route(owner, hive):
    client = browser_of()
    page = client.get("/h/no_such/").text
    assert "no_such" in page and "/api/" not in page and 'href="/hives/">See your hives' in page
    hive.patch(max_agents=1)
    hive.agent("first")
    assert "raise max_agents" in hive.attempt("/agents", name="second")["detail"]
    refused = client.post(f"/h/{hive.slug}/agents/add/", {"name": "second"}, headers=HTMX)
    assert refused.text == "The hive has its 1 workers. Remove one, or allow more."
    assert f"/h/{hive.slug}/settings/general/" in refused["Hivecenter-Parts"]
