import pytest

from tests.support.fakes import FakeClock


@pytest.fixture
def clock():
    return FakeClock()
