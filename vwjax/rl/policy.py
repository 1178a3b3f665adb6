"""A language model as a policy. It sees observations and its own replies, and never the case."""

from collections.abc import Sequence
from dataclasses import dataclass

from vwjax.agent.episode import Episode, Reply
from vwjax.models.chat import Chat
from vwjax.rl.prompts import latest_prompt
from vwjax.rl.sampler import Sampler


@dataclass(frozen=True)
class TokenPolicy:
    sampler: Sampler
    chat: Chat

    def respond(self, episodes: Sequence[Episode]) -> list[Reply]:
        completions = self.sampler.sample([latest_prompt(each, self.chat) for each in episodes])
        return [Reply(self.chat.decode(c.tokens), c.tokens, c.logprobs) for c in completions]
