"""Finds this machine's NVIDIA GPUs, and limits JAX's memory on them, without starting CUDA."""

import os
import shutil
import subprocess

USABLE_SHARE = 0.9  # of a GPU's memory; the rest is for CUDA, NCCL and fragmentation

_LIMIT = "XLA_CLIENT_MEM_FRACTION"
_our_limit: str | None = None


def limit_jax_memory(reserved_share: float = 0.0) -> None:
    """Lets JAX grow into the usable share of each GPU, less what is reserved for others. JAX reads
    this when it first uses a device, and a limit that the user has set stands."""
    global _our_limit
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    is_users = "XLA_PYTHON_CLIENT_MEM_FRACTION" in os.environ  # JAX refuses both names at once
    if not is_users and os.environ.get(_LIMIT) in (None, _our_limit):
        os.environ[_LIMIT] = _our_limit = f"{max(USABLE_SHARE - reserved_share, 0.01):.3g}"


def visible_gpus() -> list[str]:
    """Returns the GPUs that this process may use, as CUDA_VISIBLE_DEVICES would name them."""
    if (named := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return list(filter(None, map(str.strip, named.split(","))))
    return _installed()


def without(gpus: list[str], others: tuple[str, ...]) -> list[str]:
    """Leaves out `others`, whether each is named by its index or by its UUID."""
    uuids = {str(index): uuid for index, uuid in enumerate(_installed())}
    hidden = {uuids.get(each, each) for each in others}
    return [each for each in gpus if uuids.get(each, each) not in hidden]


def _installed() -> list[str]:
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    listed = subprocess.run(query, capture_output=True, text=True, check=False).stdout.split()
    return [each for each in listed if each.startswith("GPU-")]
