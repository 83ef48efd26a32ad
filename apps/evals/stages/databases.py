"""Point this process at a scratch database or at the server's. Only a command may do that, never a server."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import dj_database_url
from django.conf import settings
from django.core.management import call_command
from django.db import connection

from apps.evals.stages.running import Say
from apps.memory.search.shards import placement
from hivecenter.home import Home
from hivecenter.local.scratch import scratch_postgres
from hivecenter.local.stack import reach_services


@contextmanager
def scratch(shard_count: int, say: Say) -> Iterator[None]:
    """Scratch hives live and die with a PostgreSQL server of their own, so the user's never sees or feels them."""
    # Nobody watches these hives, and their ids would be mistaken for the server's.
    settings.CHANNEL_LAYERS = {"default": {"BACKEND": "channels.layers.InMemoryChannelLayer"}}
    say("Starting a scratch database" + f" and {shard_count} shard servers" * bool(shard_count))
    with ExitStack() as stack:
        main, *others = (stack.enter_context(scratch_postgres(say)).home.database_url for _ in range(1 + shard_count))
        stack.enter_context(_connected(main))
        call_command("migrate", verbosity=0, interactive=False)
        if others:
            placement.place(others)
        yield


@contextmanager
def servers(say: Say) -> Iterator[None]:
    with reach_services(Home.locate(), say) as env, _connected(env["DATABASE_URL"]):
        yield


@contextmanager
def _connected(url: str) -> Iterator[None]:
    """Every thread's connection shares this one dict of settings."""
    wanted = dj_database_url.parse(url)
    options = {"pool": connection.settings_dict["OPTIONS"]["pool"], "connect_timeout": 5, **wanted.get("OPTIONS", {})}
    address = {name: wanted.get(name, "") for name in ("NAME", "USER", "PASSWORD", "HOST", "PORT")}
    connection.settings_dict.update(address, OPTIONS=options)
    try:
        yield
    finally:
        connection.close()
        connection.close_pool()  # type: ignore[attr-defined]
