import pytest

from playgate_kernel.audit.verifier import Verifier
from tests.kernel.domain.world import World


@pytest.fixture
def world():
    """Whatever a test has the rules write, an audit must accept."""
    yield (world := World())
    Verifier().verify(world.stored)
