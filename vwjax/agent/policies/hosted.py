"""A model behind a chat API, as a policy."""

import weakref
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from vwjax.agent.calls import format_call, without_tags
from vwjax.agent.episode import Episode, Observation, Reply
from vwjax.clients.chat import Answer, Client, Part, Request, UnansweredError, jpeg


@dataclass(frozen=True, kw_only=True)
class HostedPolicy:
    client: Client
    threads: Executor
    # Its tools and sampling. Its `system` is added to each episode's own.
    request: Request
    _parts: weakref.WeakKeyDictionary[Observation, list[Part]] = field(
        default_factory=weakref.WeakKeyDictionary
    )

    def respond(self, episodes: Sequence[Episode]) -> list[Future[Reply]]:
        return [self.threads.submit(self._answer, self._request(each)) for each in episodes]

    def _request(self, episode: Episode) -> Request:
        """Made before the thread starts, as the views are drawn over when the batch goes on."""
        turns: list[Any] = []
        for number, observation in enumerate(episode.observations):
            if observation not in self._parts:
                before, after = observation.round_images()
                self._parts[observation] = [before, *map(jpeg, observation.views), after]
            is_dropped = episode.settings.latest_images_only and number < len(episode.replies)
            turns.append([observation.text] if is_dropped else self._parts[observation])
            if number < len(episode.replies):
                turns.append(Answer(**episode.replies[number].served))
        return replace(
            self.request, system=episode.system_prompt + self.request.system, turns=turns
        )

    def _answer(self, request: Request) -> Reply:
        try:
            answer = self.client.complete(request)
        except UnansweredError as error:
            return Reply("", failure=str(error))
        # Running out of tokens is the model's own doing. An empty answer is the service's.
        if not (answer.text.strip() or answer.calls or answer.thought or answer.is_cut_off):
            return Reply("", failure=f"{self.client.name}: the answer is empty")
        thought = f"<think>{without_tags(answer.thought)}</think>" if answer.thought else ""
        text = without_tags(answer.text) if answer.calls else answer.text  # native calls rule
        calls = "".join(format_call(call["name"], call["arguments"]) for call in answer.calls)
        return Reply(thought + text + calls, served=asdict(answer))


def tokens_used(replies: Sequence[Reply]) -> Counter[str]:
    used: Counter[str] = Counter()
    for reply in replies:
        used.update({key: reply.served.get(key, 0) for key in ("input_tokens", "output_tokens")})
    return used
