"""Makes the policy that `--policy` names."""

import hashlib
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from vwjax.agent.episode import Policy
from vwjax.agent.oracle import OraclePolicy
from vwjax.agent.policies.baselines import NoopPolicy, RandomPolicy
from vwjax.agent.policies.cheats import CHEATS, CheatPolicy
from vwjax.agent.policies.flawed import FlawedTeacher
from vwjax.agent.policies.hosted import HostedPolicy
from vwjax.agent.policies.scaffolds import SCAFFOLDS, ScaffoldName
from vwjax.agent.toolboxes import tool_schemas, tools_in_words
from vwjax.analysis.evaluating.settings import GENERATED, EvalConfig
from vwjax.clients.chat import Client, Request
from vwjax.clients.connect import connect
from vwjax.data.case import Case
from vwjax.errors import InputError
from vwjax.models.chat import Chat
from vwjax.render.cameras import VIEWS
from vwjax.rl.assembly import Assembly
from vwjax.rl.checkpoints import latest_weights
from vwjax.rl.config import TrainConfig, load_config
from vwjax.rl.engine import sampler_of
from vwjax.rl.network import joined
from vwjax.rl.placement import Placement
from vwjax.rl.policy import TokenPolicy
from vwjax.rl.prompts import Prompter
from vwjax.rl.run_folder import stored_config
from vwjax.settings import with_overrides

Seeds = Mapping[Case, str]  # one for each episode of a batch

_SCRIPTED = ("oracle", "flawed", "noop", "random", *CHEATS)
_SERVICES = ("gemini:", "openai:", "vllm:")


def run_of(policy: str) -> TrainConfig | None:
    """The settings of the training run that it names, if it names one."""
    if policy in _SCRIPTED or policy.startswith(_SERVICES):
        return None
    if not (Path(policy) / "checkpoints").is_dir():
        raise InputError(
            f"--policy: {policy} is not {', '.join(_SCRIPTED)}, a training run's folder, "
            "gemini:MODEL, openai:MODEL[@URL] or vllm:MODEL@URL"
        )
    return stored_config(Path(policy))


def defaults_for(
    config: EvalConfig, policy: str, scaffold: ScaffoldName | None, preset: str | None
) -> EvalConfig:
    """A training preset gives the data and episodes, a run is evaluated as it was trained, and a
    scaffold gets its own number of turns."""
    if preset:
        trained = load_config(preset)
        data = trained.data.source or config.data
        taken = {"episode": trained.episode, "data": data, "split": trained.eval.split}
        config = config.model_copy(update=taken)
    config = with_overrides(config, {"policy": policy, "scaffold": scaffold})
    if policy in CHEATS:
        config = with_overrides(config, {"episode": {"dialect": "vwe"}})
    if run := run_of(policy):
        sampling = {"temperature": run.eval.temperature, "max_tokens": run.max_reply_tokens}
        own = {"episode": run.episode.model_dump(), "data": run.data.source or GENERATED}
        config = with_overrides(config, own | {"split": run.eval.split, "sampling": sampling})
    if config.scaffold:
        return with_overrides(
            config, {"episode": {"max_turns": SCAFFOLDS[config.scaffold].max_turns}}
        )
    return config


class Player:
    """The oracle, `flawed`, `noop`, `random` or a cheat."""

    batch = 32  # episodes that are played together
    fingerprint: str | None = None  # of a model that may change under its name
    client: Client | None = None

    def __init__(self, config: EvalConfig) -> None:
        if config.policy in CHEATS and config.episode.dialect != "vwe":
            raise InputError(f"--policy {config.policy} needs --episode.dialect vwe")
        self._config = config

    def actor(self, seeds: Seeds) -> Policy:
        if self._config.policy in CHEATS:
            return CheatPolicy(self._config.policy)
        scripted: dict[str, Policy] = {
            "oracle": OraclePolicy(),
            "flawed": FlawedTeacher(),
            "noop": NoopPolicy(),
        }
        return scripted.get(self._config.policy) or RandomPolicy(dict(seeds))

    def critic(self, seeds: Seeds) -> Policy:
        return NoopPolicy()


class _Hosted(Player):
    def __init__(self, config: EvalConfig, threads: Executor) -> None:
        sampling, is_vllm = config.sampling, config.policy.startswith("vllm:")
        if is_vllm and "@" not in config.policy:
            raise InputError("--policy: give the server too, as vllm:MODEL@http://HOST:PORT/v1")
        address = f"openai:{config.policy.removeprefix('vllm:')}" if is_vllm else config.policy
        self.client = client = connect(address, sampling.timeout_s, sampling.retries)
        self.batch = max(Player.batch, 4 * sampling.concurrency)
        bare = Request(
            system="", turns=(), temperature=sampling.temperature, max_tokens=sampling.max_tokens
        )
        # vLLM parses calls only if it was started with a parser, so they are left in its text.
        request = replace(bare, tools=tool_schemas(config.episode), calls_in_text=is_vllm)
        if is_vllm and not _template_shows_tools(client, request):
            request = replace(bare, system=tools_in_words(config.episode))
        self._actor = HostedPolicy(client=client, threads=threads, request=request)
        self._critic = HostedPolicy(client=client, threads=threads, request=bare)

    def actor(self, seeds: Seeds) -> Policy:
        return self._actor

    def critic(self, seeds: Seeds) -> Policy:
        return self._critic


def _template_shows_tools(client: Client, request: Request) -> bool:
    probe = replace(request, system="Hello.", turns=[["Hello."]], max_tokens=1)
    with_tools, without = (client.complete(each) for each in (probe, replace(probe, tools=())))
    return with_tools.input_tokens > without.input_tokens


class _Checkpoint(Player):
    """Samples in this process, on one device."""

    def __init__(self, config: EvalConfig, run: TrainConfig) -> None:
        own = {
            "episode": config.episode.model_dump(),
            "max_reply_tokens": config.sampling.max_tokens,
        }
        folder, self._config = Path(config.policy), config
        self._assembly = assembly = Assembly(
            folder / "model", with_overrides(run, own), Placement()
        )
        trained = latest_weights(folder, assembly.network)
        self._weights = jax.device_put(joined(trained, assembly.first_weights(trained=False)))
        self._vision = assembly.vision_cache(self._weights, Placement())
        digest = hashlib.sha256()
        for leaf in jax.tree.leaves(trained):
            digest.update(np.asarray(leaf.ravel()[:1024]).tobytes())
        self.fingerprint, self.batch = digest.hexdigest()[:16], 2 * run.sampler_batch

    def actor(self, seeds: Seeds) -> Policy:
        return self._policy(seeds, self._assembly.prompter)

    def critic(self, seeds: Seeds) -> Policy:
        chat, limit = self._assembly.chat, self._assembly.config.max_episode_tokens
        return self._policy(seeds, Prompter(Chat(chat.tokenizer, chat.images, len(VIEWS)), limit))

    def _policy(self, seeds: Seeds, prompter: Prompter) -> Policy:
        seed: Any = list(hashlib.sha256(" ".join(seeds.values()).encode()).digest())
        sampling = self._config.sampling
        random, together = np.random.default_rng(seed), min(self._config.samples, self.batch)
        sampler = sampler_of(
            self._assembly, self._weights, sampling.temperature, random, together, self._vision
        )
        return TokenPolicy(sampler, prompter, sampling.max_tokens)


@contextmanager
def open_player(config: EvalConfig, threads: Executor | None = None) -> Iterator[Player]:
    if run := run_of(config.policy):
        yield _Checkpoint(config, run)
    elif config.policy in _SCRIPTED:
        yield Player(config)
    else:
        threads = threads or ThreadPoolExecutor(config.sampling.concurrency)
        try:
            yield _Hosted(config, threads)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
