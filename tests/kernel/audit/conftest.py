import pytest

from tests.kernel.domain.world import World


@pytest.fixture
def world():
    return World()
