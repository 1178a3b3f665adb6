"""Builds the native rasteriser. Metadata is in pyproject.toml."""

from pathlib import Path

import jaxlib
from setuptools import Extension, find_packages, setup

NATIVE = Path("vwjax/render/native")

rasteriser = Extension(
    "vwjax.render._rasteriser",
    sources=[path.as_posix() for path in sorted(NATIVE.glob("*.cc"))],
    depends=[path.as_posix() for path in sorted(NATIVE.glob("*.h"))],
    language="c++",
    extra_compile_args=[
        *("-std=c++17", "-O3", "-g0", "-fno-math-errno", "-fvisibility=hidden", "-pthread"),
        *("-isystem", str(Path(jaxlib.__path__[0]) / "include")),
    ],
    extra_link_args=["-pthread"],
    optional=True,  # without a compiler the install goes on, and vwjax draws with `xla`
)

setup(
    packages=[*find_packages(include=["vwjax*"]), "vwjax.configs"],
    package_dir={"vwjax.configs": "configs"},
    ext_modules=[rasteriser],
)
