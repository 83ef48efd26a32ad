import pytest

from apps.hives.errors import BadInput
from apps.hives.models import Hive
from apps.panel import setting_forms, typed
from tests.support.panel import browser_of
from tests.support.provider import Failure


@pytest.mark.parametrize("text", ["5400", "5400s", "90 min", "90M", "1.5 h", "1.5 Hours"])
def test_a_length_of_time_is_read_as_people_type_it(text):
    assert typed.seconds(text, "Stale after") == 5400


@pytest.mark.parametrize("text", ["1,5 h", "1 h 30 min", "3 months", "-1 s"])
def test_an_unclear_length_of_time_is_refused_by_its_label(text):
    with pytest.raises(BadInput, match="Stale after"):
        typed.seconds(text, "Stale after")


def test_only_commas_that_part_thousands_are_dropped():
    numbers = ["10,000,000", "10 000", "$1,250.50", "1,5", "0,125"]
    assert [typed.number(text) for text in numbers] == ["10000000", "10000", "1250.50", "1,5", "0,125"]


def test_saving_the_forms_as_they_are_shown_changes_nothing(owner):
    policy = {"ttl_seconds": {"fact": 0.5, "task": None}, "daily_usd": 1234.56, "stale_after_seconds": 0}
    hive = owner.new_hive(topology="ring", policy=policy)
    before, forms = hive.get(), setting_forms.filled_in(Hive.objects.get())
    shown = {setting.path: value for _, _, values in forms for setting, value in values}
    assert browser_of().post(f"/h/{hive.slug}/settings/save/", shown).text == "Saved."
    assert hive.get() == before | {"last_seq": before["last_seq"] + 1}


def test_a_councils_rules_and_personas_are_set_and_cleared(hive):
    client, place = browser_of(), f"/h/{hive.slug}/settings/"
    for rules, method, wanted in (
        ("Be brief.\r\nBe kind.\r\n", "Count.", ("Be brief.\nBe kind.", {"accountant": "Count."})),
        ("", "", (None, {})),
    ):
        client.post(f"{place}save/", {"policy.council_protocol": rules})
        client.post(f"{place}personas/", {"persona": "Accountant", "method": method})
        policy = hive.get()["policy"]
        assert (policy["council_protocol"], policy["personas"]) == wanted


def test_a_model_test_makes_one_call_and_names_a_failure(owner, hive, provider):
    name = hive.use_model(provider)
    provider.says({"ready": True}, Failure(401))
    passed, failed = (owner.post(f"/models/{name}/test") for _ in range(2))
    assert (passed["ok"], passed["tokens"], passed["cost_usd"]) == (True, 120, None)
    assert not failed["ok"] and "the key was refused" in failed["failure"]
    assert hive.human("adam", "admin").outside().attempt(f"/models/{name}/test").refusal() == (403, "owner_only")
    assert len(provider.requests) == 2
