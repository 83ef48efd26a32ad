"""`hivecenter service`: what systemd or launchd needs to keep `hivecenter up` running."""

import os
import plistlib
import sys
from collections.abc import Sequence

from hivecenter.home import Home, cache_folder, is_root

# The settings that hold no secret. The others must not land in a file that anyone may read.
CARRIED = ("HIVECENTER_ALLOWED_HOSTS", "HIVECENTER_HTTPS", "HIVECENTER_EMBEDDING_MODEL", "HIVECENTER_URL")
STOP_SECONDS = 60


def systemd_unit(home: Home, flags: Sequence[str]) -> str:
    folder, systemctl = (
        ("/etc/systemd/system", "systemctl") if is_root() else ("~/.config/systemd/user", "systemctl --user")
    )
    lines = [
        f"# Save this as {folder}/hivecenter.service, then run: {systemctl} enable --now hivecenter",
        *([] if is_root() else ["# To keep it running after you log out, also run: loginctl enable-linger"]),
        "# Put model keys, DATABASE_URL and other secrets in the file named below, one NAME=value a line.",
        "[Unit]",
        "Description=Hivecenter",
        "After=network.target",
        "",
        "[Service]",
        "ExecStart=" + " ".join(_quoted(word).replace("$", "$$") for word in _command(flags)),
        *(f"Environment={_quoted(f'{name}={value}')}" for name, value in _variables(home).items()),
        f"EnvironmentFile=-{str(home.path / 'env').replace('%', '%%')}",
        "Restart=on-failure",
        "RestartSec=5",
        "# The launcher stops its children in order, so only it gets the first signal.",
        "KillMode=mixed",
        f"TimeoutStopSec={STOP_SECONDS}",
        "",
        "[Install]",
        f"WantedBy={'multi-user' if is_root() else 'default'}.target",
    ]
    return "\n".join(lines)


def launchd_job(home: Home, flags: Sequence[str]) -> str:
    log = str(home.logs / "launcher.log")
    job = {
        "Label": "hivecenter",
        "ProgramArguments": _command(flags),
        "EnvironmentVariables": _variables(home),
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ExitTimeOut": STOP_SECONDS,
        "StandardOutPath": log,
        "StandardErrorPath": log,
    }
    advice = (
        "<!-- Save this as ~/Library/LaunchAgents/hivecenter.plist, add model keys to EnvironmentVariables, and run:\n"
        "     launchctl bootstrap gui/$UID ~/Library/LaunchAgents/hivecenter.plist -->\n"
    )
    return plistlib.dumps(job).decode().replace("<plist", f"{advice}<plist", 1).rstrip()


def _command(flags: Sequence[str]) -> list[str]:
    return [sys.executable, "-P", "-m", "hivecenter", "up", *flags]


def _variables(home: Home) -> dict[str, str]:
    folders = {"HIVECENTER_HOME": str(home.path), "HIVECENTER_CACHE": str(cache_folder())}
    return folders | {name: os.environ[name] for name in CARRIED if os.environ.get(name)}


def _quoted(word: str) -> str:
    """As one word of a unit file, in which `%` starts a placeholder."""
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("%", "%%") + '"'
