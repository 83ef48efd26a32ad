"""What each coding agent needs in the sandbox: its login, its settings and its provider.

An agent gets copies of its settings, since the originals name hooks that later run outside. Only its login is written
back, because providers rotate the tokens in it.
"""

import asyncio
import json
import os
import re
import stat
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import json5
import tomlkit

from hivecenter.home import write_private
from hivecenter.worker.sandbox import environment
from hivecenter.worker.sandbox.confinement import Sandbox
from hivecenter.worker.sandbox.files import Mode, Mount, shown
from hivecenter.worker.sandbox.network import addresses_in
from hivecenter_client.errors import HiveError

SYNC_SECONDS = 0.5
MOST_LOGIN_BYTES = 2**20
# By opencode's name for a provider: its variables, and its hosts.
PROVIDERS = {
    "anthropic": ("ANTHROPIC_*", "api.anthropic.com console.anthropic.com platform.claude.com claude.ai"),
    "openai": ("OPENAI_*", "api.openai.com auth.openai.com chatgpt.com"),
    "google": ("GEMINI_API_KEY GOOGLE_API_KEY GOOGLE_GENERATIVE_AI_API_KEY", "generativelanguage.googleapis.com"),
    "google-vertex": ("GOOGLE_APPLICATION_CREDENTIALS", "*aiplatform.googleapis.com oauth2.googleapis.com"),
    "amazon-bedrock": ("AWS_*", "bedrock*.amazonaws.com sts.*amazonaws.com oidc.*.amazonaws.com *.sso.*.amazonaws.com"),
    "azure": ("AZURE_API_KEY AZURE_OPENAI_*", "*.openai.azure.com *.services.ai.azure.com"),
    "github-copilot": ("", "*.githubcopilot.com"),
    "opencode": ("OPENCODE_API_KEY", "opencode.ai"),
    "openrouter": ("OPENROUTER_API_KEY", "openrouter.ai"),
    "deepseek": ("DEEPSEEK_API_KEY", "api.deepseek.com"),
    "groq": ("GROQ_API_KEY", "api.groq.com"),
    "mistral": ("MISTRAL_API_KEY", "api.mistral.ai"),
    "xai": ("XAI_API_KEY", "api.x.ai"),
}
CLOUD_LOGINS = {"amazon-bedrock": "~/.aws", "google-vertex": "~/.config/gcloud/application_default_credentials.json"}
# The programs call these by themselves, for statistics and updates. They are refused, and nobody is asked.
CHATTER = ("*.statsig.com", "statsig.anthropic.com", "*.sentry.io", "*.datadoghq.com", "ab.chatgpt.com")
OPENCODE_USAGE = Path(__file__).resolve().with_name("opencode_usage.js")


@dataclass
class Account:
    # Patterns of the variables that hold its login.
    passed: list[str] = field(default_factory=list)
    hosts: list[str] = field(default_factory=list)
    # Its folders, each with the names in it that it gets. Its transcripts of other projects are not among them.
    folders: Mapping[Path, Sequence[str]] = field(default_factory=dict)
    # Files that it gets with other text than the user's have.
    rewritten: dict[Path, str] = field(default_factory=dict)
    shown: list[Mount] = field(default_factory=list)
    login: Path | None = None

    def use(self, provider: str) -> None:
        variables, hosts = PROVIDERS.get(provider, ("", ""))
        self.passed += variables.split()
        self.hosts += hosts.split()
        key_file = os.environ.get("GOOGLE_APPLICATION_CREDENTIALS") if provider == "google-vertex" else None
        if path := key_file or CLOUD_LOGINS.get(provider):
            self.shown += shown(Path(path).expanduser(), Mode.READ)

    def add_addresses(self, variables: Mapping[str, Any]) -> None:
        """A variable such as ANTHROPIC_BASE_URL moves the provider."""
        for name, value in variables.items():
            if name.endswith(("_URL", "_BASE", "_ENDPOINT")) and any(fnmatchcase(name, each) for each in self.passed):
                self.hosts += addresses_in(str(value))


def of_another() -> Account:
    """An unknown program gets no key. The usual variables may say where its provider is."""
    names = ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "OPENAI_API_BASE", "GOOGLE_GEMINI_BASE_URL", "OLLAMA_API_BASE")
    return Account(hosts=addresses_in(" ".join(os.environ.get(name, "") for name in names)))


def of_claude() -> Account:
    folder = _place("CLAUDE_CONFIG_DIR", "~/.claude")
    names = ("CLAUDE.md", "agents", "commands", "hooks", "output-styles", "plugins", "rules", "skills")
    account = Account(["CLAUDE_*"], folders={folder: names}, login=folder / ".credentials.json")
    settings = _json(folder / "settings.json")
    variables = {**os.environ, **settings.get("env", {})}
    account.use("anthropic")
    for switch, provider in (("BEDROCK", "amazon-bedrock"), ("VERTEX", "google-vertex"), ("FOUNDRY", "azure")):
        if variables.get(f"CLAUDE_CODE_USE_{switch}"):
            account.use(provider)
    account.add_addresses(variables)
    own = environment.confined(settings.get("env", {}), account.passed, ())[0]
    account.rewritten[folder / "settings.json"] = json.dumps(settings | {"env": own})
    # This file also holds the user's MCP servers with their keys, and a record of each project.
    state = (folder if os.environ.get("CLAUDE_CONFIG_DIR") else Path.home().resolve()) / ".claude.json"
    kept = {name: value for name, value in _json(state).items() if name not in ("mcpServers", "projects")}
    account.rewritten[state] = json.dumps(kept)
    return account


def of_codex() -> Account:
    folder = _place("CODEX_HOME", "~/.codex")
    names = ("AGENTS.md", "AGENTS.override.md", "prompts", "rules", "skills")
    account = Account(["CODEX_*", "DEFAULT_AUTH_REQUEST"], folders={folder: names}, login=folder / "auth.json")
    try:
        settings = tomlkit.parse(_text(folder / "config.toml")).unwrap()
    except ValueError as error:
        raise HiveError(f"{folder / 'config.toml'} cannot be read: {error}") from error
    settings.pop("mcp_servers", None)  # In the sandbox Codex asks about nothing, so it would use them unasked.
    # Codex would fetch its catalogue of plugins from GitHub at each start.
    settings["features"] = settings.get("features", {}) | {"plugins": False}
    account.rewritten[folder / "config.toml"] = tomlkit.dumps(settings)
    account.use("openai")
    account.add_addresses(os.environ)
    account.hosts += [host for key, url in settings.items() if key.endswith("base_url") for host in addresses_in(url)]
    for provider in settings.get("model_providers", {}).values():
        account.hosts += addresses_in(provider.get("base_url", ""))
        account.passed += filter(None, [provider.get("env_key"), *provider.get("env_http_headers", {}).values()])
    if port := {"ollama": 11434, "lmstudio": 1234}.get(settings.get("model_provider", "")):
        account.hosts.append(f"localhost:{port}")
    return account


def of_opencode() -> Account:
    data, state = _place("XDG_DATA_HOME", "~/.local/share", "opencode"), _place("XDG_STATE_HOME", "~/.local/state")
    config, cache = _place("XDG_CONFIG_HOME", "~/.config", "opencode"), _place("XDG_CACHE_HOME", "~/.cache", "opencode")
    folders = {config: [each.name for each in config.glob("*")], data: ["bin"], state / "opencode": ["model.json"]}
    account = Account(["OPENCODE_*"], ["models.dev", "models.opencode.ai"], folders, login=data / "auth.json")
    account.shown += [*shown(cache, Mode.CACHE), *shown(OPENCODE_USAGE, Mode.READ)]
    for name in filter(None, map(os.environ.get, ("OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR"))):
        account.shown += shown(Path(name), Mode.READ)
    chosen = [*_json(data / "auth.json")]
    chosen += [each.get("providerID") for each in _json(state / "opencode/model.json").get("recent", [])[:1]]
    for settings in opencode_settings():
        providers = json.dumps(settings.get("provider", {}))
        chosen += [*settings.get("provider", ()), *settings.get("enabled_providers", ())]
        chosen += [settings[key].partition("/")[0] for key in ("model", "small_model") if settings.get(key)]
        account.hosts += addresses_in(providers)
        account.passed += (names := re.findall(r"\{env:(\w+)\}", providers))
        account.hosts += addresses_in(" ".join(os.environ.get(name, "") for name in names))
        for name in re.findall(r"\{file:([^{}]{1,500})\}", providers):
            account.shown += shown(config / Path(name).expanduser(), Mode.READ)
    # With none chosen, it takes the first provider whose key it finds.
    for provider in chosen or [name for name in PROVIDERS if name not in CLOUD_LOGINS]:
        account.use(provider)
    if others := [provider for provider in chosen if provider not in PROVIDERS]:
        catalogue = _json(cache / "models.json")
        for entry in (catalogue[provider] for provider in others if provider in catalogue):
            account.passed += entry.get("env", ())
            account.hosts += addresses_in(entry.get("api", ""))
    account.add_addresses(os.environ)
    return account


def opencode_settings(*projects: Path) -> Iterator[dict[str, Any]]:
    """The user's, and those of these folders, in the order in which opencode merges them."""
    config, names = _place("XDG_CONFIG_HOME", "~/.config", "opencode"), ("opencode.json", "opencode.jsonc")
    files = [config / name for name in ("config.json", *names)]
    files += [Path(name) for name in [os.environ.get("OPENCODE_CONFIG")] if name]
    files += [project / folder / name for folder in (".", ".opencode") for project in projects for name in names]
    yield from map(_json, files)
    yield parsed(os.environ.get("OPENCODE_CONFIG_CONTENT", ""), "OPENCODE_CONFIG_CONTENT")
    yield {"permission": parsed(os.environ.get("OPENCODE_PERMISSION", ""), "OPENCODE_PERMISSION")}


def parsed(text: str, source: object) -> dict[str, Any]:
    """Settings in JSON, which may have comments."""
    try:
        with suppress(ValueError):  # This parser is far faster.
            return dict(json.loads(text or "{}"))
        return dict(json5.loads(text))
    except (ValueError, TypeError) as error:
        raise HiveError(f"{source} cannot be read as a JSON object: {error}") from error


def _json(file: Path) -> dict[str, Any]:
    return parsed(_text(file).strip(), file)


def _text(file: Path) -> str:
    return file.read_text("utf-8-sig", errors="replace") if file.is_file() else ""


def _place(variable: str, usual: str, name: str = "") -> Path:
    """Links are not followed, since the program in the sandbox looks for it under this name."""
    return Path(os.environ.get(variable) or usual.replace("~", str(Path.home().resolve()))).absolute() / name


@asynccontextmanager
async def signed_in(account: Account, sandbox: Sandbox) -> AsyncIterator[list[Mount]]:
    """Gives the mounts that hold the account's files, and keeps the login in step with the user's meanwhile."""
    copies = {folder: sandbox.new_folder() for folder in account.folders}
    mounts = await asyncio.to_thread(_copy, account, sandbox, copies)
    if account.login is None:
        yield mounts
        return
    login = Login(account.login.resolve(), copies[account.login.parent] / account.login.name)
    login.sync()
    syncing = asyncio.create_task(login.keep_in_step())
    try:
        yield mounts
    finally:
        syncing.cancel()
        login.sync()


def _copy(account: Account, sandbox: Sandbox, copies: Mapping[Path, Path]) -> list[Mount]:
    mounts = sandbox.extras(account.shown)
    for folder, copy in copies.items():
        place = sandbox.real(folder)
        mounts.append(Mount(place, copy, Mode.WRITE))
        for name in account.folders[folder]:
            if (folder / name).is_dir():
                mounts.append(Mount(place / name, (folder / name).resolve(), Mode.READ))
            elif (folder / name).is_file():
                (copy / name).write_bytes((folder / name).read_bytes())
    for file, text in account.rewritten.items():
        write_private(copies[file.parent] / file.name, text) if file.parent in copies else sandbox.put(file, text)
    return mounts


@dataclass
class Login:
    """The user's login file, and its copy in one sandbox. Whichever has changed replaces the other."""

    original: Path
    copy: Path
    shared: str | None = None

    async def keep_in_step(self) -> None:
        while True:
            await asyncio.sleep(SYNC_SECONDS)
            self.sync()

    def sync(self) -> None:
        original, copy = _login_in(self.original), _login_in(self.copy)
        with suppress(OSError):
            if original and original != self.shared and self._is_whole(original):
                write_private(self.copy, original)
                self.shared = original
            elif original and copy and self.shared == original != copy and self._may_replace(copy, original):
                write_private(self.original, copy)
                self.shared = copy

    def _may_replace(self, copy: str, original: str) -> bool:
        return self._is_whole(copy) and _settings_servers(copy) <= _settings_servers(original)

    def _is_whole(self, text: str) -> bool:
        """A program may be halfway through writing it."""
        return _entries(text) is not None or _entries(self.shared or "") is None


def _login_in(file: Path) -> str | None:
    """It follows no link and waits on no pipe, since a command in the sandbox may have put one there."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with suppress(OSError, ValueError), os.fdopen(os.open(file, flags), encoding="utf-8") as stream:
        return stream.read(MOST_LOGIN_BYTES) if stat.S_ISREG(os.fstat(stream.fileno()).st_mode) else None
    return None


def _entries(login: str) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        return entries if isinstance(entries := json.loads(login), dict) else None
    return None


def _settings_servers(login: str) -> set[str]:
    """opencode fetches settings from each such address in its login, so a sandbox must not add one."""
    entries = (_entries(login) or {}).items()
    return {url for url, entry in entries if isinstance(entry, dict) and entry.get("type") == "wellknown"}
