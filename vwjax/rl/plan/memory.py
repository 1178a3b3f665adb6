"""The shapes and sizes of a step on the longest episodes, on devices that need not exist."""

import math
from collections.abc import Sequence
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec

from vwjax.models.config import ModelConfig
from vwjax.models.families import FAMILIES
from vwjax.models.hf_folder import locate
from vwjax.rl.assembly import batcher_of, network_of
from vwjax.rl.config.train import TrainConfig, most_images
from vwjax.rl.learning.batches import Batch
from vwjax.rl.learning.learner import Learner, gradients_of
from vwjax.rl.learning.network import nested
from vwjax.rl.learning.objectives import Imitation
from vwjax.rl.learning.placement import AXES, ROWS_AND_TOKENS, Placement, mesh_shape
from vwjax.rl.learning.rows import TokenRow
from vwjax.rl.learning.updates import objective_of
from vwjax.rl.plan.cards import CARDS, Card, assuming_cudnn
from vwjax.rl.plan.formulas import MicroBatch
from vwjax.rl.plan.typical_group import typical_group
from vwjax.sim.world import Tree

_VLLM_WORKING_BYTES = 3 * 10**9  # an allowance for its activations and CUDA graphs


class AbstractStep:
    def __init__(
        self, config: TrainConfig, model: ModelConfig, devices: int, card: Card | None = None
    ) -> None:
        """Works out the shapes of a step. With a `card`, it can be compiled for that card."""
        shape = mesh_shape(devices, config.learner.sequence_shards)
        self._config, self._devices = config, devices
        self._mesh = Mesh(np.reshape(card.devices(devices), shape), AXES) if card else None
        mesh = self._mesh or AbstractMesh(shape, AXES)
        self._placement = placement = Placement(mesh if devices > 1 else None)
        generation = (card or CARDS["h100"]).generation
        network = network_of(config, model, (model.image_token_id,), placement, generation)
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

    def traced(self, stage: str = "grpo", rows: Sequence[TokenRow] = ()) -> jax.stages.Traced:
        """Traces the gradient of one micro-batch of `grpo` or `sft`. It is the largest of those
        that `rows` make, or by default one of the longest episodes."""
        weights = self._placed((self._state.weights, self._state.reference, self._frozen))
        objective = objective_of(self._config.grpo) if stage == "grpo" else Imitation()
        batch = self._placed(
            self._batch_of(rows) if rows else self._longest_batch(), ROWS_AND_TOKENS
        )
        with assuming_cudnn():
            return gradients_of.trace(self.network, self._placement, objective, weights, batch)

    def typical_group(self) -> tuple[list[TokenRow], int]:
        """Returns a group of short replies to a first prompt, and the number of tokens that the
        learner reads for it."""
        config, batcher = self._config, self._learner.batcher
        images = np.zeros((config.episode.images, 0), np.uint8)
        rows = typical_group(
            images, batcher.tokens_an_image, batcher.image_token, config.grpo.group_size
        )
        return rows, sum(len(tree.tokens) for tree in batcher.trees(rows))

    def _placed(self, tree: Tree, spec: PartitionSpec | None = None) -> Tree:
        def placed(array: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
            sharding = self._mesh and NamedSharding(
                self._mesh, spec or self._placement.spec(array.shape)
            )
            return jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=sharding)

        return jax.tree.map(placed, tree)

    def micro_batch(self) -> MicroBatch:
        """Returns the sizes of the largest micro-batch."""
        config, batch, model = self._config, self._longest_batch(), self.network.config
        _, images, height, width, _ = batch.images.shape
        return MicroBatch(
            model=model,
            rows=config.micro_batch,
            length=batch.tokens.shape[1],
            actions=batch.taken.shape[1],
            images=images,
            patches=height * width // model.vision.patch_size**2,
            itemsize=self._itemsize(),
            devices=self._devices,
            sequence_shards=config.learner.sequence_shards,
            remat=config.learner.remat,
            fused_attention=bool(self.network.execution.fused_attention),
            trains_vision=self.network.trains_vision,
            parameters=self.parameters,
            trained_parameters=self.trained_parameters,
        )

    def learner_bytes(self) -> dict[str, int]:
        """Returns the learner's bytes by use. `activations` is an estimate of all that a
        micro-batch holds while it runs, including its own gradient."""
        resident = self.resident_bytes()
        working = self.micro_batch().working_bytes() + resident["gradients"]
        return resident | {"activations": working}

    def resident_bytes(self) -> dict[str, int]:
        """Returns the bytes that stay on a device from one micro-batch to the next."""
        state = self._state
        return {
            "weights": self._bytes((state.weights, self._frozen)),
            "gradients": self._bytes(state.weights),
            "optimiser": self._bytes(state.optimiser),
            "reference": self._bytes(state.reference),
        }

    def vllm_least_bytes(self) -> int:
        """Returns what each GPU of a server needs: its part of the weights, and of the cache for
        one longest episode."""
        gpus, itemsize = self._config.vllm.tensor_parallel, self._itemsize()
        heads = -(-self.network.config.text.num_key_value_heads // gpus)
        return self.parameters * itemsize // gpus + self._cache_bytes(heads) + _VLLM_WORKING_BYTES

    def in_process_bytes(self) -> int:
        """Returns what the sampler needs on the first device: the cache of every episode in play,
        and the whole model if the learner's is sharded."""
        heads = self.network.config.text.num_key_value_heads
        whole = sum(each.size * each.dtype.itemsize for each in self.network.shapes().values())
        config, grpo = self._config, self._config.grpo
        # A group's rollouts share their first prompt. Later, two turns' caches are held at once.
        is_one_turn, tested = config.episode.max_turns == 1, 2 * config.sampler_batch
        replies = grpo.group_size * config.max_reply_tokens / config.max_episode_tokens
        rows = (
            max(grpo.prompts * (1 + replies), tested)
            if is_one_turn
            else 2 * max(grpo.prompts * grpo.group_size, tested)
        )
        # A cache's length is rounded up to a power of two, which adds about half.
        caches = round(1.5 * rows * self._cache_bytes(heads))
        if sizes := self.network.config.text.recurrent:
            # Every rollout keeps a state for its next turn, and a chunk holds three as it runs.
            a_state = 4 * len(sizes.layers) * sizes.heads * sizes.key_size * sizes.value_size
            caches += a_state * grpo.group_size * (grpo.prompts + 3 * config.sampler_batch)
        return caches + (whole if self._placement.mesh else 0)

    def _itemsize(self) -> int:
        return jnp.dtype(self._config.learner.dtype).itemsize

    def _cache_bytes(self, heads: int) -> int:
        text = self.network.config.text
        a_token = 2 * text.attention_layers * heads * text.head_dim * self._itemsize()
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
        return self._batch_of([row])

    def _batch_of(self, rows: Sequence[TokenRow]) -> Batch:
        config, batcher = self._config, self._learner.batcher
        batch, *_ = replace(batcher, packs=1)(rows)
        batch = jax.tree.map(
            lambda array: jax.ShapeDtypeStruct((batcher.packs, *array.shape[1:]), array.dtype),
            batch,
        )
        pixels = (*batch.images.shape[:2], *_image_sides(config, self.network.config), 3)
        return batch.replace(images=jax.ShapeDtypeStruct(pixels, np.uint8))


def _image_sides(config: TrainConfig, model: ModelConfig) -> tuple[int, int]:
    """Returns an image's height and width, as the model's processor resizes them."""
    name, view, family = config.model.pretrained, config.episode.image_size, FAMILIES[model.family]
    if name in family.published:
        view = family.published_size(model, view)
    elif name:
        view = family.image_format(locate(name, weights=False), model, view).size
    return view[::-1]


def _image_tokens(config: TrainConfig, model: ModelConfig) -> int:
    return math.prod(_image_sides(config, model)) // model.vision.token_side**2
