"""Compiles a CUDA kernel with nvcc on its first use, and registers it with `jax.ffi`.

An install cannot do this, since it knows neither the card nor the JAX that will run the kernel.
"""

import ctypes
import functools
import hashlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import platformdirs


def find_nvcc() -> str | None:
    """Returns the nvcc that the `cuda` extra installs, or else the one on the PATH."""
    packaged = (Path(folder, "nvidia/cu13/bin/nvcc") for folder in sys.path)
    return next((str(path) for path in packaged if path.is_file()), shutil.which("nvcc"))


@functools.cache
def load(source: Path, handler: str, compute_capability: str) -> ctypes.CDLL:
    """Builds `source` for cards of a capability such as "9.0", unless the cache has it.

    Raises:
        RuntimeError: If nvcc is missing or fails.
    """
    if (nvcc := find_nvcc()) is None:
        raise RuntimeError("nvcc is not installed")
    command = [
        *(nvcc, "-x", "cu", "-std=c++17", "-O3", "-shared", "-Xcompiler", "-fPIC"),
        f"-arch=sm_{compute_capability.replace('.', '')}",
        *("-isystem", jax.ffi.include_dir(), "-L", str(Path(nvcc).parents[1] / "lib"), str(source)),
    ]
    digest = hashlib.sha256(repr([command, jax.__version__]).encode())
    for path in [source, *sorted(source.parent.glob("*.h"))]:
        digest.update(path.read_bytes())
    built = platformdirs.user_cache_path("vwjax") / "cuda" / f"{digest.hexdigest()[:32]}.so"
    if not built.exists():
        built.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=built.parent) as folder:
            partial = Path(folder, built.name)
            ran = subprocess.run([*command, "-o", partial], capture_output=True, text=True)
            if ran.returncode:
                raise RuntimeError(f"nvcc could not compile {source}:\n{ran.stderr.strip()}")
            partial.replace(built)
    library = ctypes.CDLL(str(built))
    jax.ffi.register_ffi_target(handler, jax.ffi.pycapsule(library[handler]), platform="CUDA")
    return library
