"""The count of operations behind `share_of_peak`, against XLA's own."""

from dataclasses import replace

import jax
import numpy as np
import pytest

from tests.rl.rig import Rig, smoke
from vwjax.rl.learning.learner import gradients_of
from vwjax.rl.learning.objectives import Imitation
from vwjax.rl.learning.rows import TokenRow
from vwjax.rl.learning.work import OPERATIONS


@pytest.mark.parametrize("lora_rank", [0, 8])
def test_an_update_counts_nearly_all_that_xla_does_on_a_row_with_no_padding(tmp_path, lora_rank):
    """A wide model and a short row, so that matrix products are nearly all of the work."""
    model = {"width": 256, "mlp_width": 1024, "layers": 3, "lora_rank": lora_rank}
    rig = Rig(tmp_path, smoke(model=model, micro_batch=1, learner={"fused_attention": False}))
    tokens, actions = np.arange(300, 365) % 200, np.arange(33, 65)
    row = TokenRow(tokens, np.zeros((65, 3), int), np.zeros((0, 1, 1, 3)), actions, np.zeros(32))
    learner, state = rig.learner, rig.begin()
    (batch,) = learner.batches([row])
    before = OPERATIONS.total
    learner.gradients(Imitation(), state, batch)
    weights = state.weights, state.reference, learner.frozen
    lowered = gradients_of.lower(learner.network, learner.placement, Imitation(), weights, batch)
    assert (OPERATIONS.total - before) / lowered.cost_analysis()["flops"] == pytest.approx(
        0.97, abs=0.07
    )


def test_padding_is_not_counted(rig):
    def counted(**batcher):
        learner = replace(rig.learner, batcher=replace(rig.learner.batcher, **batcher))
        return sum(np.sum(jax.device_get(b.sizes), (0, 1)) for b in learner.batches(rig.rows()))

    lengths = np.array([row.actions[-1] for row in rig.rows()])
    expected = [lengths.sum(), (lengths * (lengths + 1) // 2).sum()]
    for pack_tokens in (0, 2048):
        assert counted(tree_tokens=0, pack_tokens=pack_tokens)[:2].tolist() == expected
