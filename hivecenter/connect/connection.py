"""What `connect` remembers about one program in one project. It holds the token, so it lives outside the project."""

import hashlib
import json
import shlex
import sys
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path

from hivecenter.git import Git
from hivecenter.home import Home, write_private
from hivecenter.hooks.permission import ASK_SECONDS
from hivecenter_client.errors import HiveError
from hivecenter_client.rest import Client
from hivecenter_client.settings import CONNECTION


class Program(StrEnum):
    CLAUDE = "claude"
    CODEX = "codex"
    OPENCODE = "opencode"
    GEMINI = "gemini"


class Tools(StrEnum):
    DEFAULT = "default"
    RUFLO = "ruflo"
    UPSTREAM = "upstream"


def this_project() -> str:
    """The root of the repository around the working folder, or else that folder."""
    return Git.here().maybe("rev-parse", "--show-toplevel") or str(Path.cwd())


@dataclass
class Connection:
    program: str
    project: str
    tools: str = Tools.DEFAULT
    gate: bool = False
    python: str = sys.executable
    url: str = ""
    hive: str = ""
    agent: str = ""
    token: str = ""
    # Whether `connect` added the agent, and so should remove it again.
    created: bool = False
    # By each settings file's name: its text before `connect` (None if there was no file), and right after.
    before: dict[str, str | None] = field(default_factory=dict)
    after: dict[str, str] = field(default_factory=dict)
    capture: bool = True
    ask_in_panel: bool = False
    ask_seconds: int = ASK_SECONDS
    # The project's linked worktrees that have the same settings, since a program looks for some in its own folder.
    worktrees: list[str] = field(default_factory=list)

    @classmethod
    def find(cls, program: str, project: str) -> "Connection | None":
        file = cls(program, project).file
        try:
            return cls(**json.loads(file.read_text())) if file.exists() else None
        except (ValueError, TypeError) as error:
            raise HiveError(f"{file} is damaged. Delete it, and connect again.") from error

    @property
    def file(self) -> Path:
        project = hashlib.sha256(bytes(Path(self.project))).hexdigest()[:12]
        return Home.locate().connections / f"{self.program}-{project}.json"

    @property
    def client(self) -> Client:
        return Client(self.url, self.token).in_hive(self.hive)

    @property
    def server_name(self) -> str:
        """Skills written for ruflo call tools such as `mcp__ruflo__hive-mind_init`."""
        return "hivecenter" if self.tools == Tools.DEFAULT else "ruflo"

    @property
    def environment(self) -> dict[str, str]:
        return {CONNECTION: str(self.file)}

    def command(self, *arguments: str) -> list[str]:
        """By Python's full path, since an editor may start the program with another PATH. -P ignores the project."""
        return [self.python, "-P", "-m", "hivecenter", *arguments]

    def shell_command(self, *arguments: str) -> str:
        return f"{CONNECTION}={shlex.quote(str(self.file))} {shlex.join(self.command(*arguments))}"

    def save(self) -> None:
        home = Home.locate()
        home.create()
        home.connections.mkdir(mode=0o700, exist_ok=True)
        write_private(self.file, json.dumps(asdict(self), indent=2))
