import json

import pytest

from tests.rl.rig import smoke
from vwjax.cli.main import main
from vwjax.models import attention
from vwjax.rl.plan.advice import _model_of
from vwjax.rl.plan.memory import AbstractStep

PARTS = {"weights", "gradients", "optimiser", "reference", "activations", "vllm", "sampler"}


def planned(capsys, *arguments):
    assert main(["plan", *arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.integration
@pytest.mark.parametrize(
    ("preset", "devices", "parameters"),
    [
        ("paper-8b", 8, 8_767_123_696),
        ("paper-30b-a3b", 24, 31_070_754_032),
        ("smolvlm", 1, 261_369_408),
    ],
)
def test_a_preset_fits_its_hardware(capsys, preset, devices, parameters):
    found = planned(capsys, preset, "--devices", str(devices))
    sizes = found["bytes_per_device"]
    assert (found["parameters"], found["fits"], set(sizes)) == (parameters, True, PARTS)
    assert sizes["gradients"] == pytest.approx(4 * found["trained_parameters"] / devices, rel=0.1)
    assert sizes["optimiser"] == pytest.approx(2 * sizes["gradients"])


@pytest.mark.integration
def test_the_30b_model_fits_one_node_with_adapters(capsys):
    found = planned(capsys, "30b-a3b-lora", "--devices", "8")
    assert found["fits"]
    assert found["bytes_per_device"]["vllm"] > 2 * found["parameters"] / 8


def test_the_flags_that_it_advises_make_a_run_fit(capsys):
    asked = ["smoke", "--device-gb", "1", "--micro-batch", "64", "--max-episode-tokens", "2048"]
    assert main(["plan", *asked]) == 0
    *_, verdict, flags = capsys.readouterr().out.splitlines()
    assert verdict.startswith("It does not fit")
    assert planned(capsys, *asked, *flags.split())["fits"]


@pytest.mark.integration
@pytest.mark.parametrize(
    ("model", "remat", "least", "most"),
    [
        ({"layers": 4}, True, 0.8, 1.25),
        ({"experts": 8, "mlp_width": 96}, True, 0.65, 1.25),  # XLA copies experts' gradients
        ({}, False, 1, 2.5),  # it counts copies of the attention scores that XLA does not keep
    ],
    ids=["remat", "experts", "no remat"],
)
def test_activations_are_near_the_compiled_programs(model, remat, least, most):
    learner = {"remat": remat, "share_prefixes": False}  # or the estimate has cuDNN's masks too
    config = smoke(model=model, learner=learner, max_episode_tokens=512, micro_batch=8)
    step = AbstractStep(config, _model_of(config), 1)
    used = step.traced().lower().compile().memory_analysis()
    ratio = step.learner_bytes()["activations"] / (
        used.temp_size_in_bytes + used.output_size_in_bytes
    )
    print(f"estimate over compiled: {ratio:.2f}")
    assert least < ratio < most


@pytest.mark.integration
def test_a_long_episodes_memory_grows_with_its_length_and_not_its_square(monkeypatch):
    monkeypatch.setattr(attention, "SCORES_AT_ONCE", 2**20)

    def compiled_bytes(tokens):
        config = smoke(learner={"remat": True}, max_episode_tokens=tokens, micro_batch=1)
        program = AbstractStep(config, _model_of(config), 1).traced().lower().compile()
        return program.memory_analysis().temp_size_in_bytes

    assert compiled_bytes(32_768) < 4.5 * compiled_bytes(8192)
