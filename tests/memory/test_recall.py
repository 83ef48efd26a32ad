import shutil

import pytest
from django.db import connection

from apps.llm import embeddings
from apps.memory import tasks
from tests.support.provider import Failure

NOTES = [
    "The database listens on port 6432.",
    "Customers get their money back within five days.",
    "Deploys go out on Tuesdays.",
    "The bug is in refunds/retry_loop.py, near <script> tags.",
]


@pytest.fixture
def notes(hive):
    return [hive.write(note) for note in NOTES]


@pytest.fixture
def embedder(transactional_db, settings, unavailable):
    settings.EMBEDDING_MODEL = embeddings.CUSTOM_MODEL
    if embeddings.embed_documents(["Is it there?"]) is None:
        unavailable(embeddings.trouble())


def test_a_question_finds_an_entry_by_some_of_its_words_at_once(hive, notes):
    found = hive.get("/recall", q="Which port does our production database use these days?")
    assert found["items"][0]["content"] == NOTES[0]
    assert [hit["score"] for hit in found["items"]] == sorted((hit["score"] for hit in found["items"]), reverse=True)
    assert (found["method"], found["notice"]) == ("words", "Searched by words alone. Embeddings are turned off.")


@pytest.mark.parametrize("query", ["retry", "retry_loop.py", "refunds/retry_loop.py", "script"])
def test_parts_of_paths_and_markup_are_words(hive, notes, query):
    assert hive.recalled(query) == [NOTES[3]]


@pytest.mark.parametrize("query", ["the", "' | !(a & b):* \\", "%s %(x)s {0}", "zebra", "x " * 8000])
def test_a_query_is_only_text(hive, notes, query):
    assert hive.recalled(query) == []


def test_a_rare_word_outweighs_a_common_one_among_many_entries(hive):
    hive.write("The zeppelin left.")
    hive.post("/entries/batch", entries=[{"kind": "fact", "content": f"Service service {n}"} for n in range(300)])
    assert hive.recalled("service zeppelin", limit=1) == ["The zeppelin left."]


def test_the_author_the_date_and_the_thread_count(hive):
    ann, bob = hive.agent("ann"), hive.agent("bob")
    ann.write("Latency was 40 ms.", observed_at="2024-03-05T00:00:00Z")
    bob.write("Latency was 90 ms.", observed_at="2024-06-05T00:00:00Z")
    assert hive.recalled("latency")[0] == "Latency was 90 ms."
    assert (
        hive.recalled("What latency did Ann see?")[0]
        == hive.recalled("latency in March 2024")[0]
        == "Latency was 40 ms."
    )
    ann.write("Which region hosts billing?", thread="t")
    bob.write("Frankfurt.", thread="t")
    assert hive.recalled("billing region") == ["Which region hosts billing?", "Frankfurt."]


def test_a_write_is_found_by_its_meaning_before_the_background_has_embedded_it(hive, notes, embedder):
    assert (hive.get()["memory"]["unembedded"], hive.recalled("reimbursing a client")) == (4, [NOTES[1]])
    tasks.embed_new()
    found = hive.get("/recall", q="reimbursing a client")
    assert (found["items"][0]["content"], found["method"], found["notice"]) == (NOTES[1], "words+meaning", None)
    assert (hive.get()["memory"]["unembedded"], hive.recalled("volcanic geology")) == (0, [])
    hive.write("The staging database is new.")
    assert hive.recalled("staging database")[0] == "The staging database is new."


def test_meaning_finds_nothing_hidden_or_outdated(owner, embedder):
    hive = owner.new_hive(topology="hierarchical")
    a, b = hive.workers(2)
    a.write(NOTES[1], key="refunds")
    a.write("Customers get their money back within ten days.", key="refunds")
    tasks.embed_new()
    assert (a.recalled("reimbursing a client"), b.recalled("reimbursing a client")) == (
        ["Customers get their money back within ten days."],
        [],
    )


def test_an_embedding_model_that_cannot_be_had_loses_nothing_and_says_so(clock, hive, notes, embedder, settings):
    settings.EMBEDDING_MODEL = "no/such-model"
    tasks.embed_new()
    found = hive.get("/recall", q="port")
    assert (len(found["items"]), found["method"], hive.get()["memory"]["unembedded"]) == (1, "words", 4)
    assert "no/such-model could not be loaded" in found["notice"]
    settings.EMBEDDING_MODEL = embeddings.CUSTOM_MODEL
    tasks.embed_new()
    assert hive.get()["memory"]["unembedded"] == 0


def test_a_server_without_internet_uses_the_weights_that_0_2_0_downloaded(
    hive, embedder, settings, tmp_path, monkeypatch
):
    """The 8-bit file stands in for the full one, under that one's name."""
    [cached] = settings.EMBEDDING_CACHE.glob("models--Xenova--all-MiniLM-L6-v2")
    shutil.copytree(
        cached, tmp_path / cached.name, ignore=shutil.ignore_patterns("blobs", "model.onnx", "files_metadata.json")
    )
    for weights in list(tmp_path.rglob("model_quantized.onnx")):
        weights.rename(weights.with_name("model.onnx"))
    settings.EMBEDDING_CACHE = tmp_path
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr(embeddings, "_loaded", {})
    monkeypatch.setattr(embeddings, "_floors", {})
    hive.write(NOTES[1])
    tasks.embed_new()
    assert hive.get()["memory"]["unembedded"] == 0
    embeddings._loaded.clear()
    assert hive.recalled("refund policy") == [NOTES[1]]


def test_without_a_model_ask_quotes_its_entry_or_does_not_know(hive, notes):
    hive.write("What is the admin password?", kind="question")
    reply = hive.post("/ask", question="Which port does the database listen on?")
    assert (reply["answer"], reply["citations"], reply["method"]) == (NOTES[0], [notes[0]["id"]], "extractive")
    for question in (
        "What is the admin password?",
        "What is the database password?",
        "Who designed the database's backup encryption?",
    ):
        reply = hive.post("/ask", question=question)
        assert (reply["known"], reply["citations"], reply["answer"][:12]) == (False, [], "I don't know")


def test_a_models_answer_cites_only_what_it_was_given(hive, notes, provider):
    hive.use_model(provider, "anthropic")
    provider.says({"answer": "9999", "citations": ["M-77"]}, {"answer": "It is 6432.", "citations": ["M-1"]})
    reply = hive.post("/ask", question="Which port?")
    assert (reply["answer"], reply["citations"], reply["method"]) == ("It is 6432.", [notes[0]["id"]], "model")
    assert "M-77 is not among" in provider.requests[1].text


def test_a_models_answer_without_citations_is_not_passed_on(hive, notes, provider):
    hive.use_model(provider)
    provider.says({"answer": "Probably 80.", "citations": []})
    assert hive.post("/ask", question="Which port?")["answer"].startswith("I don't know")


def test_when_the_model_fails_ask_quotes_memory_and_says_why(hive, notes, provider):
    hive.use_model(provider)
    provider.says(Failure(402))
    reply = hive.post("/ask", question="Which port?")
    assert (reply["answer"], reply["method"], "no credit" in reply["notice"]) == (NOTES[0], "extractive", True)


def test_without_a_model_a_near_miss_is_offered_as_no_more_than_that(hive):
    entry = hive.write("The staging database is on port 6432.")
    reply = hive.post("/ask", question="What is the staging database password?")
    assert (reply["known"], reply["citations"], reply["answer"][:21]) == (False, [entry["id"]], "I don't know for sure")


def test_ask_under_an_idempotency_key_holds_no_lock_while_the_model_thinks(hive, notes, provider):
    def meddle(request):
        hive.act("retract", notes[0])
        connection.close()
        return {"answer": "It is 6432.", "citations": ["M-1"]}

    hive.use_model(provider, timeout_seconds=20)
    provider.answer, agent = meddle, hive.agent("a")
    first, again = (agent.send("POST", "/ask", {"question": "Which port?"}, {"Idempotency-Key": "k"}) for _ in range(2))
    assert (first["method"], again, len(provider.requests)) == ("model", first, 1)
