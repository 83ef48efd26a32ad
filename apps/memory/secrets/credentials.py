"""Find credentials in text, and mask them. Only the patterns of detect-secrets are used, so nothing is sent out."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

# These take hashes, account ids or any long word after "key" for a credential.
NOISY = ("Azure Storage Account access key", "IBM Cloud IAM Key", "Private Key")
# What the library lacks: this server's own tokens, those of model providers, and credentials as they stand in prose.
OWN_RULES = {
    "Hivecenter token": r"hc_[\w-]{43}",
    "webhook signing secret": r"whsec_[A-Za-z0-9+/]{24,}=*",
    "API key": r"(?<![A-Za-z0-9])(?:sk[-_]|(?:gsk|hf)_|xai-)(?=[\w-]{0,40}[A-Z0-9])[\w-]{20,}|AIza[\w-]{35}",
    "access token": r"(?:github_pat_|glpat-|gh[pousr]_|pypi-AgE)[\w-]{20,}",
    "bearer token": r"Bearer (?=[\w.~+/-]{0,40}\d)([\w.~+/-]{24,}=*)",
    "Azure storage key": r"AccountKey=([A-Za-z0-9+/]{86}==)",
}
PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:\s|\\[rn])++(?:[A-Za-z0-9+/=]{16,}+|(?:Proc-Type|DEK-Info): [\w,-]++))++"
    r"(?:(?:\s|\\[rn]|[A-Za-z0-9+/=]){0,40}-----END [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----)?"
)
# A password has both letters and digits, which tells it from "password: required" and from a variable's name.
PASSWORD = re.compile(
    r"""(?:password|passwd|passphrase|secret|secret[_-]key|api[_ -]?key|token)["']?(?: ?[=:] ?| is )["'`]?"""
    r"""(?=[^\s"'`]{0,60}\d)(?=[^\s"'`]{0,60}[a-z])([\w!@#%^&*+/=~-]{10,200}+)(?![(\[]|\.\w)""",
    re.IGNORECASE | re.ASCII,
)
# The rules run only around these, which keeps the time linear and ordinary notes free.
SUSPECT = re.compile(r"://[^\s/@]{3,200}@|https://hooks\.slack\.com/[\w/]+|[A-Za-z0-9+/_.=-]{20,}")
BEFORE, LONGEST = 60, 2048
TAIL = re.compile(r"[A-Za-z0-9_-]*")
PLACEHOLDER = re.compile(r"[<{$%*].*|.*(?:xxxxxx|\.\.\.|…).*|pass|password|secret", re.IGNORECASE)


@dataclass(frozen=True)
class Credential:
    # Such as "Stripe Access Key".
    kind: str
    value: str


@cache
def _rules() -> list[tuple[str, re.Pattern[str]]]:
    # The library takes a while to import, and most text never gets this far.
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    detectors: dict[str, Any] = get_mapping_from_secret_type_to_class()
    return [
        *(
            # As ASCII, a key's boundary holds in a sentence without spaces.
            (kind, re.compile(pattern.pattern, pattern.flags & re.IGNORECASE | re.ASCII))
            for kind, detector in sorted(detectors.items())
            if kind not in NOISY
            for pattern in getattr(detector(), "denylist", ())
        ),
        *((kind, re.compile(pattern, re.ASCII)) for kind, pattern in OWN_RULES.items()),
    ]


def find(text: str) -> list[Credential]:
    """Each value once, the longest first."""
    found = {key[0]: "private key" for key in PRIVATE_KEY.finditer(text)}
    if suspects := "\n".join(_surroundings(text)):
        for kind, pattern in _rules():
            for match in pattern.finditer(suspects):
                found.setdefault(_value(match), kind)
    for match in PASSWORD.finditer(text):
        found.setdefault(match[1], "password")
    real = sorted((value for value in found if not PLACEHOLDER.fullmatch(value)), key=len, reverse=True)
    return [Credential(found[value], value) for value in real]


def _surroundings(text: str) -> Iterator[str]:
    done = 0
    for at in SUSPECT.finditer(text):
        yield text[max(done, at.start() - BEFORE) : min(at.end(), at.start() + LONGEST)]
        done = at.end()


def _value(match: re.Match[str]) -> str:
    """A rule's last group is the value, unless it is only a prefix. A key may be longer than its rule expects."""
    group = match.lastindex or 0
    if match.start(group) == match.start():
        group = 0
    value = match[group].strip(" \n\"':=") if group == 0 else match[group]
    tail = TAIL.match(match.string, match.end(group)) if match[group][-1].isalnum() else None
    return (value + (tail[0] if tail else "")).rstrip(".")


def mask(text: str) -> str:
    for credential in find(text):
        text = text.replace(credential.value, f"[withheld: {credential.kind}]")
    return text


def mask_json(value: Any) -> Any:
    """Every string in a JSON value, masked. A member's name counts as context: `{"password": "…"}` is found."""
    if isinstance(value, dict):
        return {mask(str(name)): _mask_member(str(name), item) for name, item in value.items()}
    if isinstance(value, list):
        return [mask_json(item) for item in value]
    return mask(value) if isinstance(value, str) else value


def _mask_member(name: str, item: Any) -> Any:
    if not isinstance(item, str):
        return mask_json(item)
    lead = f"{mask(name)}: "
    return mask(lead + item).removeprefix(lead)
