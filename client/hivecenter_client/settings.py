"""Where a client finds its server, token and hive when it is not told."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hivecenter_client import checkouts
from hivecenter_client.errors import HiveError

DEFAULT_URL = "http://127.0.0.1:8000"
# Names a file that `hivecenter connect` wrote. It outranks the other variables, so a hook acts as its own agent.
CONNECTION = "HIVECENTER_CONNECTION"


@dataclass(frozen=True)
class SavedConnection:
    """The part of a connection's file that a client needs."""

    url: str
    token: str
    hive: str
    project: str

    @classmethod
    def read(cls, path: Path) -> "SavedConnection":
        try:
            saved = json.loads(path.read_text())
            return cls(saved["url"], saved["token"], saved["hive"], saved.get("project", ""))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise HiveError(f"Cannot read the connection {path}. Run `hivecenter connect` again.") from error


@dataclass(frozen=True)
class SavedProject:
    """What `hivecenter init` chose for a repository. It suits only this machine, so it lives in the home folder."""

    # The git folder that the repository's worktrees share.
    git: str
    url: str
    hive: str
    name: str
    agent: str | None = None
    command: str | None = None
    # By this a repository is known again after it was moved.
    first_commit: str = ""

    @classmethod
    def every(cls) -> list["SavedProject"]:
        found = []
        for file in sorted((home_folder() / "projects").glob("*.json")):
            with suppress(OSError, ValueError, TypeError):  # The next `init` there replaces a damaged one.
                found.append(cls(**json.loads(file.read_text())))
        return found

    @classmethod
    def around(cls, folder: Path = Path()) -> "SavedProject | None":
        with suppress(OSError):
            if checkout := checkouts.root(folder.resolve()):
                git = str(checkouts.git_folder(checkout))
                return next((each for each in cls.every() if each.git == git), None)
        return None

    @property
    def file(self) -> Path:
        import hashlib

        return home_folder() / "projects" / f"{hashlib.sha256(os.fsencode(self.git)).hexdigest()[:12]}.json"


def variable(name: str) -> str:
    return os.environ.get(f"HIVECENTER_{name}", "").strip()


def home_folder() -> Path:
    """Where a server on this machine keeps its files. Root's is outside /root, where PostgreSQL could not read it."""
    import platformdirs

    is_root = os.name == "posix" and os.geteuid() == 0
    default = "/var/lib/hivecenter" if is_root else platformdirs.user_data_dir("hivecenter")
    return Path(os.environ.get("HIVECENTER_HOME") or default).expanduser().resolve()


def local_url() -> str | None:
    """The address of the `hivecenter up` that runs on this machine."""
    file = home_folder() / "server.json"
    return str(json.loads(file.read_text())["url"]) if file.exists() else None


def server_and_token(url: str | None = None, token: str | None = None) -> tuple[str, str]:
    url, token = (url or variable("URL")).strip().rstrip("/"), (token or variable("TOKEN")).strip()
    if url and token:
        return url, token
    local = local_url()
    if token:
        return local or DEFAULT_URL, token
    if not (local or url):
        raise HiveError("No server is running here. Start one with `hivecenter up`, or set HIVECENTER_URL.")
    # The owner's local token goes to the local server alone.
    if local is None or local.replace("localhost", "127.0.0.1") != (url or local).replace("localhost", "127.0.0.1"):
        raise HiveError(f"Set HIVECENTER_TOKEN to a token for {url}.")
    return url or local, (home_folder() / "cli-token").read_text()


def connection_here() -> SavedConnection | None:
    """That of the project around the working folder, unless its programs are connected to different hives."""
    found = []
    try:
        here = Path.cwd()
        places = [here, checkouts.main(checkouts.root(here) or here)]
        files = sorted((home_folder() / "connections").glob("*.json"))
    except OSError:
        return None
    for file in files:
        try:
            saved = SavedConnection.read(file)
        except HiveError:  # It may be another project's, and `hivecenter doctor` reports it there.
            continue
        if saved.project and any(place.is_relative_to(saved.project) for place in places):
            found.append(saved)
    innermost = [each for each in found if len(each.project) == max(len(other.project) for other in found)]
    return innermost[0] if len({(each.url, each.hive) for each in innermost}) == 1 else None
