"""Each kind in several colours, materials, styles and sizes, with a card that says which."""

import functools
import itertools
import random
from collections.abc import Iterator

import numpy as np
from PIL import ImageColor

from vwjax.data.cards import COLOURS, SHADE, Card, size_class
from vwjax.data.library import Asset, Library
from vwjax.data.procedural.kinds import AssetKind, kinds, mesh_and_size
from vwjax.render.meshes import Mesh

# The colour of the parts that show it, and the word before a name.
_MATERIALS = {
    "wood": ("#a9713f", "wooden"),
    "stone": ("#a3a39c", "stone"),
    "brick": ("#a8573f", "brick"),
    "metal": ("#5d6875", "metal"),
    "concrete": ("#c4c2ba", "concrete"),
    "plastic": ("#f2f0e6", "plastic"),
    "ceramic": ("#c9784f", "ceramic"),
    "canvas": ("#e0d3b4", "canvas"),
    "glass": ("#bfe6ee", "glass"),
    "ice": ("#dbe9f5", "ice"),
}
_STYLES = {
    "plain": "with even surfaces",
    "weathered": "dull and stained",
    "cartoon": "squat and bright",
    "snowy": "topped with snow",
}
_SCALES = {"small": 0.75, "medium": 1.0, "large": 1.25}
_SQUAT = (1.08, 1.08, 0.85)
_UNSNOWED = ("effect", "food", "animal", "terrain")
_GROUND_COVER = {"yellow": "#e6d29a", "orange": "#dfae72", "brown": "#b89468", "green": "#58a77c"}


@functools.cache
def benchmark_library() -> Library:
    """Returns the library of the built-in benchmark, which has the paper's number of assets."""
    return Library(procedural_assets(2616, seed=0), "builtin")


def procedural_assets(count: int, seed: int) -> list[Asset]:
    """Makes `count` assets, shared among the kinds as evenly as their numbers of variants allow."""
    draw = random.Random(f"assets-{seed}")
    turns = itertools.zip_longest(*(_variants(kind, draw) for kind in kinds().values()))
    chosen = list(itertools.islice(filter(None, itertools.chain(*turns)), count))
    draw.shuffle(chosen)  # so that an id says nothing about its asset
    return [_asset(f"{number:05}", *each) for number, each in enumerate(chosen, start=1)]


def _variants(kind: AssetKind, draw: random.Random) -> Iterator[tuple[AssetKind, dict[str, str]]]:
    """Yields every variant of a kind. Colours take turns, so that even the first few variants
    differ in colour."""
    styles = [s for s in _STYLES if s != "snowy" or kind.category not in _UNSNOWED]
    others = list(itertools.product(kind.materials or [""], styles, _SCALES))
    colours = list(kind.colours or COLOURS)
    draw.shuffle(colours)
    # A colour's first variant is never snowy, as snow hides it.
    orders = [draw.sample(others, len(others)) for _ in colours]
    for order in orders:
        order.insert(0, order.pop(next(i for i, each in enumerate(order) if each[1] != "snowy")))
    for turn in zip(*orders, strict=True):
        for colour, (material, style, size) in zip(colours, turn, strict=True):
            yield kind, {"colour": colour, "material": material, "style": style, "size": size}


def _asset(asset_id: str, kind: AssetKind, chosen: dict[str, str]) -> Asset:
    """Makes one variant of a kind. Its mesh is made when it is first drawn, so that a library opens
    at once."""
    colour, material, style, size = chosen.values()
    stretch = np.multiply(_SQUAT if style == "cartoon" else 1, _SCALES[size])
    metres = tuple((kind.extent * stretch).round(2).tolist())
    made_of = _MATERIALS.get(material, ("", ""))[1]

    words = [size * (size != "medium"), style * (style != "plain"), colour]
    words += [made_of * (len(kind.materials) > 1), kind.name]
    looks = " ".join(filter(None, [size, style, colour, made_of, kind.name]))
    card = Card(
        entity=kind.name,
        attributes={key: (value,) for key, value in chosen.items() if value},
        caption=f"A {looks}, {_STYLES[style]}.",
        size_class=size_class(metres),
        aliases=kind.aliases,
        synonyms=kind.synonyms,
    )
    name = " ".join(filter(None, words))
    return Asset(
        id=asset_id,
        name=name,
        category=kind.category,
        size=metres,
        faces=sum(len(part.triangles) for part in kind.parts),
        read_mesh=functools.partial(_mesh, kind.name, **chosen),
        card=card,
    )


@functools.cache
def _mesh(name: str, colour: str, material: str, style: str, size: str) -> Mesh:
    kind = kinds()[name]
    palette = COLOURS | _GROUND_COVER if kind.category == "terrain" else COLOURS
    main = np.array(ImageColor.getrgb(palette[colour]))
    code, _ = _MATERIALS.get(material, (palette[colour], ""))
    marks = {"*": main, "**": main * SHADE, "+": np.array(ImageColor.getrgb(code))}
    triangles, colours = _styled(*kind.painted(marks), style)
    return mesh_and_size(triangles * _SCALES[size], colours.clip(0, 255).round())[0]


def _styled(
    triangles: np.ndarray, colours: np.ndarray, style: str
) -> tuple[np.ndarray, np.ndarray]:
    if style == "cartoon":
        return triangles * _SQUAT, colours * 1.08 + 8
    normals = np.cross(*np.moveaxis(triangles[:, 1:] - triangles[:, :1], 1, 0))
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True) + 1e-12
    if style == "snowy":
        return triangles, np.where(normals[:, 2:] > 0.62, (244, 248, 252), colours)
    if style == "weathered":
        # Both triangles of a flat face lie in one plane, and so get one stain.
        planes = (normals * (triangles[:, 0] + (1.3, 2.9, 0.7))).sum(-1, keepdims=True)
        stain = 0.86 + 0.09 * np.sin(37 * planes.round(3))
        return triangles, (0.78 * colours + 0.22 * np.array([128, 118, 96])) * stain
    return triangles, colours
