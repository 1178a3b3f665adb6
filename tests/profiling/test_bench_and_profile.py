"""That the tools work and report what they say. Speed itself is not tested."""

import gzip
import json

import numpy as np
import pytest
from PIL import Image

from tests.helpers import FIXTURES, json_lines
from tests.render.scenes import needs_native
from vwjax.cli.main import main
from vwjax.profiling.benchmarks import llvmpipe, render, timing, workloads


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    monkeypatch.setattr(timing, "_LEAST_SECONDS", 0.01)
    monkeypatch.setattr(render, "_WORLDS", 2)
    monkeypatch.setattr(render, "SIZES", {"720p": (320, 180), "128x72": (128, 72)})


def bench(capsys, *arguments):
    assert main(["bench", *arguments, "--json", "--worlds", "8", "--objects", "6"]) == 0
    rows = json_lines(capsys.readouterr().out)
    for row in rows:
        assert row["ratio"] == pytest.approx(row["baseline"] / row["ours"], rel=0.02, abs=0.01)
        assert row["unit"].startswith("ms")
    return {row["case"]: row for row in rows}


def test_the_verifier_reports_its_slower_rule_set(capsys):
    (row,) = bench(capsys, "verifier").values()
    assert row["case"] == "verify-6"
    assert row["ratio"] == min(row["by_rules"][name]["ratio"] for name in ("vwe", "strict"))


def test_a_turn_is_timed_part_by_part(capsys):
    row = bench(capsys, "env")["env-8"]
    assert set(row["spent_ms"]) == {"parse", "step", "render", "observe", "verify", "read"}


@pytest.mark.integration
def test_training_is_timed_stage_by_stage(capsys):
    assert main(["bench", "train", "smoke", "--steps", "2", "--cases", "--json"]) == 0
    (row,) = json_lines(capsys.readouterr().out)
    assert row["episodes_per_s"] == pytest.approx(16 / row["step_s"], rel=0.05)
    assert {"sample", "learn", "render", "verify"} <= set(row["shares"])
    assert 0 < row["environment_share"] < 1 - row["shares"]["learn"]


@pytest.mark.integration
def test_training_is_set_beside_its_three_baselines(capsys):
    assert main(["bench", "train", "smoke", "--steps", "1", "--json"]) == 0
    _, *rows = json_lines(capsys.readouterr().out)
    assert [row["case"] for row in rows] == [
        "prefix-sharing",
        "large-batch-levers",
        "grpo-step-trl",
    ]
    for row in rows:
        assert row["ratio"] == pytest.approx(row["baseline"] / row["ours"], rel=0.02)


@needs_native
@pytest.mark.integration
def test_llvmpipe_draws_the_same_textured_picture(capsys):
    try:
        llvmpipe.open_context()
    except llvmpipe.UnavailableError as error:
        pytest.skip(f"no llvmpipe: {error}")
    rows = bench(capsys, "render", "--assets", str(FIXTURES / "library-v1"))
    assert {"render-720p-6", "render-128x72-6", "render-avx2-720p-6", "redraw-720p-6"} <= set(rows)
    assert rows["render-720p-6"]["agreement"] > 0.995
    assert rows["render-720p-6"]["coverage"] >= 0.5


def test_the_benchmark_s_assets_have_about_420_triangles():
    assert np.mean([a.faces for a in workloads.fine_library().assets]) == pytest.approx(420, abs=5)


@pytest.mark.integration
@pytest.mark.parametrize(
    ("kernel", "scope"), [("collision", "collision"), ("step", "step"), ("render", "rasterise")]
)
def test_a_profile_has_figures_a_plot_and_a_named_trace(kernel, scope, tmp_path, capsys):
    sizes = ["--worlds", "2", "8", "--objects", "6"]
    assert main(["profile", kernel, *sizes, "--out", str(tmp_path), "--json"]) == 0
    small, large = json_lines(capsys.readouterr().out)
    assert large["operations"] == pytest.approx(4 * small["operations"], rel=0.35)
    assert small["bytes"] < large["bytes"] <= large["peak_bytes"]
    assert min(small["compile_s"], small["run_ms"], small["operations"]) > 0
    assert json.loads((tmp_path / "profile.json").read_text())["rows"] == [small, large]
    assert Image.open(tmp_path / "scaling.png").width > 1000
    events = json.loads(gzip.decompress((tmp_path / "trace.json.gz").read_bytes()))["traceEvents"]
    assert scope in {event.get("name") for event in events}
