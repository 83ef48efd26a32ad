"""`hivecenter service`: what systemd or launchd needs to keep the server or a worker running."""

import os
import plistlib
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hivecenter.home import Home, cache_folder, is_root
from hivecenter.variables import VARIABLES

# The settings that hold no secret. The others must not land in a file that anyone may read.
FOR_THE_SERVER = [name for name, variable in VARIABLES.items() if variable.carried]
# With these a worker finds the programs, logins and certificates that it finds in the user's shell.
FOR_A_WORKER = re.compile(
    r"PATH|HOME|LANG|LC_ALL|VIRTUAL_ENV|CONDA_PREFIX|NVM_DIR|GO(?:ROOT|PATH)|(?:JAVA|CARGO|RUSTUP|PNPM|VOLTA|CODEX)_HOME"
    r"|PYENV_ROOT|XDG_(?:CONFIG|DATA|STATE|CACHE)_HOME|CLAUDE_CONFIG_DIR|HIVECENTER_(?:URL|SANDBOX)"
    r"|SSL_CERT_(?:FILE|DIR)|REQUESTS_CA_BUNDLE|NODE_EXTRA_CA_CERTS|PIP_CERT"
)
# launchd has no setting for a file of variables. This exports each NAME=value of the file $0 without running it.
WITH_SECRETS = (
    '[ -f "$0" ] && while IFS= read -r line || [ -n "$line" ]; do case $line in [A-Za-z_]*=*) export "$line";; esac; '
    'done < "$0"; exec "$@"'
)
STOP_SECONDS = 60
WORKER_PAUSE_SECONDS = 30


@dataclass(frozen=True)
class Service:
    home: Home
    name: str
    arguments: Sequence[str]
    carried: Mapping[str, str]
    # The repository of a worker. The server has none.
    repository: Path | None = None

    @classmethod
    def of_server(cls, home: Home, flags: Sequence[str]) -> "Service":
        carried = {name: os.environ[name] for name in FOR_THE_SERVER if os.environ.get(name)}
        return cls(home, "hivecenter", ["up", *flags], carried)

    @classmethod
    def of_worker(cls, home: Home, name: str, repository: Path, flags: Sequence[str]) -> "Service":
        carried = {name: value for name, value in os.environ.items() if FOR_A_WORKER.fullmatch(name)}
        return cls(home, f"hivecenter-worker-{name}", ["work", "--repo", str(repository), *flags], carried, repository)

    @property
    def command(self) -> list[str]:
        return [sys.executable, "-P", "-m", "hivecenter", *self.arguments]

    @property
    def variables(self) -> dict[str, str]:
        return {"HIVECENTER_HOME": str(self.home.path), "HIVECENTER_CACHE": str(cache_folder()), **self.carried}

    @property
    def secrets(self) -> Path:
        """A worker has a file of its own, so that it never holds the database's password."""
        return self.home.path / ("worker-env" if self.repository else "env")


def systemd_unit(service: Service) -> str:
    folder, systemctl = (
        ("/etc/systemd/system", "systemctl") if is_root() else ("~/.config/systemd/user", "systemctl --user")
    )
    worker = service.repository is not None
    lines = [
        f"# Save this as {folder}/{service.name}.service, then run: {systemctl} enable --now {service.name}",
        *([] if is_root() else ["# To keep it running after you log out, also run: loginctl enable-linger"]),
        "# Put model keys and other secrets in the file named below, one NAME=value a line.",
        "[Unit]",
        f"Description=Hivecenter{' worker' * worker}",
        f"After=network.target{' hivecenter.service' * worker}",
        *(["# It tries again for as long as the server is away.", "StartLimitIntervalSec=0"] if worker else []),
        "",
        "[Service]",
        "ExecStart=" + " ".join(_quoted(word).replace("$", "$$") for word in service.command),
        *(f"Environment={_quoted(f'{name}={value}')}" for name, value in service.variables.items()),
        f"EnvironmentFile=-{str(service.secrets).replace('%', '%%')}",
        f"Restart={'always' if worker else 'on-failure'}",
        f"RestartSec={WORKER_PAUSE_SECONDS if worker else 5}",
        *(["# A check that runs out of memory must not take the worker with it.", "OOMPolicy=continue"] * worker),
        "# The main process stops its children in order, so only it gets the first signal.",
        "KillMode=mixed",
        f"TimeoutStopSec={STOP_SECONDS}",
        "",
        "[Install]",
        f"WantedBy={'multi-user' if is_root() else 'default'}.target",
    ]
    return "\n".join(lines)


def launchd_job(service: Service) -> str:
    log = str(service.home.logs / f"{service.name if service.repository else 'launcher'}.log")
    job = {
        "Label": service.name,
        "ProgramArguments": ["/bin/sh", "-c", WITH_SECRETS, str(service.secrets), *service.command],
        "EnvironmentVariables": service.variables,
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ExitTimeOut": STOP_SECONDS,
        "StandardOutPath": log,
        "StandardErrorPath": log,
    }
    if service.repository:
        job |= {
            "KeepAlive": True,
            "ThrottleInterval": WORKER_PAUSE_SECONDS,
            "WorkingDirectory": str(service.repository),
        }
    file = f"~/Library/LaunchAgents/{service.name}.plist"
    advice = (
        f"<!-- Save this as {file}, then run:\n     launchctl bootstrap gui/$UID {file}\n"
        f"     Put model keys and other secrets in the file `{service.secrets.name}` named below, "
        "one NAME=value a line, without quotes. -->\n"
    )
    return plistlib.dumps(job).decode().replace("<plist", f"{advice}<plist", 1).rstrip()


def _quoted(word: str) -> str:
    """As one word of a unit file, in which `%` starts a placeholder."""
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("%", "%%") + '"'
