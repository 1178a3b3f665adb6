"""A model behind a chat API, as a policy."""

import weakref
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from dataclasses import asdict, dataclass, field, replace

from vwjax.agent.calls import END_THINK, THINK, format_call, split_thought, without_tags
from vwjax.agent.episode import Episode, Observation, Reply
from vwjax.agent.toolboxes import tool_schemas
from vwjax.clients.chat import Answer, Client, Part, Request, UnansweredError, jpeg
from vwjax.data.datasets.parquet import IMAGE_MARK


@dataclass(frozen=True, kw_only=True)
class HostedPolicy:
    client: Client
    threads: Executor
    # Its tools and sampling. Its `system` is added to each episode's own.
    request: Request
    opens_thought: bool | None = None  # whether its chat template does, if that is known
    _parts: weakref.WeakKeyDictionary[Observation, list[Part]] = field(
        default_factory=weakref.WeakKeyDictionary
    )

    def respond(self, episodes: Sequence[Episode]) -> list[Future[Reply]]:
        reads_thoughts = episodes[0].settings.tool_dialect.calls_in_thoughts
        return [
            self.threads.submit(self._answer, self._request(e), reads_thoughts) for e in episodes
        ]

    def _request(self, episode: Episode) -> Request:
        """Builds the request before its thread starts, since the views are drawn over when the
        batch goes on."""
        turns: list[list[Part] | Answer] = []
        for number, observation in enumerate(episode.observations):
            if observation not in self._parts:
                self._parts[observation] = _parts_of(observation, episode.settings.is_samplers)
            is_dropped = episode.settings.latest_images_only and number < len(episode.replies)
            turns.append([observation.text] if is_dropped else self._parts[observation])
            if number < len(episode.replies):
                turns.append(Answer(**episode.replies[number].served))
        system = episode.system_prompt + self.request.system
        tools = self.request.tools and tool_schemas(episode.settings, case=episode.case)
        return replace(
            self.request,
            system=system,
            turns=turns,
            tools=tools,
            results_as_user=episode.settings.is_samplers,
        )

    def _answer(self, request: Request, reads_thoughts: bool) -> Reply:
        try:
            answer = self.client.complete(request)
        except UnansweredError as error:
            return Reply("", failure=str(error))
        text = reply_text(answer, self.opens_thought, reads_thoughts)
        return Reply(text, served=asdict(answer), fault=answer.fault)


def reply_text(answer: Answer, opens_thought: bool | None, reads_thoughts: bool) -> str:
    """Writes a chat API's answer as the text of a reply, with its thought and its calls."""
    thought, text = split_thought(THINK * _begins_in_thought(answer, opens_thought) + answer.text)
    thought = answer.thought or thought
    thought = thought.replace(END_THINK, "") if reads_thoughts else without_tags(thought)
    text = without_tags(text) if answer.calls else text  # native calls rule
    # A server's tool parser may take calls out of a thought that was never closed.
    is_unclosed = answer.text.lstrip().startswith(THINK) and END_THINK not in answer.text
    calls = [format_call(call["name"], call["arguments"]) for call in answer.calls]
    parts = [
        f"{THINK}{thought}{END_THINK}" * bool(thought),
        text,
        *([] if is_unclosed else calls),
    ]
    return "".join(parts)


def _begins_in_thought(answer: Answer, opens_thought: bool | None) -> bool:
    """Whether a reply starts inside a thought that the prompt opened. Where the template is not
    known, text that runs out before any `</think>` may be all thought, so a call in it is not
    run."""
    if answer.thought or answer.calls or answer.text.lstrip().startswith(THINK):
        return False
    return answer.is_cut_off if opens_thought is None else opens_thought


def _parts_of(observation: Observation, as_sampler: bool) -> list[Part]:
    """Returns an observation as the text and images of a message. The released sampler leaves a
    mark in the text for each view, and sends the views last."""
    (before, after), views = observation.round_images(), list(map(jpeg, observation.views))
    if as_sampler:
        return [
            before + IMAGE_MARK * len(views) * (observation.images_at is not None) + after,
            *views,
        ]
    return [before, *views, after]


def tokens_used(replies: Sequence[Reply]) -> Counter[str]:
    used: Counter[str] = Counter()
    for reply in replies:
        used.update({key: reply.served.get(key, 0) for key in ("input_tokens", "output_tokens")})
    return used
