"""Finds this machine's NVIDIA GPUs without starting CUDA."""

import os
import shutil
import subprocess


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
