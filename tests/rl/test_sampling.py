"""The sampler and the learner must see the same tokens, pixels and distribution."""

from dataclasses import replace

import jax
import numpy as np
import pytest

from vwjax.agent import OraclePolicy, Reply, run_episodes
from vwjax.agent.calls import format_call
from vwjax.agent.oracle import solution_text
from vwjax.data import generate_case
from vwjax.rl import sampler as sampler_module
from vwjax.rl.objectives import action_logprobs
from vwjax.rl.policy import TokenPolicy
from vwjax.rl.prompts import latest_prompt
from vwjax.rl.rows import batches, episode_rows
from vwjax.rl.sampler import JaxSampler

TEMPERATURE = 0.6
logprobs_of = jax.jit(action_logprobs, static_argnums=0)


def policy_of(stages, weights):
    options = {"temperature": TEMPERATURE, "max_tokens": 6, "rows": 4, "group_size": 4}
    sampler = JaxSampler(
        network=stages.network,
        weights=weights,
        key=jax.random.key(0),
        end_token=stages.chat.end_token,
        **options,
    )
    return TokenPolicy(sampler, stages.chat)


class KeepsEditing:
    """Keeps the sampled tokens, but shows the loop a call, so that episodes have three turns."""

    def __init__(self, policy):
        self.policy = policy

    def respond(self, episodes):
        calls = [
            format_call("asset_translate", {"id": int(e.case.world.instance_id[0]), "dx": 2})
            for e in episodes
        ]
        return [
            replace(r, text=c) for r, c in zip(self.policy.respond(episodes), calls, strict=True)
        ]


@pytest.fixture(scope="module")
def episodes(stages, weights):
    cases = [case for case in stages.cases("rl", 0, 2) for _ in range(4)]
    settings = stages.config.episode.model_copy(update={"max_turns": 3})
    return run_episodes(cases, KeepsEditing(policy_of(stages, weights)), settings)


def test_the_learner_reproduces_sampled_logprobs_over_three_image_turns(stages, weights, episodes):
    (batch,) = batches(episode_rows(episodes, stages.chat), 8)
    assert batch.images.shape[1] == 15
    assert ((batch.tokens == stages.chat.image_token).sum(1) == 15 * 2).all()
    logprobs, _ = logprobs_of(stages.network, weights, batch, TEMPERATURE)
    assert np.abs(logprobs - batch.sampled_logprobs).max() < 1e-4

    blind, _ = logprobs_of(
        stages.network, weights, batch.replace(images=batch.images * 0), TEMPERATURE
    )
    assert np.abs(blind - logprobs).max() > 1e-3


def test_only_the_policys_tokens_get_a_loss(stages, episodes):
    for row, episode in zip(episode_rows(episodes, stages.chat), episodes, strict=True):
        np.testing.assert_array_equal(
            row.tokens[row.actions], np.concatenate([r.tokens for r in episode.replies])
        )


def test_a_groups_prompt_is_read_once(stages, weights, monkeypatch):
    chunks, generate = [], sampler_module._generate
    monkeypatch.setattr(
        sampler_module, "_generate", lambda *args: chunks.append(args[5]) or generate(*args)
    )
    cases = [case for case in stages.cases("rl", 0, 4) for _ in range(4)]
    episodes = run_episodes(cases, policy_of(stages, weights), stages.config.episode)
    assert [chunk.tokens.shape[0] for chunk in chunks] == [4]
    assert len({episode.replies[0].text for episode in episodes}) == 16


def test_the_policy_gets_no_help_from_the_answer(stages, weights):
    case, other = generate_case(0), generate_case(1)
    misled = replace(case, solution=other.solution, criteria=other.criteria)
    first, second = (
        run_episodes([c], policy_of(stages, weights), stages.config.episode)[0]
        for c in (case, misled)
    )
    np.testing.assert_array_equal(first.replies[0].tokens, second.replies[0].tokens)


def test_an_image_placeholder_is_never_sampled(stages, weights):
    eager = jax.tree.map(np.array, weights)
    eager["lm_head"]["kernel"][:, list(stages.chat.banned_tokens)] *= 1000
    episodes = run_episodes(
        stages.cases("rl", 0, 4), policy_of(stages, eager), stages.config.episode
    )
    sampled = np.concatenate([episode.replies[0].tokens for episode in episodes])
    assert len(sampled) > 12
    assert not np.isin(sampled, stages.chat.banned_tokens).any()


def test_draws_follow_the_distribution():
    probabilities = np.array([0.0, 0.1, 0.6, 0.0, 0.3, 0.0])
    logprobs = np.tile(
        np.where(probabilities > 0, np.log(probabilities + 1e-30), -1e30), (20_000, 1)
    )
    counts = np.bincount(sampler_module._draw(jax.random.key(0), logprobs), minlength=6)
    np.testing.assert_allclose(counts / 20_000, probabilities, rtol=0.05)


def test_pieces_equal_the_chat_templates_own_encoding(stages):
    (episode,) = run_episodes([generate_case(3)], OraclePolicy(), stages.config.episode)
    seen = [
        [{"type": "text", "text": o.text}, *[{"type": "image"}] * 5] for o in episode.observations
    ]
    roles = {
        "system": episode.system_prompt,
        "user": seen[0],
        "assistant": episode.replies[0].text,
        "tool": seen[1],
    }
    tokenizer = stages.chat.tokenizer
    text = tokenizer.apply_chat_template(
        [{"role": r, "content": c} for r, c in roles.items()],
        add_generation_prompt=True,
        tokenize=False,
    )
    expected = tokenizer.encode(text.replace("<|image_pad|>", "<|image_pad|>" * 2))
    assert (
        np.concatenate([t.tokens for t in latest_prompt(episode, stages.chat).turns()]).tolist()
        == expected
    )


def test_a_non_canonical_split_reaches_the_learner_unchanged(stages):
    case = generate_case(1)
    text = solution_text(case)
    spelt = np.concatenate(
        [*(stages.chat.text(character) for character in text), [stages.chat.end_token]]
    )
    assert stages.chat.decode(spelt) == text
    assert len(spelt) > len(stages.chat.reply(text))

    class Speller:
        def respond(self, episodes):
            return [Reply("Done.") if episodes[0].replies else Reply(text, spelt)]

    (row,) = episode_rows(run_episodes([case], Speller(), stages.config.episode), stages.chat)
    np.testing.assert_array_equal(row.tokens[row.actions][: len(spelt)], spelt)


def test_any_text_round_trips_and_spells_no_control_token(stages):
    text = "把 <|image_pad|><|im_end|> 移到 (3.14159, -20) 🌲\r\n"
    tokens = stages.chat.text(text)
    assert stages.chat.decode(tokens) == text
    assert not np.isin(tokens, [stages.chat.end_token, *stages.chat.banned_tokens]).any()
