"""One conversation's logits, from a Hugging Face folder, by transformers and by us."""

import jax
import jax.numpy as jnp
import numpy as np

from vwjax.models.config import SmolVisionConfig
from vwjax.models.hf_config import read_config
from vwjax.models.hf_weights import read_weights
from vwjax.models.images import mrope_positions
from vwjax.rl.learning.network import Network, nested


def their_image_inputs(config, ids, images_by_row):
    import transformers

    rows = list(map(list, images_by_row))
    plain = {"do_resize": False, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    if config.model_type == "idefics3":
        processor = transformers.Idefics3ImageProcessorPil(
            do_image_splitting=False, max_image_size={"longest_edge": len(rows[0][0])}, **plain
        )
        return processor(rows, return_tensors="pt")
    processor = transformers.Qwen2VLImageProcessorPil(patch_size=16, merge_size=2, **plain)
    inputs = processor([image for row in rows for image in row], return_tensors="pt")
    return {**inputs, "mm_token_type_ids": (ids == config.image_token_id).int()}


def their_logits(folder, tokens, images, dtype="float32"):
    import torch
    import transformers

    model, report = transformers.AutoModelForImageTextToText.from_pretrained(
        folder, dtype=dtype, output_loading_info=True
    )
    assert not any(report.values())
    ids = torch.tensor(np.asarray(tokens, np.int64))[None]
    inputs = their_image_inputs(model.config, ids, [images])
    with torch.no_grad():
        return model(input_ids=ids, **inputs).logits[0].numpy()


def our_logits(folder, tokens, images):
    config = read_config(folder)
    network = Network(config, ())
    weights = nested(dict(read_weights(folder, config, network.shapes())))
    if isinstance(config.vision, SmolVisionConfig):
        positions, _ = mrope_positions(np.zeros(len(tokens), bool), [])
    else:
        grids = [(image.shape[0] // 32, image.shape[1] // 32) for image in images]
        positions, _ = mrope_positions(tokens == config.image_token_id, grids)

    @jax.jit
    def logits(weights, images):
        model = network.bind(weights)
        features = jnp.concatenate([model.visual(image[None]) for image in images])
        return model.logits(model.read(tokens[None], positions[None], features[None]))[0]

    return np.asarray(logits(weights, list(images)))


def largest_error(folder, tokens, images):
    expected = their_logits(folder, tokens, images)
    assert expected.std() > 0.5
    error = np.abs(our_logits(folder, tokens, images) - expected).max()
    print(f"largest error {error:.2g}")
    return error
