"""Reads and writes Hugging Face safetensors, a tensor at a time.

Our modules have their names, so only prefixes and layouts differ. A weight's place is its path of
attribute names.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from vwjax.models.config import ModelConfig
from vwjax.models.families import FAMILIES
from vwjax.models.linear import ADAPTER_LEAVES
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject, read_json, write_json

Place = tuple[str | int, ...]
Save = Callable[[dict[str, np.ndarray], Path], None]  # writes one file of tensors

FILE_BYTES = 2**32
_SINGLE, _INDEX = "model.safetensors", "model.safetensors.index.json"
_HEAD, _EMBEDDING = "lm_head.weight", ("language_model", "embed_tokens", "embedding")
_KERNEL_AXES = {n: (*range(2, n), 1, 0) for n in range(2, 6)}  # PyTorch puts outputs first
_EXPERT_PARTS = {"gate_up_proj": ("gate_proj", "up_proj"), "down_proj": ("down_proj",)}


def hf_name(config: ModelConfig, place: Place) -> str:
    *path, leaf = map(str, place)
    name = ".".join([*path, "weight" if leaf in ("kernel", "scale", "embedding") else leaf])
    prefixes = FAMILIES[config.family].prefixes
    ours = next(filter(name.startswith, prefixes), None)
    return prefixes[ours] + name.removeprefix(ours) if ours else name


def weight_files(folder: Path) -> dict[str, Path]:
    """Returns the file of each tensor, among those that transformers would load. Any others in the
    folder, such as an earlier save's shards, are passed over."""
    named = read_json(folder / "config.json").get("transformers_weights")
    choices = [folder / name for name in ([named] if named else [_SINGLE, _INDEX])]
    if (chosen := next(filter(Path.is_file, choices), None)) is None:
        raise InputError(f"{folder}: has no {' or '.join(path.name for path in choices)}")
    paths = [chosen]
    if chosen.suffix == ".json":
        index = read_json(chosen)
        if not isinstance(shards := isinstance(index, dict) and index.get("weight_map"), dict):
            raise InputError(f"{chosen}: weight_map: expected each tensor's file")
        paths = [folder / name for name in sorted({*map(str, shards.values())})]
    files: dict[str, Path] = {}
    for path in paths:
        with _opened(path) as file:
            files |= dict.fromkeys(file.keys(), path)
    return files


def has_own_head(folder: Path, config: ModelConfig) -> bool:
    """Whether a model stores an output matrix that differs from its embedding, as a merged adapter
    may leave it."""
    files, names = weight_files(folder), (_HEAD, hf_name(config, _EMBEDDING))
    if not all(name in files for name in names):
        return False
    head, embedding = (_tensor(files[name], name) for name in names)
    return not np.array_equal(head, embedding)


def read_weights(
    folder: Path, config: ModelConfig, shapes: Mapping[Place, Any]
) -> Iterator[tuple[Place, np.ndarray]]:
    """Yields the weights that `shapes` names, in their stored dtype."""
    files, names = weight_files(folder), {place: hf_name(config, place) for place in shapes}
    if config.tie_word_embeddings and _HEAD in files and names.get(_EMBEDDING, _HEAD) not in files:
        names[_EMBEDDING] = _HEAD  # a tied matrix may be stored under either name
    parts = {place: _parts_of(name, config, files) for place, name in names.items()}
    if missing := [name for own in parts.values() for name in own if name not in files]:
        raise InputError(f"{folder}: none of its weight files holds {missing[0]}")
    for place, own in sorted(parts.items(), key=lambda each: (files[each[1][0]], each[1][0])):
        name, shape = names[place], shapes[place].shape
        stored, *others = (_tensor(files[each], each) for each in own)
        with located(files[own[0]]):
            if own != [name]:
                stored = _joined_experts(name, [stored, *others], config.text.num_experts)
            ours = _our_layout(config, place, stored, shape)
            if ours.shape != shape:
                raise InputError(f"{name} has shape {ours.shape}, but config.json implies {shape}")
        yield place, ours


def _parts_of(name: str, config: ModelConfig, files: Mapping[str, Path]) -> list[str]:
    """Returns the names of the tensors that hold a weight. Some files have each expert apart."""
    module, _, leaf = name.rpartition(".")
    if f"{module}.0.down_proj.weight" not in files or leaf not in _EXPERT_PARTS:
        return [name]
    experts = range(config.text.num_experts)
    return [f"{module}.{n}.{part}.weight" for n in experts for part in _EXPERT_PARTS[leaf]]


def _joined_experts(name: str, parts: list[np.ndarray], experts: int) -> np.ndarray:
    if len({part.shape for part in parts}) > 1:
        raise InputError(f"{name}: its experts differ in shape")
    return np.stack(parts).reshape(experts, -1, parts[0].shape[-1])


def _tensor(path: Path, name: str) -> np.ndarray:
    with _opened(path) as file:
        return file.get_tensor(name)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    if not path.is_file():
        raise InputError(f"{path}: the index names it, but the file does not exist")
    try:
        with safe_open(path, "numpy") as file:
            yield file
    except SafetensorError as error:
        raise InputError(f"{path}: damaged or cut short ({error})") from None


def _our_layout(
    config: ModelConfig, place: Place, array: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    if place[-1] == "kernel" and array.ndim in _KERNEL_AXES:
        return array.transpose(_KERNEL_AXES[array.ndim])
    # Qwen3-VL's files on the Hub have an expert's inputs first, and transformers 5 saves them last.
    is_transposed = FAMILIES[config.family].transposes_experts or array.shape != shape
    return array.mT if "experts" in place and is_transposed else array


def save_to_disk(tensors: dict[str, np.ndarray], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        path.touch()
        mode = path.stat().st_mode  # safetensors would let only the owner read it
        save_file(tensors, path, metadata={"format": "pt"})
        path.chmod(mode)
    except SafetensorError as error:
        raise OSError(f"{path}: {error}") from None


def write_weights(
    folder: Path,
    config: ModelConfig,
    weights: Iterable[tuple[Place, np.ndarray]],
    save: Save = save_to_disk,
) -> None:
    """Writes weights as sharded safetensors, holding no more than one file's tensors at once."""
    files: dict[str, str] = {}
    held: dict[str, np.ndarray] = {}

    def flush() -> None:
        name = f"model-{len(set(files.values())) + 1:05d}.safetensors"
        save(held, folder / name)
        files.update(dict.fromkeys(held, name))
        held.clear()

    total = 0
    for place, array in weights:
        if held and sum(each.nbytes for each in held.values()) + array.nbytes > FILE_BYTES:
            flush()
        if place[-1] == "kernel":
            array = array.transpose(np.argsort(_KERNEL_AXES[array.ndim]))
        elif "experts" in place and FAMILIES[config.family].transposes_experts:
            array = array.mT
        held[hf_name(config, place)] = np.ascontiguousarray(array)
        total += array.nbytes
    flush()
    index = {"metadata": {"total_size": total}, "weight_map": files}
    write_json(folder / _INDEX, index)


def write_adapter(
    folder: Path,
    config: ModelConfig,
    weights: Iterable[tuple[Place, np.ndarray]],
    base: str | None,
    save: Save = save_to_disk,
) -> None:
    """Writes LoRA matrices in PEFT's format."""
    assert config.lora
    tensors, modules = {}, set()
    for place, array in weights:
        assert place[-1] in ADAPTER_LEAVES
        name = hf_name(config, place)
        tensors[f"base_model.model.{name}.weight"] = np.ascontiguousarray(array.T)
        modules.add(name.rpartition(".")[0])
    save(tensors, folder / "adapter_model.safetensors")
    settings: JsonObject = {
        "peft_type": "LORA",
        "r": config.lora.rank,
        "lora_alpha": config.lora.alpha,
    }
    settings |= {"base_model_name_or_path": base, "target_modules": sorted(modules)}
    write_json(folder / "adapter_config.json", settings)
