"""Traces one GRPO micro-batch of the longest episodes, on a mesh of devices that need not exist."""

import math
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AbstractMesh

from vwjax.agent.settings import EpisodeSettings
from vwjax.models.config import ModelConfig, SmolVisionConfig
from vwjax.rl.assembly import batcher_of, network_of
from vwjax.rl.config.train import TrainConfig, most_images
from vwjax.rl.learning.batches import Batch
from vwjax.rl.learning.learner import Learner, gradients_of
from vwjax.rl.learning.network import nested
from vwjax.rl.learning.placement import AXES, Placement, mesh_shape
from vwjax.rl.learning.rows import TokenRow
from vwjax.rl.learning.updates import objective_of
from vwjax.rl.plan.liveness import peak_bytes

_VLLM_WORKING_BYTES = 3 * 10**9  # an allowance for its activations and CUDA graphs


class AbstractStep:
    def __init__(self, config: TrainConfig, model: ModelConfig, devices: int) -> None:
        shape = mesh_shape(devices, config.learner.sequence_shards)
        self._config = config
        self._placement = placement = Placement(AbstractMesh(shape, AXES) if devices > 1 else None)
        network = network_of(config, model, (model.image_token_id,), placement)
        # cuDNN cannot be traced without a GPU. Attention in blocks holds as little as it does.
        plain = replace(network.execution, fused_attention=None, native_attention=False)
        network = replace(network, execution=plain)
        self.network, shapes = network, network.shapes()
        trained, self._frozen = (
            nested({place: each for place, each in shapes.items() if network.trains(place) == kind})
            for kind in (True, False)
        )
        batcher = batcher_of(config, model, _image_tokens(config, model), placement)
        self._learner = Learner(network, placement, batcher, self._frozen)
        self._state = jax.eval_shape(self._learner.begin_stage, trained)
        self.parameters = sum(each.size for each in shapes.values())
        self.trained_parameters = sum(each.size for each in jax.tree.leaves(trained))

    def traced(self) -> jax.stages.Traced:
        weights = (self._state.weights, self._state.reference, self._frozen)
        static = (self.network, self._placement, objective_of(self._config.grpo))
        return gradients_of.trace(*static, weights, self._longest_batch())

    def learner_bytes(self) -> dict[str, int]:
        """Returns the learner's bytes by use. `activations` is all that a micro-batch holds while
        it runs, including its own gradient."""
        state, batcher = self._state, self._learner.batcher
        masked = max(batcher.pack_tokens, batcher.tree_tokens)
        pack_masks = 3 * self._config.micro_batch * masked**2  # as cuDNN takes them
        return {
            "weights": self._bytes((state.weights, self._frozen)),
            "gradients": self._bytes(state.weights),
            "optimiser": self._bytes(state.optimiser),
            "reference": self._bytes(state.reference),
            "activations": peak_bytes(self.traced().jaxpr.jaxpr) + pack_masks,
        }

    def vllm_least_bytes(self) -> int:
        """Returns what each GPU of a server needs: its part of the weights, and of the cache for
        one longest episode."""
        gpus, itemsize = self._config.vllm.tensor_parallel, self._itemsize()
        heads = -(-self.network.config.text.num_key_value_heads // gpus)
        return self.parameters * itemsize // gpus + self._cache_bytes(heads) + _VLLM_WORKING_BYTES

    def in_process_bytes(self) -> int:
        """Returns what the sampler needs on the first device: a cache, and the whole model if the
        learner's is sharded."""
        heads = self.network.config.text.num_key_value_heads
        whole = sum(each.size * each.dtype.itemsize for each in self.network.shapes().values())
        caches = 2 * self._config.sampler_batch * self._cache_bytes(heads)
        return caches + (whole if self._placement.mesh else 0)

    def _itemsize(self) -> int:
        return jnp.dtype(self._config.learner.dtype).itemsize

    def _cache_bytes(self, heads: int) -> int:
        text = self.network.config.text
        a_token = 2 * text.num_hidden_layers * heads * text.head_dim * self._itemsize()
        return a_token * self._config.max_episode_tokens

    def _bytes(self, tree: object) -> int:
        def part(array: jax.ShapeDtypeStruct) -> int:
            sharding = self._placement.sharding(array.shape)
            shape = sharding.shard_shape(array.shape) if sharding else array.shape
            return math.prod(shape) * array.dtype.itemsize

        return sum(map(part, jax.tree.leaves(tree)))

    def _longest_batch(self) -> Batch:
        config, batcher = self._config, self._learner.batcher
        length = max(config.max_episode_tokens, config.learner.pack_tokens)
        turns = length if config.learner.pack_tokens else config.episode.max_turns
        actions = np.arange(max(length - turns * config.max_reply_tokens, 1), length)
        images = length if config.learner.pack_tokens else most_images(config)
        images = min(images, (length - 1) // batcher.tokens_an_image)
        row = TokenRow(
            tokens=batcher.image_token + (np.arange(length) >= images),
            positions=np.zeros((length, 3), np.int32),
            images=np.zeros((images, 0), np.uint8),
            actions=actions,
            sampled_logprobs=np.zeros(len(actions)),
        )
        (batch,) = replace(batcher, packs=1)([row])
        batch = jax.tree.map(
            lambda array: jax.ShapeDtypeStruct((batcher.packs, *array.shape[1:]), array.dtype),
            batch,
        )
        pixels = (*batch.images.shape[:2], *_image_sides(config.episode, self.network.config), 3)
        return batch.replace(images=jax.ShapeDtypeStruct(pixels, np.uint8))


def _image_sides(episode: EpisodeSettings, model: ModelConfig) -> tuple[int, ...]:
    """Height and width, as the model's processor rounds them."""
    if isinstance(model.vision, SmolVisionConfig):
        return model.vision.image_size, model.vision.image_size
    side = model.vision.token_side
    return tuple(max(round(length / side), 1) * side for length in episode.image_size[::-1])


def _image_tokens(config: TrainConfig, model: ModelConfig) -> int:
    return math.prod(_image_sides(config.episode, model)) // model.vision.token_side**2
