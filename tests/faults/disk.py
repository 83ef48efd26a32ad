"""Leave a server no room to write, without touching the machine's own disk."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

ROOMY = "size=2g"


class Disk:
    """A tmpfs that is shrunk to what it holds. Where none can be mounted, no process may write to a file instead."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="hivecenter-disk-", dir="/tmp"))
        self.folder.chmod(0o755)
        self.mounted = False

    def __enter__(self) -> "Disk":
        self.mounted = bool(shutil.which("mount")) and self._mount(f"{ROOMY},mode=755")
        return self

    def __exit__(self, *exception: object) -> None:
        if self.mounted:
            subprocess.run(["umount", "--lazy", self.folder], check=True)
        shutil.rmtree(self.folder)

    @property
    def can_fill(self) -> bool:
        return self.mounted or bool(shutil.which("prlimit"))

    @contextmanager
    def full(self, writers: list[psutil.Process]) -> Iterator[None]:
        if self.mounted:
            # It refuses to shrink if it has grown since it was measured.
            assert any(self._mount(f"remount,size={shutil.disk_usage(self.folder).used}") for _ in range(100))
        else:
            _limit_files(writers, "0")
        try:
            yield
        finally:
            if self.mounted:
                assert self._mount(f"remount,{ROOMY}")
            else:
                _limit_files(writers, "unlimited")

    def _mount(self, options: str) -> bool:
        command = ["mount", "-t", "tmpfs", "-o", options, "tmpfs", str(self.folder)]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0


def _limit_files(parents: list[psutil.Process], size: str) -> None:
    """Children that were started meanwhile have inherited the limit. Only a process's own user may set it."""
    for parent in parents:
        with suppress(psutil.NoSuchProcess):
            owner = {"user": parent.uids().real, "group": parent.gids().real}
            for process in (parent, *parent.children(recursive=True)):
                command = ["prlimit", f"--pid={process.pid}", f"--fsize={size}:"]
                subprocess.run(command, capture_output=True, check=False, **owner)
