"""The ways in which a zone's objects are arranged about its centre."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from vwjax.data.worlds.plot import Plot, facing, lengthwise


def _way(share: float) -> np.ndarray:
    return np.array([math.cos(2 * math.pi * share), math.sin(2 * math.pi * share)])


def _around(plot: Plot, zone: str, names: Sequence[str], centre: np.ndarray, _: float) -> None:
    if host := plot.stand(zone, names[0], centre.tolist(), 0):
        count = plot.draw.randint(len(names) - 1, len(names) + 1)
        for number, name in zip(range(count), itertools.cycle(names[1:]), strict=False):
            way = _way(number / count)
            places = (centre + way * (host.radius + gap) for gap in (1, 1.7, 2.5))
            any(plot.stand(zone, name, each.tolist(), facing(-way, 45)) for each in places)


def _ring(plot: Plot, zone: str, names: Sequence[str], centre: np.ndarray, _: float) -> None:
    if host := plot.stand(zone, names[0], centre.tolist(), 0):
        name, count = plot.draw.choice(names[1:]), plot.draw.choice((4, 5, 6))
        asset = plot.wardrobe.any(name.split(" + ")[0])
        radius = math.ceil(2 * (host.radius + 1.3 * max(asset.size[:2]))) / 2
        for way in (_way(number / count) for number in range(count)):
            place = ((host.x, host.y) + radius * way).tolist()
            plot.stand(zone, name, place, facing(-way, 1), asset, grid=0.01)


def _rows(plot: Plot, zone: str, names: Sequence[str], centre: np.ndarray, reach: float) -> None:
    sizes = [plot.wardrobe.first(name.split(" + ")[0]).size[:2] for name in names]
    pitch = np.ceil(np.max(sizes, 0) * 1.2 + 0.3)
    counts = np.clip(1.6 * reach // pitch, 2, 2 + plot.objects // 60).astype(int) + np.array([1, 0])
    for row, column in np.ndindex(*counts[::-1]):
        place = centre + ((column, row) - counts // 2) * pitch
        plot.stand(zone, plot.draw.choice(names), place.tolist(), 0)


def _grove(plot: Plot, zone: str, names: Sequence[str], centre: np.ndarray, reach: float) -> None:
    for _ in range(min(24, 4 + plot.objects // 4)):
        place = [plot.draw.gauss(mean, reach / 2) for mean in centre]
        plot.stand(zone, plot.draw.choice(names), place, plot.draw.randrange(0, 360, 45))


def _pen(plot: Plot, zone: str, names: Sequence[str], centre: np.ndarray, _: float) -> None:
    for offset in ((-1.5, -1), (1.5, 1), (1.5, -1.5), (-1.5, 1.5)):
        place = (centre + np.array(offset)).tolist()
        plot.stand(zone, plot.draw.choice(names[1:]), place, plot.draw.choice((0, 180)))
    piece = plot.wardrobe.first(names[0].split(" + ")[0])
    pitch = math.ceil(2 * max(piece.size[:2]) + 0.4) / 2
    count = max(2, round(7 / pitch))
    half = count * pitch / 2 + 0.5
    for hand, turn, number in itertools.product((-1, 1), (0, 90), range(count)):
        along = (number - (count - 1) / 2) * pitch
        place = (centre + np.array([hand * half, along] if turn else [along, hand * half])).tolist()
        plot.stand(zone, names[0], place, (turn + lengthwise(piece)) % 180, piece)


ARRANGEMENTS: dict[str, Callable[[Plot, str, Sequence[str], np.ndarray, float], None]] = {
    "around": _around,
    "ring": _ring,
    "rows": _rows,
    "grove": _grove,
    "pen": _pen,
}
