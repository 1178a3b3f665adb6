import json
import sys
import tomllib

import pytest

from tests.helpers import ROOT
from tests.wire import KEY
from vwjax.cli.main import main
from vwjax.utils.extras import EXTRAS


def test_doctor_says_what_is_here_and_how_to_get_the_rest(capsys, monkeypatch, keys):
    monkeypatch.setitem(sys.modules, "viser", None)
    assert main(["doctor", "--json"]) == 0
    printed = capsys.readouterr().out
    found = {each["name"]: each for each in json.loads(printed)["findings"]}
    assert [found[name]["present"] for name in ("mcp", "view", "openai")] == [True, False, True]
    assert 'pip install ".[view]"' in found["view"]["detail"] and KEY not in printed
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    assert set(extras) - set(EXTRAS) == {"gpu-check", "integration", "lint", "test"}


@pytest.mark.parametrize(
    ("module", "command"),
    [
        ("mcp", "mcp"),
        ("fastapi", "serve"),
        ("viser", "view anything"),
        ("ray", f"sweep {ROOT}/experiments/smoke.toml --ray 127.0.0.1:1"),
        ("tensorboardX", "train smoke --log.tensorboard"),
        ("wandb", "train smoke --log.wandb mine"),
    ],
)
def test_a_missing_extra_names_its_install_command(module, command, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, module, None)
    assert main(command.split()) == 2
    extra = next(name for name, (modules, _) in EXTRAS.items() if module in modules)
    assert f'pip install ".[{extra}]"' in capsys.readouterr().err
