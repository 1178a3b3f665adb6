import json
import os
import re
import subprocess
import sys

import jax
import numpy as np
import pytest
from PIL import Image

from tests.helpers import FIXTURES, add, json_lines, map_of, query_of, thing, write_folder
from vwjax.agent import views
from vwjax.cli.devices import warn_if_gpu_unused
from vwjax.cli.main import main
from vwjax.render import VIEWS

TREE = thing("tree", 2, 2)
SOLVED = {
    "query": query_of([add("tree", 2, 2)]),
    "init_map": map_of([]),
    "final_map": map_of([TREE]),
}


def test_score_reads_json_lines_in_order_and_goes_on_past_a_bad_one(tmp_path, capsys):
    lines = [
        json.dumps({"id": "solved", **SOLVED, "expected": {"total_reward": 0}}),
        "",
        "{broken",
        json.dumps(
            {
                "id": "built",
                "route": "generate",
                "init_map": None,
                "final_map": map_of([thing("a", 1, 1, 9)]),
            }
        ),
    ]
    (tmp_path / "cases.jsonl").write_text("\r\n".join(lines), "utf-8-sig")
    assert main(["score", str(tmp_path / "cases.jsonl"), "--rules", "vwe", "--json"]) == 1
    solved, broken, built = json_lines(capsys.readouterr().out)
    assert solved == {
        "id": "solved",
        "route": "verified",
        "total_reward": 1,
        "criteria_pass": [True],
        "scope_violation": False,
        "faults": {},
    }
    assert set(broken) == {"id", "error"}
    assert "cases.jsonl:3: not valid JSON" in broken["error"]
    assert (built["id"], built["collision_pass"], built["height_pass"]) == ("built", True, False)


def test_score_reads_result_folders_and_counts_the_unfinished(tmp_path, capsys):
    write_folder(tmp_path / "001", **SOLVED)
    write_folder(tmp_path / "002", query=SOLVED["query"], init_map=SOLVED["init_map"])
    write_folder(tmp_path / "003", **SOLVED | {"final_map": map_of([TREE, thing("\x1b[2J", 9, 9)])})
    assert main(["score", str(tmp_path), "--rules", "vwe"]) == 1
    printed = capsys.readouterr().out
    assert "002/final_map.json: No such file" in printed
    assert r"illegally added: \x1b[2J" in printed
    assert "Verified: 2, Pass@1 50.0%" in printed
    assert "left out of these figures: 1" in printed
    assert main(["score", str(tmp_path / "003"), "--rules", "vwe", "--no-scope", "--json"]) == 0
    assert json_lines(capsys.readouterr().out)[0]["total_reward"] == 1


def test_an_incomplete_criterion_is_zero_only_under_the_released_rules(tmp_path, capsys):
    write_folder(tmp_path, **SOLVED | {"query": query_of([{"type": "proximity"}])})
    for rules, reward in (("vwe", 0), ("strict", None)):
        main(["score", str(tmp_path), "--rules", rules, "--json"])
        (record,) = json_lines(capsys.readouterr().out)
        assert record.get("total_reward") == reward
        assert "is missing" in record["error"]


def test_render_writes_five_views_and_notices_boxes(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(views, "_noticed", set())
    assert main(["render", str(FIXTURES / "case"), "--out", str(tmp_path), "--size", "100x60"]) == 0
    assert {path.name: Image.open(path).size for path in tmp_path.iterdir()} == {
        f"{view}.png": (100, 60) for view in VIEWS
    }
    assert "No mesh for 石灯, 长椅, 雏菊" in caplog.text


def test_render_takes_a_library_and_a_look_and_writes_layers(tmp_path):
    write_folder(tmp_path, query=query_of(None), init_map=map_of([thing("x", 5, 5, typeId="flag")]))
    flags = ["--assets", str(FIXTURES / "library-v1"), "--no-ground", "--layers", "--size", "64x48"]
    assert main(["render", str(tmp_path), "--out", str(tmp_path), *flags]) == 0
    instance, depth = (np.load(tmp_path / f"{name}.npy") for name in ("instance", "depth"))
    assert set(np.unique(instance)) == {-1, 1}
    np.testing.assert_array_equal(np.isfinite(depth), instance == 1)
    assert (
        len(np.unique(np.asarray(Image.open(tmp_path / "front.png"))[instance[0] == 1], axis=0))
        == 4
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["render", str(FIXTURES / "case"), "--out", "unused", "--size", "big"], "WIDTHxHEIGHT"),
        (
            ["render", str(FIXTURES / "case"), "--out", "unused", "--size", "99999x9"],
            "from 1 to 4096",
        ),
        (["render", "nowhere", "--out", "unused"], "nowhere/query.json: No such file"),
        (["assets", "list", "--assets", "nowhere"], "nowhere: not a library"),
        (["assets", "import", "nowhere", "--out", "unused"], "nowhere: no such file"),
        (["bench", "env", "--worlds", "0"], "at least 1 world"),
        (["profile", "render", "--size", "1280x720"], "--worlds: at most 582"),
        (["score", "nowhere"], "nowhere: No such file"),
        (["train", "nothing"], "the presets are 30b-a3b-lora, benchmark"),
        (["plan", "--devices", "0"], "--devices from 1"),
        (["export", "nowhere", "--out", "unused"], "nowhere: not the folder of a training run"),
        (["train", "--rank", "1"], "--coordinator HOST:PORT"),
        (["train", "--episode.width", "50"], "multiples of 32"),
    ],
)
def test_mistakes_get_a_message(arguments, message, capsys):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="JAX has the GPU")
def test_an_unused_gpu_is_pointed_out(tmp_path, monkeypatch, caplog):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho GPU-0a1b\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    warn_if_gpu_unused()
    assert "JAX is on the CPU" in caplog.text


@pytest.mark.integration
def test_importing_starts_no_backend_and_sets_no_flag():
    program = (
        "import jax; flags = dict(jax.config.values)\n"
        "import vwjax.rl, vwjax.cli.train, vwjax.cli.score, vwjax.cli.bench\n"
        "from jax._src import xla_bridge\n"
        "print(xla_bridge.backends_are_initialized(), flags.items() <= jax.config.values.items())"
    )
    printed = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert printed.stdout.split() == ["False", "True"]


def test_help_imports_nothing_heavy():
    code = "import sys\nfrom vwjax.cli.main import main\n"
    code += "try: main(['--help'])\nfinally: print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "doctor" in loaded and not {"jax", "numpy", "pydantic", "tyro"} & set(loaded)


def test_trains_help_opens_with_a_dozen_flags_that_exist(capsys):
    with pytest.raises(SystemExit):
        main(["train", "--help"])
    opening, _, everything = capsys.readouterr().out.partition("usage:")
    flags = re.findall(r"^  (--\S+)", opening, re.M)
    assert len(flags) == 12 and all(f"{flag} " in everything for flag in flags)
