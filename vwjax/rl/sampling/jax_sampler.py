"""Samples replies in this process, with a KV cache.

A chunk of rollouts shares one cache, which holds each distinct prefix once. Rollouts that have
drawn the same tokens so far make one branch, and a step reads one token for each branch that has
not ended. A turn's cache stays on the device for the next, which reads only what is new.
A recurrent layer keeps a state for each prompt, which its branches then start from.
Axes: S slots of the cache, R rollouts, L reply tokens.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from vwjax.models.decoder import States
from vwjax.models.recurrence import Runs, cut_into_runs
from vwjax.rl.learning.in_parallel import in_parallel
from vwjax.rl.learning.network import Network, Weights
from vwjax.rl.learning.placement import Placement
from vwjax.rl.learning.vision_cache import VisionCache
from vwjax.rl.learning.work import OPERATIONS, Reading, decoder_operations
from vwjax.rl.prompts import Completion, Prompt
from vwjax.rl.sampling import programs
from vwjax.rl.sampling.forest import Forest, forest_of
from vwjax.rl.sampling.policy import Seed
from vwjax.rl.sampling.programs import Layers, Memory, Piece
from vwjax.sim.world import Tree

_PREFILL_TOKENS = 512  # at once
_LEAST_BRANCHES, _LEAST_SLOTS = 16, 4096  # each power of two from these is compiled once
_SLOT_BITS = 32  # of an address, below the number of its cache


class _Chunk(NamedTuple):
    forest: Forest
    features: np.ndarray | None  # [image tokens, levels, width]
    askers: list[int]  # [R] each rollout's place in the call
    prompts: np.ndarray  # [R] each rollout's prompt in the forest
    limits: np.ndarray  # [R]
    seeds: np.ndarray  # [R, 2]


@dataclass(kw_only=True)
class JaxSampler:
    """Samples for one batch of episodes. It is bound to one set of weights, so its cache cannot go
    stale."""

    network: Network
    weights: Weights
    key: jax.Array
    temperature: float  # 0 takes the likeliest token
    end_tokens: tuple[int, ...]
    max_tokens: int
    rollouts: int  # in a chunk
    vision: VisionCache | None = None

    def __post_init__(self) -> None:
        self.network, self.weights = programs.for_sampling(self.network, self.weights)
        self._vision = self.vision or VisionCache(self.network, Placement(), self.weights, 0)
        self._caches: list[Memory] = []
        self._read: dict[bytes, np.ndarray] = {}  # the addresses of a prompt's tokens
        self._ended: dict[bytes, int] = {}  # the address of its recurrent state
        is_recurrent = bool(self.network.config.text.recurrent)
        self._states = is_recurrent * _power_of_two(self.rollouts, _LEAST_BRANCHES)

    def sample(
        self, prompts: Sequence[Prompt], limits: Sequence[int], seeds: Sequence[Seed]
    ) -> list[Completion]:
        """Samples a reply to each prompt. One that continues a prompt of the previous call is read
        from there on."""
        completions: dict[int, Completion] = {}
        caches, read, ended = list[Memory](), {}, {}
        chunks = self._chunks(prompts, limits, seeds)
        for chunk, replies, memory in in_parallel(self._generate, chunks):
            completions.update(zip(chunk.askers, replies, strict=True))
            for asker, number in zip(chunk.askers, chunk.prompts.tolist(), strict=True):
                if (key := prompts[asker].key) not in read:
                    last = len(chunk.forest.prompt_ends) + number
                    slots = np.append(chunk.forest.paths[number], last)
                    read[key] = len(caches) << _SLOT_BITS | slots
                    ended[key] = len(caches) << _SLOT_BITS | number
            caches.append(memory)
        self._caches, self._read, self._ended = caches, read, ended
        return [completions[index] for index in range(len(prompts))]

    def _chunks(
        self, prompts: Sequence[Prompt], limits: Sequence[int], seeds: Sequence[Seed]
    ) -> Iterator[_Chunk]:
        """Yields the rollouts in their order, in which those of a group are neighbours."""
        for start in range(0, len(prompts), self.rollouts):
            askers = list(range(len(prompts))[start : start + self.rollouts])
            distinct = {prompts[index].key: prompts[index] for index in askers}
            for key, prompt in distinct.items():
                if prompt.previous and prompt.previous.key not in self._read:
                    distinct[key] = prompt.whole()
            forest = forest_of(list(distinct.values()), self._read)
            numbers = {prompt: number for number, prompt in enumerate(forest.prompts)}
            images = [image for prompt in forest.prompts for image in prompt.images]
            yield _Chunk(
                forest,
                np.concatenate(self._vision.features(images)) if images else None,
                askers,
                np.array([numbers[distinct[prompts[index].key]] for index in askers], np.int32),
                np.minimum([limits[index] for index in askers], self.max_tokens),
                np.array([seeds[index] for index in askers], np.int32),
            )

    def _generate(self, chunk: _Chunk) -> tuple[_Chunk, list[Completion], Memory]:
        # Room for a quarter of the longest replies, since rollouts share tokens and end early.
        room = max(_PREFILL_TOKENS, int(chunk.limits.sum()) // 4)
        slots = _power_of_two(len(chunk.forest.prompt_ends) + room, _LEAST_SLOTS)
        layers = self._gathered(self._caches, chunk.forest.addresses, slots)
        memory = Memory(layers, self._resumed(chunk.forest))
        readers = np.stack(chunk.forest.readers())
        for piece in _prompt_pieces(chunk, readers, slots, self._states):
            memory = programs.prefill(self.network, self.weights, memory, piece)
        starts, ends = readers
        self._count(Reading(len(chunk.forest.tokens), int((ends - starts).sum()), 0))
        return chunk, *self._decode(chunk, memory, slots)

    def _count(self, read: Reading) -> None:
        OPERATIONS.add(decoder_operations(self.network, read))

    def _gathered(self, caches: Sequence[Memory], addresses: np.ndarray, slots: int) -> Layers:
        """Returns a new cache that begins with the tokens at these addresses."""
        empty = programs.empty_cache(self.network, slots)
        return _copied(empty, [each.layers for each in caches], addresses, axis=2)

    def _resumed(self, forest: Forest) -> tuple[States, ...]:
        """Returns each prompt's recurrent state after its previous turn, or an empty one."""
        if not self._states:
            return ()
        ended = [self._ended[each.previous.key] if each.previous else -1 for each in forest.prompts]
        empty = programs.empty_states(self.network, self._states)
        return _copied(empty, [each.states for each in self._caches], np.array(ended), axis=1)

    def _decode(self, chunk: _Chunk, memory: Memory, slots: int) -> tuple[list[Completion], Memory]:
        forest, count = chunk.forest, len(chunk.askers)
        seeds = _padded(chunk.seeds, self.rollouts)
        points = np.asarray(programs.uniform_points(self.key, seeds, self.max_tokens))
        replies = np.zeros((count, self.max_tokens), np.int32)
        logprobs, lengths = np.zeros(replies.shape, np.float32), np.zeros(count, int)
        running, branches = np.arange(count), chunk.prompts
        # By branch: its latest token, that token's position and the next one's.
        tokens = np.array([prompt.tokens[-1] for prompt in forest.prompts])
        positions = np.array([prompt.positions[0][-1] for prompt in forest.prompts])
        following = np.array([[prompt.positions[1]] * 3 for prompt in forest.prompts])
        seen_by = np.stack([forest.first_prompts, forest.prompt_ends])  # [2, slots in use]
        parents = np.arange(len(tokens))

        for step in range(self.max_tokens):
            cursor, numbers = seen_by.shape[1], np.arange(len(tokens))
            size = _power_of_two(max(len(tokens), self.rollouts // 4), _LEAST_BRANCHES)
            if cursor + size > slots:
                slots = _power_of_two(cursor + size, slots)
                memory = memory._replace(layers=self._gathered([memory], np.arange(cursor), slots))
            seen_by = np.concatenate([seen_by, [numbers, numbers + 1]], axis=1)
            piece = _piece(cursor, tokens, positions, numbers, size, seen_by, slots)
            if self._states:
                runs, kept = Runs(numbers[:, None], parents), self._states + numbers
                piece = piece._replace(runs=runs.padded(size), kept=_padded(kept, self._states))
            draws = (_padded(each, self.rollouts) for each in (branches, points[running, step]))
            memory, *drawn = programs.decode(
                self.network, self.temperature, self.weights, memory, piece, *draws
            )
            if not step:  # the next turn goes on from the prompts, and the next step uses these up
                at_prompts = jax.tree.map(jnp.copy, memory.states)
            self._count(Reading(len(tokens), int(seen_by[1].sum() - seen_by[0].sum()), len(tokens)))
            taken, logprob = (np.asarray(each)[: len(running)] for each in drawn)
            replies[running, step], logprobs[running, step] = taken, logprob
            lengths[running] = step + 1

            goes_on = (taken[:, None] != self.end_tokens).all(1) & (
                step + 1 < chunk.limits[running]
            )
            if not len(running := running[goes_on]):
                break
            forks = (branches.astype(np.int64) << 32 | taken)[goes_on]
            forks, branches = np.unique(forks, return_inverse=True)
            parents, tokens = np.divmod(forks, 1 << 32)
            positions, following = following[parents], following[parents] + 1
            # Children keep their parents' order, so a token's branches are still one range.
            seen_by = np.searchsorted(parents, np.arange(len(numbers) + 1)).take(seen_by)
        completions = [Completion(replies[r, :n], logprobs[r, :n]) for r, n in enumerate(lengths)]
        return completions, Memory(memory.layers, at_prompts)


def _copied(target: Tree, caches: Sequence[Tree], addresses: np.ndarray, axis: int) -> Tree:
    """Fills the first places along `axis` with what the caches have at these addresses. An address
    of -1 is skipped."""
    numbers, places = np.divmod(addresses, 1 << _SLOT_BITS)
    for number in np.unique(numbers[numbers >= 0]):
        length = max((each.shape[axis] for each in jax.tree.leaves(target)), default=len(places))
        own = _padded(np.where(numbers == number, places, -1), length, -1)
        target = programs.copy_places(target, caches[number], own, axis)
    return target


def _prompt_pieces(chunk: _Chunk, readers: np.ndarray, slots: int, states: int) -> Iterator[Piece]:
    forest, features = chunk.forest, chunk.features
    image_token = forest.prompts[0].image_format.token
    for start in range(0, len(forest.tokens), _PREFILL_TOKENS):
        own, cursor = slice(start, start + _PREFILL_TOKENS), len(forest.addresses) + start
        tokens, positions = forest.tokens[own], forest.positions[own]
        numbers = cursor + np.arange(len(tokens))
        piece = _piece(cursor, tokens, positions, numbers, _PREFILL_TOKENS, readers, slots)
        if features is not None:
            shown, features = np.split(features, [np.count_nonzero(tokens == image_token)])
            piece = piece._replace(features=_padded(shown, _PREFILL_TOKENS))
        if states:
            firsts, ends = forest.first_prompts[numbers], forest.prompt_ends[numbers]
            breaks = (np.diff(firsts) != 0) | (np.diff(ends) != 0)
            runs, kept = cut_into_runs(breaks, firsts, ends, np.arange(states))
            count = _power_of_two(len(runs.sources), _LEAST_BRANCHES)
            piece = piece._replace(runs=runs.padded(count), kept=_padded(kept, states))
        yield piece


def _piece(
    cursor: int,
    tokens: np.ndarray,
    positions: np.ndarray,
    numbers: np.ndarray,
    size: int,
    seen_by: np.ndarray,
    slots: int,
) -> Piece:
    queries = _padded(tokens, size), _padded(positions, size), _padded(numbers, size, -1)
    return Piece(np.int32(cursor), *queries, _padded(seen_by[0], slots), _padded(seen_by[1], slots))


def _padded(array: np.ndarray, length: int, fill: int = 0) -> np.ndarray:
    dtype = np.int32 if array.dtype.kind == "i" else array.dtype
    padded = np.full((length, *array.shape[1:]), fill, dtype)
    padded[: len(array)] = array
    return padded


def _power_of_two(count: int, least: int) -> int:
    return max(1 << (count - 1).bit_length(), least)
