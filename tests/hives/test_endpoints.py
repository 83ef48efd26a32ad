import pytest

from tests.support.provider import Failure


def test_only_the_owner_adds_lists_and_removes_models(owner, hive, provider):
    for admin in (hive.agent("admin", rank="admin").outside(), hive.human("ann", "admin").outside()):
        assert admin.attempt("/models", **provider.endpoint("m")).refusal() == (403, "owner_only")
        assert admin.send("GET", "/models").status == admin.send("DELETE", "/models/m").status == 403
    added = owner.post("/models", **provider.endpoint("M"), key_env="MOCK_KEY")
    assert (added.status, added["name"], added["key_env"], added["key_missing"]) == (201, "m", "MOCK_KEY", True)
    assert owner.attempt("/models", **provider.endpoint("m")).refusal() == (409, "name_taken")
    owner.delete("/models/m")
    assert owner.get("/models")["items"] == []


@pytest.mark.parametrize(
    "fields",
    [
        {"key_env": "sk-pasted-key"},
        {"api_key": "x"},
        {"base_url": "http://me:key@127.0.0.1/v1"},
        {"base_url": "file:///etc"},
        {"provider": "other"},
    ],
)
def test_a_key_cannot_be_stored_and_an_address_must_be_http(owner, provider, fields):
    assert owner.attempt("/models", **provider.endpoint("m") | fields).status == 422


def test_a_hive_can_name_only_a_model_that_was_added(owner, hive, provider):
    assert hive.send("PATCH", "", {"policy": {"model": "gpt"}}).refusal() == (422, "unknown_model")
    assert hive.attempt("/agents", name="a", model="gpt").refusal() == (422, "unknown_model")
    name = hive.use_model(provider)
    assert owner.send("DELETE", f"/models/{name}").refusal() == (409, "model_in_use")
    hive.patch(policy={"model": None})
    assert owner.send("DELETE", f"/models/{name}").status == 200


def test_a_model_is_edited_one_field_at_a_time_and_null_restores_a_default(owner, provider):
    added = owner.post("/models", **provider.endpoint("m"), temperature=0.2)
    assert (added["timeout_seconds"], added["context_tokens"]) == (600, None)
    edited = owner.patch("/models/M", context_tokens=8192, timeout_seconds=30)
    assert dict(edited) == dict(added) | {"context_tokens": 8192, "timeout_seconds": 30}
    edited = owner.patch("/models/m", temperature=None, timeout_seconds=None, provider="anthropic")
    assert (edited["temperature"], edited["timeout_seconds"], edited["output"]) == (None, 600, "tool")
    for changes in ({"input_usd_per_million": 1}, {"model": None}, {"name": "n"}, {"temperature": -1}):
        assert owner.send("PATCH", "/models/m", changes).status == 422
    assert dict(owner.get("/models/m")) == dict(edited)


def test_a_refusal_to_remove_names_each_user(owner, hive, provider):
    name = hive.use_model(provider)
    hive.agent("ada", model=name)
    hive.post("/runs", flow="queen", objective="Set x.", model=name)
    detail = owner.send("DELETE", f"/models/{name}")["detail"]
    assert f"in {hive.slug}, its settings, the run R-1, the agent ada" in detail


@pytest.mark.parametrize("method", ["PATCH", "DELETE"])
def test_a_models_failure_is_forgotten_when_it_is_edited_or_removed(owner, hive, provider, method):
    name = hive.use_model(provider)
    provider.says(Failure(401))
    hive.write("The port is 5432.")
    hive.post("/ask", question="Which port?")
    assert "HTTP 401" in hive.get()["spent_today"]["failure"]
    hive.use_model(provider)
    assert owner.send(method, f"/models/{name}", {}).status == 200
    assert hive.get()["spent_today"]["failure"] is None


def test_a_trial_sends_a_real_steps_schema_and_the_models_settings(owner, provider):
    owner.post("/models", **provider.endpoint("m"), temperature=0.3)
    provider.says({"findings": []})
    assert owner.post("/models/m/test")["ok"]
    body = provider.requests[0].body
    assert body["temperature"] == 0.3 and "findings" in body["response_format"]["json_schema"]["schema"]["properties"]


def test_an_address_is_read_where_only_one_reading_is_possible(owner):
    assert owner.post("/models", name="a", provider="Ollama", model="m", base_url="localhost:11434")["base_url"] == (
        "http://localhost:11434"
    )
    assert (
        "https://" in owner.attempt("/models", name="b", provider="openai", model="m", base_url="x.test/v1")["detail"]
    )
    assert "base_url" in owner.attempt("/models", name="c", provider="azure", model="m")["detail"]
