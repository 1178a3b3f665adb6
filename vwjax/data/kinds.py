"""The built-in assets, as lists of parts in metres. Each faces +y, toward the front camera."""

from vwjax.data.shapes import Part as P

WOOD, DARK_WOOD, PALE_WOOD = "#a9713f", "#69452a", "#d2a76c"
LEAF, NEEDLE, STONE, PALE_STONE = "#62b148", "#2c7d4b", "#94979e", "#d3d0c7"
PLASTER, TILE, IRON, GLASS = "#f4e8cd", "#c9513b", "#3d424c", "#79bfe6"
WATER, FLAME, GOLD, WHITE = "#4d9fdb", "#ff7b24", "#ffd84d", "#fafafa"
_SIDES = (-1, 1)
_CORNERS = [(x, y) for x in _SIDES for y in _SIDES]

# name: (category, parts)
KINDS: dict[str, tuple[str, list[P]]] = {
    "pine": ("tree", [
        P("cylinder", (0.5, 0.5, 1.2), (0, 0, 0), DARK_WOOD),
        *(P("cone", (2.6 - 0.6 * i, 2.6 - 0.6 * i, 2), (0, 0, 1 + 1.1 * i), NEEDLE)
          for i in range(3)),
    ]),
    "oak": ("tree", [
        P("taper", (0.7, 0.7, 2.2), (0, 0, 0), DARK_WOOD),
        P("ball", (2.6, 2.6, 2.3), (0, 0, 2), LEAF),
        *(P("ball", (1.7, 1.7, 1.5), (0.9 * s, 0.3 * s, 1.6), "#55a03f") for s in _SIDES),
    ]),
    "birch": ("tree", [
        P("taper", (0.35, 0.35, 2.6), (0, 0, 0), WHITE),
        *(P("cylinder", (0.36, 0.36, 0.08), (0, 0, z), IRON) for z in (0.4, 0.9, 1.4)),
        P("ball", (1.8, 1.8, 3), (0, 0, 1.8), "#e3c03f"),
    ]),
    "palm": ("tree", [
        P("taper", (0.45, 0.45, 4), (0, 0, 0), PALE_WOOD),
        *(P("cone", (0.14, 0.8, 1.8), (0, 0, 4), LEAF, (0, 108, a)) for a in range(0, 360, 45)),
        P("ball", (0.7, 0.7, 0.5), (0, 0, 3.45), DARK_WOOD),
    ]),
    "stump": ("tree", [
        P("taper", (1.2, 1.2, 0.7), (0, 0, 0), DARK_WOOD),
        P("cylinder", (0.7, 0.7, 0.04), (0, 0, 0.7), PALE_WOOD),
    ]),
    "bush": ("plant", [
        P("stone", (1.4, 1.3, 1.1), (-0.3, 0, 0), "#3f9445"),
        P("stone", (1.1, 1.1, 0.8), (0.5, 0.1, 0), LEAF),
    ]),
    "cactus": ("plant", [
        P("cask", (0.55, 0.55, 2.6), (0, 0, 0), NEEDLE),
        *(P("box", (0.6, 0.25, 0.25), (0.4 * s, 0, 1.1 + 0.2 * s), NEEDLE) for s in _SIDES),
        *(P("cask", (0.35, 0.35, 0.9), (0.68 * s, 0, 1.1 + 0.2 * s), NEEDLE) for s in _SIDES),
    ]),
    "mushroom": ("plant", [
        P("taper", (0.45, 0.45, 0.7), (0, 0, 0), PLASTER),
        P("dome", (1.2, 1.2, 0.5), (0, 0, 0.65), "#dd3b35"),
        *(P("dome", (0.22, 0.22, 0.12), (0.25 * x, 0.25 * y, 1), WHITE) for x, y in _CORNERS),
    ]),
    "sunflower": ("plant", [
        P("cylinder", (0.08, 0.08, 1.5), (0, 0, 0), NEEDLE),
        *(P("cone", (0.06, 0.3, 0.5), (0, 0, 0.6), LEAF, (0, 60 * s, 0)) for s in _SIDES),
        *(P("cone", (0.3, 0.06, 0.5), (0, 0.05, 1.5), GOLD, (0, a, 0)) for a in range(0, 360, 36)),
        P("dome", (0.42, 0.42, 0.12), (0, 0.06, 1.5), DARK_WOOD, (-90, 0, 0)),
    ]),
    "boulder": ("rock", [P("stone", (2.4, 2, 1.7), (0, 0, 0), STONE)]),
    "rock": ("rock", [
        P("stone", (1.1, 0.9, 0.7), (-0.2, 0, 0), "#b0a493"),
        P("stone", (0.6, 0.6, 0.4), (0.5, 0.2, 0), STONE),
    ]),
    "cottage": ("building", [
        P("box", (3.4, 2.6, 2), (0, 0, 0), PLASTER),
        P("roof", (3.8, 3.1, 1.4), (0, 0, 2), TILE),
        P("box", (0.45, 0.45, 1.3), (1, -0.5, 2.4), STONE),
        P("box", (0.7, 0.1, 1.4), (0, 1.3, 0), DARK_WOOD),
        *(P("box", (0.6, 2.7, 0.6), (1.05 * s, 0, 0.9), GLASS) for s in _SIDES),
    ]),
    "barn": ("building", [
        P("box", (3, 3.6, 2.3), (0, 0, 0), "#b23a32"),
        P("roof", (3.9, 3.4, 1.3), (0, 0, 2.3), "#5c6370", (0, 0, 90)),
        P("box", (1.6, 0.1, 1.8), (0, 1.8, 0), WHITE),
        *(P("box", (0.62, 0.14, 1.6), (0.38 * s, 1.8, 0.1), "#8d2c27") for s in _SIDES),
    ]),
    "tower": ("building", [
        P("cylinder", (2, 2, 4), (0, 0, 0), PALE_STONE),
        P("cylinder", (2.4, 2.4, 0.5), (0, 0, 3.8), STONE),
        P("cone", (2.6, 2.6, 1.7), (0, 0, 4.3), "#4068b0"),
        P("box", (0.6, 0.3, 1.2), (0, 0.88, 0), DARK_WOOD),
        P("box", (0.3, 2.02, 0.7), (0, 0, 2.5), IRON),
    ]),
    "windmill": ("building", [
        P("taper", (2.4, 2.4, 3.6), (0, 0, 0), PLASTER),
        P("cone", (2, 2, 1.1), (0, 0, 3.6), DARK_WOOD),
        P("box", (0.6, 0.4, 1.2), (0, 1, 0), DARK_WOOD),
        P("cylinder", (0.3, 0.3, 0.7), (0, 0.7, 3.4), IRON, (-90, 0, 0)),
        *(P("box", (0.45, 0.06, 2), (0, 1.25, 3.4), WOOD, (0, a, 0)) for a in range(45, 360, 90)),
    ]),
    "tent": ("building", [
        P("roof", (2.8, 2.4, 1.8), (0, 0, 0), "#ec9b3b", (0, 0, 90)),
        P("roof", (0.06, 1.1, 1.3), (0, 1.4, 0), IRON, (0, 0, 90)),
    ]),
    "well": ("building", [
        P("cylinder", (1.5, 1.5, 0.8), (0, 0, 0), STONE),
        P("cylinder", (1.1, 1.1, 0.03), (0, 0, 0.8), WATER),
        *(P("box", (0.12, 0.12, 1.2), (0.65 * s, 0, 0.7), DARK_WOOD) for s in _SIDES),
        P("roof", (1.7, 1.3, 0.55), (0, 0, 1.9), TILE),
    ]),
    "barrel": ("prop", [
        P("cask", (0.9, 0.9, 1.2), (0, 0, 0), WOOD),
        *(P("cask", (0.96, 0.96, 0.1), (0, 0, z), IRON) for z in (0.25, 0.85)),
    ]),
    "crate": ("prop", [
        P("box", (1, 1, 1), (0, 0, 0), PALE_WOOD),
        *(P("box", (0.14, 0.14, 1.02), (0.46 * x, 0.46 * y, 0), WOOD) for x, y in _CORNERS),
        P("box", (0.12, 1.04, 1.25), (-0.44, 0, 0.06), WOOD, (0, 45, 0)),
    ]),
    "bench": ("prop", [
        P("box", (1.8, 0.55, 0.1), (0, 0, 0.45), WOOD),
        P("box", (1.8, 0.08, 0.35), (0, -0.27, 0.7), WOOD),
        *(P("box", (0.1, 0.5, 0.45), (0.75 * s, 0, 0), IRON) for s in _SIDES),
        *(P("box", (0.1, 0.08, 1), (0.75 * s, -0.33, 0), IRON) for s in _SIDES),
    ]),
    "table": ("prop", [
        P("box", (1.8, 1.1, 0.1), (0, 0, 0.8), PALE_WOOD),
        *(P("box", (0.12, 0.12, 0.8), (0.75 * x, 0.42 * y, 0), DARK_WOOD) for x, y in _CORNERS),
    ]),
    "lamp": ("prop", [
        P("taper", (0.45, 0.45, 0.35), (0, 0, 0), IRON),
        P("cylinder", (0.13, 0.13, 2.5), (0, 0, 0), IRON),
        P("taper", (0.5, 0.5, 0.5), (0, 0, 3), GOLD, (180, 0, 0)),
        P("cone", (0.7, 0.7, 0.3), (0, 0, 3), IRON),
    ]),
    "fence": ("prop", [
        *(P("box", (0.2, 0.08, 1.1), (0.45 * i, 0, 0), WHITE) for i in range(-2, 3)),
        *(P("box", (2.2, 0.08, 0.12), (0, -0.08, z), PALE_STONE) for z in (0.3, 0.75)),
    ]),
    "cart": ("prop", [
        P("box", (1.7, 1, 0.5), (0, 0, 0.5), WOOD),
        P("dome", (1.5, 0.9, 0.4), (0, 0, 1), GOLD),
        *(P("cylinder", (1, 1, 0.12), (0, 0.5 * s, 0.5), DARK_WOOD, (-90 * s, 0, 0))
          for s in _SIDES),
        *(P("box", (1, 0.08, 0.08), (1.3, 0.35 * s, 0.6), DARK_WOOD) for s in _SIDES),
    ]),
    "signpost": ("prop", [
        P("box", (0.14, 0.14, 2), (0, 0, 0), DARK_WOOD),
        *(P("box", (0.9, 0.06, 0.26), (0.25 * s, 0.1, 1.4 + 0.2 * s), PALE_WOOD) for s in _SIDES),
        *(P("cone", (0.4, 0.06, 0.25), (0.7 * s, 0.1, 1.53 + 0.2 * s), PALE_WOOD, (0, 90 * s, 0))
          for s in _SIDES),
    ]),
    "campfire": ("prop", [
        *(P("box", (1.3, 0.18, 0.18), (0, 0, 0), DARK_WOOD, (0, 0, a)) for a in (0, 60, 120)),
        P("cone", (0.7, 0.7, 0.95), (0, 0, 0.15), FLAME),
        *(P("cone", (0.35, 0.35, 0.55), (0.1 * s, 0.25 * s, 0.15), GOLD) for s in _SIDES),
    ]),
    "statue": ("prop", [
        P("box", (1.1, 1.1, 0.8), (0, 0, 0), STONE),
        P("taper", (0.75, 0.55, 1.4), (0, 0, 0.8), PALE_STONE),
        P("ball", (0.45, 0.45, 0.5), (0, 0, 2.2), PALE_STONE),
        *(P("box", (0.16, 0.16, 0.75), (0.22 * s, 0, 2), PALE_STONE, (0, a, 0))
          for s, a in ((1, 35), (-1, -155))),
    ]),
    "pond": ("terrain", [
        P("cylinder", (3.6, 2.8, 0.08), (0, 0, 0), "#d9c58f"),
        P("cylinder", (3.1, 2.3, 0.12), (0, 0, 0), WATER),
    ]),
    "cloud": ("effect", [
        P("ball", (2, 1.5, 1.3), (0, 0, 0), WHITE),
        *(P("ball", (1.5, 1.2, 0.9), (s, 0, 0), WHITE) for s in _SIDES),
    ]),
}  # fmt: skip

THEMES: dict[str, tuple[str, ...]] = {
    theme: tuple(names.split())
    for theme, names in {
        "forest": "pine oak birch stump bush mushroom boulder rock pond signpost",
        "village": "cottage tower well oak barrel crate bench lamp cart statue",
        "farm": "barn windmill cottage fence cart sunflower well crate birch pond",
        "camp": "tent campfire pine stump table barrel signpost rock bush lamp",
        "oasis": "palm cactus pond tent boulder rock statue tower crate table",
    }.items()
}
