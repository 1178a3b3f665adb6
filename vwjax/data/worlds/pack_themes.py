"""Drafts a file of themes from the names, sizes and shapes of a library's assets."""

import json
from collections import defaultdict

import numpy as np

from vwjax.data.everyday import everyday_asset, variants_of
from vwjax.data.library import Asset, Library
from vwjax.data.names import role_of
from vwjax.data.surface_samples import colours_at, spread_over
from vwjax.utils.files import JsonObject

_HEADING = """\
# Drafted from the assets' names, sizes and shapes. Edit it, and build again with --themes FILE.
# The manual's page on datasets says what each key means.
"""
_FLAT = 0.12  # of its shorter side, as the most that a piece of ground is high
_BUILDING_M, _PROP_M = (
    3.0,
    2.5,
)  # the least height of an unknown building, and most length of a prop
_SPOILT = ("destroyed", "broken", "ruined", "cut", "corner", "curved", "base")
_MANY = ("building", "house", "home", "cottage", "hut", "shop")
_STRIPES = 12

Roles = dict[str, list[str]]


def drafted_themes(library: Library) -> str:
    """Returns the text of a themes file."""
    roles = roles_in(library)
    drafts = {"graveyard": _graveyard(roles)}
    # Among graves, a pack's only buildings may be crypts.
    if not roles["grave"] or any(name.rpartition(" ")[2] in _MANY for name in roles["building"]):
        drafts = {"town street": _town(roles, library), **_settlements(roles), **drafts}
    themes = {name: theme for name, theme in drafts.items() if theme} or {"yard": _yard(roles)}
    for theme in themes.values():
        used = json.dumps(theme, ensure_ascii=False)
        strangers = [
            name for role in ("grave", "vehicle") for name in roles[role] if name not in used
        ]
        theme |= {"misfits": strangers[:4], "foreign": strangers}
    return _HEADING + themes_text(themes)


def themes_text(themes: dict[str, JsonObject], written_by: str | None = None) -> str:
    """Writes themes as TOML, whose strings and arrays are JSON's. Empty keys are left out."""

    def written(value: object) -> str:
        is_names = isinstance(value, list) and all(isinstance(each, str) for each in value)
        return json.dumps(", ".join(value) if is_names else value, ensure_ascii=False)  # type: ignore[arg-type]

    lines = ["version = 2", *([f"written_by = {written(written_by)}"] if written_by else [])]
    for name, theme in themes.items():
        lines += ["", f"[themes.{written(name)}]"]
        for key, value in ((key, value) for key, value in theme.items() if value):
            if key == "zones":
                zones = {k: f"{how}: {', '.join(names)}" for k, (how, names) in value.items()}
                lines += [f"zones.{written(k)} = {written(zone)}" for k, zone in zones.items()]
            elif key in ("parts", "amounts"):
                lines.append(f"{key} = [{', '.join(written(part) for part in value if part)}]")
            else:
                lines.append(f"{key} = {written(value)}")
    return "\n".join([*lines, ""])


def roles_in(library: Library) -> Roles:
    """Sorts the entities by their names, or else by their sizes."""
    roles: Roles = defaultdict(list)
    for entity, (asset, *_) in variants_of(library).items():
        (x, y, z), role = asset.size, role_of(entity)
        is_flat = z <= _FLAT * min(x, y)
        if role in ("way", "junction", "ground") and not is_flat:
            role = "decorated ground"
        if role is None:
            is_small = max(x, y) <= _PROP_M and z < _BUILDING_M
            role = (
                "prop"
                if is_small
                else "ground"
                if is_flat
                else "building"
                if z >= _BUILDING_M
                else "landscape"
            )
        is_spoilt = any(word in _SPOILT for word in entity.split())
        roles["spare" if is_spoilt and role in ("way", "building", "barrier") else role].append(
            entity
        )
    return roles


def _zones(**zones: tuple[str, list[str], int]) -> JsonObject:
    """Keeps each zone that has at least its number of names."""
    return {key: (how, names) for key, (how, names, least) in zones.items() if len(names) >= least}


def _frontage(buildings: list[str]) -> list[str]:
    """Lists the buildings that line a street. Houses are repeated, since a settlement has many of
    them and few of anything else."""
    houses = [name for name in buildings if name.rpartition(" ")[2] in _MANY]
    others = [name for name in buildings if name not in houses]
    return houses * max(len(others) // max(len(houses), 1), 1) + others


def _yards(roles: Roles) -> JsonObject:
    props = roles["prop"]
    groups = [props[start :: -(-len(props) // 5)] for start in range(-(-len(props) // 5))]
    return _zones(**{f"yard {n + 1}": ("around", own, 2) for n, own in enumerate(groups[:4])})


def _town(roles: Roles, library: Library) -> JsonObject | None:
    if not (roles["way"] and roles["building"]):
        return None
    path = min(roles["way"], key=lambda name: ("straight" not in name, len(name)))
    tile = everyday_asset(library, path) or variants_of(library)[path][0]
    houses = [name for name in roles["building"] if name.rpartition(" ")[2] in _MANY]
    houses = houses or roles["building"]
    others = [name for name in roles["building"] if name not in houses]
    return {
        "plan": "street",
        "path": path,
        "path_along": _lengthwise_axis(tile),
        "tiled": True,
        "junction": next(iter(roles["junction"]), ""),
        "frontage": 3 * houses
        + [
            name for name in others if _height(library, name) >= _BUILDING_M and "tower" not in name
        ],
        "frontage_share": 0.3,
        "verge": roles["verge"],
        "traffic": roles["vehicle"],
        "wild": roles["plant"] or roles["landscape"] or roles["prop"],
        "zones": _yards(roles)
        | _zones(
            parking=("rows", roles["vehicle"], 1),
            green=("grove", roles["plant"] + roles["centre"], 1),
        ),
        "parts": [houses],
        "amounts": [f"2: {', '.join(houses)}", f"5%: {', '.join([path, *roles['junction'][:1]])}"],
    }


def _height(library: Library, entity: str) -> float:
    return variants_of(library)[entity][0].size[2]


def _settlements(roles: Roles) -> dict[str, JsonObject]:
    """Drafts the themes of villages for a pack that has buildings but no road pieces. They use the
    built-in footpath. A pack with roads gets a town's theme instead."""
    if roles["way"] or not roles["building"]:
        return {}
    frontage = _frontage(roles["building"])
    plants = [name for name in roles["plant"] if "cut" not in name.split()]
    fields = [name for name in roles["landscape"] if name.endswith(("field", "grove"))]
    shared = {
        "frontage": frontage,
        "frontage_share": 0.3,
        "one_of_a_kind": [
            name
            for name in roles["building"]
            if frontage.count(name) == 1 < len(set(frontage)) < len(frontage)
        ],
        "verge": roles["verge"],
        "wild": plants or roles["prop"],
        "zones": _yards(roles)
        | _zones(copse=("grove", plants[-1:], 1), fields=("grove", fields, 1)),
        "parts": [[max(frontage, key=frontage.count)]],
        "amounts": [f"2: {', '.join(roles['building'])}"],
    }
    return {
        "village": {"plan": "square", "centre": roles["centre"], **shared},
        "hamlet": {"plan": "trail", **shared},
        "roadside village": {"plan": "street", **shared},
    }


def _graveyard(roles: Roles) -> JsonObject | None:
    if not (graves := roles["grave"]):
        return None
    return {
        "plan": "street",
        "frontage": roles["building"] + roles["centre"] or graves,
        "frontage_share": 0.04,
        "verge": roles["verge"],
        "wild": roles["plant"] or graves,
        "zones": _zones(
            **{name: ("rows", [name], 1) for name in graves[:4]},
            plot=("pen", roles["barrier"][:1] + graves, 1 + len(graves)),
        )
        | dict(list(_yards(roles).items())[:1]),
        "parts": [graves],
        "amounts": [f"8: {', '.join(graves)}"],
    }


def _yard(roles: Roles) -> JsonObject:
    """Drafts a theme from whatever a pack has, for a pack with no buildings."""
    names = [name for role, own in roles.items() if role not in ("way", "junction") for name in own]
    return {
        "plan": "trail",
        "verge": roles["verge"],
        "wild": names or roles["way"] + roles["junction"],
        "zones": _yards(roles),
    }


def _lengthwise_axis(tile: Asset) -> str:
    """Returns the axis along which a road piece runs: the longer side of an oblong piece, or the
    direction of a square one's kerbs and lines."""
    x, y, _ = tile.size
    if max(x, y) > 1.2 * min(x, y) or tile.read_mesh is None:
        return "x" if x >= y else "y"
    mesh = tile.read_mesh()
    points, *places = spread_over(mesh.levels[0].triangles * np.array(tile.size))
    colours = colours_at(mesh.levels[0], mesh.textures, *places)
    looks = colours.mean(-1) / 255 + points[:, 2] / max(tile.size[2], 1e-6)
    stripes = (points[:, :2] / (x, y) + 0.5).clip(0, 0.999) * _STRIPES // 1
    across_x, across_y = (
        np.nanstd([looks[own == n].mean() for n in np.unique(own)]) for own in stripes.T
    )
    return "y" if across_x > across_y else "x"
