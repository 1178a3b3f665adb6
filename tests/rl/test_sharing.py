"""A step does no work twice, and is the same step for it."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cachetools import LRUCache

from tests.rl.rig import Rig, assert_same_step, largest_gap, smoke
from vwjax.agent import run_episodes
from vwjax.models.attention import attend_causally
from vwjax.models.execution import Execution
from vwjax.rl.learning.rows import episode_rows, image_key
from vwjax.rl.learning.trees import grow_trees
from vwjax.rl.learning.updates import objective_of
from vwjax.rl.plan.typical_group import typical_group
from vwjax.rl.sampling.engine import InProcess
from vwjax.rl.sampling.policy import TokenPolicy

FROZEN = {"freeze_vision": True}
PACKED = {"pack_tokens": 1024}


def without_sharing(learner):
    return replace(learner, batcher=replace(learner.batcher, tree_tokens=0, vision=None))


@pytest.mark.integration
@pytest.mark.parametrize(
    "model", [{}, {"lora_rank": 4}, {"experts": 4, "mlp_width": 24}], ids=["all", "LoRA", "experts"]
)
def test_shared_prefixes_and_kept_features_give_the_unshared_step(tmp_path, model):
    rig = Rig(tmp_path, smoke(model=model, learner=PACKED, micro_batch=1))
    # Adapters start as nothing, and would hide half of their gradients.
    rig.weights = jax.tree.map(lambda x: x + 0.01 * np.sin(np.arange(x.shape[-1])), rig.weights)
    rows = rig.groups()
    shared = rig.step(rows)
    rig.learner = without_sharing(rig.learner)
    assert_same_step(shared, rig.step(rows))
    assert shared[0]["gradient_norm"] > 0.01


def test_a_small_group_gets_the_same_logprobs_from_its_tree(rig):
    rows = rig.groups()[:5]
    (batch,) = rig.learner.batches(rows)
    shared = np.asarray(rig.learner.logprobs(rig.weights, batch, 1.0))
    assert np.count_nonzero(batch.tokens) < sum(len(row.tokens) for row in rows) / 2
    apart = np.concatenate(rig.logprobs(rows))
    np.testing.assert_allclose(np.sort(shared[batch.weights > 0]), np.sort(apart), atol=1e-4)


def test_a_tree_may_hold_a_count_of_images_that_no_row_divides(rig):
    rows = [row for row in rig.groups()[:5] if len(row.images) == 10]
    (batch,) = rig.learner.batches(rows)
    assert batch.images[0].any(axis=(1, 2, 3)).sum() == 15


def test_a_prompt_and_common_turns_are_read_once(rig):
    rows = rig.groups()[:5]
    (tree,) = grow_trees(rows, rig.chat.images.token, 4096)
    assert len(tree.tokens) < sum(len(row.tokens) for row in rows) / 2
    assert len(tree.images) == 3 * 5  # of the first world, and after each of the two first moves
    for row, nodes in zip(tree.rows, tree.nodes, strict=True):
        np.testing.assert_array_equal(tree.tokens[nodes], row.tokens[: len(nodes)])
        np.testing.assert_array_equal(tree.positions[nodes], row.positions[: len(nodes)])


def test_equal_text_with_other_pixels_is_not_shared(rig):
    row = rig.groups()[0]
    trees = grow_trees([row, replace(row, images=255 - row.images)], rig.chat.images.token, 4096)
    assert sum(len(tree.images) for tree in trees) == 2 * len(row.images)


@pytest.mark.integration
def test_rows_without_an_advantage_are_not_read_and_the_gradient_is_the_same(rig_with):
    rig = rig_with(grpo={"kl_weight": 0}, learner=PACKED, micro_batch=1)
    rows, objective = rig.groups(), objective_of(rig.config.grpo)
    read, gradients = [], []
    for by_advantage in (False, True):
        (batch,) = rig.learner.batches(rows[:5], by_advantage=by_advantage)
        read.append(np.count_nonzero(batch.tokens))
        gradients.append(rig.learner.gradients(objective, rig.begin(), batch)[0])
    assert read[1] < read[0] - 50
    assert largest_gap(*gradients) < 1e-5


@pytest.mark.integration
def test_the_sampler_learner_and_reference_encode_an_image_once_between_them(rig_with):
    rig = rig_with(model=FROZEN, episode={"max_turns": 1}, learner=PACKED, micro_batch=1)
    (engine := InProcess(rig.assembly, rig.learner)).load(rig.weights)
    cases = [case for case in rig.tasks.cases("rl", 0, 2) for _ in range(4)]
    for seed in range(2):
        policy = TokenPolicy(engine.sampler(1.0, np.random.default_rng(seed), 4), rig.prompter, 4)
        rig.step(episode_rows(run_episodes(cases, policy, rig.config.episode), rig.prompter))
        assert rig.learner.batcher.vision.encoded == 2 * 5


@pytest.mark.integration
def test_the_vision_cache_drops_the_least_recently_used_to_stay_in_its_budget(rig_with):
    cache = rig_with(model=FROZEN).learner.batcher.vision
    a, b, c = np.random.default_rng(0).integers(0, 256, (3, 32, 64, 3), np.uint8)
    (first,) = cache.features([a])
    cache.kept = LRUCache(2 * first.nbytes, cache.kept.getsizeof)
    cache.kept[image_key(a)] = first
    counts = []
    for image in (b, a, c, a, b):
        cache.features([image])
        counts.append(cache.encoded)
    assert (counts, cache.kept.currsize) == ([2, 2, 3, 3, 4], cache.kept.maxsize)
    np.testing.assert_array_equal(cache.features([c, b, a])[2], first)


@pytest.mark.integration
@pytest.mark.parametrize(("learner", "most"), [({}, 6), (PACKED, 2)])
def test_steps_on_a_dataset_keep_to_a_few_shapes(dataset, tmp_path, learner, most):
    data = {"source": dataset.name, "fresh": True, "types": ["precise_edit"], "max_objects": 20}
    config = smoke(data=data, learner=learner, episode={"views": ["top"], "max_turns": 1})
    rig, shapes = Rig(tmp_path, config), set()
    sampler = rig.sampler()
    for step in range(25):
        for batch in rig.learner.batcher(sampler.demonstrations(step)):
            shapes.add(tuple(array.shape for array in jax.tree.leaves(batch)))
    assert len(shapes) <= most


def test_a_group_at_the_papers_lengths_is_one_tree_and_long_branches_are_not():
    rows = typical_group(np.zeros((5, 0), np.uint8), 880, image_token=99, rollouts=8)
    assert [len(tree.tokens) for tree in grow_trees(rows, 99, 4096, 36_000)] == [5000 + 8 * 199]
    assert max(len(tree.tokens) for tree in grow_trees(rows, 99, 4096, 6000)) <= 6000
    rambling = [
        replace(
            r,
            tokens=np.pad(r.tokens, (0, 9000)),
            positions=np.zeros((14_200, 3)),
            actions=r.actions + 9000,
        )
        for r in rows
    ]
    assert len(grow_trees(rambling, 99, 4096, 99_000)) == 8


def test_fused_attention_in_blocks_equals_attention_under_the_trees_mask(monkeypatch):
    monkeypatch.setattr("vwjax.models.attention.FUSED_QUERIES_AT_ONCE", 6)
    # A forked tree whose second branch forks again, a lone token, a chain, and padding.
    ends = jnp.array([[9, 9, 4, 4, 9, 7, 7, 9, 9, 10, 13, 13, 13, 14, 15, 16]])
    draw = np.random.default_rng(0)
    *heads, slope = (jnp.asarray(draw.normal(size=(1, 16, n, 8)), "f4") for n in (4, 2, 2, 4))

    def with_gradients(execution):
        mixed, backward = jax.vjp(lambda *each: attend_causally(*each, ends, execution), *heads)
        return mixed, *backward(slope.reshape(mixed.shape))

    found, expected = (
        jax.jit(with_gradients, static_argnums=0)(Execution(fused_attention=kernel))
        for kernel in ("xla", None)
    )
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.integration
def test_long_trees_in_blocks_give_the_unshared_step(tmp_path, monkeypatch):
    monkeypatch.setattr("vwjax.models.attention.FUSED_QUERIES_AT_ONCE", 300)
    rig = Rig(tmp_path, smoke(model={"experts": 4, "mlp_width": 24}, learner=PACKED, micro_batch=1))
    rows, plain = rig.groups()[:5], without_sharing(rig.learner)
    execution = replace(rig.network.execution, fused_attention="xla", remat=True)
    rig.learner = replace(rig.learner, network=replace(rig.network, execution=execution))
    shared = rig.step(rows)
    rig.learner = plain
    assert_same_step(shared, rig.step(rows))
