"""That the tools work and report what they say. Speed itself is not tested."""

import gzip
import json

import numpy as np
import pytest
from PIL import Image

from tests.helpers import FIXTURES, ROOT, json_lines
from tests.render.scenes import needs_native
from vwjax.cli.main import main
from vwjax.data import builtin_library
from vwjax.profiling.benchmarks import llvmpipe, workloads
from vwjax.profiling.profiler.kernels import Setup, job_for
from vwjax.verifier import StrictRules, VweRules, verify_batch
from vwjax.verifier.rules import precision

pytestmark = pytest.mark.usefixtures("brief_benchmarks")


def bench(capsys, *arguments):
    assert main(["bench", *arguments, "--json", "--worlds", "8", "--objects", "6"]) == 0
    rows = json_lines(capsys.readouterr().out)
    for row in rows:
        assert row["ratio"] == pytest.approx(row["baseline"] / row["ours"], rel=0.02, abs=0.01)
        assert row["unit"].startswith("ms")
    return {row["case"]: row for row in rows}


@pytest.mark.integration
def test_the_verifier_reports_its_slower_rule_set_on_both_back_ends(capsys):
    rows = bench(capsys, "verifier")
    assert list(rows) == ["verify-6", "verify-xla-6", "verify-shapes-6", "verify-xla-shapes-6"]
    assert rows["verify-xla-6"]["backend"] == rows["verify-xla-shapes-6"]["backend"] == "xla"
    assert rows["verify-shapes-6"]["colliding"] == rows["verify-xla-shapes-6"]["colliding"] > 0
    for row in (rows["verify-6"], rows["verify-xla-6"]):
        assert row["ratio"] == min(row["by_rules"][name]["ratio"] for name in ("vwe", "strict"))


@pytest.mark.integration
def test_a_turn_is_timed_part_by_part_and_the_jitted_environment_beside_it(capsys):
    rows = bench(capsys, "env")
    assert list(rows) == ["env-8", "env-released-8", "jit-env-8", "jit-env-pixels-8"]
    assert set(rows["env-8"]["spent_ms"]) == {
        "parse",
        "step",
        "render",
        "observe",
        "verify",
        "read",
    }


@pytest.mark.integration
def test_training_is_timed_stage_by_stage_and_beside_its_baselines(capsys, brief_benchmarks):
    cases = ["prefix-sharing", "prefix-sharing-paper", "grpo-step-trl"]
    asked = ["--cases", *cases, "sample-smolvlm", "--beside-vllm", "nowhere"]
    assert main(["bench", "train", "smoke", "--steps", "1", "--json", *asked]) == 0
    printed = capsys.readouterr()
    own, *rows = json_lines(printed.out)
    assert own["episodes_per_s"] == pytest.approx(16 / own["step_s"], rel=0.05)
    assert {"sample", "learn", "render", "verify"} <= set(own["shares"])
    assert 0 < own["environment_share"] < 1 - own["shares"]["learn"]
    assert [row["case"] for row in rows] == cases
    assert "sample-smolvlm is left out: --beside-vllm" in printed.err
    for row in rows:
        assert row["ratio"] == pytest.approx(row["baseline"] / row["ours"], rel=0.02)
    assert all(0 < row["share_of_peak"] < 1 for row in (own, *rows))
    fastest = min(rows[-1]["baseline_trials"], key=lambda trial: trial["ms"])
    assert rows[-1]["baseline_options"].items() < fastest.items()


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
    ("kernel", "scope"), [("shapes", "shapes"), ("step", "step"), ("render", "rasterise")]
)
def test_a_profile_has_figures_a_plot_and_a_named_trace(kernel, scope, tmp_path, capsys):
    sizes = [
        "--worlds",
        "2",
        "8",
        "--objects",
        "6",
        *["--backend", "xla"] * (kernel == "shapes"),
    ]
    assert main(["profile", kernel, *sizes, "--out", str(tmp_path), "--json"]) == 0
    small, large = json_lines(capsys.readouterr().out)
    if kernel != "shapes":  # which works in blocks of a fixed size, and XLA counts one of them
        assert large["operations"] == pytest.approx(4 * small["operations"], rel=0.35)
    assert small["bytes"] < large["bytes"] <= large["peak_bytes"]
    assert min(small["compile_s"], small["run_ms"], small["operations"]) > 0
    assert json.loads((tmp_path / "profile.json").read_text())["rows"] == [small, large]
    assert Image.open(tmp_path / "scaling.png").width > 1000
    events = json.loads(gzip.decompress((tmp_path / "trace.json.gz").read_bytes()))["traceEvents"]
    assert large["phases"][scope] > 0
    assert sum(large["phases"].values()) == pytest.approx(1, abs=0.01)
    assert scope in {event.get("name") for event in events}


@needs_native
@pytest.mark.parametrize("rules", [StrictRules(), VweRules()], ids=["strict", "vwe"])
def test_each_native_check_alone_gives_its_part_of_the_whole(rules):
    batch = workloads.disturbed_worlds(64, 6, 0)
    parts = {
        "collision": ["colliding"],
        "support": ["height"],
        "criteria": ["passed"],
        "scope": ["illegally_removed", "illegally_added"],
    }
    with precision(rules):
        whole = verify_batch(*batch, rules, backend="native")
        for kernel, fields in parts.items():
            job = job_for(Setup(kernel, "native", rules, (8, 8), builtin_library()), 64, 6)
            for field, found in zip(fields, job.function(*batch), strict=True):
                assert np.array_equal(found, getattr(whole, field)) and np.ptp(found * 1), field
            assert kernel in [name for name in job.stages if name != "shapes"][-1]
            is_physical = kernel in ("collision", "support") and isinstance(rules, StrictRules)
            assert ("shapes" in job.stages) == is_physical


@pytest.mark.integration
def test_a_variant_is_timed_only_if_its_answers_are_ours(tmp_path, capsys):
    def profile(address):
        flags = "--against collision --rules vwe --worlds 128 --objects 6 --json"
        return main(
            ["profile", "--kernel", address, *flags.split(), "--out", str(tmp_path / "out")]
        )

    assert profile(f"{ROOT}/examples/custom_kernel.py:collision") == 0
    ours, theirs = json_lines(capsys.readouterr().out)
    assert theirs["ratio"] == pytest.approx(ours["run_ms"] / theirs["run_ms"], abs=0.01, rel=0.01)

    (tmp_path / "wrong.py").write_text(
        "def never(initial, final, criteria, rules): return final.active & False\n"
        "def count(initial, final, criteria, rules): return final.active.sum()\n"
    )
    for name, cause in (("never", "differ from those of collision"), ("count", "the shapes")):
        assert profile(f"{tmp_path}/wrong.py:{name}") == 2
        assert cause in capsys.readouterr().err
