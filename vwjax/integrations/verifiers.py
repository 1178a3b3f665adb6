"""The episode loop as a taskset, a harness and an environment of verifiers.

Their id is `vwjax-verifiers`. The harness runs in verifiers' own process, with no sandbox.
"""

import asyncio
import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from vwjax.agent.policies.hosted import reply_text
from vwjax.clients.chat import Request, jpeg
from vwjax.clients.openai_chat import answer_of, messages_of
from vwjax.data.queries import request_of
from vwjax.integrations.sessions import Served, Sessions
from vwjax.utils.extras import require

require("verifiers", "verifiers")
import openai  # noqa: E402
import verifiers.v1 as vf  # noqa: E402
from verifiers.v1.harnesses.utils.compaction import is_context_overflow  # noqa: E402
from verifiers.v1.runtimes import ProgramResult, SubprocessConfig  # noqa: E402

_THREADS = ThreadPoolExecutor(256)  # the most turns that wait together, to be one batch


@functools.cache
def _sessions_of(served: str) -> Sessions:
    return Sessions(Served.model_validate_json(served), jpeg)


async def _in_thread(function: Callable[..., Any], *arguments: object) -> Any:
    return await asyncio.get_running_loop().run_in_executor(_THREADS, function, *arguments)


class WorldData(vf.TaskData):
    served: str  # the settings as JSON, so that a saved trace can be scored again
    split: str
    index: int


class WorldTask(vf.Task[WorldData]):
    @vf.reward
    async def world(self, trace: vf.Trace) -> float:
        """Scores the world as the replies left it, and records the reward's components."""
        sessions = _sessions_of(self.data.served)
        case = await _in_thread(sessions.case, self.data.split, self.data.index)
        reward, components = await _in_thread(sessions.score, case, trace.info["replies"])
        trace.record_metrics(components)
        return reward


class WorldTasksetConfig(vf.TasksetConfig, Served):
    split: str = "test"
    """Split to take the cases from. Train on rl."""


class WorldTaskset(vf.Taskset[WorldTask, WorldTasksetConfig]):
    """A split of a dataset, or `generator.cases` generated cases."""

    def load(self) -> Iterator[WorldTask]:
        """Yields a task for each case."""
        split, served = (
            self.config.split,
            self.config.model_dump_json(include={*Served.model_fields}),
        )
        (sessions := _sessions_of(served)).size(split)
        for index, entry in enumerate(sessions.source._entries(split, self.config.generator.cases)):
            prompt = request_of(entry.query)
            data = WorldData(id=entry.id, prompt=prompt, served=served, split=split, index=index)
            yield WorldTask(data, self.config.task)


class WorldHarness(vf.Harness[vf.HarnessConfig]):
    """Shows the model each observation with its views, and runs a reply's calls as one turn."""

    APPENDS_SYSTEM_PROMPT, EXECUTES_CODE, NEEDS_CONTAINER = True, False, False

    async def launch(
        self,
        ctx: Any,
        trace: vf.Trace,
        runtime: Any,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: WorldData,
    ) -> ProgramResult:
        """Plays an episode. If the model runs out of context or meets one of the run's limits, the
        episode ends there and is scored."""
        sessions, replies = _sessions_of(data.served), trace.info.setdefault("replies", [])
        reads_thoughts = sessions.served.episode.tool_dialect.calls_in_thoughts
        case = await _in_thread(sessions.case, data.split, data.index)
        seen = await _in_thread(sessions.shown, case, [])
        system = {"role": "system", "content": data.system_prompt or seen["system_prompt"]}
        tools, turns = seen["tools"], list[Any]()
        async with openai.AsyncOpenAI(base_url=endpoint, api_key=secret, timeout=None) as client:
            while not seen["done"]:
                turns.append([seen["text"], *seen["images"], seen["text_after"]])
                messages: Any = [system, *messages_of(Request(system="", turns=turns))]
                try:
                    said = await client.chat.completions.create(
                        model=ctx.model, messages=messages, tools=tools
                    )
                except openai.APIStatusError as error:
                    if trace.stop_condition or is_context_overflow(error):
                        break
                    raise
                turns.append(answer := answer_of(said.choices[0], said.usage, ctx.model))
                replies.append(reply_text(answer, None, reads_thoughts))
                seen = await _in_thread(sessions.shown, case, list(replies))
        return ProgramResult(exit_code=0, stdout="", stderr="")


class WorldEnvConfig(vf.EnvConfig):
    agent: vf.AgentConfig = vf.AgentConfig(runtime=SubprocessConfig())


class WorldEnv(vf.Env[WorldEnvConfig]):
    """One agent, on this machine. By default, verifiers would rent a sandbox for each rollout."""

    async def run(self, task: WorldTask, agents: Any) -> None:
        """Plays one rollout."""
        await agents.agent.run(task)
