"""PostgreSQL and Redis, private or the user's own, and the Django commands that run against them."""

import os
import pwd
import re
import shutil
import signal
import socket
import stat
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import psycopg

from hivecenter.home import Home, cache_folder, is_root
from hivecenter.local.packages import programs
from hivecenter.local.supervisor import START_SECONDS, HomeInUse, Program, Supervisor, supervising
from hivecenter.terminal import Say
from hivecenter_client.errors import HiveError

# -P keeps a folder named `apps` in the user's working directory from hiding ours.
PYTHON = [sys.executable, "-P", "-m"]
Environment = dict[str, str]


def environment(home: Home, **variables: str) -> Environment:
    return {
        # Blocks above this size go back to the system when they are freed.
        # Smaller ones, such as a search's arrays, are reused, since fresh pages cost more than the search does.
        "MALLOC_MMAP_THRESHOLD_": str(2**21),
        "MALLOC_TRIM_THRESHOLD_": str(2**22),
        **os.environ,
        "DJANGO_SETTINGS_MODULE": "hivecenter.server.settings",
        "HIVECENTER_HOME": str(home.path),
        "HIVECENTER_CACHE": str(cache_folder()),
        **variables,
    }


def django(env: Environment, *arguments: str) -> str:
    """Run a management command and return what it printed."""
    result = subprocess.run([*PYTHON, "django", *arguments], env=env, capture_output=True, text=True, check=False)
    if result.returncode:
        raise HiveError(f"`manage.py {arguments[0]}` failed:\n{result.stderr.strip()[-2000:]}")
    return result.stdout.strip()


@contextmanager
def reach_services(home: Home, say: Say) -> Iterator[Environment]:
    """Use the running server's services or, with no server, run them for as long as the command takes."""
    if database_url := os.environ.get("DATABASE_URL"):
        _check_database(database_url)
        yield environment(home)
        return
    deadline = time.monotonic() + START_SECONDS
    with ExitStack() as stack:
        while True:
            try:
                supervisor = stack.enter_context(supervising(home, say))
            except HomeInUse:
                if server := home.server():
                    yield environment(home, DATABASE_URL=server.database_url, REDIS_URL=server.redis_url)
                    return
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.2)  # A server is starting, or another command has the services.
            else:
                env = start_services(supervisor)
                django(env, "migrate")
                yield env
                return


def start_services(supervisor: Supervisor) -> Environment:
    """Start whichever of PostgreSQL and Redis the user has not brought."""
    supervisor.home.secret_key()
    if database_url := os.environ.get("DATABASE_URL"):
        _check_database(database_url)
    redis_url = os.environ.get("REDIS_URL")
    if redis_url and not redis_url.startswith(("redis://", "rediss://", "unix://")):
        raise HiveError("REDIS_URL must start with redis://, rediss:// or unix://.")
    return environment(
        supervisor.home,
        DATABASE_URL=database_url or start_postgres(supervisor),
        REDIS_URL=redis_url or _start_redis(supervisor),
    )


def start_postgres(supervisor: Supervisor, *, durable: bool = True) -> str:
    home = supervisor.home
    folder = _prepare(supervisor)
    if not home.postgres.exists():
        supervisor.say(f"Creating the database in {home.postgres}")
        _create_cluster(home, folder, durable)
    # The launcher holds the home's lock and has ended its earlier children, so a lock file is stale unless its
    # server is still there. PostgreSQL alone would mistake an unreaped or reused process id for that server.
    if not _listening(home.sockets / ".s.PGSQL.5432"):
        (home.postgres / "postmaster.pid").unlink(missing_ok=True)
        (home.sockets / ".s.PGSQL.5432.lock").unlink(missing_ok=True)
    settings = ["listen_addresses=", f"unix_socket_directories={home.sockets}", "max_connections=400", "jit=off"]
    # PostgreSQL's default assumes a spinning disk, and would read a whole table where an index is quicker.
    settings += ["random_page_cost=1.1"]
    # A failed statement, and the details of its error, would put what agents wrote into the log.
    settings += ["log_min_error_statement=panic", "log_error_verbosity=terse"]
    settings += [] if durable else ["fsync=off"]
    command = [str(folder / "postgres"), "-D", str(home.postgres), *(f"--{setting}" for setting in settings)]
    supervisor.start(Program("postgres", command, _as_service_user(), signal.SIGINT, service=True))
    supervisor.wait_until("postgres", lambda: _ensure_database(home))
    return home.database_url


@contextmanager
def scratch_postgres(say: Say) -> Iterator[Supervisor]:
    """A new, empty server, at `home.database_url`. What a killed command left behind is cleared away first."""
    programs(say)
    folder = cache_folder() / "scratch"
    folder.mkdir(exist_ok=True)
    folder.chmod(0o755)  # Under root, another user runs the server.
    for abandoned in folder.glob("*/postgres"):
        with suppress(HomeInUse), _occupying(Home(abandoned.parent)):
            pass
    with ExitStack() as stack:
        for slot in count():
            with suppress(HomeInUse):
                supervisor = stack.enter_context(_occupying(Home(folder / str(slot))))
                break
        start_postgres(supervisor, durable=False)
        yield supervisor


def _start_redis(supervisor: Supervisor) -> str:
    home = supervisor.home
    folder = _prepare(supervisor)
    address = home.sockets / "redis.sock"
    # Redis holds only hints, so it saves nothing.
    command = [str(folder / "redis-server"), "--port", "0", "--unixsocket", str(address), "--save", ""]
    supervisor.start(Program("redis", [*command, "--dir", str(home.sockets)], _as_service_user(), service=True))
    supervisor.wait_until("redis", lambda: _listening(address))
    return home.redis_url


def _as_service_user() -> dict[str, Any]:
    """Options for a subprocess. PostgreSQL refuses to run as root, and neither server needs the user's API keys."""
    options: dict[str, Any] = {"cwd": "/", "env": {"PATH": os.defpath, "LC_ALL": "C"}}
    if is_root():
        nobody = pwd.getpwnam("nobody")
        options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
    return options


def _prepare(supervisor: Supervisor) -> Path:
    home = supervisor.home
    folder = programs(supervisor.say)
    if is_root():
        home.path.chmod(home.path.stat().st_mode | stat.S_IXOTH)
        for path, variable in ((home.path, "HIVECENTER_HOME"), (folder, "HIVECENTER_CACHE")):
            if subprocess.run(["test", "-x", path], check=False, **_as_service_user()).returncode:
                raise HiveError(
                    f"Under root, PostgreSQL runs as the user 'nobody', who cannot reach {path}. "
                    f"Set {variable} to a folder whose parents everyone may enter, such as one under /var/lib."
                )
    _private_folder(home.sockets)
    return folder


def _private_folder(path: Path) -> None:
    """Whoever can enter the sockets' folder can use the database, so it must be ours alone."""
    options = _as_service_user()
    user = options.get("user", os.geteuid())
    path.mkdir(mode=0o700, exist_ok=True)
    found = path.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid not in (user, os.geteuid()):
        raise HiveError(f"{path} belongs to someone else. Remove it, or set HIVECENTER_HOME to another folder.")
    path.chmod(0o700)
    os.chown(path, user, options.get("group", -1))


def _create_cluster(home: Home, folder: Path, durable: bool) -> None:
    """Build it aside and rename it, so that an interrupted first start leaves no half-made database."""
    draft = home.path / "postgres.new"
    shutil.rmtree(draft, ignore_errors=True)
    _private_folder(draft)
    flags = ["--username=hivecenter", "--auth=trust", "--encoding=UTF8", "--locale-provider=builtin", "--locale=C"]
    flags += [] if durable else ["--no-sync"]
    command = [str(folder / "initdb"), *flags, "--builtin-locale=C.UTF-8", str(draft)]
    result = subprocess.run(command, capture_output=True, text=True, check=False, **_as_service_user())
    if result.returncode:
        raise HiveError(f"Could not create the database:\n{result.stderr}")
    draft.rename(home.postgres)


def _ensure_database(home: Home) -> bool:
    try:
        with psycopg.connect(home.database_url, dbname="postgres", autocommit=True) as connection:
            if not connection.execute("SELECT 1 FROM pg_database WHERE datname = 'hivecenter'").fetchone():
                connection.execute("CREATE DATABASE hivecenter")
    except psycopg.OperationalError:
        return False
    return True


def _listening(address: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(address)) == 0


@contextmanager
def _occupying(home: Home) -> Iterator[Supervisor]:
    with supervising(home, lambda text: None) as supervisor:
        shutil.rmtree(home.postgres, ignore_errors=True)
        try:
            yield supervisor
        finally:
            supervisor.end_all()
            for path in (home.postgres, home.sockets, home.logs):
                shutil.rmtree(path, ignore_errors=True)


def _check_database(url: str) -> None:
    if not url.startswith(("postgres://", "postgresql://")):
        raise HiveError("DATABASE_URL must start with postgresql://. Hivecenter stores everything in PostgreSQL.")
    if re.match(r"\w+://[^/?#]*[/#][^?]*@", url):
        raise HiveError("In DATABASE_URL, write a password's / as %2F and its # as %23, or put it in PGPASSWORD.")
    try:
        with psycopg.connect(url, connect_timeout=5) as connection:
            found = connection.execute("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'").fetchone()
    except psycopg.Error as error:
        raise HiveError(f"Cannot use the database in DATABASE_URL: {error}") from error
    if not found:
        raise HiveError("The database in DATABASE_URL has no pgvector. Install pgvector 0.7 or newer on that server.")
