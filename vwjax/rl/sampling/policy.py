"""A language model as a policy. It sees observations and its own replies, and never the case."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Protocol

from vwjax.agent.calls import after_thought
from vwjax.agent.episode import Episode, Reply
from vwjax.clients.chat import Fault
from vwjax.rl.prompts import NO_REPLY, Completion, Prompt, Prompter

# An episode's number and how often it was asked before, so that its draws owe nothing to its batch.
Seed = tuple[int, int]


class TokenSampler(Protocol):
    def sample(
        self, prompts: Sequence[Prompt], limits: Sequence[int], seeds: Sequence[Seed]
    ) -> Sequence[Completion | Future[Completion]]:
        """Returns a reply to each prompt, of at most its limit of tokens."""
        ...


@dataclass(frozen=True)
class TokenPolicy:
    sampler: TokenSampler
    prompter: Prompter
    max_reply_tokens: int
    numbers: dict[Episode, int] = field(default_factory=dict)  # by default, in the order first met
    _asked: Counter[Episode] = field(default_factory=Counter)

    def respond(self, episodes: Sequence[Episode]) -> list[Reply | Future[Reply]]:
        prompts = [self.prompter.latest(episode) for episode in episodes]
        limits = [min(self.prompter.room_after(each), self.max_reply_tokens) for each in prompts]
        seeds = [(self.numbers.setdefault(e, len(self.numbers)), self._asked[e]) for e in episodes]
        self._asked.update(episodes)
        asked = [each for each in zip(prompts, limits, seeds, strict=True) if each[1]]
        answers = iter(self.sampler.sample(*zip(*asked, strict=True)) if asked else ())
        return [self._reply(next(answers)) if limit else NO_REPLY for limit in limits]

    def _reply(self, answer: Completion | Future[Completion]) -> Reply | Future[Reply]:
        if isinstance(answer, Completion):
            return self._decoded(answer)
        reply: Future[Reply] = Future()

        def finish(done: Future[Completion]) -> None:
            try:
                reply.set_result(self._decoded(done.result()))
            except Exception as error:
                reply.set_exception(error)

        answer.add_done_callback(finish)
        return reply

    def _decoded(self, completion: Completion) -> Reply:
        chat, tokens = self.prompter.chat, completion.tokens
        text = chat.decode(tokens)
        if tokens[-1] not in chat.end_tokens:
            return Reply(text, tokens, completion.logprobs, fault="cut_off")
        fault: Fault | None = None if after_thought(text).strip() else "empty"
        return Reply(text, tokens, completion.logprobs, fault=fault)
