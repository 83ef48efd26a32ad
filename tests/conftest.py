import logging
import os
from datetime import timedelta

import psutil
import pytest
import time_machine
from django.db import connection, transaction
from django.test import TransactionTestCase
from django.utils import timezone
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis

from apps.api import calls
from apps.hives.agents import access
from hivecenter.home import Home
from hivecenter.local.services import start_services
from hivecenter.local.supervisor import supervising
from tests.support import slow_work
from tests.support.api import Caller, InProcess
from tests.support.clusters import copy_migrated_into
from tests.support.django_client import Client
from tests.support.provider import MockProvider
from tests.support.server import Server

hypothesis.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
hypothesis.load_profile("seeded")


class Loggers(dict):
    """pytest goes through all loggers around each test, while a thread that imports a module may add one."""

    def values(self):
        return list(super().values())


logging.root.manager.loggerDict = Loggers(logging.root.manager.loggerDict)

SLOW_FIRST = ("faults", "system", "work", "browser")
SERVER_FIXTURES = {"db", "transactional_db", "django_db_setup", "server", "own_server", "browser"}
LATE = pytest.StashKey[bool]()
BEAT = pytest.StashKey[psutil.Process]()
SHARED = pytest.StashKey[Server]()


def needs_a_server(item):
    marked = item.get_closest_marker("django_db")
    return marked or item.path.parent.name in SLOW_FIRST or SERVER_FIXTURES.intersection(item.fixturenames)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Only the tests that start no server, not even PostgreSQL.")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """The slow files go first, so that no worker is left with one at the end. All others with a server follow."""
    if config.getoption("quick"):
        items[:] = [item for item in items if not needs_a_server(item)]
    early = {item.path for item in items if item.path.parent.name in SLOW_FIRST or "server" in item.fixturenames}
    for item in items:
        item.stash[LATE] = item.path not in early
        # A browser on a busy machine can miss a frame. No other test gets a second try, and the summary names each one.
        if item.path.parent.name == "browser":
            item.add_marker(pytest.mark.flaky(reruns=1))
    items.sort(key=lambda item: (item.stash[LATE], item.path.parent.name not in SLOW_FIRST))


def pytest_runtest_setup(item):
    """Once the tests are done with the shared server, its rounds over all their hives would only slow the others."""
    if beat := item.config.stash.get(BEAT, None):
        beat.suspend() if item.stash[LATE] else beat.resume()


@pytest.fixture(scope="session")
def django_db_setup():
    """Private PostgreSQL and Redis, from the product's own launcher."""
    home = Home.locate()
    copy_migrated_into(home)
    # These tests never crash the server, and every commit is much faster so.
    (home.postgres / "postgresql.auto.conf").write_text("fsync = off\n")
    with supervising(home, print) as supervisor:
        start_services(supervisor)
        yield
        connection.close_pool()


def empty_tables(test):
    """Django truncates every table after a test and then refills its own, which takes longer than most tests do."""
    tables = connection.introspection.django_table_names(only_existing=True, include_views=False)
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(
            "SET LOCAL session_replication_role = replica;" + "".join(f'DELETE FROM "{name}";' for name in tables)
        )


TransactionTestCase._fixture_teardown = empty_tables


@pytest.fixture(autouse=True)
def slow_in_transaction():
    """Fails the test if anything slow ran inside a transaction. A test that expects that empties the list."""
    with slow_work.watching() as found:
        yield found
    assert not found, found[0]


@pytest.fixture
def owner(transactional_db, monkeypatch):
    """The owner, calling the API in this process. Every call really commits."""
    monkeypatch.setattr(calls, "REQUESTS_PER_SECOND", 10**6)  # The clock stands still in many tests.
    return Caller(InProcess(), access.issue_token(access.owner()))


@pytest.fixture
def client():
    return Client()


@pytest.fixture
def hive(owner):
    return owner.new_hive()


@pytest.fixture
def clock():
    """Time stands still until the test calls `clock(seconds)`."""
    with time_machine.travel(timezone.now().replace(microsecond=0), tick=False) as traveller:
        yield lambda seconds: traveller.shift(timedelta(seconds=seconds))


@pytest.fixture
def provider():
    with MockProvider() as mock:
        yield mock


@pytest.fixture(scope="session")
def server(pytestconfig):
    """One `hivecenter up` for the tests that do it no harm."""
    with Server() as running:
        pytestconfig.stash[BEAT] = psutil.Process(running.start().children()["beat"])
        pytestconfig.stash[SHARED] = running
        yield running


@pytest.fixture(scope="module", autouse=True)
def archived_afterwards(pytestconfig):
    """The shared server would otherwise go on sweeping the runs and backlogs that a file's tests have left."""
    yield
    if (shared := pytestconfig.stash.get(SHARED, None)) and shared.process.poll() is None:
        for each in shared.owner.everything("/hives"):
            shared.owner.post(f"/hives/{each['slug']}/archive")


@pytest.fixture
def own_server():
    """Not yet started."""
    with Server() as stopped:
        yield stopped


@pytest.fixture(scope="session")
def unavailable():
    """Skips with the reason. In CI nothing may be missing, so it fails there."""
    return lambda reason: (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
