"""However a step's work is cut up, it is the same step."""

from dataclasses import replace

import jax
import numpy as np
import pytest

from tests.rl.rig import assert_same_step, largest_gap
from vwjax.models import attention
from vwjax.rl.learning import objectives
from vwjax.rl.learning.network import flat
from vwjax.rl.learning.rows import episode_rows
from vwjax.rl.learning.updates import objective_of


@pytest.fixture(scope="module")
def rows(rig):
    return rig.rows()


@pytest.fixture(scope="module")
def plain(rig, rows):
    return rig.step(rows)


@pytest.mark.integration
def test_copies_of_an_episode_are_one_weighted_row(rig):
    episodes = rig.demonstrations(4)
    merged = episode_rows([episodes[0]] * 3 + episodes[1:], rig.prompter, [1.0] * 6)
    assert [row.copies for row in merged] == [3, 1, 1, 1]
    spelt_out = [replace(row, episodes=(0,)) for row in merged for _ in range(row.copies)]
    assert_same_step(rig.step(merged), rig.step(spelt_out))


@pytest.mark.integration
def test_packed_episodes_give_the_unpacked_step(rig_with, rows, plain):
    packed = rig_with(learner={"pack_tokens": 512}, micro_batch=2)
    (batch,) = packed.learner.batches(rows)
    assert batch.episode.max() >= 2
    assert_same_step(packed.step(rows), plain)


@pytest.mark.integration
def test_remat_blocks_of_queries_and_chunks_of_logits_give_the_same_step(
    rig_with, rows, plain, monkeypatch
):
    monkeypatch.setattr(attention, "SCORES_AT_ONCE", 2**13)
    monkeypatch.setattr(objectives, "LOGITS_AT_ONCE", 2**13)
    lean = rig_with(learner={"remat": True, "pack_tokens": 512}, micro_batch=2)
    assert_same_step(lean.step(rows), plain)


@pytest.mark.integration
def test_the_fused_attention_call_gives_the_same_step(rig_with, rows, plain):
    fused = rig_with(learner={"pack_tokens": 512}, micro_batch=2)
    execution = replace(fused.network.execution, fused_attention="xla")
    fused.learner = replace(fused.learner, network=replace(fused.network, execution=execution))
    assert_same_step(fused.step(rows), plain)


@pytest.mark.integration
def test_bfloat16_computes_near_float32_over_float32_weights(rig_with, rows, plain):
    metrics, gradients, weights = rig_with(learner={"dtype": "bfloat16"}, micro_batch=5).step(rows)
    assert {weight.dtype.name for weight in jax.tree.leaves(weights)} == {"float32"}
    assert metrics["sampler_kl"] == pytest.approx(plain[0]["sampler_kl"], rel=0.05)
    assert 1e-5 < largest_gap(gradients, plain[1]) < 0.01


def test_an_update_favours_the_better_episodes_and_leaves_the_reference(rig, rows):
    before, settings = rig.logprobs(rows[2:4]), rig.config.grpo
    fresh = [replace(r, sampled_logprobs=p) for r, p in zip(rows[2:4], before, strict=True)]
    objective, batches = objective_of(settings), rig.learner.batches(fresh)
    state, _ = rig.learner.update(objective, rig.begin(), batches, settings, 1)
    after = rig.logprobs(fresh, weights=state.weights)
    assert [np.sign((a - b).sum()) for a, b in zip(after, before, strict=True)] == [1, -1]
    assert largest_gap(state.weights["visual"], rig.weights["visual"]) > 5e-5
    assert largest_gap(state.reference, rig.weights) == 0


@pytest.mark.integration
def test_a_frozen_vision_tower_leaves_the_decoders_gradient_as_it_is(rig_with, rows):
    unclipped = {"grpo": {"max_gradient_norm": 1e9}, "micro_batch": 5}
    whole, frozen = (
        rig_with(model={"freeze_vision": each}, **unclipped).step(rows, objectives.Imitation())[1]
        for each in (False, True)
    )
    del whole["visual"]
    assert largest_gap(frozen, whole) < 1e-5


@pytest.mark.integration
def test_lora_trains_only_adapters_which_start_as_nothing(rig_with, rows):
    lora = rig_with(model={"lora_rank": 4}, micro_batch=5)
    _, gradients, _ = lora.step(rows)
    moved = {place[-1] for place, gradient in flat(gradients).items() if gradient.any()}
    assert ({place[-1] for place in flat(gradients)}, moved) == ({"lora_A", "lora_B"}, {"lora_B"})
    assert len(flat(gradients)) == 2 * 7 * lora.config.model.layers


@pytest.mark.integration
def test_a_loss_that_is_not_finite_stops_training(rig, rows):
    with pytest.raises(FloatingPointError):
        rig.step([replace(row, advantage=np.nan) for row in rows])
