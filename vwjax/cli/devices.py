"""Tells the user when a GPU would go unused."""

import logging
import shutil
import subprocess

import jax


def warn_if_gpu_unused() -> None:
    if jax.default_backend() != "cpu" or not shutil.which("nvidia-smi"):
        return
    listed = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=False)
    if listed.stdout.startswith("GPU "):
        logging.getLogger(__name__).warning(
            "This machine has a GPU, but JAX is on the CPU. "
            'To use it, run `pip install ".[cuda]"` in the vwjax checkout.'
        )
