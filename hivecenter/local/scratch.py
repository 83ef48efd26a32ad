"""PostgreSQL servers that last as long as one command."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count

from hivecenter.home import Home, cache_folder
from hivecenter.local.packages import programs
from hivecenter.local.services import start_postgres
from hivecenter.local.supervisor import HomeInUse, Supervisor, supervising


@contextmanager
def scratch_postgres(say: Callable[[str], None]) -> Iterator[Supervisor]:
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
