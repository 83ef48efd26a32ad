"""Every key here is made up, and is put together at run time so that no scanner takes this file for a leak."""

import pytest

from apps.memory.secrets import credentials

RANDOM = "Qm4Zt7Lw9Xc2Vb6Nk8Rj3Hs5Df1Gp0Ya" * 4
STRIPE = "sk_" + "live_" + RANDOM[:24]
KEYS = [
    STRIPE,
    "sk_" + "live_" + RANDOM[:99],
    "ghp" + "_" + RANDOM[:36],
    "github" + "_pat_" + RANDOM[:82],
    "AKIA" + RANDOM[:16].upper(),
    "sk-" + "ant-api03-" + RANDOM[:93] + "AA",
    "sk-" + "proj-" + RANDOM[:48],
    "AIza" + RANDOM[:35],
    "xoxb" + "-123456789012-1234567890123-" + RANDOM[:24],
    "hc" + "_" + RANDOM[:43],
    "eyJ" + "hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0." + RANDOM[:43],
    "-----BEGIN RSA PRIVATE" + f" KEY-----\n{RANDOM[:64]}\n{RANDOM[:64]}\nAb==\n-----END RSA PRIVATE KEY-----",
]


@pytest.mark.parametrize("key", KEYS, ids=lambda key: key[:9])
@pytest.mark.parametrize("sentence", ["{}", "Use {}.", "({}), twice: {}", "キーは{}です", 'KEY="{}"\r\n', "`{}`"])
def test_a_key_is_masked_whole_and_the_sentence_stays(key, sentence):
    [found] = credentials.find(sentence.format(key, key))
    assert found.value == key
    assert credentials.mask(sentence.format(key, key)) == sentence.format(*[f"[withheld: {found.kind}]"] * 2)


@pytest.mark.parametrize(
    "text", ["postgres://bob:{}@db.internal/shop", "The password is {}.", "DB_PASSWORD={}", '{{"api_key": "{}"}}']
)
def test_a_password_is_known_by_what_stands_around_it(text):
    assert [found.value for found in credentials.find(text.format("hunter2hunter2"))] == ["hunter2hunter2"]


@pytest.mark.parametrize(
    "text",
    [
        "Fixed in 9fceb02d0ae598e95dc970b74767f19372d61af8, see 123e4567-e89b-12d3-a456-426614174000.",
        "postgres://USER:PASSWORD@HOST/db or postgres://bob:${PASSWORD}@db/shop",
        "password: required; the token is expired; secret = load_secret_v2(name)",
        "Keys start with sk_live_ and task-runner-for-the-nightly-export-2 reads them.",
        f'"integrity": "sha512-{RANDOM[:86]}=="',
        "[withheld: Stripe Access Key]",
    ],
)
def test_what_only_looks_like_one_is_left(text):
    assert credentials.find(text) == []


def test_json_is_masked_at_any_depth():
    given = {"a": [{"note": f"line\n{STRIPE}"}], "password": "hunter2hunter2", "port": 5432}
    assert credentials.mask_json(given) == {
        "a": [{"note": "line\n[withheld: Stripe Access Key]"}],
        "password": "[withheld: password]",
        "port": 5432,
    }
