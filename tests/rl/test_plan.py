import json
import re

import pytest

from tests.rl.rig import smoke
from vwjax.cli.main import main
from vwjax.models import attention
from vwjax.rl import load_config, with_overrides
from vwjax.rl.plan.advice import _model_of, _retriever_bytes
from vwjax.rl.plan.memory import AbstractStep, _image_tokens

PARTS = {"weights", "gradients", "optimiser", "reference", "activations"}
PARTS |= {"vllm", "retriever", "sampler"}


def planned(capsys, *arguments):
    assert main(["plan", *arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.integration
@pytest.mark.parametrize(
    ("preset", "devices", "parameters"),
    [
        ("paper-8b", 8, 8_767_123_696),
        ("paper-30b-a3b", 24, 31_070_754_032),
        ("qwen3.5-2b", 1, 2_244_502_336),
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


def test_a_small_view_is_planned_at_the_size_that_qwen_scales_it_to():
    config = with_overrides(load_config("paper-8b"), {"episode": {"width": 64, "height": 64}})
    assert _image_tokens(config, _model_of(config)) == 64
    small = smoke(episode={"width": 64, "height": 64})
    assert _image_tokens(small, _model_of(small)) == 4


def test_the_papers_retriever_is_planned_for():
    assert _retriever_bytes(load_config("paper-8b")) > 8e9
    assert _retriever_bytes(load_config("smolvlm")) == 0


@pytest.mark.integration
def test_the_formulas_are_near_xlas_own_counts():
    config = smoke(max_episode_tokens=1024, grpo={"kl_weight": 0})
    step = AbstractStep(config, _model_of(config), 1)
    program, ours = step.traced().lower().compile(), step.micro_batch()
    assert 0.8 < ours.working_bytes() / program.memory_analysis().temp_size_in_bytes < 2
    assert 0.5 < ours.work(has_reference=False)["flops"] / program.cost_analysis()["flops"] < 1.5


@pytest.mark.integration
def test_a_fit_within_the_estimates_margin_says_so(capsys):
    for gb, is_close in ((80, True), (141, False)):
        assert main(["plan", "paper-8b", "--devices", "8", "--device-gb", str(gb)]) == 0
        assert ("--compile gives" in capsys.readouterr().out) == is_close


@pytest.mark.integration
def test_a_long_episodes_memory_grows_with_its_length_and_not_its_square(monkeypatch):
    monkeypatch.setattr(attention, "SCORES_AT_ONCE", 2**20)

    def compiled_bytes(tokens):
        config = smoke(learner={"remat": True}, max_episode_tokens=tokens, micro_batch=1)
        program = AbstractStep(config, _model_of(config), 1).traced().lower().compile()
        return program.memory_analysis().temp_size_in_bytes

    assert compiled_bytes(32_768) < 4.5 * compiled_bytes(8192)


def test_tokens_travel_to_the_experts_whose_weights_stay_where_they_are():
    def gathered(experts):
        learner = {"sequence_shards": 2, "remat": True}
        config = smoke(
            model={"experts": experts, "mlp_width": 24}, learner=learner, max_episode_tokens=256
        )
        step = AbstractStep(config, _model_of(config), 2)
        program = str(step.traced("sft").jaxpr)
        return set(re.findall(r"\[(\d+),32,48\] = all_gather", program))

    # Three experts cannot be spread over two devices, and so are gathered whole.
    assert (gathered(3), gathered(64)) == ({"3"}, set())
