import pytest

from tests.support.tools import Ruflo


@pytest.fixture
def hive(server):
    return server.owner.new_hive()


@pytest.fixture
def queen(hive):
    return Ruflo(hive.agent("regina", rank="queen", quota=1000))
