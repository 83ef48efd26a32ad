import pytest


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
