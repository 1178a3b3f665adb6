import json

import jax
import numpy as np
import pytest
from jax.sharding import AbstractMesh
from jax.sharding import PartitionSpec as P

from tests.rl.rig import smoke
from vwjax.cli.main import main
from vwjax.models import attention
from vwjax.rl import load_config, with_overrides
from vwjax.rl.plan.advice import _model_of, _retriever_bytes
from vwjax.rl.plan.memory import AbstractStep, _image_tokens
from vwjax.rl.plan.work import work_of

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


def test_work_counts_each_pass_of_a_loop_and_what_collectives_send():
    def local(shard, x):
        def layer(x, _):
            return x @ jax.lax.all_gather(shard, "devices", tiled=True), None

        _ = x @ x.T  # never used, so never computed
        return jax.lax.psum(jax.lax.scan(layer, x, length=3)[0], "devices")

    specs = {"in_specs": (P("devices"), P()), "out_specs": P(), "check_vma": False}
    program = jax.shard_map(local, mesh=AbstractMesh((4,), ("devices",)), **specs)
    jaxpr = jax.make_jaxpr(program)(np.ones((8, 8), "f4"), np.ones((5, 8), "f4")).jaxpr
    assert work_of(jaxpr, {"devices": 4}, 0) == {
        "flops": 3 * 2 * 5 * 8 * 8,
        "bytes": 3 * 4 * (40 + 64 + 40),
        "all_gather": 3 * 4 * 48,
        "psum": 2 * 4 * 30,
    }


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
        sent = work_of(step.traced("sft").jaxpr.jaxpr, step.axis_sizes, experts)["all_gather"]
        return np.array([sent, 4 * step.parameters])

    more_sent, more_stored = gathered(64) - gathered(4)
    assert more_sent < more_stored / 20  # the router's
