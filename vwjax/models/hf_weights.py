"""Loads a Hugging Face state dict. Our modules have its names, so only layouts differ."""

from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np
from flax import nnx

from vwjax.models.qwen3_vl import Qwen3VL

_KERNEL_AXES = {2: (1, 0), 5: (2, 3, 4, 1, 0)}  # PyTorch puts outputs first, then inputs


def load_hf_weights(model: Qwen3VL, weights: Mapping[str, np.ndarray]) -> None:
    parameters = [(p, node) for p, node in nnx.iter_graph(model) if isinstance(node, nnx.Param)]
    for (*path, leaf), parameter in parameters:
        prefix = [] if path[0] == "lm_head" else ["model"]
        name = ".".join([*prefix, *map(str, path), "bias" if leaf == "bias" else "weight"])
        array = weights[name]
        if leaf == "kernel":
            array = array.transpose(_KERNEL_AXES[array.ndim])
        if array.shape != parameter.shape:
            raise ValueError(f"{name} has shape {array.shape}, not {parameter.shape}")
        parameter.set_value(jnp.asarray(array, parameter.dtype))
