"""A sandbox's ways out: ports of this machine's loopback, and a proxy that admits some hosts."""

import asyncio
import ipaddress
import json
import os
import re
import shutil
import socket
import ssl
import subprocess
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass
from zipfile import BadZipFile, ZipFile

import anyio
import psutil
from anyio.abc import ByteStream, SocketListener
from anyio.streams.buffered import BufferedByteStream
from python_socks import ProxyType
from python_socks.async_.anyio.v2 import Proxy
from tiny_proxy import HttpProxy, SocketStream, create_tunnel

from hivecenter.worker.checks.config import LOWEST_PORT
from hivecenter.worker.sandbox.files import SETTINGS
from hivecenter_client.transport import is_loopback

# Each of these prints where a tool gets its packages when the user has set nothing else.
PIP_SOURCES = "from pip._internal.models.index import PyPI; print(PyPI.url, 'https://' + PyPI.file_storage_domain)"
SOURCE_QUERIES = (
    (sys.executable, "-Ic", PIP_SOURCES),
    ("python3", "-Ic", PIP_SOURCES),
    ("npm", "config", "get", "registry"),
    ("yarn", "config", "get", "registry"),
    ("go", "env", "GOPROXY"),
)
MAVEN_SUPER_POM = "org/apache/maven/model/pom-4.0.0.xml"
SOURCE_VARIABLES = re.compile(
    r"(?:PIP|UV|NPM|YARN|CARGO|COREPACK)_\w{0,40}(?:INDEX|FIND_LINKS|REGISTRY)\w{0,40}|GOPROXY", re.I
)
SOURCE_FILES = (".gradle/init.gradle",)
PROJECT_SOURCE_FILES = (".npmrc", ".yarnrc.yml", ".cargo/config.toml", "uv.toml", "pip.conf", ".venv/pip.conf")
LOCK_FILES = ("uv.lock", "yarn.lock", "Gemfile.lock")
# The address in a comment, in a schema's name or of a proxy is not a source.
NO_SOURCE = re.compile(r"^\s*+[#;]|xmlns|schemaLocation|\.xsd|proxy ?[=:]")
PRIVATE = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.168.0.0/16 224.0.0.0/3"
PRIVATE_V6 = "::/96 64:ff9b:1::/48 fc00::/7 fe80::/9 ff00::/8"
HOST = re.compile(r"[a-z0-9_.-]{1,253}|[0-9a-f:]{2,45}")
URL = re.compile(r"""https?://[^\s"'<>,|]+""")
MOST_HEAD_BYTES = 2**16


def addresses_in(text: str) -> list[str]:
    """The `host:port` of each URL in a text."""
    found = []
    for url in URL.findall(text):
        with suppress(ValueError):
            if (parts := urlsplit(url)).hostname:
                found.append(f"{parts.hostname}:{parts.port or (443 if parts.scheme == 'https' else 80)}")
    return found


def package_sources(checkout: Path) -> list[str]:
    """They are read from the user's own settings and checkout, which no change can edit."""
    texts = [value for name, value in os.environ.items() if SOURCE_VARIABLES.fullmatch(name)]
    files = [Path.home() / name for name in (*SETTINGS.split(), *SOURCE_FILES) if name != "/etc/environment"]
    files += [Path(name) for name in [os.environ.get("PIP_CONFIG_FILE")] if name]
    for file in (*files, *(checkout / name for name in (*PROJECT_SOURCE_FILES, *LOCK_FILES))):
        with suppress(OSError):
            lines = file.read_text(errors="replace").splitlines()
            texts += [line for line in lines if not NO_SOURCE.search(line)]
    return list(
        dict.fromkeys(addresses_in("\n".join([*map(_answer, SOURCE_QUERIES), *_of_cargo(), *_of_maven(), *texts])))
    )


def _of_cargo() -> Iterator[str]:
    """Cargo cannot say, but keeps a folder for each index that it has used, with the address of its downloads."""
    for file in Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo").glob("registry/index/*/config.json"):
        # An index that is a git repository is named for its code host, which serves far more than packages.
        with suppress(OSError, ValueError, KeyError):
            if not file.with_name(".git").exists():
                yield f"https://{file.parent.name.rpartition('-')[0]} {json.loads(file.read_bytes())['dl']}"


def _of_maven() -> Iterator[str]:
    """Maven's default repository is named in the POM that all others extend, which is part of its installation."""
    program = shutil.which("mvn")
    for jar in Path(program).resolve().parent.parent.glob("lib/maven-model-builder*.jar") if program else ():
        with suppress(OSError, KeyError, BadZipFile), ZipFile(jar) as archive:
            yield from re.findall("<url>([^<]{1,200})<", archive.read(MAVEN_SUPER_POM).decode())


@cache
def _answer(query: Sequence[str]) -> str:
    """It runs outside any repository, and is empty for a tool that the user does not have."""
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(query, cwd="/", input="", capture_output=True, text=True, timeout=30, check=True).stdout
    return ""


def is_private(address: str) -> bool:
    """Whether an address is this machine's, or on a network that is private or that this machine is part of."""
    networks = [*PRIVATE.split(), *PRIVATE_V6.split()]
    for own in (each for card in psutil.net_if_addrs().values() for each in card):
        if own.family in (socket.AF_INET, socket.AF_INET6):
            bits = int(ipaddress.ip_address(own.netmask)).bit_count() if own.netmask else None
            networks.append(own.address.partition("%")[0] + (f"/{bits}" if bits else ""))
    return any(_address(address) in ipaddress.ip_network(network, strict=False) for network in networks)


def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    ip = ipaddress.ip_address(text.partition("%")[0])
    return getattr(ip, "ipv4_mapped", None) or ip


def listening() -> set[int]:
    """The TCP ports that are open on this machine. macOS names only those of the user's own processes."""
    try:
        connections: list = psutil.net_connections("tcp")
    except psutil.AccessDenied:
        connections = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                connections += process.net_connections("tcp")
    return {each.laddr.port for each in connections if each.status == psutil.CONN_LISTEN}


def proxy_variables(port: int) -> dict[str, str]:
    url, direct = f"http://127.0.0.1:{port}", "localhost,127.0.0.1,::1"
    env = {"HTTP_PROXY": url, "HTTPS_PROXY": url, "NO_PROXY": direct}
    java = " ".join(f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}" for scheme in ("http", "https"))
    java += " -Daether.connector.http.useSystemProperties=true"
    others = {name: f"{os.environ.get(name, '')} {java}".strip() for name in ("MAVEN_OPTS", "GRADLE_OPTS")}
    node = {"NODE_USE_ENV_PROXY": "1", "YARN_HTTP_PROXY": url, "YARN_HTTPS_PROXY": url}
    return env | {name.lower(): value for name, value in env.items()} | others | node


@dataclass
class Gateway:
    """Decides on, and carries, the connections of one sandboxed command."""

    # Each is a host or `host:port`, and may hold `*`. That alone is every public host.
    hosts: Sequence[str] = ()
    ports: Sequence[int] = ()
    # This is called with any other host, and says whether it is allowed.
    ask: Callable[[str], Awaitable[bool]] | None = None
    refused: list[str] = field(default_factory=list)
    # The hosts that were let through only because every public host is.
    unnamed: set[str] = field(default_factory=set)

    def widened(self, hosts: Sequence[str], ports: Sequence[int], refused: list[str]) -> "Gateway":
        """A program does not use its proxy for an address on the loopback, so such a port is forwarded."""
        places = (host.rpartition(":") for host in (*self.hosts, *hosts))
        local = [int(port) for host, _, port in places if port.isdigit() and _is_loopback(host)]
        opened = sorted(port for port in {*self.ports, *ports, *local} if port >= LOWEST_PORT)
        return replace(self, hosts=[*self.hosts, *hosts], ports=opened, refused=refused)

    @property
    def has_proxy(self) -> bool:
        return bool(self.hosts or self.ask)

    @asynccontextmanager
    async def serving(self, listeners: Mapping[socket.socket, int | None]) -> AsyncIterator[None]:
        """Each socket listens inside the sandbox, for that port of the host or, with None, as the proxy."""
        tasks = [asyncio.create_task(self._serve(*each)) for each in listeners.items()]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            for listener in listeners:
                listener.close()

    async def _serve(self, listener: socket.socket, port: int | None) -> None:
        async def carry(client: ByteStream) -> None:
            async with client:
                with suppress(Exception):  # A connection that fails is closed, and the others go on.
                    await (self._proxy(client) if port is None else _forward(client, port))

        async with await SocketListener.from_socket(listener) as accepting:
            await accepting.serve(carry)

    async def _proxy(self, stream: ByteStream) -> None:
        buffered = BufferedByteStream(stream)
        head = await buffered.receive_until(b"\r\n\r\n", MOST_HEAD_BYTES)
        client = SocketStream(buffered)
        proxy, tunnels = HttpProxy(client), head.startswith(b"CONNECT ")
        if tunnels:
            buffered.feed_data(head + b"\r\n\r\n" + await _unread(buffered))
            (host, port), request = await proxy.negotiate(), b""
        else:
            host, port, request = _for_origin(head)
        host = host.lower().rstrip(".")
        upstream = _upstream(host, "https" if tunnels else "http")
        if (places := await self._admit(host, port, direct=upstream is None)) is None:
            self.refused += [host] if HOST.fullmatch(host) and host not in self.refused else []
            await proxy.respond(403, "Not allowed by the Hivecenter sandbox")
            return
        try:
            remote = (await upstream.connect(host, port)).anyio_stream if upstream else await _connect(places, port)
        except OSError:
            await proxy.respond(502, "Bad Gateway")
            return
        async with remote:
            await (proxy.respond(200, "Connection established") if tunnels else remote.send(request))
            await create_tunnel(client, SocketStream(remote))

    async def _admit(self, host: str, port: int, *, direct: bool) -> list[str] | None:
        """The addresses to connect to, or None. A name is looked up once, and only if it may be reached."""
        if not HOST.fullmatch(host):
            return None
        if _is_loopback(host):
            return ["127.0.0.1", "::1"] if port in self.ports else None
        patterns = [each for each in self.hosts if fnmatchcase(host, each) or fnmatchcase(f"{host}:{port}", each)]
        if not (patterns or (self.ask and await self.ask(host))):
            return None
        # A host may have a private address only if a person has named it, in a setting or by a yes.
        named = any(each != "*" for each in patterns) or not patterns
        places = []
        with suppress(OSError):  # The user's own proxy may know a name that this machine does not.
            if direct or not named:
                places = [str(each[4][0]) for each in await anyio.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
        for place in places:
            # Whoever owns a name can point it at this machine, or at the link on which a cloud hands out keys.
            local = _is_loopback(place) and port not in self.ports
            if local or (_address(place).is_link_local and place != host) or (is_private(place) and not named):
                return None
        self.unnamed.update([] if named else [host])
        return places


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return is_loopback(f"http://[{host}]" if ":" in host else f"http://{host}")
    return False


async def _unread(stream: BufferedByteStream) -> bytes:
    return await stream.receive_exactly(len(stream.buffer))


def _for_origin(head: bytes) -> tuple[str, int, bytes]:
    """The host and port of a plain HTTP request, and the request as that server expects it."""
    first, *headers = head.decode("latin-1").split("\r\n")
    method, target, version = first.split(" ")
    url = urlsplit(target)
    # The client must not reuse this connection for another host.
    kept = [line for line in headers if not line.lower().startswith(("proxy-", "connection:"))]
    path = url._replace(scheme="", netloc="").geturl() or "/"
    lines = [f"{method} {path} {version}", *kept, "Connection: close", "", ""]
    return url.hostname or "", url.port or 80, "\r\n".join(lines).encode("latin-1")


async def _forward(client: ByteStream, port: int) -> None:
    async with await anyio.connect_tcp("localhost", port) as remote:
        await create_tunnel(SocketStream(client), SocketStream(remote))


def _upstream(host: str, scheme: str) -> Proxy | None:
    """The user's own proxy, if they have one for this host."""
    proxies = getproxies()
    if not (url := proxies.get(scheme) or proxies.get("all")) or _is_loopback(host) or proxy_bypass(host):
        return None
    via = urlsplit(url if "://" in url else f"http://{url}")
    kind = ProxyType.SOCKS5 if via.scheme.startswith("socks") else ProxyType.HTTP
    tls = ssl.create_default_context() if via.scheme == "https" else None
    login = unquote(via.username or ""), unquote(via.password or "")
    return Proxy(kind, via.hostname or "", via.port or (443 if tls else 80), *login, proxy_ssl=tls)


async def _connect(places: Iterable[str], port: int) -> ByteStream:
    for place in places:
        with suppress(OSError):
            return await anyio.connect_tcp(place, port)
    raise OSError("No address of the host answers.")
