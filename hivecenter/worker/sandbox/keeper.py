"""Runs a command, and leaves none of its descendants behind. It is a process of its own, so it outlives the worker.

Usage: keeper.py LIFELINE PATIENCE COMMAND...
The tree ends when the command exits, when the pipe LIFELINE closes, or when it is silent for PATIENCE seconds. It also
ends if it is about to use up the machine's memory, as an endless loop may. The exit status is the command's, and is
never 0 if the command was cut short.
"""

import ctypes
import os
import select
import signal
import sys
import time
from contextlib import suppress

import psutil

PR_SET_CHILD_SUBREAPER = 36
LOOK_EVERY = 0.5
GRACE = 2
CUT_SHORT = 128 + signal.SIGTERM


class Tree:
    def __init__(self, command: list[str]) -> None:
        # Orphans, such as daemons, then become children of this process instead of init.
        self.adopts = sys.platform == "linux" and ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
        # Python ignores SIGPIPE, which the command would inherit.
        self.root = os.posix_spawnp(command[0], command, os.environ, setpgroup=0, setsigdef=[signal.SIGPIPE])
        self.status: int | None = None
        self.known: set[psutil.Process] = set()

    def reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.root:
                    self.status = os.waitstatus_to_exitcode(ended[1])

    def is_running(self) -> bool:
        """A look reads every process of the machine, so it is left out while nothing needs its result."""
        if self.adopts and not _memory_is_short():
            self.reap()
        else:
            self.look()
        return self.status is None

    def look(self) -> set[psutil.Process]:
        """Returns the processes that are alive. Outside Linux, orphans are found only by remembering them."""
        self.reap()
        self.known = {each for each in self.known if each.is_running()} | {*psutil.Process().children(recursive=True)}
        return self.known

    def exhausts_memory(self) -> bool:
        used = 0
        for process in self.known if _memory_is_short() else ():
            with suppress(psutil.Error):
                used += process.memory_info().rss
        return used > psutil.virtual_memory().total / 2

    def end(self) -> None:
        deadline = time.monotonic() + GRACE
        _signal(self.look(), signal.SIGTERM)
        while (left := self.look()) and time.monotonic() < deadline + GRACE:
            if time.monotonic() > deadline:
                _signal(left, signal.SIGKILL)
            time.sleep(0.02)
        _signal(left, signal.SIGKILL)


def _memory_is_short() -> bool:
    memory = psutil.virtual_memory()
    return memory.available < memory.total / 20


def _signal(processes: set[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


def keep(lifeline: int, patience: float, command: list[str]) -> int:
    os.set_inheritable(lifeline, False)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    # A child that ends wakes the loop at once.
    woken, waking = os.pipe()
    os.set_blocking(waking, False)
    signal.set_wakeup_fd(waking, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    tree, heard = Tree(command), time.monotonic()
    try:
        while tree.is_running():
            if tree.exhausts_memory():
                print("Hivecenter ended this command, because it was using up the memory.", file=sys.stderr)
                break
            ready = select.select([lifeline, woken], [], [], LOOK_EVERY)[0]
            if woken in ready:
                os.read(woken, 1024)
            if lifeline in ready:
                if not os.read(lifeline, 1024):
                    break
                heard = time.monotonic()
            elif time.monotonic() - heard > patience:
                break
        status = CUT_SHORT if tree.status is None else tree.status
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        tree.end()
    return 128 - status if status < 0 else status


if __name__ == "__main__":
    sys.exit(keep(int(sys.argv[1]), float(sys.argv[2]), sys.argv[3:]))
