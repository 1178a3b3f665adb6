"""Puts a run's model together from its settings: description, chat, network and first weights."""

import functools
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

from vwjax.agent.toolboxes import tool_schemas, tools_in_words
from vwjax.models import hf_folder, native_attention
from vwjax.models.chat import ChatFormat
from vwjax.models.config import Lora, ModelConfig
from vwjax.models.execution import Execution
from vwjax.models.families import FAMILIES
from vwjax.models.hf_config import read_config
from vwjax.models.hf_weights import Place, has_own_head, read_weights, write_weights
from vwjax.models.linear import ADAPTER_LEAVES
from vwjax.render.cameras import VIEWS
from vwjax.rl.config.train import TrainConfig, every_episode
from vwjax.rl.demo.small_model import does_sums, model_config, task_tokenizer, with_number_line
from vwjax.rl.learning.batches import Batcher
from vwjax.rl.learning.courier import Courier
from vwjax.rl.learning.learner import Learner
from vwjax.rl.learning.network import Network, Weights, nested
from vwjax.rl.learning.placement import Placement
from vwjax.rl.learning.vision_cache import VisionCache
from vwjax.rl.prompts import Prompter
from vwjax.rl.tasks import Tasks
from vwjax.utils.errors import InputError

_TREE_TOKENS = 4096  # the `limit` of `grow_trees` where rows are not packed
_HOPPER = 9


def write_description(folder: Path, tasks: Tasks) -> None:
    """Writes the model's config, tokenizer and processor. A new model's first weights go with them,
    since a seed need not give the same weights again."""
    config = tasks.config
    if config.model.pretrained:
        source = hf_folder.locate(config.model.pretrained, weights=True)
        model = read_config(source)  # so that an error names the user's file and not the copy
        hf_folder.copy_description(source, folder)
        if model.tie_word_embeddings and has_own_head(source, model):
            hf_folder.untie_head(folder)
    else:
        tokenizer = task_tokenizer(tasks)
        network = Network(model_config(config.model, tokenizer), ())
        hf_folder.write_qwen_description(folder, network.config, tokenizer)
        weights = jax.device_get(network.random_weights(config.seed, list(network.shapes())))
        if does_sums(tasks):
            weights = with_number_line(weights, tokenizer)
        write_weights(folder, network.config, weights.items())


def network_of(
    config: TrainConfig,
    model: ModelConfig,
    banned: tuple[int, ...],
    placement: Placement,
    gpu_generation: int,
) -> Network:
    """Chooses how the model runs. `gpu_generation` is the major compute capability, or 0 on a
    CPU."""
    settings, heads = config.learner, model.text.num_attention_heads
    if model.text.recurrent:
        heads = math.gcd(heads, model.text.recurrent.heads)
    if heads % placement.sequence_shards:
        raise InputError(
            f"learner.sequence_shards: {placement.sequence_shards} does not divide "
            f"the model's {heads} attention heads"
        )
    on_gpu, widest_head = gpu_generation > 0, 256 if gpu_generation == _HOPPER else 128  # for cuDNN
    can_fuse = settings.dtype == "bfloat16" and on_gpu and model.text.head_dim <= widest_head
    execution = Execution(
        dtype=settings.dtype,
        activations=settings.dtype if on_gpu else "float32",
        remat=settings.remat,
        fused_attention="cudnn" if settings.fused_attention and can_fuse else None,
        native_attention=settings.fused_attention and not on_gpu and native_attention.available(),
        sequence_axis=placement.sequence_axis,
    )
    lora = Lora(config.model.lora_rank, config.model.lora_alpha) if config.model.lora_rank else None
    return Network(replace(model, lora=lora), banned, execution, config.model.freeze_vision)


def batcher_of(
    config: TrainConfig, model: ModelConfig, tokens_an_image: int, placement: Placement
) -> Batcher:
    settings = config.learner
    longest_tree = settings.pack_tokens or min(_TREE_TOKENS, config.max_episode_tokens)
    return Batcher(
        packs=config.micro_batch * placement.data_shards,
        image_token=model.image_token_id,
        tokens_an_image=tokens_an_image,
        tree_tokens=longest_tree if settings.share_prefixes else 0,
        pack_tokens=settings.pack_tokens,
        longest_row=config.max_episode_tokens,
        spans=placement.sequence_shards,
        is_recurrent=bool(model.text.recurrent),
    )


class Assembly:
    def __init__(self, description: Path, config: TrainConfig, placement: Placement) -> None:
        self.description, self.config, self.placement = description, config, placement
        model = read_config(description)
        # The small model has no words for the tools, and learns them from the oracle.
        told = (config.episode, config.data.may_search)
        tools = (tool_schemas(*told), tools_in_words(*told)) if config.model.pretrained else ()
        tokenizer = hf_folder.read_tokenizer(description)
        chat = functools.partial(
            ChatFormat, tokenizer, eos_tokens=hf_folder.read_eos_tokens(description)
        )
        image_format = FAMILIES[model.family].image_format
        self.prompters = {  # by the size of an image
            size: Prompter(
                chat(image_format(description, model, size), len(VIEWS), *tools),
                config.max_episode_tokens,
                config.max_prompt_tokens,
                config.episode.latest_images_only,
            )
            for size in {each.image_size for each in every_episode(config)}
        }
        self.prompter = self.prompters[config.episode.image_size]
        self.chat = self.prompter.chat
        on_gpu = jax.default_backend() == "gpu"
        generation = int(float(jax.local_devices()[0].compute_capability)) if on_gpu else 0
        self.network = network_of(config, model, self.chat.banned_tokens, placement, generation)

    def learner(self, courier: Courier | None = None) -> Learner:
        least = min(each.chat.images.tokens for each in self.prompters.values())
        batcher = batcher_of(self.config, self.network.config, least, self.placement)
        frozen = self.first_weights(trained=False)
        batcher = replace(batcher, vision=self.vision_cache(frozen), courier=courier)
        return Learner(self.network, self.placement, batcher, frozen)

    def vision_cache(self, frozen: Weights) -> VisionCache | None:
        budget = self.config.learner.vision_cache_mb * 2**20
        if self.network.trains_vision or not budget:
            return None
        return VisionCache(self.network, self.placement, frozen, budget)

    def first_weights(self, *, trained: bool) -> Weights:
        placed = {place: self.placement.put(array) for place, array in self.read(trained=trained)}
        return nested(placed)

    def read(self, *, trained: bool) -> Iterator[tuple[Place, np.ndarray]]:
        """Yields the first values of the trained weights, or else the frozen weights, one at a
        time."""
        network = self.network
        shapes = {p: s for p, s in network.shapes().items() if network.trains(p) == trained}
        stored = {p: s for p, s in shapes.items() if p[-1] not in ADAPTER_LEAVES}
        if adapters := [place for place in shapes if place not in stored]:
            yield from jax.device_get(network.random_weights(self.config.seed, adapters)).items()
        if stored:
            for place, read in read_weights(self.base(), network.config, stored):
                yield place, read.astype(shapes[place].dtype, order="C")

    def base(self) -> Path:
        """Returns the folder of the model that training starts from."""
        name = self.config.model.pretrained
        return hf_folder.locate(name, weights=True) if name else self.description.resolve()
