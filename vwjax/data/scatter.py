"""The instances that a scatter rule stands for. They are drawn, and never verified."""

import math
import zlib

import numpy as np
from pydantic import Field

from vwjax.data.maps import Element, ScatterRule
from vwjax.data.value_types import Point
from vwjax.utils.records import Lenient, validated

Instances = tuple[np.ndarray, np.ndarray]  # positions [n, 3] and `Extend` [n, 3]
ScatterCache = dict[tuple[str, int], Instances]  # by name and count, as the released renderer


class _Instance(Lenient):
    name: str = ""
    pos: Point
    extend: Point = Field(alias="Extend")


def read_scatter_cache(written: object) -> ScatterCache:
    cache: ScatterCache = {}
    for each in filter(None, validated(dict[str, list[_Instance]], written).values()):
        arrays = np.array([one.pos for one in each]), np.array([one.extend for one in each])
        cache.setdefault((each[0].name, len(each)), arrays)
    return cache


def scatter_instances(rule: Element, cache: ScatterCache) -> Instances:
    """Returns a rule's instances from the cache, or else places them on a jittered grid that
    depends only on the rule."""
    count = int(rule.get("num") or 0)
    if (rule["name"], count) in cache:
        return cache[rule["name"], count]
    read = validated(ScatterRule, rule | {"Extend": rule.get("Extend") or [1, 1, 1]})
    (first, second), (least, greatest) = np.array(read.pos), np.array(read.extend)
    random = np.random.default_rng(zlib.crc32(first.tobytes() + second.tobytes()))

    width, depth = np.maximum(np.abs(second - first)[:2], 1e-3)
    columns = max(1, min(count, round(math.sqrt(count * width / depth))))
    rows = max(1, -(-count // columns))
    cells = np.divmod(random.permutation(rows * columns)[:count], rows)
    shares = (np.stack(cells, -1) + random.uniform(0.25, 0.75, (count, 2))) / (columns, rows)
    positions = first + np.pad(shares, [(0, 0), (0, 1)]) * (second - first)
    return positions, least + random.random((count, 1)) * (greatest - least)
