"""The instances that a scatter rule stands for. They are drawn, and never verified."""

import math
import zlib
from typing import Any

import numpy as np

from vwjax.data import fields
from vwjax.data.maps import Element, corners, extend_range, unwrapped
from vwjax.utils.errors import located

Instances = tuple[np.ndarray, np.ndarray]  # positions [n, 3] and `Extend` [n, 3]
ScatterCache = dict[tuple[str, int], Instances]  # by name and count, as the released renderer


def read_scatter_cache(written: Any) -> ScatterCache:
    cache: ScatterCache = {}
    for key, instances in fields.mapping(written).items():
        with located(key):
            records = [fields.mapping(each) for each in fields.sequence(instances)]
            if records:
                positions = np.array([fields.get(r, "pos", fields.point) for r in records])
                extends = np.array([fields.get(r, "Extend", fields.point) for r in records])
                name = fields.get(records[0], "name", fields.text)
                cache.setdefault((name, len(records)), (positions, extends))
    return cache


def scatter_instances(rule: Element, cache: ScatterCache) -> Instances:
    """From the cache, or else on a jittered grid that depends on the rule alone."""
    count = int(rule.get("num") or 0)
    if (rule["name"], count) in cache:
        return cache[rule["name"], count]
    first, second = np.array(corners(unwrapped(rule["pos"])), float)
    least, greatest = np.array(extend_range(rule.get("Extend") or [1, 1, 1]), float)
    random = np.random.default_rng(zlib.crc32(first.tobytes() + second.tobytes()))

    width, depth = np.maximum(np.abs(second - first)[:2], 1e-3)
    columns = max(1, min(count, round(math.sqrt(count * width / depth))))
    rows = max(1, -(-count // columns))
    cells = np.divmod(random.permutation(rows * columns)[:count], rows)
    shares = (np.stack(cells, -1) + random.uniform(0.25, 0.75, (count, 2))) / (columns, rows)
    positions = first + np.pad(shares, [(0, 0), (0, 1)]) * (second - first)
    return positions, least + random.random((count, 1)) * (greatest - least)
