"""`make gpu-kit`: downloads the wheels that `make gpu-check` needs on a machine with no network.

That machine has its own JAX, Flax and chex, so they and whatever they need are left out.
"""

import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

_THEIRS = ("jax", "flax", "chex")
# Large, and only for building, importing meshes or downloading.
_UNUSED = ("cython", "dracopy", "hf-xet", "kernels")
_TOOLS = ("pip", "pytest>=8", "python-fcl>=0.7", "setuptools>=77")
_MOST_BYTES = 60 * 10**6


def pip(*arguments):
    return subprocess.check_output([sys.executable, "-m", "pip", "--quiet", *map(str, arguments)])


def main(kit, python):
    platforms = [f"--platform=manylinux_2_{minor}_x86_64" for minor in range(28, 16, -1)]
    target = [*platforms, "--platform=manylinux2014_x86_64", "--only-binary=:all:"]
    target += ["--python-version", python]

    def resolved(requirements):
        report = ("--dry-run", "--ignore-installed", "--target", kit, "--report", "-")
        found = json.loads(pip("install", *report, *target, *requirements))["install"]
        return {
            each["metadata"]["name"].lower().replace("_", "-"): each["metadata"]["version"]
            for each in found
        }

    project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
    needed, theirs = resolved([*project["dependencies"], *_TOOLS]), [*resolved(_THEIRS), *_UNUSED]
    wanted = [f"{name}=={version}" for name, version in needed.items() if name not in theirs]
    shutil.rmtree(kit, ignore_errors=True)
    pip("download", "--no-deps", "--dest", kit, *target, *wanted)
    size = sum(wheel.stat().st_size for wheel in kit.iterdir())
    print(f"{kit} has {len(wanted)} wheels for Python {python}, of {size / 1e6:.1f} MB in all.")
    return size > _MOST_BYTES


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2]))
