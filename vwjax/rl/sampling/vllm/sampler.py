"""Token ids and images out to vLLM, and token ids back."""

import base64
import io
import weakref
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from vwjax.models.chat import ChatFormat
from vwjax.rl.sampling.policy import Completion, Seed
from vwjax.rl.prompts import Prompt
from vwjax.rl.sampling.vllm.pool import Pool
from vwjax.rl.sampling.vllm.server import GenerateRequest

_BAN = -1e9


@dataclass(frozen=True)
class VllmSampler:
    pool: Pool
    threads: Executor
    chat: ChatFormat
    temperature: float
    _pictures: weakref.WeakKeyDictionary[Prompt, list[str]] = field(
        default_factory=weakref.WeakKeyDictionary
    )

    def sample(
        self, prompts: Sequence[Prompt], limits: Sequence[int], seeds: Sequence[Seed]
    ) -> list[Future[Completion]]:
        """Equal prompts share a request, and the rollouts of a group a server. vLLM draws its own
        random numbers."""
        futures: list[Future[Completion]] = [Future() for _ in prompts]
        askers: dict[tuple[bytes, int], list[int]] = {}
        for index, (prompt, limit) in enumerate(zip(prompts, limits, strict=True)):
            askers.setdefault((prompt.key, limit), []).append(index)
        for (_, limit), indices in askers.items():
            self.threads.submit(
                self._answer, prompts[indices[0]], limit, [futures[i] for i in indices]
            )
        return futures

    def request(self, prompt: Prompt, limit: int, stops: bool = True) -> GenerateRequest:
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
            "max_tokens": limit,
            "logprobs": 0,
            "logit_bias": dict.fromkeys(self.chat.banned_tokens, _BAN),
            "ignore_eos": True,  # the run's own end tokens rule, whatever the server's are
            "stop_token_ids": list(self.chat.end_tokens) if stops else [],
            "detokenize": False,
        }
        return GenerateRequest(inputs, sampling, tokens.tolist())

    def _answer(self, prompt: Prompt, limit: int, waiting: list[Future[Completion]]) -> None:
        try:
            request, home = self.request(prompt, limit), prompt.turns()[0].key
            for completion in self.pool.generate(home, request, len(waiting)):
                waiting.pop().set_result(completion)
        except Exception as error:
            for future in waiting:
                future.set_exception(error)

    def _urls(self, turn: Prompt) -> list[str]:
        if turn not in self._pictures:
            self._pictures[turn] = list(map(_data_url, turn.images))
        return self._pictures[turn]


def _data_url(pixels: np.ndarray) -> str:
    Image.fromarray(pixels).save(png := io.BytesIO(), "png", compress_level=1)
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
