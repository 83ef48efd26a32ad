"""`hivecenter.toml`: a repository's name, its checks, and what a new worktree needs."""

import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any

from hivecenter.git import Git
from hivecenter.text import one_line
from hivecenter_client.errors import HiveError

FILE = "hivecenter.toml"
# Listening on a lower one takes a privilege that nothing in the sandbox has.
LOWEST_PORT = 1024
DEFAULT_TIMEOUT_SECONDS = 900
LONGEST_NAME = 60
MOST_CHECKS = 20
KEYS = {
    "name": "What runs call the repository, in any letter case. By default it is the folder's name.",
    "setup": "Commands that make a fresh worktree usable. They run before checks, writers and reviewers.",
    "copy": "Files, folders or globs to copy from your checkout before the set-up. A missing one is passed over.",
    "timeout_seconds": f"How long each check and set-up command may take, {DEFAULT_TIMEOUT_SECONDS} by default.",
    "one_at_a_time": "With `true`, changes take turns to be checked on each machine, for tests that share a database.",
    "test_files": "The files that decide what the checks expect, as in `.gitignore`. It replaces the default.",
    "checks": f"A table of up to {MOST_CHECKS} commands by name. Each runs in `sh` at the root, and passes with 0.",
    "sandbox": "A table of what checks and agents may reach beyond the defaults.",
}
SANDBOX_KEYS = {
    "hosts": "Hosts such as `api.stripe.com`, `*.stripe.com` or `host:8443`. `*` is every public host.",
    "setup_hosts": "Hosts that only the set-up may reach, beside your package sources. Without this key, `setup` "
    "reaches every public host.",
    "ports": "Ports of this machine's loopback. Each also opens PostgreSQL's socket of that number, and passes on a "
    "variable such as `DATABASE_URL` that points at it.",
    "read": "Files and folders that can be read.",
    "write": "Files and folders in which writes last.",
    "env": "Variables that are passed on although they look like credentials.",
}


class BadConfig(HiveError):
    pass


@dataclass(frozen=True)
class Flags:
    """What the command line adds to every repository's file."""

    checks: Sequence[str] = ()
    setup: Sequence[str] = ()
    timeout_seconds: float | None = None
    sandbox: bool = True

    def __post_init__(self) -> None:
        if not all(command.strip() for command in (*self.checks, *self.setup)):
            raise BadConfig("A check or a set-up command is empty. Give a command, such as 'pytest -q'.")

    @property
    def sandboxed(self) -> bool:
        return self.sandbox and os.environ.get("HIVECENTER_SANDBOX", "").strip().lower() != "off"


@dataclass(frozen=True)
class Allowance:
    """The table `[sandbox]`: what commands get beyond the defaults."""

    hosts: Sequence[str] = ()
    ports: Sequence[int] = ()
    read: Sequence[str] = ()
    write: Sequence[str] = ()
    env: Sequence[str] = ()
    setup_hosts: Sequence[str] | None = None


@dataclass(frozen=True)
class Config:
    name: str | None = None
    setup: Sequence[str] = ()
    copy: Sequence[str] = ()
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
    # Commands by name.
    checks: Mapping[str, str] = field(default_factory=dict)
    # This is for tests that share a database.
    one_at_a_time: bool = False
    # Globs as in .gitignore. None stands for the files of the common runners.
    test_files: Sequence[str] | None = None
    allowance: Allowance = Allowance()
    # Only the command line or the environment turns this off, and never the file.
    sandboxed: bool = True

    def with_flags(self, flags: Flags) -> "Config":
        checks = dict(self.checks)
        for command in map(str.strip, flags.checks):
            if command not in checks.values():
                name = one_line(command, LONGEST_NAME)
                checks[f"{name} {len(checks) + 1}" if name in checks else name] = command
        if len(checks) > MOST_CHECKS:
            raise BadConfig(f"There are more than {MOST_CHECKS} checks. Join some with &&.")
        setup = [*self.setup, *(command for command in flags.setup if command not in self.setup)]
        timeout = flags.timeout_seconds or self.timeout_seconds
        return replace(self, checks=checks, setup=setup, timeout_seconds=timeout, sandboxed=flags.sandboxed)


def at(git: Git, commit: str) -> Config:
    """Reads the file as it was committed, because the change under test may have edited the one in a folder."""
    if not git("ls-tree", "--full-tree", commit, "--", FILE):
        return Config()
    try:
        return parse(git.raw("cat-file", "blob", f"{commit}:{FILE}").decode("utf-8-sig"))
    except ValueError as error:
        raise BadConfig(f"{FILE} at commit {commit[:7]} cannot be used: {error}. Correct it, and commit.") from error


def parse(text: str) -> Config:
    """A misspelt key is refused, since ignoring it could turn the checks off."""
    given = {key.lower().replace("-", "_"): value for key, value in tomllib.loads(text).items()}
    if unknown := [key for key in given if key not in KEYS]:
        raise ValueError(f"“{unknown[0]}” is not one of its keys, which are {', '.join(KEYS)}")
    name, timeout = given.get("name"), given.get("timeout_seconds", DEFAULT_TIMEOUT_SECONDS)
    if name is not None and not _is_text(name):
        raise ValueError("“name” must be a text in quotes")
    if type(timeout) not in (int, float) or not 0 < timeout < float("inf"):
        raise ValueError("“timeout_seconds” must be a number above 0, without quotes")
    if not isinstance(alone := given.get("one_at_a_time", False), bool):
        raise ValueError("“one_at_a_time” must be true or false, without quotes")
    copy = _texts(given, "copy")
    for path in map(PurePosixPath, copy):
        if path.is_absolute() or not path.parts or {"..", ".git"} & {*path.parts}:
            raise ValueError(f"“copy” must name files inside the repository, which {path} is not")
    checks, allowance = _checks(given.get("checks", {})), _allowance(given.get("sandbox", {}))
    name, tests = name and " ".join(name.split()), _test_files(given) if "test_files" in given else None
    return Config(name, _texts(given, "setup"), copy, timeout, checks, alone, tests, allowance)


def _test_files(given: dict[str, Any]) -> list[str]:
    """A path as a shell or Windows writes it would match nothing, and so would protect no test."""
    globs = [re.sub(r"^(!?)\./", r"\1/", glob.replace("\\", "/")) for glob in _texts(given, "test_files")]
    if wrong := [glob for glob in globs if re.search(r"[{,]|\.\./|^!$", glob)]:
        raise ValueError(f"“test_files” must list globs as in .gitignore, one in each text, which “{wrong[0]}” is not")
    return globs


def _allowance(table: Any) -> Allowance:
    if not isinstance(table, dict):
        raise ValueError("“sandbox” must be a table: a line [sandbox], then lines such as ports = [5432]")
    given = {key.lower().replace("-", "_"): value for key, value in table.items()}
    for key in (key for key in given if key not in SANDBOX_KEYS):
        if key in KEYS:
            raise ValueError(f"“{key}” must stand above the line [sandbox]")
        raise ValueError(f"“{key}” is not one of the keys of [sandbox], which are {', '.join(SANDBOX_KEYS)}")
    ports = given.get("ports", [])
    ports = [str(port).strip() for port in (ports if isinstance(ports, list) else [ports])]
    if not all(re.fullmatch("[0-9]{4,5}", port) and LOWEST_PORT <= int(port) < 2**16 for port in ports):
        raise ValueError(f"“ports” must be a list of numbers from {LOWEST_PORT} to 65535")
    if not all(re.fullmatch(r"[\w*.-]+", name) for name in _texts(given, "env")):
        raise ValueError("“env” must hold the names of variables, without their values")
    read, write, env = (tuple(_texts(given, key)) for key in ("read", "write", "env"))
    setup_hosts = _hosts(given, "setup_hosts") if "setup_hosts" in given else None
    return Allowance(_hosts(given, "hosts"), tuple(map(int, ports)), read, write, env, setup_hosts)


def _hosts(given: dict[str, Any], key: str) -> tuple[str, ...]:
    """People paste a whole address where its host is wanted."""
    hosts = [host.lower().rpartition("://")[2].partition("/")[0].rstrip(".") for host in _texts(given, key)]
    if wrong := [host for host in hosts if not re.fullmatch(r"[a-z0-9_*.-]+(?::[0-9]{1,5})?", host)]:
        raise ValueError(f"“{key}” must hold names such as api.stripe.com or *.stripe.com, which “{wrong[0]}” is not")
    return tuple(hosts)


def _checks(table: Any) -> dict[str, str]:
    if not isinstance(table, dict):
        raise ValueError('“checks” must be a table: a line [checks], then lines such as tests = "pytest -q"')
    for name, command in table.items():
        if name in SANDBOX_KEYS and not _is_text(command):
            raise ValueError(f"“{name}” must stand under a line [sandbox]")
        if name in KEYS and (name in ("setup", "test_files") or not _is_text(command)):
            raise ValueError(f"“{name}” must stand above the line [checks]")
        if not _is_text(command) or not 0 < len(name.strip()) <= LONGEST_NAME:
            raise ValueError(
                f"the check “{name}” needs one command in quotes, and a name of up to {LONGEST_NAME} letters"
            )
    return {name.strip(): command.strip() for name, command in table.items()}


def _texts(given: dict[str, Any], key: str) -> list[str]:
    values = given.get(key, [])
    values = values if isinstance(values, list) else [values]
    if not all(map(_is_text, values)):
        raise ValueError(f"“{key}” must be a list of texts in quotes")
    return [value.strip() for value in values]


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip()) and "\0" not in value
