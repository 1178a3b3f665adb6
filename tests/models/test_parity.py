import json

import numpy as np
import pytest

from tests.models.parity import END, IMAGE, START, TEXT, VISION, largest_error, qwen3_5, save_random
from vwjax import InputError
from vwjax.models.hf_config import read_config
from vwjax.models.hf_weights import read_weights
from vwjax.rl.learning.network import Network


def qwen(expert_width=None, tied=False):
    import transformers

    rope = {"rope_type": "default", "rope_theta": 5000.0, "mrope_section": [6, 5, 5]}
    experts = {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": expert_width}
    return (transformers.Qwen3VLMoeConfig if expert_width else transformers.Qwen3VLConfig)(
        text_config=TEXT | {"rope_parameters": rope} | (experts if expert_width else {}),
        vision_config=VISION,
        image_token_id=IMAGE,
        vision_start_token_id=START,
        vision_end_token_id=END,
        tie_word_embeddings=tied,
    )


def conversation(grids):
    random = np.random.default_rng(0)
    images = [random.integers(0, 256, (32 * h, 32 * w, 3), np.uint8) for h, w in grids]
    pieces = [[*random.integers(0, START, 5), START, *[IMAGE] * (h * w), END] for h, w in grids]
    return np.concatenate([*pieces, random.integers(0, START, 7)]), images


@pytest.mark.integration
@pytest.mark.parametrize(
    "options",
    [{}, {"tied": True}, {"expert_width": 40}],
    ids=["dense", "tied", "experts"],
)
def test_qwen_equals_transformers_with_several_non_square_images(tmp_path, options):
    folder = save_random(tmp_path, qwen(**options))
    assert largest_error(folder, *conversation([(2, 3), (4, 1), (1, 5)])) < 1e-4


@pytest.mark.integration
@pytest.mark.parametrize("expert_width", [None, 48], ids=["dense and tied", "square experts"])
def test_qwen3_5_equals_transformers_over_several_runs(tmp_path, expert_width):
    config = qwen3_5(expert_width, linear_value_head_dim=16)
    config.tie_word_embeddings = not expert_width
    folder = save_random(tmp_path, config)
    assert largest_error(folder, *conversation([(2, 3), (10, 12), (1, 5)])) < 1e-4


@pytest.mark.integration
def test_smolvlm_equals_transformers(tmp_path):
    import transformers

    vision = {"hidden_size": 32, "intermediate_size": 56, "num_hidden_layers": 2}
    vision |= {"num_attention_heads": 2, "image_size": 64, "patch_size": 16}
    config = transformers.Idefics3Config(
        text_config=TEXT | {"model_type": "llama"},
        vision_config=vision,
        image_token_id=IMAGE,
        pad_token_id=0,
        scale_factor=2,
    )
    assert largest_error(save_random(tmp_path, config), *conversation([(2, 2)] * 2)) < 1e-4


@pytest.mark.parametrize("expert_width", [24, 48])
def test_experts_whose_orientation_cannot_be_told_are_refused(tmp_path, expert_width):
    qwen(expert_width).save_pretrained(tmp_path)
    with pytest.raises(InputError, match=r"moe_intermediate_size: .* square"):
        read_config(tmp_path)


@pytest.mark.integration
def test_a_model_that_we_would_misread_is_refused_by_file_and_field(tmp_path):
    folder = save_random(tmp_path, qwen())
    config, written = read_config(folder), json.loads((folder / "config.json").read_text())
    shapes, shard = Network(config, ()).shapes(), sorted(folder.glob("*.safetensors"))[0]
    shard.write_bytes(shard.read_bytes()[:-100])
    with pytest.raises(InputError, match=f"{shard.name}: damaged or cut short"):
        list(read_weights(folder, config, shapes))
    shard.unlink()
    with pytest.raises(InputError, match="the index names it"):
        list(read_weights(folder, config, shapes))

    for change, message in [
        ({"model_type": "llava"}, "model_type: 'llava' is not one of"),
        ({"quantization_config": {"quant_method": "fp8"}}, "quantised"),
        ({"text_config": written["text_config"] | {"hidden_act": "relu"}}, "hidden_act: only"),
        ({"text_config": written["text_config"] | {"hidden_size": "wide"}}, "hidden_size"),
    ]:
        (folder / "config.json").write_text(json.dumps(written | change))
        with pytest.raises(InputError, match=rf"config\.json: .*{message}"):
            read_config(folder)
