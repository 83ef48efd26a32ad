"""When a command fails in the sandbox, name the line of hivecenter.toml that would give it what it missed."""

import json
import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hivecenter.git import Git
from hivecenter.home import Home
from hivecenter.worker.sandbox import network
from hivecenter.worker.sandbox.files import Mode, words

MOST = 5
PATH = re.compile(r"""(?<![\w./:~-])~?/[^\s'"`:,;()<>]++|(?<=['"])~?/[^'"\n]{1,500}+(?=['"])""")
REFUSED = re.compile(r"refused|errno 111|(?:n't|not|failed to|unable to) connect|connection failed", re.IGNORECASE)
NO_NETWORK = re.compile(
    r"name resolution|resolve host|ENOTFOUND|EAI_AGAIN|UnknownHost|not known|dns error|is unreachable|no such host",
    re.IGNORECASE,
)
NAMED_HOST = re.compile(r"""(?:host[=: ]{1,2}['"]?|ENOTFOUND |EAI_AGAIN |lookup )([a-z0-9-]{1,63}\.[\w.-]{2,190})""")
NOT_WRITABLE = re.compile(r"read-only file system|EROFS|operation not permitted", re.IGNORECASE)


@dataclass(frozen=True)
class Kept:
    """What a sandbox kept from its commands."""

    checkout: Path
    files: Sequence[Path]
    variables: Sequence[str]
    hosts: Sequence[str]
    open_ports: Sequence[int]
    # How a path is shown, if it is.
    mode_of: Callable[[Path], Mode | None]


def explain(kept: Kept, command: str, output: str, hosts_key: str) -> str:
    text = "\n".join([output, *words(command), command])
    mentioned, paths = set(re.findall(r"[\w.-]+", text)) | set(re.findall(r"\w+", text)), _paths(text)
    hidden = [file for file in kept.files if file.name in mentioned or _variables_in(file) & mentioned]
    own = [file.relative_to(kept.checkout) for file in hidden if file.is_relative_to(kept.checkout)]
    unread = [path for path in paths if path in hidden or kept.mode_of(path) is None]
    unread = [path for path in unread if not kept.checkout.is_relative_to(path)]
    unwritten = [path for path in paths if kept.mode_of(path) == Mode.READ and NOT_WRITABLE.search(output)]
    if re.search(r"\b40[13]\b|E40[13]|unauthorized", output, re.IGNORECASE):
        unread += [file for file in kept.files if file.is_relative_to(Path.home().resolve())]
    lines = [
        _line("read", (_short(path) for path in unread if not path.is_relative_to(kept.checkout))),
        _line("write", map(_short, unwritten)),
        _line("env", (name for name in kept.variables if name in mentioned)),
        _line("ports", _ports(kept, text, mentioned)),
        _line(hosts_key, _hosts(kept, text)),
    ]
    advice = [f"“{_line('copy', map(str, own))}” at the top"] if own else []
    advice += [f"“{line}” under [sandbox]" for line in lines if line]
    if not advice:
        return ""
    return f"\n[This ran in the sandbox. If it lacked one of these, add to hivecenter.toml: {'; '.join(advice)}.]\n"


def _line(key: str, values: Iterable[str | int]) -> str:
    shown = list(dict.fromkeys(values))[:MOST]
    return f"{key} = {json.dumps(shown, ensure_ascii=False)}".replace('"PORT"', "PORT") if shown else ""


def _variables_in(file: Path) -> set[str]:
    """A program that finds no `.env` says nothing of that, and then fails for want of a variable in it."""
    with suppress(OSError):
        if ".env" in file.name:
            return set(re.findall(r"(?m)^(?:export )?([A-Z][A-Z0-9_]{2,80}) ?=", file.read_text(errors="replace")))
    return set()


def _paths(text: str) -> list[Path]:
    """Those that exist on the host. A file that is yet to be written counts as its folder. None is our own."""
    found, ours, home = [], Home.locate().path.resolve(), Path.home().resolve()
    for name in list(dict.fromkeys(PATH.findall(text)))[:200]:
        path = Path(os.path.realpath(os.path.expanduser(name.rstrip(".").replace("\0", ""))))
        path = path if os.path.exists(path) else path.parent
        shared = len(path.parts) < 2 or path.parts[1] in ("dev", "proc") or path in (home, Path("/tmp"))
        if os.path.exists(path) and not (shared or path.is_relative_to(ours) or ours.is_relative_to(path)):
            found.append(path)
    return found


def _short(path: Path) -> str:
    home = Path.home().resolve()
    return f"~/{path.relative_to(home)}" if path.is_relative_to(home) else str(path)


def _ports(kept: Kept, text: str, mentioned: set[str]) -> list[int | str]:
    """Those that are open on the host, and that the command, its output or else the repository names."""
    closed = sorted(network.listening() - set(kept.open_ports))
    refused = REFUSED.search(text)
    named = [port for port in closed if str(port) in mentioned and (refused or port > 1023)]
    local = re.search(r"localhost|127\.0\.0\.1|::1|PGSQL", text)
    if named and (refused or local):
        return list(named)
    if not (refused and closed):
        return []
    patterns = [f"-e{port}" for port in closed if port > 1023]
    found = patterns and Git(kept.checkout).maybe("grep", "-IFwoh", "--no-color", "--no-line-number", *patterns)
    return [int(word) for word in (found or "").split() if word.isdigit()] or ["PORT"]


def _hosts(kept: Kept, text: str) -> list[str]:
    if kept.hosts or not NO_NETWORK.search(text):
        return list(kept.hosts)
    in_urls = [address.rpartition(":")[0] for address in network.addresses_in(text)]
    return NAMED_HOST.findall(text) or [host for host in in_urls if "." in host.strip("0123456789.")] or ["HOST"]
