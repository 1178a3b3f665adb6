"""One conversation's logits, from a Hugging Face folder, by transformers and by us."""

import jax
import jax.numpy as jnp
import numpy as np

from vwjax.models.hf_config import read_config
from vwjax.models.hf_weights import read_weights
from vwjax.models.images import mrope_positions
from vwjax.models.recurrence import runs_of_trees
from vwjax.rl.learning.network import Network, nested

START, IMAGE, END = 90, 91, 92
TEXT = {"vocab_size": 100, "hidden_size": 48, "intermediate_size": 80, "num_hidden_layers": 3}
TEXT |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 32}
VISION = {"depth": 3, "hidden_size": 32, "intermediate_size": 56, "num_heads": 2}
VISION |= {"out_hidden_size": 48, "num_position_embeddings": 25, "deepstack_visual_indexes": (0, 2)}


def save_random(folder, config, **options):
    import torch
    import transformers

    torch.manual_seed(0)
    model = transformers.AutoModelForImageTextToText.from_config(config)
    for parameter in model.parameters():  # so that biases and norms matter, and logits are large
        inputs = parameter.shape[-1] if parameter.ndim == 3 else parameter[0].numel()
        parameter.data += torch.randn_like(parameter) * inputs**-0.5 * 0.7
    for name, parameter in model.named_parameters():
        if name.endswith("A_log"):  # or every head forgets within a few tokens, which hides a leak
            parameter.data = torch.linspace(-6, 1, len(parameter))
    model.save_pretrained(folder, max_shard_size="200KB", **options)
    assert len(list(folder.glob("*.safetensors"))) > 1
    return folder


def qwen3_5(expert_width=None, **text):
    import transformers

    rope = {"rope_type": "default", "rope_theta": 5000.0, "mrope_section": [3, 3, 2]}
    text |= {"rope_parameters": rope | {"partial_rotary_factor": 0.5}, "num_hidden_layers": 4}
    text |= {"linear_num_key_heads": 2, "linear_num_value_heads": 4, "full_attention_interval": 2}
    text = {"linear_key_head_dim": 32, "linear_value_head_dim": 32} | text
    if expert_width:
        text |= {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": expert_width}
        text |= {"shared_expert_intermediate_size": 64}
    width = (TEXT | text)["hidden_size"]
    tower = {"deepstack_visual_indexes": [], "depth": 1, "num_heads": 1, "out_hidden_size": width}
    return (transformers.Qwen3_5MoeConfig if expert_width else transformers.Qwen3_5Config)(
        text_config=TEXT | text,
        vision_config=VISION | tower,
        image_token_id=IMAGE,
        vision_start_token_id=START,
        vision_end_token_id=END,
    )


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
    if config.family == "smolvlm":
        positions, _ = mrope_positions(np.zeros(len(tokens), bool), [])
    else:
        grids = [(image.shape[0] // 32, image.shape[1] // 32) for image in images]
        positions, _ = mrope_positions(tokens == config.image_token_id, grids)

    @jax.jit
    def logits(weights, images):
        model = network.bind(weights)
        features = jnp.concatenate([model.visual(image[None]) for image in images])
        runs = jax.tree.map(
            lambda a: jnp.array(a[None]), runs_of_trees(np.full(len(tokens), len(tokens)))
        )
        return model.logits(model.read(tokens[None], positions[None], features[None], runs=runs))[0]

    return np.asarray(logits(weights, list(images)))


def largest_error(folder, tokens, images):
    expected = their_logits(folder, tokens, images)
    assert expected.std() > 0.5
    error = np.abs(our_logits(folder, tokens, images) - expected).max()
    print(f"largest error {error:.2g}")
    return error
