import os
from pathlib import Path

import filelock
import jax
import pytest
from jax._src import compiler

from tests.wire import KEY
from vwjax.clients.keys import SERVER_KEYS
from vwjax.data import open_dataset
from vwjax.data.building.build import build_dataset
from vwjax.utils.heap import collect_less_often

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # processes share the GPU
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # and PyTorch shares the cores
collect_less_often()

_OPTIMISED = {"verifier", "render", "gpu", "test_smolvlm", "test_full_benchmark", "test_learning"}
_EXACT = {"envs", "data"}  # they compare programs bit for bit, which the older emitters break

# XLA's older emitters compile three times as fast. It reads its flags only once, and aborts on one
# that it does not know, so this one is only for the releases that are known to have it.
_NEW_EMITTERS = "xla_cpu_use_fusion_emitters"
_QUICK_FLAG = f" --{_NEW_EMITTERS}=false" if jax.__version_info__ < (0, 11) else ""
_USERS_FLAGS = os.environ.get("XLA_FLAGS", "").removesuffix(_QUICK_FLAG)  # a worker inherits it
os.environ["XLA_FLAGS"] = _USERS_FLAGS + _QUICK_FLAG
compiler.get_compile_options(1, 1)


@pytest.fixture(scope="session")
def common_folder(tmp_path_factory):
    """Shared by the workers, within this run only. CI names one that all its suites share."""
    if named := os.environ.get("VWJAX_TEST_FOLDER"):
        return Path(named)
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(common_folder):
    """It starts empty, unless the environment names one."""
    folder = Path(os.environ.get("JAX_COMPILATION_CACHE_DIR") or common_folder / "compiled")
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
    return folder


@pytest.fixture(scope="module", autouse=True)
def quick_compiling(request):
    """Most tests spend their time compiling. Those of the kernels' rounding and pixels, and of
    learning, must see the optimised code that users run. The full benchmark spends its time
    running it."""
    is_quick = not {request.path.parent.name, request.path.stem} & _OPTIMISED
    jax.config.update("jax_disable_most_optimizations", is_quick)
    # Each compiled program holds memory mappings, and XLA crashes at Linux's limit of 65,530.
    mappings = Path("/proc/self/maps")
    is_crowded = mappings.exists() and mappings.read_bytes().count(b"\n") > 25_000
    if is_crowded or os.environ.get("JAX_DISABLE_MOST_OPTIMIZATIONS") != str(is_quick):
        os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = str(is_quick)
        jax.clear_caches()
    with pytest.MonkeyPatch.context() as patch:
        if _QUICK_FLAG and (not is_quick or request.path.parent.name in _EXACT):
            patch.setenv("XLA_FLAGS", _USERS_FLAGS)
            patch.setattr(compiler, "get_compile_options", _with_new_emitters)
        yield


def _with_new_emitters(*args, usual=compiler.get_compile_options, **kwargs):
    options = usual(*args, **kwargs)
    options.env_option_overrides = [*options.env_option_overrides, (_NEW_EMITTERS, True)]
    return options


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    """Keeps answers, embeddings and meshes out of the user's cache, and of other tests."""
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path / "cache")


@pytest.fixture(scope="session")
def dataset(common_folder):
    """A small build of the built-in benchmark."""
    folder = common_folder / "dataset"
    with filelock.FileLock(f"{folder}.lock"):
        if not folder.exists():
            build_dataset(folder, scale=0.05)
    opened = open_dataset(folder)
    opened.library.read_small_meshes()
    return opened


@pytest.fixture
def keys(monkeypatch):
    """So that no test can reach a real service with a real key."""
    for name in ("OPENAI_BASE_URL", "GOOGLE_API_KEY", "GOOGLE_GEMINI_BASE_URL", SERVER_KEYS):
        monkeypatch.delenv(name, raising=False)
    for name in ("OPENAI_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.setenv(name, KEY)


@pytest.fixture
def brief_benchmarks(monkeypatch):
    benchmarks = "vwjax.profiling.benchmarks"
    monkeypatch.setattr(f"{benchmarks}.timing._LEAST_SECONDS", 0.01)
    monkeypatch.setattr(f"{benchmarks}.render._WORLDS", 2)
    monkeypatch.setattr(f"{benchmarks}.train._PAPERS_VIEW", {"width": 64, "height": 32})
    monkeypatch.setattr(f"{benchmarks}.trl_grpo._COMPILED", ())
    monkeypatch.setattr(f"{benchmarks}.render.SIZES", {"720p": (320, 180), "128x72": (128, 72)})


@pytest.fixture
def vwe(tmp_path):
    from tests.data.vwe_layout import write_vwe

    return write_vwe(tmp_path / "VWE 数据")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and jax.default_backend() != "gpu":
        pytest.skip("JAX has no GPU")
