"""The services and Django commands that `up`, `token`, `login-link` and `manage` share."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import psycopg

from hivecenter.errors import CommandFailed
from hivecenter.home import Home, cache_folder
from hivecenter.local.services import start_postgres, start_redis
from hivecenter.local.supervisor import START_SECONDS, HomeInUse, Supervisor, supervising

# -P keeps a folder named `apps` in the user's working directory from hiding ours.
PYTHON = [sys.executable, "-P", "-m"]
Environment = dict[str, str]


def environment(home: Home, **variables: str) -> Environment:
    return {
        # Blocks above this size, such as a model's weights, go back to the system when they are freed.
        "MALLOC_MMAP_THRESHOLD_": str(2**19),
        **os.environ,
        "DJANGO_SETTINGS_MODULE": "hivecenter.server.settings",
        "HIVECENTER_HOME": str(home.path),
        "HIVECENTER_CACHE": str(cache_folder()),
        **variables,
    }


def start_services(supervisor: Supervisor) -> Environment:
    """Start whichever of PostgreSQL and Redis the user has not brought."""
    supervisor.home.secret_key()
    if database_url := os.environ.get("DATABASE_URL"):
        _check_database(database_url)
    redis_url = os.environ.get("REDIS_URL")
    if redis_url and not redis_url.startswith(("redis://", "rediss://", "unix://")):
        raise CommandFailed("REDIS_URL must start with redis://, rediss:// or unix://.")
    return environment(
        supervisor.home,
        DATABASE_URL=database_url or start_postgres(supervisor),
        REDIS_URL=redis_url or start_redis(supervisor),
    )


def _check_database(url: str) -> None:
    if not url.startswith(("postgres://", "postgresql://")):
        raise CommandFailed("DATABASE_URL must start with postgresql://. Hivecenter stores everything in PostgreSQL.")
    if re.match(r"\w+://[^/?#]*[/#][^?]*@", url):
        raise CommandFailed("In DATABASE_URL, write a password's / as %2F and its # as %23, or put it in PGPASSWORD.")
    try:
        with psycopg.connect(url, connect_timeout=5) as connection:
            found = connection.execute("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'").fetchone()
    except psycopg.Error as error:
        raise CommandFailed(f"Cannot use the database in DATABASE_URL: {error}") from error
    if not found:
        raise CommandFailed(
            "The database in DATABASE_URL has no pgvector. Install pgvector 0.7 or newer on that server."
        )


@contextmanager
def reach_services(home: Home, say: Callable[[str], None]) -> Iterator[Environment]:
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


def django(env: Environment, *arguments: str) -> str:
    """Run a management command and return what it printed."""
    result = subprocess.run([*PYTHON, "django", *arguments], env=env, capture_output=True, text=True, check=False)
    if result.returncode:
        raise CommandFailed(f"`manage.py {arguments[0]}` failed:\n{result.stderr.strip()[-2000:]}")
    return result.stdout.strip()
