"""Reads a Hugging Face `config.json` as a `ModelConfig`."""

from pathlib import Path

from vwjax.models.config import ModelConfig
from vwjax.models.families import FAMILIES
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import read_json

_FAMILY_OF_TYPE = {kind: name for name, each in FAMILIES.items() for kind in each.model_types}


def read_config(folder: Path) -> ModelConfig:
    from huggingface_hub.errors import StrictDataclassError
    from transformers import AutoConfig  # slow to import; it knows every key's default

    path = folder / "config.json"
    written = read_json(path)
    with located(path):
        kind = written.get("model_type") if isinstance(written, dict) else None
        if kind not in list(_FAMILY_OF_TYPE):
            raise InputError(f"model_type: {kind!r} is not one of {', '.join(_FAMILY_OF_TYPE)}")
        if written.get("quantization_config"):
            raise InputError("quantization_config: quantised weights cannot be trained")
        try:
            whole = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        except StrictDataclassError as error:
            raise InputError(" ".join(str(error).split())) from None
        family = _FAMILY_OF_TYPE[str(kind)]
        text, vision = FAMILIES[family].read(whole)
        return ModelConfig(
            family=family,
            text=text,
            vision=vision,
            image_token_id=whole.image_token_id,
            tie_word_embeddings=whole.tie_word_embeddings,
        )
