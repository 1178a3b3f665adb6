"""The families of models. To add one, write a module here and give it a row in `FAMILIES`."""

from vwjax.models.config import ModelConfig
from vwjax.models.families import qwen3_5, qwen3_vl, smolvlm
from vwjax.utils.files import JsonObject

FAMILIES = {
    "qwen3_vl": qwen3_vl.FAMILY,
    "qwen3_5": qwen3_5.FAMILY,
    "smolvlm": smolvlm.FAMILY,
}
PUBLISHED = {name: model for each in FAMILIES.values() for name, model in each.published.items()}


def processor_options(model: ModelConfig) -> JsonObject:
    """Returns the options that make a transformers processor take an image as it is sent."""
    return FAMILIES[model.family].processor_options(model)
