"""vLLM's chat API, used so that a model reads and writes just what it would in training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from vwjax.clients.chat import Answer, Request, valid
from vwjax.clients.openai_chat import Message, OpenAiClient, content_of
from vwjax.utils.files import JsonObject


@dataclass(frozen=True)
class Template:
    """What the served model's chat template does."""

    shows_tools: bool
    opens_thought: bool | None  # None if the server does not say


class VllmClient(OpenAiClient):
    service = "vllm"

    def template(self, tools: Sequence[JsonObject]) -> Template:
        probe = Request(system="Hello.", turns=[["Hello."]], tools=tools)
        options = {"max_completion_tokens": 1, "extra_body": {"return_prompt_text": True}}
        shown, bare = (self._ask(each, **options) for each in (probe, replace(probe, tools=())))
        prompt = getattr(shown, "prompt_text", None)
        with self._reporting():
            return Template(
                shows_tools=shown.usage.prompt_tokens > bare.usage.prompt_tokens,
                opens_thought=prompt.rstrip().endswith("<think>") if prompt else None,
            )

    def _options(self, request: Request) -> JsonObject:
        # vLLM parses calls only if it was started with a parser, so they are left in its text,
        # where their tags may be special tokens.
        own: JsonObject = {"extra_body": {"skip_special_tokens": False}}
        return super()._options(request) | own | ({"tool_choice": "none"} if request.tools else {})

    def _messages(self, request: Request) -> list[Message]:
        messages: list[Message] = []
        for turn in request.turns:
            if isinstance(turn, Answer):
                thought = {"reasoning": valid(turn.thought)} if turn.thought else {}
                messages.append({"role": "assistant", "content": valid(turn.text), **thought})
            else:
                role = "tool" if messages and not request.results_as_user else "user"
                messages.append({"role": role, "content": content_of(turn)})
        return messages
