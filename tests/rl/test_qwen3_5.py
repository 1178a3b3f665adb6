"""Qwen3.5's recurrent state never passes between episodes, and its calls are read and taught."""

import pickle
from dataclasses import replace
from importlib import resources

import jax
import numpy as np
import pytest

from tests.end_to_end.test_devices import run_together
from tests.models.parity import their_logits
from tests.rl.rig import (
    TEMPERATURE,
    KeepsEditing,
    Rig,
    assert_same_step,
    largest_gap,
    policy_of,
    smoke,
)
from tests.rl.small_qwen3_5 import write_qwen3_5
from vwjax.agent import run_episodes
from vwjax.agent.calls import format_call, parse_calls
from vwjax.agent.toolboxes import tool_schemas
from vwjax.models.chat import ChatFormat
from vwjax.rl.learning.network import flat
from vwjax.rl.learning.rows import episode_rows
from vwjax.rl.run.export import merged, write_model

pytestmark = pytest.mark.integration

LORA = {"lora_rank": 4}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    folder = write_qwen3_5(tmp_path_factory.mktemp("qwen") / "model", expert_width=24)
    return Rig(folder, smoke(learner={"share_prefixes": False}, micro_batch=16))


def test_the_sampler_carries_its_states_through_forks_pieces_and_turns(rig):
    cases = [case for case in rig.tasks.cases("rl", 0, 4) for _ in range(4)]
    settings = rig.config.episode.model_copy(update={"max_turns": 3})
    rows = episode_rows(run_episodes(cases, KeepsEditing(policy_of(rig)), settings), rig.prompter)
    assert len(rows) > 12 and sum(len(row.tokens) for row in rows[::4]) > 1024
    (batch,) = rig.learner.batches(rows)
    ours = np.asarray(rig.learner.logprobs(rig.weights, batch, TEMPERATURE))
    assert np.abs(ours - batch.sampled_logprobs)[batch.weights > 0].max() < 1e-3


def test_a_packed_shared_and_sharded_step_is_the_plain_one(rig):
    plain = rig.step(rig.rows() + rig.groups())
    lean = '{"sequence_shards": 2, "remat": true, "pack_tokens": 1024}'
    overrides = f'{{"learner": {lean}, "micro_batch": 1}}'
    run_together([["tests.rl.one_step", rig.assembly.description, overrides]], devices=4)
    found, *_ = pickle.loads((rig.assembly.description / "step.pickle").read_bytes())
    print("largest gap in a gradient", largest_gap(found[1], plain[1]))
    assert_same_step(found, plain)
    assert plain[0]["gradient_norm"] > 0.01


def test_transformers_gives_an_export_with_adapters_the_logprobs_of_a_pack(rig, tmp_path):
    config = smoke(model=LORA, learner={"pack_tokens": 1024}, micro_batch=1)
    adapted = Rig(rig.assembly.description, config)
    adapters = jax.tree.map(lambda x: x + 0.01 * np.sin(np.arange(x.shape[-1])), adapted.weights)
    frozen = adapted.assembly.read(trained=False)
    write_model(tmp_path, adapted.assembly, merged(frozen, flat(adapters), 8.0), "float32")

    rows = [replace(row, episodes=(n,)) for n, row in enumerate(adapted.groups()[2:7])]
    (batch,) = adapted.learner.batches(rows)
    ours, before = (adapted.learner.logprobs(w, batch, 1.0) for w in (adapters, adapted.weights))
    assert np.abs(ours - before).max() > 0.1
    for number, row in enumerate(rows):
        logits = their_logits(tmp_path, row.tokens, row.images)[row.actions - 1]
        theirs = rig.network.log_probabilities(logits, 1.0)[
            np.arange(len(logits)), row.tokens[row.actions]
        ]
        own = (batch.episode == number) & (batch.weights > 0)
        np.testing.assert_allclose(np.asarray(ours)[own], theirs, atol=1e-4)


@pytest.mark.parametrize("thinks", [True, False])
def test_an_episode_is_written_as_the_published_template_writes_it(rig, thinks, monkeypatch):
    name = f"qwen3_5_{'think' if thinks else 'nothink'}.jinja"
    template = (resources.files("trl") / "chat_templates" / name).read_text()
    monkeypatch.setattr(tokenizer := rig.chat.tokenizer, "chat_template", template)
    tools = tool_schemas(rig.config.episode)
    chat = ChatFormat(tokenizer, rig.chat.images, 0, tools)
    calls = [
        {"name": "asset_add", "arguments": {"asset": "42", "x": 1.5, "y": -2}},
        {"name": "asset_delete", "arguments": {"id": 7}},
    ]
    oracles = "<think>Two edits.</think>" + "".join(format_call(**call) for call in calls)
    reply = chat.reply(oracles)
    ours = [*chat.opening("Build.", "A map"), *chat.continuation(reply, "done")]
    said = (
        {"reasoning_content": "Two edits.", "content": ""} if thinks else {"content": "Two edits."}
    )
    messages = [
        {"role": "system", "content": "Build."},
        {"role": "user", "content": "A map"},
        {"role": "assistant", "tool_calls": [{"function": call} for call in calls], **said},
        {"role": "tool", "content": "done"},
    ]
    options = {"tools": tools, "tokenize": False, "add_generation_prompt": True}
    assert tokenizer.decode(ours) == tokenizer.apply_chat_template(messages, **options)
    assert "<function=asset_add>" in chat.decode(reply)
    assert parse_calls(chat.decode(reply), 4) == parse_calls(oracles, 4)
