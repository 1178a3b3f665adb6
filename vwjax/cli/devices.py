"""Tells the user when a GPU would go unused."""

import logging

import jax

from vwjax.utils.gpus import visible_gpus


def warn_if_gpu_unused() -> None:
    if jax.default_backend() == "cpu" and visible_gpus():
        logging.getLogger(__name__).warning(
            "This machine has a GPU, but JAX is on the CPU. "
            'To use it, run `pip install ".[cuda]"` in the vwjax checkout.'
        )
