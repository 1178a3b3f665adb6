"""The programs that a GPU would run, compiled for an H100 on a machine that needs none."""

import json
import re
from dataclasses import replace

import jax
import pytest
from jax.sharding import SingleDeviceSharding

import vwjax
from tests.helpers import STRICT
from tests.rl.rig import smoke
from vwjax.cli.main import main
from vwjax.data import builtin_library
from vwjax.profiling.benchmarks.workloads import edited_worlds
from vwjax.render import cuda_call
from vwjax.rl import load_config
from vwjax.rl.plan.advice import _model_of, plan
from vwjax.rl.plan.cards import CARDS
from vwjax.rl.plan.compiled import _WITHOUT_A_DEVICE
from vwjax.rl.plan.formulas import MARGIN
from vwjax.rl.plan.memory import AbstractStep
from vwjax.verifier.verify import verify_on_device

pytestmark = pytest.mark.compile

H100 = CARDS["h100"]
LEAN = {"dtype": "bfloat16", "remat": True}
WORLDS = 4096


def compiled_for_h100(function, *inputs):
    """Each input's first axis is stretched to WORLDS."""
    sharding = SingleDeviceSharding(H100.devices(1)[0])
    shapes = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct((WORLDS, *x.shape[1:]), x.dtype, sharding=sharding),
        jax.eval_shape(lambda *each: each, *inputs),
    )
    return jax.jit(function).lower(*shapes).compile()


@pytest.mark.parametrize("model", [{}, {"experts": 4, "mlp_width": 64}], ids=["dense", "experts"])
def test_a_sharded_step_compiles_near_its_estimate(model):
    learner = LEAN | {"sequence_shards": 2}
    config = smoke(model=model, learner=learner, max_episode_tokens=8192, micro_batch=2)
    found = plan(config, 4, 80 * 10**9, H100)
    assert 1 / (1 + MARGIN) <= found["estimated_bytes"] / found["compiled_bytes"] <= 1.6
    assert min(found["stages"]["grpo"]["collective_bytes"].values()) > 0


def test_attention_is_cudnns_and_a_long_episodes_memory_is_not_its_square():
    def compiled(tokens):
        config = smoke(learner=LEAN, max_episode_tokens=tokens, micro_batch=1)
        return AbstractStep(config, _model_of(config), 1, H100).traced("sft").lower().compile()

    short, long = compiled(16_384), compiled(65_536)
    assert "__cudnn$fmha" in long.as_text()
    assert (
        long.memory_analysis().temp_size_in_bytes < 5 * short.memory_analysis().temp_size_in_bytes
    )


def test_a_long_shared_prompt_is_read_once_with_no_array_of_its_square():
    views = {"views": ["front", "back", "left", "right", "top"], "width": 1280, "height": 704}
    model, learner = {"experts": 4, "mlp_width": 64}, LEAN | {"sequence_shards": 2}
    config = smoke(
        model=model, learner=learner, episode=views, grpo={"group_size": 8}, micro_batch=1
    )
    config = config.model_copy(update={"max_episode_tokens": 32_768})
    rows, read = (step := AbstractStep(config, _model_of(config), 2, H100)).typical_group()
    program = step.traced("grpo", rows).lower().compile(_WITHOUT_A_DEVICE).as_text()
    shapes = [list(map(int, each.split(","))) for each in re.findall(r"\w\[(\d[\d,]*)\]", program)]
    assert read == 5000 + 8 * 199 and "__cudnn$fmha" in program
    assert [shape for shape in shapes if sum(side > 4096 for side in shape) > 1] == []


@pytest.mark.parametrize(("card", "is_fused"), [("h100", True), ("a100-80", False)])
def test_qwen3_5s_wide_heads_go_to_cudnn_only_on_a_card_that_takes_them(card, is_fused):
    config = load_config("qwen3.5-2b")
    model = _model_of(config)
    text = replace(model.text, num_hidden_layers=1, recurrent=None)
    step = AbstractStep(config, replace(model, text=text), 1, CARDS[card])
    assert bool(step.network.execution.fused_attention) == is_fused
    assert ("__cudnn$fmha" in step.traced("sft").lower().as_text()) == is_fused


def test_the_command_compiles_for_another_card(capsys):
    assert (
        main(["plan", "smoke", "--max-episode-tokens", "256", "--compile", "a100-80", "--json"])
        == 0
    )
    found = json.loads(capsys.readouterr().out)
    assert found["fits"] and "A100" in found["card"]
    assert found["compiled_bytes"] > 16 * found["parameters"]  # weights, gradient and Adam's two


def test_a_sort_as_long_as_the_30b_models_routing_compiles():
    pairs = jax.ShapeDtypeStruct(
        (2**17,), "int32", sharding=SingleDeviceSharding(H100.devices(1)[0])
    )
    program = jax.jit(jax.lax.sort_key_val).lower(pairs, pairs).compile(_WITHOUT_A_DEVICE)
    assert "cub_sort" not in program.as_text()


def test_the_verifier_compiles(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")  # for the sizes of its blocks
    shapes = jax.device_get(builtin_library().shapes.table())
    program = compiled_for_h100(
        lambda *batch: verify_on_device(*batch, shapes, STRICT, "xla"), *edited_worlds(2, 16)
    )
    assert "/shapes/" in program.as_text()
    assert "Vwjax" not in program.as_text()
    assert program.memory_analysis().temp_size_in_bytes < 2 * 10**9


def test_an_environment_with_views_compiles_to_one_launch_of_the_rasteriser(monkeypatch):
    cuda_call.build("9.0")
    monkeypatch.setattr("vwjax.envs.kernels.jittable_backend", lambda _: "cuda")
    env = vwjax.make("Edit-v1", objects=6, views=("top", "front"), size=(128, 72), backend="xla")
    state = jax.eval_shape(jax.vmap(env.init), jax.random.split(jax.random.key(0), 2))
    program = compiled_for_h100(jax.vmap(lambda each: env.step(each, env.oracle(each))), state)
    (launch,) = [x for x in program.as_text().splitlines() if '"VwjaxDrawTiles"' in x]
    assert f"u8[{WORLDS},2,72,128,3]" in launch
