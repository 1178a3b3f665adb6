"""Reads and writes Hugging Face safetensors, a tensor at a time.

Our modules have their names, so only prefixes and layouts differ. A weight's place is its path of
attribute names.
"""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from vwjax.errors import InputError, located
from vwjax.files import write_json
from vwjax.models.config import ModelConfig, SmolVisionConfig
from vwjax.models.linear import ADAPTER_LEAVES

Place = tuple[str | int, ...]

FILE_BYTES = 2**32
_KERNEL_AXES = {2: (1, 0), 4: (2, 3, 1, 0), 5: (2, 3, 4, 1, 0)}  # PyTorch puts outputs first
_QWEN_PREFIXES = {"visual": "model.visual", "language_model": "model.language_model"}
_SMOL_PREFIXES = {
    "visual.connector": "model.connector.modality_projection.proj",
    "visual": "model.vision_model",
    "language_model": "model.text_model",
}


def hf_name(config: ModelConfig, place: Place) -> str:
    *path, leaf = map(str, place)
    name = ".".join([*path, "weight" if leaf in ("kernel", "scale", "embedding") else leaf])
    prefixes = _SMOL_PREFIXES if isinstance(config.vision, SmolVisionConfig) else _QWEN_PREFIXES
    ours = next(filter(name.startswith, prefixes), None)
    return prefixes[ours] + name.removeprefix(ours) if ours else name


def read_weights(
    folder: Path, config: ModelConfig, shapes: Mapping[Place, Any]
) -> Iterator[tuple[Place, np.ndarray]]:
    """The weights that `shapes` names, in their stored dtype."""
    missing = {hf_name(config, place): place for place in shapes}
    for path in sorted(folder.glob("model*.safetensors")):
        try:
            with located(path), safe_open(path, "numpy") as file:
                for name in sorted(missing.keys() & file.keys()):
                    place = missing.pop(name)
                    yield (
                        place,
                        _our_layout(name, place, file.get_tensor(name), shapes[place].shape),
                    )
        except SafetensorError as error:
            raise InputError(f"{path}: damaged or cut short ({error})") from None
    if missing:
        raise InputError(f"{folder}: no model*.safetensors file holds {next(iter(missing))}")


def _our_layout(name: str, place: Place, array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if place[-1] == "kernel" and array.ndim in _KERNEL_AXES:
        array = array.transpose(_KERNEL_AXES[array.ndim])
    elif "experts" in place and array.shape != shape:
        array = array.mT  # the Hub's files have inputs first, and transformers 5 saves them last
    if array.shape != shape:
        raise InputError(f"{name} has shape {array.shape}, but config.json implies {shape}")
    return array


def write_weights(
    folder: Path, config: ModelConfig, weights: Iterable[tuple[Place, np.ndarray]]
) -> None:
    """Holds no more than one file's tensors at once."""
    files: dict[str, str] = {}
    held: dict[str, np.ndarray] = {}

    def flush() -> None:
        name = f"model-{len(set(files.values())) + 1:05d}.safetensors"
        _save(held, folder / name)
        files.update(dict.fromkeys(held, name))
        held.clear()

    total = 0
    for place, array in weights:
        if held and sum(each.nbytes for each in held.values()) + array.nbytes > FILE_BYTES:
            flush()
        if place[-1] == "kernel":
            array = array.transpose(np.argsort(_KERNEL_AXES[array.ndim]))
        held[hf_name(config, place)] = np.ascontiguousarray(array)
        total += array.nbytes
    flush()
    index = {"metadata": {"total_size": total}, "weight_map": files}
    write_json(folder / "model.safetensors.index.json", index)


def write_adapter(
    folder: Path, config: ModelConfig, weights: Iterable[tuple[Place, np.ndarray]], base: str | None
) -> None:
    """LoRA matrices, in PEFT's format."""
    assert config.lora
    tensors, modules = {}, set()
    for place, array in weights:
        assert place[-1] in ADAPTER_LEAVES
        name = hf_name(config, place)
        tensors[f"base_model.model.{name}.weight"] = np.ascontiguousarray(array.T)
        modules.add(name.rpartition(".")[0])
    _save(tensors, folder / "adapter_model.safetensors")
    settings: dict[str, Any] = {
        "peft_type": "LORA",
        "r": config.lora.rank,
        "lora_alpha": config.lora.alpha,
    }
    settings |= {"base_model_name_or_path": base, "target_modules": sorted(modules)}
    write_json(folder / "adapter_config.json", settings)


def _save(tensors: dict[str, np.ndarray], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        save_file(tensors, path, metadata={"format": "pt"})
    except SafetensorError as error:
        raise OSError(f"{path}: {error}") from None
