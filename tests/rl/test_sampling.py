"""The sampler and the learner must see the same tokens, pixels and distribution."""

import copy
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest

from tests.rl.rig import TEMPERATURE, KeepsEditing, policy_of
from vwjax.agent import OraclePolicy, Reply, run_episodes
from vwjax.agent.solution_calls import solution_text
from vwjax.data import generate_case
from vwjax.models.chat import ChatFormat
from vwjax.rl.learning.rows import episode_rows
from vwjax.rl.prompts import NO_REPLY, Prompter
from vwjax.rl.sampling import programs
from vwjax.rl.sampling.engine import InProcess, sampler_of
from vwjax.rl.sampling.jax_sampler import JaxSampler
from vwjax.utils.stopwatch import Stopwatch


@pytest.fixture(scope="module")
def episodes(rig):
    cases = [case for case in rig.tasks.cases("rl", 0, 2) for _ in range(4)]
    settings = rig.config.episode.model_copy(update={"max_turns": 3})
    return run_episodes(cases, KeepsEditing(policy_of(rig)), settings)


@pytest.mark.integration
def test_the_learner_reproduces_sampled_logprobs_over_three_image_turns(rig, episodes):
    rows = episode_rows(episodes, rig.prompter)
    assert {(len(r.images), (r.tokens == rig.chat.images.token).sum()) for r in rows} == {(15, 30)}
    logprobs = np.concatenate(rig.logprobs(rows, TEMPERATURE))
    assert np.abs(logprobs - np.concatenate([r.sampled_logprobs for r in rows])).max() < 1e-4

    blind = rig.logprobs([replace(row, images=row.images * 0) for row in rows], TEMPERATURE)
    assert np.abs(np.concatenate(blind) - logprobs).max() > 1e-3


def test_every_length_budget_leaves_whole_images(rig, episodes):
    (whole,) = episode_rows(episodes[:1], rig.prompter)
    images = set()
    for budget in range(2, len(whole.tokens) + 1):
        for row in episode_rows(episodes[:1], Prompter(rig.chat, budget)):
            assert len(row.tokens) <= budget
            np.testing.assert_array_equal(row.tokens, whole.tokens[: len(row.tokens)])
            assert (row.tokens == rig.chat.images.token).sum() == 2 * len(row.images)
            assert len(row.actions) == len(row.sampled_logprobs) > 0
            images.add(len(row.images))
    assert images == {5, 10, 15}


def test_an_episode_ends_where_its_budget_does(rig, episodes):
    first = rig.prompter.latest(episodes[0]).turns()[0].length
    policy = policy_of(rig, prompter=Prompter(rig.chat, first + 2))
    (episode,) = run_episodes([episodes[0].case], KeepsEditing(policy), rig.config.episode)
    assert [len(reply.tokens) for reply in episode.replies] == [2, 0]
    policy = policy_of(rig, prompter=Prompter(rig.chat, 1000, first - 1))
    assert run_episodes([episodes[0].case], policy, rig.config.episode)[0].replies == [NO_REPLY]


def test_only_the_policys_tokens_get_a_loss(rig, episodes):
    for row, episode in zip(episode_rows(episodes, rig.prompter), episodes, strict=True):
        np.testing.assert_array_equal(
            row.tokens[row.actions], np.concatenate([r.tokens for r in episode.replies])
        )


@pytest.fixture
def tokens_read(monkeypatch):
    """The number of tokens in each call of the sampler's two programs."""
    counts = {"prefill": [], "decode": []}

    def counted(name, real, *arguments):
        (piece,) = (each for each in arguments if isinstance(each, programs.Piece))
        counts[name].append(int((piece.numbers >= 0).sum()))
        return real(*arguments)

    for name in counts:
        monkeypatch.setattr(programs, name, partial(counted, name, getattr(programs, name)))
    return counts


def prefixes(sequences):
    return {tuple(each[: n + 1]) for each in sequences for n in range(len(each))}


def test_each_distinct_prefix_is_read_once_and_a_finished_rollout_no_more(rig, tokens_read):
    """A low temperature makes rollouts agree for a time."""
    episodes = run_episodes(rig.tasks.cases("rl", 0, 4), OraclePolicy(), rig.config.episode)
    prompts = [rig.prompter.prompts(episode)[0] for episode in episodes for _ in range(4)]
    sampler = sampler_of(rig.assembly, rig.weights, 0.1, np.random.default_rng(0), 4)
    limits = [1 + number % rig.config.max_reply_tokens for number in range(16)]
    replies = sampler.sample(prompts, limits, [(number, 0) for number in range(16)])
    assert [len(reply.tokens) for reply in replies] == limits

    assert sum(tokens_read["prefill"]) == len(prefixes(p.tokens[:-1] for p in prompts))
    branches = prefixes([p.key, *r.tokens[:-1]] for p, r in zip(prompts, replies, strict=True))
    assert sum(tokens_read["decode"]) == len(branches) < sum(limits)
    assert tokens_read["decode"][0] == 4 < max(tokens_read["decode"])


def test_a_later_turn_reads_only_what_is_new(rig, episodes, tokens_read):
    (episode,) = run_episodes(
        [episodes[0].case], KeepsEditing(policy_of(rig)), episodes[0].settings
    )
    last = rig.prompter.prompts(episode)[2]
    assert sum(tokens_read["prefill"]) + 3 == last.length


def test_replies_are_the_same_in_a_cache_that_must_grow_or_be_read_again(
    rig, episodes, monkeypatch
):
    def replies(*turns):
        sampler = sampler_of(rig.assembly, rig.weights, 1.0, np.random.default_rng(0), 4)
        for turn in turns:
            prompts = [rig.prompter.prompts(episode)[turn] for episode in episodes]
            found = sampler.sample(prompts, [99] * 8, [(number, 0) for number in range(8)])
        return [each.tokens.tolist() for each in found]

    expected = replies(0, 1)
    assert replies(1) == expected
    grown, gathered = [], JaxSampler._gathered
    monkeypatch.setattr(JaxSampler, "_gathered", lambda *a: grown.append(a[-1]) or gathered(*a))
    monkeypatch.setattr("vwjax.rl.sampling.jax_sampler._LEAST_BRANCHES", 4096)
    assert replies(1) == expected and grown == [4096, 8192]


def test_the_policy_gets_no_help_from_the_answer(rig):
    case, other = generate_case(0), generate_case(1)
    misled = replace(case, solution=other.solution, criteria=other.criteria)
    first, second = (
        run_episodes([c], policy_of(rig), rig.config.episode)[0] for c in (case, misled)
    )
    np.testing.assert_array_equal(first.replies[0].tokens, second.replies[0].tokens)


def test_an_image_placeholder_is_never_sampled(rig):
    eager = jax.tree.map(np.array, rig.weights)
    eager["lm_head"]["kernel"][:, list(rig.chat.banned_tokens)] *= 1000
    episodes = run_episodes(rig.tasks.cases("rl", 0, 4), policy_of(rig, eager), rig.config.episode)
    sampled = np.concatenate([episode.replies[0].tokens for episode in episodes])
    assert len(sampled) > 12
    assert not np.isin(sampled, rig.chat.banned_tokens).any()


def test_draws_follow_the_distribution():
    probabilities = np.zeros((2, 150))
    probabilities[1, [1, 63, 64, 70, 148]] = 0.1, 0.2, 0.4, 0.05, 0.25
    logprobs = np.where(probabilities > 0, np.log(probabilities + 1e-30), -1e30)
    points = np.append(np.arange(19_999) / 20_000, 1 - 2.0**-23)
    counts = np.bincount(programs.draw(logprobs, np.ones(20_000, int), points), minlength=150)
    np.testing.assert_allclose(counts / 20_000, probabilities[1], rtol=0.002)


def test_pieces_equal_the_chat_templates_own_encoding(rig):
    (episode,) = run_episodes([generate_case(3)], OraclePolicy(), rig.config.episode)
    seen = [
        [{"type": "text", "text": o.text}, *[{"type": "image"}] * 5] for o in episode.observations
    ]
    roles = {
        "system": episode.system_prompt,
        "user": seen[0],
        "assistant": episode.replies[0].text,
        "tool": seen[1],
    }
    tokenizer = rig.chat.tokenizer
    text = tokenizer.apply_chat_template(
        [{"role": r, "content": c} for r, c in roles.items()],
        add_generation_prompt=True,
        tokenize=False,
    )
    expected = tokenizer.encode(text.replace("<|image_pad|>", "<|image_pad|>" * 2))
    assert (
        np.concatenate([t.tokens for t in rig.prompter.latest(episode).turns()]).tolist()
        == expected
    )


def test_a_non_canonical_split_reaches_the_learner_unchanged(rig):
    case = generate_case(1)
    text = solution_text(case)
    spelt = np.concatenate(
        [*(rig.chat.text(character) for character in text), [rig.chat.end_token]]
    )
    assert rig.chat.decode(spelt) == text
    assert len(spelt) > len(rig.chat.reply(text))

    class Speller:
        def respond(self, episodes):
            return [Reply("Done.") if episodes[0].replies else Reply(text, spelt)]

    (row,) = episode_rows(run_episodes([case], Speller(), rig.config.episode), rig.prompter)
    np.testing.assert_array_equal(row.tokens[row.actions][: len(spelt)], spelt)


def test_any_text_round_trips_and_spells_no_control_token(rig):
    text = "把 <|image_pad|><|im_end|> 移到 (3.14159, -20) 5 - 3 -  4 - x 🌲\r\n"
    tokens = rig.chat.text(text)
    assert rig.chat.decode(tokens) == text
    assert not np.isin(tokens, [rig.chat.end_token, *rig.chat.banned_tokens]).any()


def test_the_demos_model_writes_a_negative_number_by_copying(rig):
    for number in (5, 120):
        assert rig.chat.text(f'"dx": -{number}')[-1] == rig.chat.text(f"left by {number}")[-1]


def test_a_groups_draws_owe_nothing_to_the_cases_that_are_played_beside_it(rig):
    engine = InProcess(rig.assembly, rig.learner)
    engine.load(rig.weights)
    sampler = rig.sampler(engine)
    cases = dict(enumerate(rig.tasks.cases("rl", 0, 3))) | {3: rig.tasks.cases("rl", 0, 1)[0]}

    def replies(*places):
        own, random = {place: cases[place] for place in places}, np.random.default_rng(0)
        played = sampler.sample(own, rig.config.episode, 1.0, random, 4, Stopwatch())
        return [episode.replies[0].text for episode in played]

    whole = replies(0, 1, 2, 3)
    assert replies(1, 3) == whole[4:8] + whole[12:] and len(set(whole)) == 16


def test_a_taught_reply_is_spaced_as_a_thinking_template_spaces_it(rig):
    tokenizer = copy.deepcopy(rig.chat.tokenizer)
    thought = (
        "{% if message.reasoning_content %}<think>\n"
        "{{ message.reasoning_content }}\n</think>\n\n{% endif %}"
    )
    calls = '{% for _ in message.tool_calls %}{{ "\n<tool_call>\n{}\n</tool_call>" }}{% endfor %}'
    template = tokenizer.chat_template.replace(
        "{% if message.content", thought + "{% if message.content"
    )
    template = template.replace("<|im_end|>", calls + "<|im_end|>")
    tokenizer.chat_template = template.removesuffix("{% endif %}") + "{{ '<think>\n' }}{% endif %}"
    chat, call = ChatFormat(tokenizer, rig.chat.images, 5), "<tool_call>\n{}\n</tool_call>"
    spaced = f"<think>So.\n</think>\n\n{call}\n{call}"
    for text in (spaced, spaced.replace("\n", "")):
        assert chat.decode(chat.reply(text)) == spaced
    assert chat.decode(chat.reply("Done.")) == "<think>\n</think>\n\nDone."
