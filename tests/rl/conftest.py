import pytest

from tests.rl.rig import Rig, smoke


@pytest.fixture(scope="session")
def rig(tmp_path_factory):
    return Rig(tmp_path_factory.mktemp("model"), smoke())


@pytest.fixture(scope="session")
def rig_with(rig):
    """The same vocabulary and dimensions under other settings."""
    return lambda **overrides: Rig(rig.assembly.description, smoke(**overrides))
