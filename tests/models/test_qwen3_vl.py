import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from vwjax.models.config import Qwen3VLConfig, TextConfig, VisionConfig
from vwjax.models.hf_weights import load_hf_weights
from vwjax.models.qwen3_vl import Qwen3VL, mrope_positions

START, IMAGE, END = 90, 91, 92
TEXT = {"vocab_size": 100, "hidden_size": 48, "intermediate_size": 80, "num_hidden_layers": 3}
TEXT |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 32}
VISION = {"depth": 3, "hidden_size": 32, "intermediate_size": 56, "num_heads": 2}
VISION |= {"out_hidden_size": 48, "num_position_embeddings": 25, "deepstack_visual_indexes": (0, 2)}


@pytest.mark.parametrize("tied", [False, True])
def test_logits_equal_transformers_with_several_non_square_images(tied):
    import torch
    import transformers

    rope = {"rope_type": "default", "rope_theta": 5000.0, "mrope_section": [6, 5, 5]}
    torch.manual_seed(0)
    theirs = transformers.Qwen3VLForConditionalGeneration(
        transformers.Qwen3VLConfig(
            text_config=TEXT | {"rope_parameters": rope},
            vision_config=VISION,
            image_token_id=IMAGE,
            vision_start_token_id=START,
            vision_end_token_id=END,
            tie_word_embeddings=tied,
        )
    ).eval()
    for parameter in theirs.parameters():  # so that biases and norms matter, and logits are large
        parameter.data += torch.randn_like(parameter) * parameter[0].numel() ** -0.5 * 0.7

    random = np.random.default_rng(0)
    grids = [(2, 3), (4, 1), (1, 5)]
    images = [random.integers(0, 256, (32 * h, 32 * w, 3), np.uint8) for h, w in grids]
    pieces = [[*random.integers(0, START, 5), START, *[IMAGE] * (h * w), END] for h, w in grids]
    tokens = np.concatenate([*pieces, random.integers(0, START, 7)])
    processor = transformers.Qwen2VLImageProcessorPil(
        patch_size=16, merge_size=2, do_resize=False, image_mean=[0.5] * 3, image_std=[0.5] * 3
    )
    ids = torch.tensor(tokens)[None]
    with torch.no_grad():
        pixels = processor(images, return_tensors="pt")
        expected = theirs(input_ids=ids, mm_token_type_ids=(ids == IMAGE).int(), **pixels).logits

    text = TextConfig(**TEXT, rope_theta=5000.0)
    config = Qwen3VLConfig(
        text=text, vision=VisionConfig(**VISION), image_token_id=IMAGE, tie_word_embeddings=tied
    )
    ours = nnx.eval_shape(lambda: Qwen3VL(config, nnx.Rngs(0)))
    load_hf_weights(ours, {name: value.numpy() for name, value in theirs.state_dict().items()})
    positions, _ = mrope_positions(tokens == IMAGE, grids)

    @nnx.jit
    def logits_of(model, images):
        features = jnp.concatenate([model.visual(image[None]) for image in images])
        return model(tokens[None], positions[None], features[None])[0]

    error = np.abs(logits_of(ours, images) - expected.numpy()).max()
    print(f"largest error {error:.2g}")
    assert expected.std() > 0.5
    assert error < 1e-4
