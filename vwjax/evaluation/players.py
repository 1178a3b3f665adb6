"""Makes the policy that `--policy` names."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

from vwjax.agent.episode import Episode, Policy, Reply, replies_of
from vwjax.agent.oracle import OraclePolicy
from vwjax.agent.policies.baselines import NoopPolicy, RandomPolicy
from vwjax.agent.policies.cheats import CHEATS, CheatPolicy
from vwjax.agent.policies.flawed import FlawedTeacher
from vwjax.agent.policies.hosted import HostedPolicy
from vwjax.agent.toolboxes import tool_schemas, tools_in_words
from vwjax.clients.chat import Client, Request
from vwjax.clients.connect import connect
from vwjax.clients.vllm_chat import VllmClient
from vwjax.data.case import Case
from vwjax.evaluation.defaults import SCRIPTED, run_of
from vwjax.evaluation.settings import EvalConfig, is_users_policy
from vwjax.models.chat import ChatFormat
from vwjax.render.cameras import VIEWS
from vwjax.rl.assembly import Assembly
from vwjax.rl.config.train import TrainConfig
from vwjax.rl.learning.network import joined
from vwjax.rl.learning.placement import Placement
from vwjax.rl.prompts import Prompter
from vwjax.rl.run.checkpoints import saved_weights, split_step
from vwjax.rl.run.inputs import check_base_model
from vwjax.rl.sampling.engine import sampler_of
from vwjax.rl.sampling.policy import TokenPolicy
from vwjax.utils.digests import digest_of, digest_of_path
from vwjax.utils.errors import InputError
from vwjax.utils.parts import open_part
from vwjax.utils.plugins import users_code
from vwjax.utils.settings import with_overrides

Seeds = Mapping[Case, str]  # one for each episode of a batch


class Player:
    """A policy that is ready to evaluate. This base class plays the oracle, `flawed`, `noop`,
    `random` or a cheat."""

    batch = 32  # episodes that are played together
    fingerprint: str | None = None  # of a model that may change under its name
    client: Client | None = None

    def __init__(self, config: EvalConfig) -> None:
        if config.policy in CHEATS and not config.episode.tool_dialect.edits_json:
            raise InputError(f"--policy {config.policy} needs --episode.dialect vwe")
        self._config = config

    def actor(self, seeds: Seeds) -> Policy:
        if self._config.policy in CHEATS:
            return CheatPolicy(self._config.policy)
        scripted: dict[str, Policy] = {
            "oracle": OraclePolicy(),
            "worked": OraclePolicy(worked=True),
            "flawed": FlawedTeacher(),
            "noop": NoopPolicy(),
        }
        return scripted.get(self._config.policy) or RandomPolicy(dict(seeds))

    def critic(self, seeds: Seeds) -> Policy:
        return NoopPolicy()


class _Users(Player):
    """A user's policy. One instance of their class plays every episode."""

    def __init__(self, config: EvalConfig) -> None:
        self._part = open_part("policy", config.policy, config.policy_options, {}, ())
        self._policy = self._part()
        if not callable(getattr(self._policy, "respond", None)):
            raise InputError(f"{self._part.place}: expected a class with a method `respond`")

    def actor(self, seeds: Seeds) -> Policy:
        return self

    def respond(self, episodes: Sequence[Episode]) -> list[Reply | Future[Reply]]:
        with users_code(self._part.place):
            return replies_of(self._policy, episodes)


class _Hosted(Player):
    def __init__(self, config: EvalConfig, threads: Executor) -> None:
        sampling = config.sampling
        self.client = client = connect(config.policy, sampling.timeout_s, sampling.retries)
        self.fingerprint = _weights_served(client)
        self.batch = max(Player.batch, 4 * sampling.concurrency)
        chosen = {"temperature", "reasoning_effort", "image_detail", "max_tokens"}
        bare = Request(system="", turns=(), **sampling.model_dump(include=chosen))
        request, opens_thought = replace(bare, tools=tool_schemas(config.episode)), None
        if isinstance(client, VllmClient):
            template = client.template(request.tools)
            opens_thought = template.opens_thought
            if not template.shows_tools:
                request = replace(bare, system=tools_in_words(config.episode))
        self._actor = HostedPolicy(
            client=client, threads=threads, request=request, opens_thought=opens_thought
        )
        self._critic = replace(self._actor, request=bare)

    def actor(self, seeds: Seeds) -> Policy:
        return self._actor

    def critic(self, seeds: Seeds) -> Policy:
        return self._critic


def _weights_served(client: Client) -> str | None:
    """Returns a digest of the weights that a server has loaded. vLLM says which folder it loaded.
    If that is on this machine, its contents count too."""
    if client.weights is None:
        return None
    is_here = Path(client.weights, "config.json").is_file()
    return digest_of_path(Path(client.weights)) if is_here else digest_of(client.weights)


class _Checkpoint(Player):
    """A training run's model, which is sampled in this process on one device."""

    def __init__(self, config: EvalConfig, run: TrainConfig) -> None:
        own = {
            "episode": config.episode.model_dump(),
            "max_reply_tokens": config.sampling.max_tokens,
        }
        (folder, step), self._config = split_step(config.policy), config
        check_base_model(folder, run)
        self._assembly = assembly = Assembly(
            folder / "model", with_overrides(run, own), Placement()
        )
        trained = saved_weights(folder, assembly.network, step)
        self._weights = jax.device_put(joined(trained, assembly.first_weights(trained=False)))
        self._vision = assembly.vision_cache(self._weights)
        digest = hashlib.sha256()
        for leaf in jax.tree.leaves(trained):
            digest.update(np.asarray(leaf.ravel()[:1024]).tobytes())
        self.fingerprint, self.batch = digest.hexdigest()[:16], 2 * run.sampler_batch

    def actor(self, seeds: Seeds) -> Policy:
        return self._policy(seeds, self._assembly.prompter)

    def critic(self, seeds: Seeds) -> Policy:
        chat, limit = self._assembly.chat, self._assembly.config.max_episode_tokens
        bare = ChatFormat(chat.tokenizer, chat.images, len(VIEWS), eos_tokens=chat.end_tokens)
        return self._policy(seeds, Prompter(bare, limit))

    def _policy(self, seeds: Seeds, prompter: Prompter) -> Policy:
        seed = list(hashlib.sha256(" ".join(seeds.values()).encode()).digest())
        sampling = self._config.sampling
        random, together = np.random.default_rng(seed), min(self._config.samples, self.batch)
        temperature = 1 if sampling.temperature is None else sampling.temperature
        sampler = sampler_of(
            self._assembly, self._weights, temperature, random, together, self._vision
        )
        return TokenPolicy(sampler, prompter, sampling.max_tokens)


@contextmanager
def open_player(config: EvalConfig, threads: Executor | None = None) -> Iterator[Player]:
    if is_users_policy(config.policy):
        yield _Users(config)
    elif config.policy_options:
        raise InputError("policy_options needs a policy of your own, as FILE.py:CLASS")
    elif run := run_of(config.policy):
        yield _Checkpoint(config, run)
    elif config.policy in SCRIPTED:
        yield Player(config)
    else:
        threads = threads or ThreadPoolExecutor(config.sampling.concurrency)
        try:
            yield _Hosted(config, threads)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
