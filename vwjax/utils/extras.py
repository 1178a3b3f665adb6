"""Imports that only an extra provides."""

import importlib
import importlib.util
from types import ModuleType

from vwjax.utils.errors import InputError

# The modules that each brings, and what it is for.
EXTRAS = {
    "bench": (("moderngl", "fcl"), "the comparisons with Mesa llvmpipe and FCL in vwjax bench"),
    "compile": (("jax_cuda13_plugin",), "vwjax plan --compile, with no GPU"),
    "cuda": (("jax_cuda13_plugin", "nvidia.cudnn"), "JAX on an NVIDIA GPU"),
    "generate": (("google.genai", "torch"), "vwjax assets generate"),
    "gymnasium": (("gymnasium",), "the Gymnasium environments"),
    "gymnax": (("gymnax",), "the jitted environments behind gymnax's interface"),
    "hosted": (("google.genai", "openai"), "Gemini and OpenAI-compatible models"),
    "mcp": (("mcp",), "vwjax mcp"),
    "mujoco": (("mujoco", "vhacdx"), "vwjax export to MuJoCo's format"),
    "openenv": (("openenv",), "vwjax serve --openenv"),
    "parquet": (("pyarrow",), "VWE-Bench's RL and SFT files"),
    "ray": (("ray",), "sweeps on a cluster"),
    "retriever": (("sentence_transformers",), "asset search by meaning, and its tuning"),
    "serve": (("fastapi", "uvicorn"), "vwjax serve"),
    "tensorboard": (("tensorboardX",), "logging to TensorBoard"),
    "trl": (("peft", "trl"), "the comparisons with TRL in vwjax bench train"),
    "usd": (("pxr", "vhacdx"), "vwjax export to USD"),
    "verifiers": (("verifiers",), "the environment for verifiers and prime-rl"),
    "view": (("viser",), "vwjax view"),
    "wandb": (("wandb",), "logging to Weights & Biases"),
}


def install_command(extra: str) -> str:
    return f'in a clone of vwjax, run: pip install ".[{extra}]"'


def require(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise _missing(error.name or module, extra) from None


def check_installed(module: str, extra: str) -> None:
    """Checks for a module without the time that importing it takes."""
    if importlib.util.find_spec(module) is None:
        raise _missing(module, extra)


def _missing(module: str, extra: str) -> InputError:
    return InputError(f"{module} is not installed; {install_command(extra)}")
