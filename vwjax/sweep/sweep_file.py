"""A sweep file, and the variants that it crosses."""

import itertools
import json
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject, read_text
from vwjax.utils.records import validated
from vwjax.utils.settings import Settings, flattened, merged, nested, parse_toml

Command = Literal["train", "eval", "retriever", "baseline", "jit"]
Table = JsonObject

MAX_RUNS = 10_000
_LONGEST_FOLDER = 120  # bytes


class Needs(Settings):
    cores: int = Field(default=1, ge=1)
    learner_gpus: int = Field(default=0, ge=0)
    sampler_gpus: int = Field(default=0, ge=0)  # with none, vLLM shares the learner's

    @property
    def gpus(self) -> int:
        return self.learner_gpus + self.sampler_gpus


class SweepFile(Settings):
    version: Literal[1] = 1
    question: str = ""
    command: Command = "train"
    base: str | None = None  # a preset, or a file beside this one
    seeds: tuple[Annotated[int, Field(ge=0, lt=2**31)], ...] = Field(default=(0,), min_length=1)
    settings: Table = Field(default_factory=dict)
    variants: dict[str, Table] = Field(default_factory=dict)
    grid: Table = Field(default_factory=dict)
    needs: Needs = Needs()
    table: dict[str, str] = Field(default_factory=dict)  # by heading, a path into the summary
    against: str | None = None  # what others are compared with: a variant, a grid's point, or both
    curves: tuple[str, ...] | None = None
    paper_scale: Table = Field(default_factory=dict)  # keys that replace those above

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("seeds: a seed is listed twice")
        axes = dict(flattened(self.grid))
        if wrong := [
            key for key, values in axes.items() if not (isinstance(values, list) and values)
        ]:
            raise ValueError(f"grid.{wrong[0]}: expected a list of the values to try")
        runs = math.prod(map(len, [self.seeds, self.variants or [0], *axes.values()]))
        if runs > MAX_RUNS:
            raise ValueError(f"{runs} runs; the limit is {MAX_RUNS}")
        return self


@dataclass(frozen=True)
class Variant:
    name: str
    settings: Table
    needs: Needs
    against: str | None  # the name of the variant that it is compared with

    @property
    def folder(self) -> str:
        plain = re.sub(r"[^\w.=+-]+", "_", self.name).strip("._-") or "_"
        return plain.encode()[:_LONGEST_FOLDER].decode(errors="ignore")


def read_sweep(path: Path, paper_scale: bool = False) -> SweepFile:
    text = read_text(path)
    with located(path):
        written = parse_toml(text)
        if not written:
            raise InputError("is empty")
        sweep = validated(SweepFile, written)
        if paper_scale and not sweep.paper_scale:
            raise InputError("has no [paper_scale] table")
        with located("paper_scale"):
            scaled = validated(SweepFile, written | sweep.paper_scale)
    return scaled if paper_scale else sweep


def variants_of(sweep: SweepFile) -> list[Variant]:
    """Returns each named variant at each point of the grid."""
    axes, variants = dict(flattened(sweep.grid)), []
    points = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    places = [" ".join(map(_said, point.items())) for point in points]
    for name, own in (sweep.variants or {"": {}}).items():
        for point, place in zip(points, places, strict=True):
            label, against = _label(name, place), sweep.against
            if against in places:
                against = _label(name, against)
            elif against in sweep.variants:
                against = _label(against, place)
            settings = merged(merged(nested(sweep.settings), nested(own)), nested(point))
            with located(label):
                if "seed" in settings:
                    raise InputError("seed: give seeds in the list `seeds`")
                with located("needs"):
                    needs = merged(sweep.needs.model_dump(), settings.pop("needs", {}))
                    variants.append(Variant(label, settings, validated(Needs, needs), against))
    folders: dict[str, Variant] = {}
    for variant in variants:
        if (other := folders.setdefault(variant.folder.casefold(), variant)) is not variant:
            raise InputError(f"{other.name} and {variant.name} would share a folder")
    if variants[0].against not in (None, *(variant.name for variant in variants)):
        raise InputError(f"against: {sweep.against} is not {', '.join(v.name for v in variants)}")
    return variants


def _label(name: str, place: str) -> str:
    return " ".join(filter(None, [name, place])) or "base"


def _said(setting: tuple[str, object]) -> str:
    key, value = setting
    return f"{key}={value if isinstance(value, str) else json.dumps(value, default=str)}"
