"""Samples on vLLM, which is sent token ids and images and returns token ids and
log-probabilities."""

import base64
import io
import weakref
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from vwjax.models.chat import ChatFormat
from vwjax.rl.prompts import Completion, Prompt
from vwjax.rl.sampling.policy import Seed
from vwjax.rl.sampling.vllm.pool import Pool
from vwjax.rl.sampling.vllm.server import GenerateRequest

_BAN = -1e9


@dataclass(frozen=True)
class VllmSampler:
    pool: Pool
    threads: Executor
    chat: ChatFormat
    temperature: float
    key: int = 0  # with an episode's `Seed`, it decides that episode's draws
    _pictures: weakref.WeakKeyDictionary[Prompt, list[str]] = field(
        default_factory=weakref.WeakKeyDictionary
    )

    def sample(
        self, prompts: Sequence[Prompt], limits: Sequence[int], seeds: Sequence[Seed]
    ) -> list[Future[Completion]]:
        """Returns a future reply to each prompt. The rollouts of a group share a server.

        vLLM seeds a request's replies with consecutive numbers. So equal prompts share a request
        where their episodes are consecutive, and each reply is the one that it would be alone.
        """
        futures: list[Future[Completion]] = [Future() for _ in prompts]
        requests: dict[tuple[bytes, int, Seed], list[int]] = {}  # by the seed that may join it next
        for index in sorted(range(len(prompts)), key=seeds.__getitem__):
            same, (number, asked) = (prompts[index].key, limits[index]), seeds[index]
            requests[*same, (number + 1, asked)] = [*requests.pop((*same, seeds[index]), []), index]
        for indices in requests.values():
            first, waiting = indices[0], [futures[index] for index in indices]
            self.threads.submit(self._answer, prompts[first], limits[first], seeds[first], waiting)
        return futures

    def request(
        self, prompt: Prompt, limit: int, seed: Seed = (0, 0), stops: bool = True
    ) -> GenerateRequest:
        number, asked = seed
        turns = prompt.turns()
        tokens = np.concatenate([turn.tokens for turn in turns])
        urls = [url for turn in turns for url in self._urls(turn)]
        inputs = {
            "token_ids": self.chat.unexpanded(tokens).tolist(),
            "content_parts": [{"type": "image_url", "url": url} for url in urls],
            "return_token_ids": True,
        }
        sampling = {
            "temperature": self.temperature,
            "seed": int(np.random.default_rng([self.key, asked]).integers(2**31)) + number,
            "max_tokens": limit,
            "logprobs": 0,
            "logit_bias": dict.fromkeys(self.chat.banned_tokens, _BAN),
            "ignore_eos": True,  # the run's own end tokens rule, whatever the server's are
            "stop_token_ids": list(self.chat.end_tokens) if stops else [],
            "detokenize": False,
        }
        return GenerateRequest(inputs, sampling, tokens.tolist())

    def _answer(
        self, prompt: Prompt, limit: int, seed: Seed, waiting: list[Future[Completion]]
    ) -> None:
        try:
            request, home = self.request(prompt, limit, seed), prompt.turns()[0].key
            for index, completion in self.pool.generate(home, request, len(waiting)):
                waiting[index].set_result(completion)
        except Exception as error:
            for future in waiting:
                if not future.done():
                    future.set_exception(error)

    def _urls(self, turn: Prompt) -> list[str]:
        if turn not in self._pictures:
            self._pictures[turn] = list(map(_data_url, turn.images))
        return self._pictures[turn]


def _data_url(pixels: np.ndarray) -> str:
    Image.fromarray(pixels).save(png := io.BytesIO(), "png", compress_level=1)
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
