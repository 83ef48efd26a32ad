"""One sandbox: what its commands see, and how each is started."""

import os
import shlex
import socket
import subprocess
import sys
import tempfile
from asyncio import to_thread
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import anyio
import psutil

from hivecenter.home import Home, write_private
from hivecenter.worker.checkout.worktrees import SCRATCH, Worktree
from hivecenter.worker.checks.config import Config
from hivecenter.worker.sandbox import engines, environment, files, hints, network, processes
from hivecenter.worker.sandbox.engines import Bubblewrap, Engine, Layout, Seatbelt
from hivecenter.worker.sandbox.files import Ignored, Mode, Mount, Toolchains, credentials_in
from hivecenter.worker.sandbox.network import Gateway
from hivecenter_client.errors import HiveError

PYTHON = Path(sys.executable).resolve()
# It lies above the range from which Linux hands out ports, so it is in no test's way.
PROXY_PORT = 61080
OBJECTS = Path("/run/hivecenter/objects")
# This runs first inside, and hands the worker sockets that listen on the sandbox's own loopback.
ENTRY = """
import os, signal, socket, sys
with socket.socket(fileno=int(sys.argv[1])) as channel:
    ports = [int(port) for port in sys.argv[2].split()]
    listeners = [socket.create_server(("127.0.0.1", port)) for port in ports]
    try:
        listeners += [socket.create_server(("::1", port), family=socket.AF_INET6) for port in ports]
    except OSError:
        pass
    socket.send_fds(channel, [b"."], [listener.fileno() for listener in listeners])
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
os.execvp(sys.argv[3], sys.argv[3:])
"""


@dataclass(frozen=True)
class Rights:
    """What one command gets beyond what a check does."""

    mounts: Sequence[Mount] = ()
    # Patterns of the user's variables that it gets although they look like credentials.
    passed: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    gateway: Gateway = field(default_factory=Gateway)


class Unconfined:
    """What stands in for a sandbox under `--no-sandbox`."""

    confined = False

    def __init__(self, worktree: Worktree) -> None:
        self.worktree = worktree
        # Where a command finds the worktree.
        self.place = worktree.folder

    @asynccontextmanager
    async def start(
        self, command: Sequence[str], rights: Rights, patience: float, *, talks: bool, within: str = ""
    ) -> AsyncIterator[processes.Child]:
        path = await to_thread(environment.import_path, self.place, self.worktree.repository.root)
        env = environment.of_the_user() | path | {"PWD": str(self.place / within), **rights.variables}
        async with processes.kept(command, self.place / within, env, patience, talks=talks) as child:
            yield child

    def explain(self, command: str, output: str, *, in_setup: bool = False) -> str:
        return ""


class Sandbox:
    """Runs commands on a worktree, which they see in place of the checkout. Their other writes go when it does."""

    confined = True

    def __init__(
        self, engine: Engine, config: Config, worktree: Worktree, agent: Sequence[str] = (), *, installs: bool = False
    ) -> None:
        """`agent` is a coding agent's command line. `installs` says that a command may add packages."""
        self.engine, self.allowance, self.worktree, self.installs = engine, config.allowance, worktree, installs
        self.checkout, self.scratch = worktree.repository.root, worktree.folder.with_name(SCRATCH)
        self.home = Path.home().resolve()
        self.place = self.checkout if isinstance(engine, Bubblewrap) else worktree.folder
        self.mounts = [Mount(self.checkout, worktree.folder, Mode.WRITE)]
        # These note what commands have been kept from, for `explain`.
        self.hidden: list[Path] = []
        self.withheld: list[str] = []
        self.refused: list[str] = []
        for each in (self.home, Path("/tmp"), Path("/var/tmp")):
            self._behind(each).mkdir(parents=True, exist_ok=True)
        if engine.overlays and not installs:
            engines.keep_small_layers_in_memory(self.scratch)
        self._furnish(config, agent)
        self._lend_objects()
        self.put(self.home / ".gitconfig", worktree.identity)

    @asynccontextmanager
    async def start(
        self, command: Sequence[str], rights: Rights, patience: float, *, talks: bool, within: str = ""
    ) -> AsyncIterator[processes.Child]:
        gateway = rights.gateway.widened(self.allowance.hosts, self.allowance.ports, self.refused)
        layout, env = await to_thread(self.prepare, rights, within)
        async with AsyncExitStack() as stack:
            channel, inner = map(stack.enter_context, socket.socketpair())
            listeners: dict[socket.socket, int | None] = {}
            if isinstance(self.engine, Seatbelt):
                listeners[proxy := stack.enter_context(socket.create_server(("127.0.0.1", 0)))] = None
                port, inside, folder = proxy.getsockname()[1], [], layout.folder
                line = self.engine.command(layout, sorted(await to_thread(network.listening) - {port, *gateway.ports}))
            else:
                port, inside, folder = PROXY_PORT, [*gateway.ports, *[PROXY_PORT] * gateway.has_proxy], self.scratch
                entry = [str(PYTHON), "-ISc", ENTRY, str(inner.fileno()), " ".join(map(str, inside))]
                line = self.engine.command(layout) + (entry if inside else [])
            env |= network.proxy_variables(port) if gateway.has_proxy else {}
            handed = [inner.fileno()] if inside else []
            kept = processes.kept([*line, *command], folder, env, patience, talks=talks, handed=handed)
            child = await stack.enter_async_context(kept)
            inner.close()
            await stack.enter_async_context(gateway.serving(await _listeners(channel, inside) if inside else listeners))
            yield child

    def explain(self, command: str, output: str, *, in_setup: bool = False) -> str:
        """For a command that failed: the lines of hivecenter.toml that would allow what it seems to have missed."""

        def mode_of(path: Path) -> Mode | None:
            return cover.mode if (cover := _cover(self.mounts, path)) else None

        kept = hints.Kept(self.checkout, self.hidden, self.withheld, self.refused, self.allowance.ports, mode_of)
        return hints.explain(kept, command, output, "setup_hosts" if in_setup else "hosts")

    def prepare(self, rights: Rights, within: str) -> tuple[Layout, dict[str, str]]:
        mounts = sorted([*self.mounts, *rights.mounts], key=lambda mount: len(mount.target.parts))
        layout = Layout(self.scratch, mounts, self.place / within)
        passed = [*self.allowance.env, *rights.passed]
        env, self.withheld = environment.confined(environment.of_the_user(), passed, self.allowance.ports)
        env |= {"PWD": str(layout.folder), "TMPDIR": "/tmp", "HOME": str(self.home)}
        env |= {name: "/tmp" for name in ("TMP", "TEMP") if name in env}
        if isinstance(self.engine, Seatbelt):
            return layout, self._without_mounts(mounts, env) | dict(rights.variables)
        for at, mount in enumerate(mounts):
            if (cover := _cover(mounts[:at], mount.target.parent)) is None:
                _refuse_links(layout.root, self._behind(mount.target))
            elif cover.mode != Mode.READ:
                top = cover.source if cover.mode == Mode.WRITE else layout.upper(cover)
                _refuse_links(top, top / mount.target.relative_to(cover.target))
        return layout, env | dict(rights.variables)

    def extras(self, mounts: Sequence[Mount]) -> list[Mount]:
        """Makes these ready to be among one command's rights."""
        for link in (mount for mount in mounts if mount.mode == Mode.LINK):
            self._link(link.target, link.source)
        return [each for mount in mounts if mount.mode != Mode.LINK and (each := self._settled(mount))]

    def real(self, path: Path) -> Path:
        """Where a path is on the host. The sandbox gets a link to that place, as the host has."""
        if (real := path.resolve()) != path:
            self._link(path, real)
        return real

    def put(self, path: Path, text: str) -> None:
        """Writes a file that exists only in the sandbox."""
        file = self._behind(path)
        _refuse_links(self.scratch, file.parent)
        file.parent.mkdir(parents=True, exist_ok=True)
        write_private(file, text)

    def new_folder(self) -> Path:
        """A scratch folder that no command has seen."""
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def _furnish(self, config: Config, agent: Sequence[str]) -> None:
        worktree, ignored, toolchains = self.worktree, Ignored.of(self.checkout), Toolchains(self.checkout)
        layers = [layer for layer in ignored.layers if worktree.has_room_for(layer.target)]
        copied = worktree.bring(config.copy, but=[layer.target for layer in layers if layer.source.is_dir()])
        for file in ignored.copied:
            worktree.copy_in(file)
        layers = [layer for layer in layers if worktree.has_room_for(layer.target)]

        lines = "\n".join([*config.setup, *config.checks.values(), shlex.join(agent)])
        tools = [*toolchains.program(PYTHON), *toolchains.of_the_user(), *toolchains.named_by(lines)]
        for path in (*(layer.source for layer in layers), *filter(Path.is_symlink, ignored.copied)):
            tools += toolchains.dependencies(path)
        # An editable install may know the checkout by a path that goes through a link.
        tools += (each for each in files.shown(Path(os.environ.get("PWD", "/")), Mode.READ) if each.mode == Mode.LINK)
        tools = [mount for mount in dict.fromkeys(tools) if not mount.target.is_relative_to(self.checkout)]
        allowed = self._allowed()
        self._show([*files.system(), *tools, *layers, *filter(self._may_cover, files.named_by(agent)), *allowed])

        secrets = dict.fromkeys([*files.private_system_files(), *ignored.hidden], "")
        secrets |= (each for mount in (*tools, *layers) if mount.mode != Mode.LINK for each in credentials_in(mount))
        wanted = [*copied, *(mount.target for mount in allowed if mount.mode != Mode.LINK)]
        secrets = {path: text for path, text in secrets.items() if not any(map(path.is_relative_to, wanted))}
        ours = [path.resolve() for path in (Home.locate().path, Home.locate().sockets) if path.exists()]
        for path, text in (secrets | dict.fromkeys(ours, "")).items():
            self._hide(path, text)
        for mount in self.mounts[1:]:
            if _cover(self.mounts, mount.target.parent) is self.mounts[0] and worktree.has_room_for(mount.target):
                worktree.stand_in(mount.target, None if self.place == self.checkout else mount.source)

    def _allowed(self) -> list[Mount]:
        """What `[sandbox]` names. PostgreSQL's clients go through its socket when they are given no host."""
        sockets = [f"{top}/.s.PGSQL.{port}" for port in self.allowance.ports for top in ("/var/run/postgresql", "/tmp")]
        mounts: list[Mount] = []
        for names, mode in (([*self.allowance.read, *sockets], Mode.READ), (self.allowance.write, Mode.WRITE)):
            for path in (self.checkout / os.path.expanduser(os.path.expandvars(name)) for name in names):
                if mode == Mode.WRITE and not os.path.lexists(path):
                    path.mkdir(parents=True, exist_ok=True)
                mounts += files.shown(path, mode)
        return [mount for mount in mounts if mount.target != self.checkout]

    def _may_cover(self, mount: Mount) -> bool:
        """A change cannot replace an agent's own script. But no folder of the checkout may hide the worktree's."""
        if not mount.target.is_relative_to(self.checkout):
            return True
        twin = self.worktree.folder / mount.target.relative_to(self.checkout)
        is_file = mount.source.is_file() and twin.is_file() and twin.resolve() == twin
        return mount.mode != Mode.LINK and (is_file or self.worktree.has_room_for(mount.target))

    def _show(self, mounts: Iterable[Mount]) -> None:
        """A mount inside another is left out, unless it allows more."""
        settled = filter(None, map(self._settled, dict.fromkeys(mounts)))
        for mount in sorted(settled, key=lambda each: (len(each.target.parts), each.mode == Mode.READ)):
            cover = _cover(self.mounts, mount.target)
            bare = cover in (None, self.mounts[0])
            if mount.mode == Mode.LINK:
                if bare:
                    self._link(mount.target, mount.source)
            elif bare or mount.mode == Mode.WRITE or (cover and cover.mode == Mode.READ != mount.mode):
                self.mounts.append(mount)

    def _hide(self, path: Path, text: str) -> None:
        """A file that is shown appears with that text, and a folder empty."""
        if (cover := _cover(self.mounts, path)) is None or any(map(path.is_relative_to, self.hidden)):
            return
        if cover is not self.mounts[0]:
            blank = self.scratch / ("no-files" if path.is_dir() else f"text-{len(self.mounts) if text else 0}")
            blank.mkdir(exist_ok=True) if path.is_dir() else blank.write_text(text)
            self.mounts.append(Mount(path, blank, Mode.READ))
        self.hidden.append(path)

    def _settled(self, mount: Mount) -> Mount | None:
        """Where there can be no overlay, a layer is shown read-only, copied or left out."""
        if mount.mode in (Mode.READ, Mode.WRITE, Mode.LINK):
            return mount
        if mount.mode == Mode.TOOLCHAIN and not self.installs:
            return replace(mount, mode=Mode.READ)
        if self.engine.overlays and mount.source not in _above_mounts():
            return mount
        # A store in ~/.cache holds browsers and the like, which an install only reads.
        written = mount.mode == Mode.STORE and self.installs and ".cache" not in mount.source.parts
        if mount.mode == Mode.CACHE or written:
            return None
        # On macOS, the programs in a copy of a virtual environment would still start the original.
        in_use = mount.mode == Mode.VIRTUAL_ENV and self.installs and self.place == self.checkout
        if mount.mode in (Mode.NODE_MODULES, Mode.BUILD) or in_use:
            copy = self.new_folder() / "copy"
            options = ["-Rpc"] if sys.platform == "darwin" else ["-a", "--reflink=auto"]
            subprocess.run(["cp", *options, mount.source, copy], capture_output=True, check=False)
            return Mount(mount.target, copy, Mode.WRITE)
        return replace(mount, mode=Mode.READ)

    def _lend_objects(self) -> None:
        """The user's objects lie under the checkout's path, where the worktree now stands, so they appear elsewhere."""
        for number, (alternates, stores) in enumerate(self.worktree.borrowed.items()):
            places = {store: OBJECTS / f"{number}-{at}" for at, store in enumerate(stores)}
            self.mounts += [Mount(place, store, Mode.READ) for store, place in places.items()]
            if self.place == self.checkout:
                alternates.write_text("".join(f"{place}\n" for place in places.values()))
                for store in (store for store in stores if (store / "info/alternates").exists()):
                    self.mounts.append(Mount(places[store] / "info", self.new_folder(), Mode.READ))

    def _without_mounts(self, mounts: Sequence[Mount], env: dict[str, str]) -> dict[str, str]:
        """On macOS, links and variables lead to what a mount would put in place."""
        for mount in mounts:
            if mount.target.is_relative_to(self.home):
                self._link(mount.target, mount.source)
        moved = {str(mount.target): str(mount.source) for mount in mounts}
        env = {name: moved.get(value, value) for name, value in env.items()}
        scratch = {"HOME": str(self._behind(self.home)), "TMPDIR": str(self._behind(Path("/tmp")))}
        return env | scratch | environment.import_path(self.worktree.folder, self.checkout)

    def _link(self, path: Path, target: Path) -> None:
        link = self._behind(path)
        if link.parent.resolve() == link.parent and not os.path.lexists(link):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(target)

    def _behind(self, path: Path) -> Path:
        """The host's file that appears at a path which no mount covers."""
        return self.scratch / "root" / path.relative_to("/")


def _cover(mounts: Sequence[Mount], path: Path) -> Mount | None:
    """The mount that decides what is at a path: the deepest, and of two at one place the later."""
    parts = path.parts
    around = [mount for mount in mounts if mount.target.parts == parts[: len(mount.target.parts)]]
    return max(reversed(around), key=lambda mount: len(mount.target.parts), default=None)


def _refuse_links(top: Path, path: Path) -> None:
    """An earlier command could have left a link there, which would aim a mount or a write at the host."""
    for part in (path, *path.parents[: len(path.parts) - len(top.parts)]):
        if part.is_symlink():
            raise HiveError(f"The sandbox cannot start, because a command has made {part.name} a link.")


@cache
def _above_mounts() -> set[Path]:
    """An ordinary user cannot lay an overlay over a folder that has a mount in it."""
    return {folder for each in psutil.disk_partitions(all=True) for folder in Path(each.mountpoint).parents}


async def _listeners(channel: socket.socket, ports: Sequence[int]) -> dict[socket.socket, int | None]:
    """There are none if the sandbox failed to start. Its output then says why."""
    await anyio.wait_readable(channel)
    listeners = [socket.socket(fileno=each) for each in socket.recv_fds(channel, 1, 2 * len(ports))[1]]
    return {each: None if port == PROXY_PORT else port for each, port in zip(listeners, [*ports, *ports], strict=False)}
