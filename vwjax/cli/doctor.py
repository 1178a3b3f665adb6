"""`vwjax doctor`"""

import importlib.util
import json as json_module
import os
import platform
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

import jax
import platformdirs

from vwjax.cli.flags import Json, parse
from vwjax.clients import gemini, openai_chat
from vwjax.native import usable_cores
from vwjax.render import native_call as rasteriser
from vwjax.render import nvdiffrast_call
from vwjax.utils.extras import EXTRAS, install_command
from vwjax.utils.gpus import visible_gpus
from vwjax.verifier import native_call as verifier

_COMPILER = "install a C++17 compiler, and then in a clone of vwjax, run: pip install ."
_VLLM = "python3 -m venv .venv-vllm && .venv-vllm/bin/pip install vllm==0.32.0"


@dataclass(frozen=True)
class DoctorOptions:
    """Report which devices, back ends, extras and API keys are available, and how to get the
    others."""

    json: Json = False


@dataclass(frozen=True)
class Finding:
    kind: str
    name: str
    present: bool
    detail: str  # what it is for, or how to get it


def main(arguments: list[str]) -> int:
    options = parse(DoctorOptions, arguments, "doctor")
    about = {
        "vwjax": version("vwjax"),
        "python": platform.python_version(),
        "jax": jax.__version__,
        "cache": str(platformdirs.user_cache_path("vwjax")),
    }
    findings = [*_devices(), *_back_ends(), *_extras(), *_keys()]
    if options.json:
        print(json_module.dumps(about | {"findings": list(map(asdict, findings))}))
        return 0
    print("vwjax {vwjax}, Python {python}, JAX {jax}. The cache is {cache}".format(**about))
    for kind in dict.fromkeys(each.kind for each in findings):
        print(f"\n{kind.capitalize()}s")
        for each in filter(lambda each: each.kind == kind, findings):
            print(f"  {'yes' if each.present else 'no':4}{each.name:19}{each.detail}")
    return 0


def _devices() -> list[Finding]:
    try:
        gpus = [each.device_kind for each in jax.devices() if each.platform != "cpu"]
        unused = f"one is here, but JAX is on the CPU; {install_command('cuda')}"
        detail = ", ".join(gpus) or (unused if visible_gpus() else "no NVIDIA GPU is visible")
    except RuntimeError as error:  # a broken driver or plugin
        gpus, detail = [], str(error).splitlines()[0]
    cores = f"{usable_cores()} cores, {platform.machine()}"
    return [Finding("device", "cpu", True, cores), Finding("device", "gpu", bool(gpus), detail)]


def _back_ends() -> list[Finding]:
    try:
        has_nvdiffrast = nvdiffrast_call.usable()
    except RuntimeError:
        has_nvdiffrast = False
    has_vllm = any(Path().glob(".venv-vllm/lib/*/site-packages/vllm"))
    rows = (
        ("xla", True, "verifies and draws on any device", ""),
        ("native verifier", verifier.available(), "C++, for a CPU", _COMPILER),
        ("native rasteriser", rasteriser.available(), "C++, for a CPU", _COMPILER),
        ("nvdiffrast", has_nvdiffrast, "draws on a GPU", "it needs a GPU; see docs/episodes.md"),
        ("vllm", has_vllm, "in .venv-vllm", f"for the large presets, run: {_VLLM}"),
    )
    return [Finding("back end", name, has, use if has else how) for name, has, use, how in rows]


def _extras() -> list[Finding]:
    def is_installed(module: str) -> bool:
        try:
            return importlib.util.find_spec(module) is not None
        except ModuleNotFoundError:  # its parent package is
            return False

    return [
        Finding("extra", extra, has, use + ("" if has else f"; {install_command(extra)}"))
        for extra, (modules, use) in EXTRAS.items()
        for has in [all(map(is_installed, modules))]
    ]


def _keys() -> list[Finding]:
    """Reports whether each key is set, and never its value."""
    return [
        Finding("key", service, any(map(os.environ.get, names)), " or ".join(names))
        for service, names in (("gemini", gemini.KEYS), ("openai", (openai_chat.KEY,)))
    ]
