"""Find credentials in text, and mask them. Nothing is sent anywhere.

The providers' formats are Kingfisher's rules. The rules here add what those leave out, as they are made for source
code and for keys that can be verified: passwords, keys that were cut short, and this server's own tokens.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

PASSWORD = "password"
# No value holds a character that ends a shell word, so a mask cannot hide a command from the human who approves it.
VALUE = r"[\w!@#$%^*+/=~.?-]"
PREFIXED = {
    "Hivecenter token": r"hc_[\w-]{43}",
    "webhook signing secret": r"whsec_[A-Za-z0-9+/]{24,}+=*+",
    "AWS Access Key": r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    "API key": r"(?:sk[-_]|(?:gsk|hf)_|xai-|AIza|AQ\.)[\w-]{20,}+",
    "access token": r"(?:github_pat_|glpat-|gh[pousr]_|xox[abprs]-|ya29\.(?:c\.)?)[\w-]{20,}+",
    "JSON Web Token": r"eyJ[\w-]{10,1000}+\.eyJ[\w-]{10,8000}+\.[\w-]++",
    "bearer token": r"(?<=Bearer )[\w.~+/-]{24,}+=*+",
}
TOKEN = re.compile(r"(?<![A-Za-z0-9])(?:" + "|".join(f"({rule})" for rule in PREFIXED.values()) + ")", re.ASCII)
PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:\s|\\[rn])++(?:[A-Za-z0-9+/=]{16,}+|(?:Proc-Type|DEK-Info): [\w,-]++))++"
    r"(?:(?:\s|\\[rn]|[A-Za-z0-9+/=]){0,40}-----END [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----)?"
)
IN_URL = re.compile(
    r"://(?P<user>[\w.%+~-]{0,128}+):(?P<value>[\w!@#$%^*+=~.?:,-]{1,256})@(?P<host>\[::1\]|[\w.-]{1,253}+)", re.ASCII
)
NAMES = ("password", "passwd", "passphrase", "_pwd", "_pass", "secret", "token", "key")
ASSIGNED = re.compile(
    r"(?:password|passwd|passphrase|_pwd|_pass|secret|token|(?:api|secret|access|private|account|signing)[_ -]?key)"
    r"""(?:\\?["'`\]]|\*\*){0,2}(?P<sign>[ \t]{0,8}(?:[:=]=?|=>)(?:\*\*)?[ \t]{0,8}| is )(?P<quote>\\?["'`])?"""
    rf"(?P<value>(?(quote)(?:{VALUE}|[&:,])|{VALUE}){{8,}}+)",
    re.IGNORECASE | re.ASCII,
)
WORD = re.compile(f"{VALUE}{{10,}}", re.ASCII)

# Every provider's key has such a run. Kingfisher reads only the text around one, so ordinary prose costs nothing.
LONG_RUN = re.compile(r"[A-Za-z0-9+/_.=-]{16,}")
IDENTIFIER = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{4}-\d\d-\d\dT\d\d")
AROUND, WINDOW, LONGEST_KEY = 200, 8192, 2048
# Its rules expect a space or a quote after a key, where a sentence has punctuation.
PUNCTUATION = re.compile(r"[^\t\n -~]|[()\[\]{}<,*!?&|]|[.:](?![\w/+\"' -])|\.(?=[ \"'])", re.ASCII)
# These take more than the credential, such as a whole address, or code that names a key's header.
REPLACED = ("private-key", "generic-credential-uri", "mongodb-connection-string", "curl-auth-user")
SPELLINGS = {"Api": "API", "Aws": "AWS", "Gcp": "GCP", "Github": "GitHub", "Jwt": "JWT", "Pat": "Token"}

PLACEHOLDER = re.compile(
    r"^(?:[%*~/]|(?-i:\$[A-Z_][A-Z0-9_]*$|\$[a-z_]+$)|your|\./)|(.)\1{5}|\.\.\.|example|placeholder|redacted|change[_-]?(?:me|this)",
    re.IGNORECASE,
)
MADE_UP = re.compile(r"test|dummy|fake|sample|insecure|local|^dev|passw|secret|hunter2|12345|abc123|abcdef", re.I)
# Words with separators, such as `learn-contrib-lightning-v2` or `settings.S3_KEY`, are a name and no key.
NAME_PART = r"(?:[a-z]{0,20}+\d{0,4}+[a-z]{0,2}+|[A-Z]{1,20}+\d{0,4}+)"
NAME = re.compile(rf"{NAME_PART}(?:[_./-]{NAME_PART})++|[a-z_][a-z0-9_]{{0,30}}+(?:[?!]?\.[A-Za-z_]\w{{0,30}}+)++")
# The name of a type, such as `Ed25519PrivateKey`, or a date.
NO_VALUE = re.compile(r"[a-z0-9](?:Key|Token|Secret)$|^\d{4}-\d\d-\d\d")
LOCAL_HOST = re.compile(r"[^.]*|127\.[\d.]+|0\.0\.0\.0|(?:.*\.)?(?:localhost|test|docker\.internal|example\.\w+)")


@dataclass(frozen=True)
class Credential:
    """A credential at `text[start:end]`."""

    # Such as "Stripe Access Key".
    kind: str
    value: str
    start: int
    end: int
    # It seems to be for development or tests, so it does not block a diff.
    local: bool = False
    # It is the user's name on a local host, as in `app:app@localhost`, so a mask hides nothing.
    obvious: bool = False

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.value.encode(errors="replace")).hexdigest()


def find(text: str) -> list[Credential]:
    """Each place that holds a credential, in order. No two overlap."""
    found = merged(text, [*_private_keys(text), *_keys(text), *_in_urls(text), *_assigned(text)])
    # A password is recognised by what stands before it, and may be repeated without that.
    if known := {each.value: each for each in found if not each.obvious and _is_mixed(each.value)}:
        words = ((word.start(), word[0].rstrip(".!?")) for word in WORD.finditer(text))
        copies = [replace(known[word], start=at, end=at + len(word)) for at, word in words if word in known]
        return merged(text, found + copies)
    return found


def find_in(value: Any) -> list[Credential]:
    """The credentials in all strings of a JSON value."""
    found: list[Credential] = []

    def note(text: str, held: list[Credential]) -> str:
        found.extend(held)
        return text

    rewrite(value, note)
    return found


@lru_cache(maxsize=16)
def added_by(diff: str) -> tuple[tuple[str, Credential], ...]:
    """Each credential on a diff's added lines, once, with its file. Left out are local ones and those it only moves."""
    lines = diff.split("\n")
    before = {each.value for each in find("\n".join(line[1:] for line in lines if line[:1] in ("-", " ")))}
    path, by_file = "", defaultdict(list)
    for previous, line in pairwise(["", *lines]):
        if line.startswith("+++ ") and previous.startswith("--- "):
            path = line[4:].partition("\t")[0].strip().removeprefix("b/")
        if line.startswith("+"):
            by_file[path].append(line[1:])
    found = ((path, each) for path, added in by_file.items() for each in find("\n".join(added)))
    return tuple(
        {each.value: (path, each) for path, each in found if not each.local and each.value not in before}.values()
    )


def masked(text: str, found: Iterable[Credential]) -> str:
    pieces, done = [], 0
    for each in found:
        pieces += [text[done : each.start], f"[withheld: {each.kind}]"]
        done = each.end
    return "".join([*pieces, text[done:]])


def mask(text: str) -> str:
    return masked(text, find(text))


def rewrite(value: Any, change: Callable[[str, list[Credential]], str] = masked, name: str = "") -> Any:
    """A JSON value, with `change` applied to each string that holds credentials.

    A member's name counts as context, so `{"password": "…"}` is found.
    """
    if isinstance(value, dict):
        return {rewrite(key, change): rewrite(item, change, str(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [rewrite(item, change, name) for item in value]
    if not isinstance(value, str) or len(value) < 8:
        return value
    lead = f'{name[-40:]}: "' if name else ""
    shift = len(lead)
    found = [replace(c, start=c.start - shift, end=c.end - shift) for c in find(lead + value) if c.start >= shift]
    return change(value, found) if found else value


@cache
def scanner() -> "Scanner":
    """The first call on a machine compiles the rules, which takes seconds. Kingfisher caches them on disk."""
    from kingfisher_sdk import Scanner

    return Scanner(base64=False)


def _private_keys(text: str) -> Iterator[Credential]:
    for key in PRIVATE_KEY.finditer(text):
        yield Credential("private key", key[0], *key.span())


def _keys(text: str) -> Iterator[Credential]:
    for start, end in _windows(text):
        window = text[start:end]
        for finding in scanner().scan(PUNCTUATION.sub(" ", window)):
            rule = re.split(r"[./]", finding.rule_id.rstrip(".0123456789"))[-1]
            if finding.visible and rule not in REPLACED:
                at = finding.location
                kind = _kind(rule) if finding.rule_id.startswith("betterleaks.") else finding.rule_name
                yield from _key(kind, text, start + at["start_offset"], start + at["end_offset"])
        for token in TOKEN.finditer(window):
            if not NAME.fullmatch(token[0]) and _is_mixed(token[0]):
                kind = list(PREFIXED)[(token.lastindex or 1) - 1]
                yield from _key(kind, text, start + token.start(), start + token.end())


def _key(kind: str, text: str, start: int, end: int) -> Iterator[Credential]:
    value = text[start:end].rstrip(".")
    if value and not PLACEHOLDER.search(value[:200].lstrip("/")) and not re.search(r"[\s;`]", value):
        yield Credential(kind, value, start, start + len(value), local=NAME.fullmatch(value) is not None)


def _windows(text: str) -> Iterator[tuple[int, int]]:
    """The stretches that may hold a key. Their size is bounded, which keeps any rule's time linear in the text."""
    stretches: list[list[int]] = []
    for run in LONG_RUN.finditer(text):
        if _is_mixed(run[0]) and not IDENTIFIER.fullmatch(run[0]):
            if stretches and run.start() - AROUND <= stretches[-1][1]:
                stretches[-1][1] = run.end() + AROUND
            else:
                stretches.append([max(0, run.start() - AROUND), run.end() + AROUND])
    for start, end in stretches:
        for at in range(start, max(start + 1, end - LONGEST_KEY), WINDOW - LONGEST_KEY):
            yield at, min(end, at + WINDOW)


def _kind(rule: str) -> str:
    """These rules have a whole sentence for a name, so their id is used."""
    if rule == "stripe-access-token":
        return "Stripe Access Key"
    return " ".join(SPELLINGS.get(word, word) for word in map(str.capitalize, rule.split("-")))


def _in_urls(text: str) -> Iterator[Credential]:
    for url in IN_URL.finditer(text):
        user, value = url["user"], url["value"]
        stands_for_one = user and value.lower() in ("pass", "password", "pwd", "secret", "token")
        if not (stands_for_one or PLACEHOLDER.search(value) or re.fullmatch("[A-Z_]+", value)):
            local = LOCAL_HOST.fullmatch(url["host"].lower().rstrip(".")) is not None
            yield Credential(PASSWORD, value, *url.span("value"), local=local, obvious=local and value == user)


def _assigned(text: str) -> Iterator[Credential]:
    lowered = text.lower()
    for match in ASSIGNED.finditer(text) if any(name in lowered for name in NAMES) else ():
        value, start = match["value"].rstrip(".,:?"), match.start("value")
        is_code = text.startswith(("(", "[", "{"), match.end()) or NAME.fullmatch(value) or NO_VALUE.search(value)
        if len(value) < 8 or is_code or not _is_mixed(value) or PLACEHOLDER.search(match["value"]):
            continue
        # A short word may be a variable, or the public token in the address of a badge.
        unsure = not match["quote"] and (" =" in match["sign"] or text.endswith("?", 0, match.start()))
        local = (unsure and value.isalnum() and len(value) < 16) or MADE_UP.search(value) is not None
        yield Credential(PASSWORD, value, start, start + len(value), local=local)


def _is_mixed(value: str) -> bool:
    """Whether it has letters and digits, or changes case as no word does. That tells a password from `required`."""
    if re.search(r"\d", value):
        return value.lower() != value.upper()
    return len(value) >= 20 and len(re.findall("[a-z][A-Z]", value)) * 6 > len(value)


def merged(text: str, found: list[Credential]) -> list[Credential]:
    """Matches that overlap become one. Of those that start together, the first in the list names the kind."""
    joined: list[Credential] = []
    for each in sorted(found, key=lambda each: each.start):
        if not joined or each.start >= joined[-1].end:
            joined.append(each)
        elif each.end > joined[-1].end:
            joined[-1] = replace(joined[-1], end=each.end)
    return [replace(each, value=text[each.start : each.end]) for each in joined]
