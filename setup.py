"""Builds the native rasteriser, verifier and attention. Metadata is in pyproject.toml."""

from pathlib import Path

import jaxlib
from setuptools import Extension, find_packages, setup

SHARED = Path("vwjax/native")


def kernels(package: str, *flags: str) -> Extension:
    folder = Path("vwjax", package, "native")
    return Extension(
        f"vwjax.{package}._kernels",
        sources=[path.as_posix() for path in sorted(folder.glob("*.cc"))],
        depends=[path.as_posix() for path in sorted([*folder.glob("*.h"), *SHARED.glob("*.h")])],
        include_dirs=[SHARED.as_posix(), folder.as_posix()],
        language="c++",
        extra_compile_args=[
            *("-std=c++17", "-O3", "-g0", "-fno-math-errno", "-fvisibility=hidden", "-pthread"),
            *("-isystem", str(Path(jaxlib.__path__[0]) / "include")),
            *flags,
        ],
        extra_link_args=["-pthread"],
        optional=True,  # without a compiler the install goes on, and vwjax uses its xla kernels
    )


setup(
    packages=[*find_packages(include=["vwjax*"]), "vwjax.configs"],
    py_modules=["vwjax_verifiers"],
    package_dir={"vwjax.configs": "configs"},
    include_package_data=False,
    # The verifier must round as Python does, so it may not fuse a multiply with an add.
    ext_modules=[kernels("render"), kernels("verifier", "-ffp-contract=off"), kernels("models")],
)
