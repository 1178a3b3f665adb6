"""vwjax as pip installs it, run from outside the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.helpers import FIXTURES, ROOT

pytestmark = pytest.mark.integration

FALLBACK = "uses the slower xla"


def run(*command, cwd, **environment):
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=os.environ | {"XLA_FLAGS": ""} | environment,  # another JAX may not know our flags
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def repository(tmp_path):
    """The work tree, without what git ignores, as a repository of its own."""
    copy = tmp_path / "repository"
    for name in run("git", "ls-files", "-zco", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Copy"]):
        run("git", *command, cwd=copy)
    return copy


def another_python():
    """The other supported Python where it can be found, so that both are tested."""
    name = "python3.12" if sys.version_info[:2] == (3, 11) else "python3.11"
    found = [*Path.home().glob(f".pyenv/versions/*/bin/{name}"), shutil.which(name)]
    return found[0] or sys.executable


def test_a_git_url_installs_with_native_kernels_and_trains_without_torch(repository, tmp_path):
    run(another_python(), "-m", "venv", "env", cwd=tmp_path)
    run("env/bin/pip", "install", "--no-compile", f"git+{repository.as_uri()}", cwd=tmp_path)
    shutil.rmtree(repository)
    assert "torch" not in run("env/bin/pip", "list", cwd=tmp_path)

    printed = run("env/bin/vwjax", "train", "smoke", "--out", "run", cwd=tmp_path)
    assert "Pass@1 on 4 unseen worlds" in printed
    assert FALLBACK not in printed
    assert (tmp_path / "run/report.html").is_file()
    run("env/bin/vwjax", "data", "build", "--out", "data", "--scale", "0.001", cwd=tmp_path)
    assert "lexical" in run("env/bin/vwjax", "retriever", "eval", "--data", "data", cwd=tmp_path)
    small = ("--worlds", "2", "--objects", "4", "--json")
    assert '"backend": "native"' in run("env/bin/vwjax", "bench", "verifier", *small, cwd=tmp_path)


def test_a_wheel_built_without_a_compiler_says_once_that_it_uses_xla(repository, tmp_path):
    pip = (sys.executable, "-m", "pip")
    run(*pip, "wheel", "--no-deps", repository, cwd=tmp_path, CC="absent", CXX="absent")
    run(*pip, "install", "--no-deps", "--target", "site", *tmp_path.glob("*.whl"), cwd=tmp_path)
    # -S leaves out the editable install of the checkout, and PYTHONPATH brings the dependencies.
    path = os.pathsep.join(["site", sysconfig.get_path("purelib")])
    command = (sys.executable, "-S", "-m", "vwjax", "render", FIXTURES / "case", "--size", "64x48")
    assert run(*command, "--out", "views", cwd=tmp_path, PYTHONPATH=path).count(FALLBACK) == 1
    assert len(list(tmp_path.glob("views/*.png"))) == 5
