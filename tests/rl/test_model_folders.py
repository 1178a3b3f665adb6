"""A pretrained folder gives the logits and endings that transformers gives, or is refused."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests.models.parity import their_logits
from tests.rl.rig import Rig, policy_of, smoke
from vwjax import InputError
from vwjax.agent import run_episodes
from vwjax.data import generate_case
from vwjax.models.hf_weights import write_weights
from vwjax.rl.learning.network import flat

EMBEDDING = "model.language_model.embed_tokens.weight"


@pytest.fixture
def folder(rig, tmp_path):
    path = shutil.copytree(rig.assembly.description, tmp_path / "pretrained")
    weights = ((place, np.asarray(each)) for place, each in flat(rig.weights).items())
    write_weights(path, rig.network.config, weights)
    return path


def opened(folder):
    config = smoke(model={"pretrained": str(folder)}, warmup={"steps": 0})
    return Rig(folder.with_name("description"), config)


def test_whoever_may_read_a_new_file_may_read_the_weights(folder):
    (plain := folder / "plain").touch()
    assert {each.stat().st_mode for each in folder.glob("*.safetensors")} == {plain.stat().st_mode}


def tie(folder):
    config = json.loads((folder / "config.json").read_text())
    config["tie_word_embeddings"] = config["text_config"]["tie_word_embeddings"] = True
    (folder / "config.json").write_text(json.dumps(config))


def store_only_the_head(folder):
    tie(folder)
    (shard,) = folder.glob("*.safetensors")
    save_file(
        {k: v for k, v in load_file(shard).items() if k != EMBEDDING}, folder / "model.safetensors"
    )
    shard.unlink()
    (folder / "model.safetensors.index.json").unlink()


def leave_stale_shards(folder):
    (shard,) = folder.glob("*.safetensors")
    for name in ("a-older", "z-older"):
        save_file({k: -v for k, v in load_file(shard).items()}, folder / f"{name}.safetensors")


@pytest.mark.integration
@pytest.mark.parametrize("change", [tie, store_only_the_head, leave_stale_shards])
def test_a_folder_gives_the_logits_of_transformers(folder, change):
    change(folder)
    rig = opened(folder)
    row = rig.rows()[0]
    logits = their_logits(folder, row.tokens, row.images)[row.actions - 1]
    logprobs = np.asarray(rig.network.log_probabilities(logits, 1.0))
    theirs = logprobs[np.arange(len(logits)), row.tokens[row.actions]]
    assert np.abs(theirs - rig.logprobs([row])).max() < 1e-4 < theirs.std()


def test_an_adapter_s_folder_is_refused_by_name(folder):
    (folder / "adapter_config.json").write_text("{}")
    with pytest.raises(InputError, match="pretrained: holds a PEFT adapter"):
        opened(folder)


def test_a_reply_ends_at_any_of_the_model_s_eos_tokens(rig, folder):
    every_token = list(range(len(rig.chat.tokenizer)))
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": every_token}))
    ending = opened(folder)
    (episode,) = run_episodes([generate_case(0)], policy_of(ending), ending.config.episode)
    assert [len(reply.tokens) for reply in episode.replies] == [1]
