"""The variables that a command gets, and the credentials that are kept from it, in variables and in files."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase, translate
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from hivecenter import credentials
from hivecenter.git import LOCATORS
from hivecenter_client.settings import CONNECTION

# With the user's token, an agent could answer its own permission requests, or report its own checks.
NEVER_PASSED = ("HIVECENTER_TOKEN", CONNECTION, *LOCATORS)
# These lead to the host's sockets, its proxy or its git settings, none of which the sandbox has.
OF_THE_HOST = re.compile(
    r"(?i:(?:https?|all|no|npm_config(?:_https)?)_proxy)|XDG_RUNTIME_DIR|DBUS_\w+|DISPLAY|WAYLAND_DISPLAY|OLDPWD"
    r"|GIT_CONFIG_(?:GLOBAL|COUNT|PARAMETERS|KEY_\d+|VALUE_\d+)"
)
SURELY_SECRET = r"secret(?!ar)|passw|passphrase|credential|(?:api|private|access)_?key|_auth(?!or)|_pwd$"
SECRET_NAME = re.compile(
    SURELY_SECRET
    + r"|token(?!i[sz]|s)|key$|pass$|(?:^|[_.-])(?:keys?|auth|pat|dsn|jwt|cookie|webhook|bearer)(?:$|[_.-])"
    r"|^(?:op|bw)_session",
    re.IGNORECASE,
)
# A switch or a small number is no credential, whatever it is called.
HARMLESS = re.compile(r"true|false|yes|no|on|off|none|null|\d{0,5}", re.IGNORECASE)
LOGIN_IN_URL = re.compile(r"(?<=://)(?:[^\s/@:]{0,200}:[^\s/]{1,2000}|[^\s/@:]{20,2000})@")
SECRET_FILES = (
    *(".env", ".env[.-_]*", "*.env", ".envrc", ".dev.vars", ".netrc", ".pypirc", ".pgpass", ".git-credentials"),
    *("*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.kdbx", "id_rsa*", "id_e*", "*kubeconfig*"),
    *("*.tfvars", "*.tfstate*", "auth.json", "auth.toml", "settings-security.xml", "*service?account*.json"),
    *("*credential*", "*secret*", "token", "*[._-]token", "token.*", "*password*", ".ssh", ".aws", ".gnupg"),
)
SECRET_FILE = re.compile("|".join(map(translate, SECRET_FILES)))
# In source code, a name such as `tokens.py` says nothing, and only a value in quotes is a literal.
SOURCE = (".py", ".pyi", ".js", ".mjs", ".cjs", ".ts", ".tsx", ".jsx", ".go", ".rs", ".java", ".rb", ".php", ".c", ".h")
PAGES = (".html", ".css", ".md", ".map", ".svg", ".png")
SETTINGS_FILE = re.compile(r"\.(?:toml|xml|properties|conf|cfg|ini|ya?ml|gradle)$|rc$|^config$|^env$")
# The names in these are those of packages, such as `object-keys`. An install fails if it cannot replace the file.
INSTALL_RECORDS = (".modules.yaml", ".yarn-state.yml")
NAMED = r"""(?<![\w.-])(?P<name>[\w.-]{1,80}+)(?:["']?[ \t]{0,8}[=:>][ \t]{0,8}|" (?="))(?P<quote>["']?)"""
SETTING = re.compile(NAMED + r"""(?P<value>[^\s"'<,;]{6,}+)""")
MOST_BYTES_READ = 2**16


def of_the_user() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in NEVER_PASSED}


def confined(given: Mapping[str, str], passed: Sequence[str], ports: Sequence[int]) -> tuple[dict[str, str], list[str]]:
    """Variables without credentials, and the names of those that were withheld. `passed` has patterns."""
    env, withheld = {}, []
    for name, value in given.items():
        if any(fnmatchcase(name, pattern) for pattern in passed) or _is_open_database(str(value), ports):
            env[name] = value
        elif OF_THE_HOST.fullmatch(name):
            continue
        elif not is_credential(name, str(value)):
            env[name] = value
        else:
            withheld.append(name)
            # A package source stays the source, so that a private package's name is not looked up in public.
            if re.search("INDEX|REGISTRY|GOPROXY", name, re.IGNORECASE) and LOGIN_IN_URL.search(value):
                env[name] = LOGIN_IN_URL.sub("", value)
    return env, withheld


@lru_cache(4096)
def is_credential(name: str, value: str) -> bool:
    if HARMLESS.fullmatch(value):
        return False
    if SECRET_NAME.search(name) or LOGIN_IN_URL.search(value):
        return True
    return not value.startswith("/") and bool(credentials.find(value))


def _is_open_database(value: str, ports: Sequence[int]) -> bool:
    """The address of a database on a port that the user has opened is of no use without its password."""
    found = re.fullmatch(
        r"(\w++)[\w+]*+://[^\s/@]*+@(?:localhost|127\.0\.0\.1|\[::1\])(?::(\d{1,5}))?(?:[/?]\S*)?", value
    )
    usual = {"postgres": 5432, "postgresql": 5432, "mysql": 3306, "redis": 6379, "mongodb": 27017, "amqp": 5672}
    return found is not None and int(found[2] or usual.get(found[1], 0)) in ports


def is_secret_by_name(path: Path) -> bool:
    name = path.name.lower()
    return not name.endswith((*SOURCE, *PAGES)) and bool(SECRET_FILE.match(name))


def without_credentials(file: Path) -> str | None:
    """What a file may show in the sandbox, or None if it holds no credential."""
    if is_secret_by_name(file):
        return ""
    try:
        status = file.stat()
        return _cleaned(file, status.st_mtime_ns, status.st_size)
    except OSError:
        return ""


@lru_cache(2**16)
def _cleaned(file: Path, changed: int, size: int) -> str | None:
    with file.open("rb") as stream:
        start = stream.read(MOST_BYTES_READ)
    text = start.decode("utf-16" if start[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8", errors="replace")
    if "\0" in text:
        return None

    def blank(setting: re.Match[str]) -> str:
        name, value = setting["name"], setting["value"]
        # A value that names a variable, as `${NPM_TOKEN}` does, or that is a label such as "Password", is no secret.
        if not SECRET_NAME.search(name) or value[0] in "${%[(" or (value.istitle() and value.isalpha()):
            return setting[0]
        if len(value) >= 10 and re.search(r"\d", value):
            literal = setting["quote"] or not file.name.endswith(SOURCE)
        elif file.name.endswith(SOURCE):
            literal = setting["quote"] and name.endswith(("PASSWORD", "SECRET_KEY"))
        else:
            literal = name.isupper() or re.search(SURELY_SECRET, name, re.IGNORECASE)
        return setting[0].removesuffix(value) if literal else setting[0]

    text, original = LOGIN_IN_URL.sub("", text), text
    if file.name not in INSTALL_RECORDS:
        if SETTINGS_FILE.search(file.name):
            text = "".join(map(_without_secret, text.splitlines(keepends=True)))
        text = SETTING.sub(blank, text)
    cleaned = credentials.mask(text)
    return None if cleaned == original else cleaned


def _without_secret(line: str) -> str:
    """In a settings file, all of a secret's value goes, however short or plain it is."""
    setting = next((each for each in re.finditer(NAMED, line) if SECRET_NAME.search(each["name"])), None)
    if setting is None:
        return line
    value, *rest = re.split(r"(</|\r|\n)", line[setting.end() :], maxsplit=1)
    if HARMLESS.fullmatch(value := value.strip("\"' ")) or value[0] in "$<":
        return line
    return "".join([line[: setting.end()], setting["quote"], *rest])


def import_path(folder: Path, checkout: Path) -> dict[str, str]:
    """Where the worktree cannot stand at the checkout's path, Python must be told to import it first."""
    given = [Path(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    places = [_moved(place, checkout, folder) for place in (*given, *_editable_installs(checkout))]
    return {"PYTHONPATH": os.pathsep.join(dict.fromkeys(map(str, places)))} if places else {}


def _moved(place: Path, checkout: Path, folder: Path) -> Path:
    if place.is_absolute() and place.resolve().is_relative_to(checkout):
        twin = folder / place.resolve().relative_to(checkout)
        return twin if twin.exists() else place
    return place


def _editable_installs(checkout: Path) -> Iterator[Path]:
    """The folders of this checkout that `pip install -e` has put on the path of the user's Python."""
    prefixes = [checkout / ".venv", checkout / "venv"]
    prefixes += [Path(python).parent.parent for python in map(shutil.which, ("python", "python3")) if python]
    for prefix in dict.fromkeys(prefixes):
        for record in prefix.glob("lib/python*/site-packages/*.dist-info/direct_url.json"):
            with suppress(OSError, ValueError, KeyError):
                install = json.loads(record.read_bytes())
                project = Path(unquote(urlsplit(install["url"]).path)).resolve()
                if install["dir_info"]["editable"] and project.is_relative_to(checkout):
                    yield project / "src" if (project / "src").is_dir() else project
