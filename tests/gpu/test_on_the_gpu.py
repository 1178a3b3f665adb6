"""A GPU's kernels against the CPU's. The rasterisers' own tests are in tests/render."""

from pathlib import Path

import jax
import numpy as np
import pytest

from tests.helpers import STRICT, VWE
from tests.render.scenes import SIZE, agreement, needs_native, painted_batch
from tests.rl.rig import Rig, largest_gap, smoke
from vwjax.agent import EpisodeSettings, OraclePolicy, run_episodes
from vwjax.data import generate_case
from vwjax.profiling.benchmarks.workloads import edited_worlds
from vwjax.render import render
from vwjax.render.backends import resolve_backend
from vwjax.rl import train
from vwjax.sim.world import take
from vwjax.verifier import verify_batch
from vwjax.verifier.reference.run import prepared

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("rules", [STRICT, VWE], ids=["strict", "vwe"])
def test_verdicts_equal_the_reference(rules):
    batch = edited_worlds(64, 64)
    verdicts = verify_batch(*batch, rules)
    for index in range(64):
        expected, verdict = prepared(*take(batch, index), rules)(), take(verdicts, index)
        assert verdict.reward == pytest.approx(expected.reward)
        assert set(np.flatnonzero(verdict.colliding)) == expected.colliding
        assert {slot: verdict.height[slot] for slot in expected.height} == expected.height


@needs_native
def test_xla_draws_what_the_native_rasteriser_does():
    native, xla = (render(*painted_batch(2), size=SIZE, backend=b) for b in ("native", "xla"))
    assert xla.devices() == {jax.devices()[0]}
    assert agreement(native, xla) >= 0.995


def test_the_cuda_rasteriser_passes_its_trial_and_draws_by_default():
    assert resolve_backend("auto") == "cuda"
    assert render(*painted_batch(2), size=SIZE).devices() == {jax.devices()[0]}


def test_the_oracle_scores_1():
    cases, settings = map(generate_case, range(8)), EpisodeSettings(width=64, height=64)
    assert {each.reward for each in run_episodes(list(cases), OraclePolicy(), settings)} == {1}


@pytest.mark.parametrize(("pack_tokens", "at_once"), [(0, 4096), (512, 4096), (1024, 256)])
def test_cudnn_attention_gives_the_plain_step(tmp_path, monkeypatch, pack_tokens, at_once):
    monkeypatch.setattr("vwjax.models.attention.FUSED_QUERIES_AT_ONCE", at_once)
    settings = {"dtype": "bfloat16", "remat": True, "pack_tokens": pack_tokens}
    fused, plain = (
        Rig(tmp_path, smoke(learner=settings | {"fused_attention": on})) for on in (True, False)
    )
    assert fused.network.execution.fused_attention == "cudnn"
    found, expected = (rig.step(rig.rows()) for rig in (fused, plain))
    assert found[0]["sampler_kl"] == pytest.approx(expected[0]["sampler_kl"], rel=0.05)
    assert largest_gap(found[1], expected[1]) < 0.01


def test_the_sampler_and_the_learner_agree(tmp_path):
    records = []
    mixed = {"reward": f"{Path(__file__).parents[1]}/fixtures/own_parts.py:by_first_token"}
    train(smoke(grpo=mixed), tmp_path, on_record=records.append)
    assert max(record["sampler_kl"] for record in records if record["stage"] == "grpo") < 1e-3
