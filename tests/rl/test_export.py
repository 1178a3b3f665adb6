import json

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.models.parity import their_logits
from tests.rl.rig import Rig, saved_weights, smoke
from vwjax.cli.main import main
from vwjax.models import hf_weights
from vwjax.rl import train
from vwjax.rl.learning.objectives import Imitation
from vwjax.rl.run.checkpoints import Progress, open_checkpoints
from vwjax.rl.run.folder import claim
from vwjax.rl.tasks import Tasks

pytestmark = pytest.mark.integration

LORA = {"lora_rank": 4}


def trained_a_step(run, model):
    """A run's folder after one large update, and an episode to compare on."""
    config = smoke(model=model, micro_batch=1, sft={"learning_rate": 0.02, "ramp_steps": 1})
    with claim(run, Tasks(config)), open_checkpoints(run, 2) as checkpoints:
        rig = Rig(run / "model", config)
        row = rig.rows()[2]
        batches = rig.learner.batches([row])
        state, _ = rig.learner.update(Imitation(), rig.begin(), batches, config.sft, 0)
        checkpoints.save(state, Progress(records=1))
    return rig, row


@pytest.mark.parametrize(
    "model",
    [{"freeze_vision": True}, {"experts": 4, "mlp_width": 24}, LORA],
    ids=["frozen vision", "experts", "LoRA merged"],
)
def test_transformers_gives_an_export_the_learners_logprobs(tmp_path, monkeypatch, model):
    monkeypatch.setattr(hf_weights, "FILE_BYTES", 200_000)
    rig, row = trained_a_step(tmp_path / "run", model)
    assert main(["export", str(tmp_path / "run"), "--out", str(tmp_path / "out")]) == 0
    assert len(list(tmp_path.glob("out/*.safetensors"))) > 1

    logits = their_logits(tmp_path / "out", row.tokens, row.images)[row.actions - 1]
    logprobs = np.asarray(rig.network.log_probabilities(logits, 1.0))
    theirs = logprobs[np.arange(len(logits)), row.tokens[row.actions]]
    assert (
        np.abs(theirs - rig.logprobs([row], weights=saved_weights(tmp_path / "run"))).max() < 1e-4
    )
    assert np.abs(theirs - rig.logprobs([row])).max() > 0.1


def test_an_export_trains_on_as_a_pretrained_model(tmp_path):
    trained_a_step(tmp_path / "run", LORA)
    command = ["export", str(tmp_path / "run"), "--out"]
    assert main([*command, str(tmp_path / "whole model"), "--dtype", "bfloat16"]) == 0
    model = {"pretrained": str(tmp_path / "whole model")}
    steps = {"warmup": {"steps": 0}, "sft": {"steps": 0}, "grpo": {"steps": 0}}
    config = smoke(model=model, max_prompt_tokens=5, **steps)
    with pytest.raises(ValueError, match="no first prompt fits"):
        train(config, tmp_path / "again")
    weights = Rig(tmp_path / "again/model", config).weights
    stored = load_file(tmp_path / "whole model/model-00001.safetensors")["lm_head.weight"]
    assert stored.dtype.name == "bfloat16"
    np.testing.assert_array_equal(weights["lm_head"]["kernel"], stored.T.astype(np.float32))

    assert main([*command, str(tmp_path / "adapter"), "--adapter"]) == 0
    settings = json.loads((tmp_path / "adapter/adapter_config.json").read_text())
    tensors = load_file(tmp_path / "adapter/adapter_model.safetensors")
    assert (settings["r"], len(tensors)) == (4, 2 * len(settings["target_modules"]))


def test_an_export_overwrites_nothing_and_names_what_is_wrong(tmp_path, capsys):
    run, out = tmp_path / "run", tmp_path / "out"
    with claim(run, Tasks(smoke())), open_checkpoints(run, 2):
        Rig(run / "model", smoke())
    for arguments, message in [
        ([tmp_path, "--out", out], "not the folder of a training run"),
        ([run, "--out", run], "is not empty"),
        ([run, "--out", out, "--adapter"], "not trained with LoRA"),
        ([run, "--out", out], "no checkpoint yet"),
    ]:
        assert main(["export", *map(str, arguments)]) == 2
        assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [run]
