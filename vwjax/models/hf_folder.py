"""A model's Hugging Face folder, from the Hub or from disk.

Its description is every file but the weights: config, tokenizer, chat template and processor.
"""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from vwjax.models.config import ModelConfig
from vwjax.models.families.qwen3_vl import MOST_PIXELS, qwen_config_json
from vwjax.models.hf_weights import weight_files
from vwjax.utils.digests import digest_of, digest_of_path
from vwjax.utils.errors import InputError
from vwjax.utils.files import read_json, write_json

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_DESCRIPTION = ("*.json", "*.jinja", "*.txt")
_WEIGHTS = ("model*.safetensors",)


def locate(name: str, *, weights: bool) -> Path:
    """Returns a model's folder. A model on the Hub is downloaded once."""
    if Path(name).expanduser().is_dir():
        return _without_adapter(Path(name).expanduser().resolve(), name)
    import huggingface_hub  # slow to import

    patterns = [*_DESCRIPTION, *(_WEIGHTS if weights else ())]
    try:
        folder = Path(huggingface_hub.snapshot_download(name, allow_patterns=patterns))
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(
            f"{name}: not a folder, and it could not be downloaded from the Hub: {cause}"
        ) from None
    return _without_adapter(folder, name)


def _without_adapter(folder: Path, name: str) -> Path:
    """Refuses a folder that has a LoRA adapter. transformers would apply it, even beside a whole
    model's weights."""
    if (folder / "adapter_config.json").exists():
        raise InputError(
            f"{name}: holds a PEFT adapter (adapter_config.json). Merge it into its base model "
            "first, with PEFT's merge_and_unload, or with `vwjax export` without --adapter"
        )
    return folder


def digest_of_model(folder: Path) -> str:
    return digest_of([digest_of_path(path) for path in sorted({*weight_files(folder).values()})])


def copy_description(source: Path, target: Path, dtype: str | None = None) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for path in (path for pattern in _DESCRIPTION for path in source.glob(pattern)):
        if not path.name.endswith(".index.json"):
            shutil.copyfile(path, target / path.name)
    config = read_json(target / "config.json")
    config.pop("transformers_weights", None)  # it names a file that is not copied
    if dtype:
        for part in (config, config["text_config"], config["vision_config"]):
            part.pop("torch_dtype", None)
            part["dtype"] = dtype
    write_json(target / "config.json", config)


def set_processor_options(folder: Path, options: dict[str, object]) -> None:
    """Makes these options the image processor's defaults, in either file that may hold them."""
    if (path := folder / "preprocessor_config.json").exists():
        write_json(path, read_json(path) | options)
    if (path := folder / "processor_config.json").exists():
        written = read_json(path)
        if own := written.get("image_processor"):
            write_json(path, written | {"image_processor": own | options})


def untie_head(folder: Path) -> None:
    config = read_json(folder / "config.json")
    config["tie_word_embeddings"] = config["text_config"]["tie_word_embeddings"] = False
    write_json(folder / "config.json", config)


def read_tokenizer(folder: Path) -> "PreTrainedTokenizerBase":
    from transformers import AutoTokenizer  # slow to import

    if not (folder / "tokenizer.json").exists():
        raise InputError(f"{folder}: has no tokenizer.json")
    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    if (processors := folder / "chat_template.json").exists():
        tokenizer.chat_template = read_json(processors)["chat_template"]
    if not tokenizer.chat_template:
        raise InputError(f"{folder}: has no chat template")
    return tokenizer


def read_eos_tokens(folder: Path) -> list[int]:
    """Returns the token ids at which transformers and vLLM end a reply."""
    path = folder / "generation_config.json"
    path = path if path.exists() else folder / "config.json"
    written = read_json(path)
    ids = written.get("eos_token_id", written.get("text_config", {}).get("eos_token_id"))
    ids = ids if isinstance(ids, list) else [] if ids is None else [ids]
    if not all(isinstance(each, int) for each in ids):
        raise InputError(f"{path}: eos_token_id: expected a token's id, or a list of them")
    return ids


def write_qwen_description(
    folder: Path, config: ModelConfig, tokenizer: "PreTrainedTokenizerBase"
) -> None:
    """Writes the config, tokenizer and processor of a new Qwen3-VL. The processor does not resize
    an image whose sides are whole numbers of tokens."""
    tokenizer.save_pretrained(folder)
    names = {"vision_start": "vision_start", "vision_end": "vision_end", "video": "video_pad"}
    ids = {f"{k}_token_id": tokenizer.convert_tokens_to_ids(f"<|{v}|>") for k, v in names.items()}
    write_json(folder / "config.json", qwen_config_json(config) | ids)
    write_json(folder / "generation_config.json", {"eos_token_id": tokenizer.eos_token_id})
    side, patch = config.vision.token_side, config.vision.patch_size
    processor = {
        "processor_class": "Qwen3VLProcessor",
        "image_processor_type": "Qwen2VLImageProcessor",
        "video_processor_type": "Qwen3VLVideoProcessor",
        "size": {"shortest_edge": side**2, "longest_edge": MOST_PIXELS},
        "patch_size": patch,
        "merge_size": side // patch,
        "image_mean": [0.5] * 3,
        "image_std": [0.5] * 3,
    }
    write_json(folder / "preprocessor_config.json", processor)
