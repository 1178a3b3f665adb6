import pytest

from vwjax.data import builtin_library
from vwjax.rl import load_config
from vwjax.rl.small_model import task_tokenizer
from vwjax.rl.stages import Stages


@pytest.fixture(scope="session")
def stages():
    config = load_config("smoke")
    return Stages(config, task_tokenizer(config, builtin_library()), builtin_library())


@pytest.fixture(scope="session")
def weights(stages):
    return stages.network.initial_weights(0)
