"""Reads a file of themes. `themes.toml` has the built-in ones, and says what the keys mean."""

import difflib
import functools
import re
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from vwjax.data.everyday import variants_of
from vwjax.data.library import Library
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject, read_text
from vwjax.utils.records import validated
from vwjax.utils.settings import Settings, parse_toml
from vwjax.verifier.places.contents import MAX_PARTS

SQUARE = "plaza"
THEMES = "themes.toml"  # in a dataset's folder
_MOST_THEMES = 256
_FLOOR_COVER, _WATER_COVER = 0.4, 0.1  # of the plot, in a theme that gives no amounts


def _name(written: object) -> object:
    is_text = isinstance(written, str)
    return " ".join(str(written).lower().replace("+", " + ").split()) if is_text else written


def _names(written: object) -> object:
    if isinstance(written, str):
        return [each for each in written.split(",") if each.strip()]
    return written


def _zone(written: object) -> object:
    if isinstance(written, str) and ":" not in written:
        raise ValueError('expected an arrangement and names, such as "rows: gravestone"')
    return [part.strip() for part in written.split(":", 1)] if isinstance(written, str) else written


Name = Annotated[str, BeforeValidator(_name)]
Names = Annotated[tuple[Name, ...], BeforeValidator(_names)]


class Zone(NamedTuple):
    arrangement: Literal["around", "ring", "rows", "grove", "pen"]
    names: Annotated[Names, Field(min_length=1)]


class Amount(NamedTuple):
    """How much of some kinds a place needs: a number of objects, or a share of the plot."""

    number: Annotated[float, Field(ge=0)]
    names: Names
    cover: Annotated[float, Field(ge=0, le=1)] = 0


def _amount(written: object) -> object:
    if not isinstance(written, str):
        return written
    if not (found := re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(%?)\s*:(.*\w.*)", written, re.S)):
        raise ValueError('expected an amount and names, such as "4: cottage, cabin" or "10%: sea"')
    return (0, found[3], float(found[1]) / 100) if found[2] else (float(found[1]), found[3])


class Theme(Settings):
    name: str = Field(min_length=1)
    plan: Literal["street", "square", "trail", "shore"] = "street"
    path: Name = "footpath"
    path_along: Literal["x", "y"] = "x"
    tiled: bool = False
    junction: Name = ""
    floor: Name = ""
    water: Name = ""
    pier: Name = ""
    style: Name = ""
    centre: Names = ()
    frontage: Names = ()
    frontage_share: float = Field(default=0.16, gt=0, le=0.6)
    verge: Names = ()
    traffic: Names = ()
    wild: Names = ()
    sky: Names = ()
    zones: dict[str, Annotated[Zone, BeforeValidator(_zone)]] = {}
    one_of_a_kind: Names = ()
    parts: tuple[Names, ...] = Field(default=(), max_length=MAX_PARTS - 3)
    amounts: tuple[Annotated[Amount, BeforeValidator(_amount)], ...] = Field(
        default=(), max_length=MAX_PARTS
    )
    ruined: bool = False
    fitting: Names = ()
    misfits: Names = ()
    foreign: Names = ()
    ways: Names = ()
    waters: Names = ()
    floors: Names = ()
    afloat: Names = ()
    crossing: Names = ()
    faceless: Names = ()

    @property
    def entities(self) -> list[str]:
        """The kinds of object that stand in it."""
        zoned = (name for zone in self.zones.values() for name in zone.names)
        named = [*self.centre, *self.frontage, *self.verge, *self.wild, *zoned, *self.traffic]
        return list(dict.fromkeys(each for stack in named for each in stack.split(" + ")))

    @property
    def ground(self) -> list[str]:
        """The entities that form its ground, such as its floor, paths and water."""
        square = SQUARE * bool(self.path and self.plan == "square")
        return list(filter(None, [self.floor, self.water, self.path, self.junction, square]))

    @property
    def defining_parts(self) -> list[tuple[str, ...]]:
        """The groups of entities that define the theme. A seed world must have an object from each
        group."""
        laid: list[tuple[str, ...]] = [(each,) for each in (self.floor, self.water) if each]
        laid += [(self.path, *self.ways)] * bool(self.path)
        return [*laid, *(self.parts or filter(None, [self.frontage]))]

    @property
    def needed(self) -> list[Amount]:
        """The amounts that a construction of this theme must have. By default they are its floor
        and water, and one object of each part."""
        laid = ((self.floor, _FLOOR_COVER), (self.water, _WATER_COVER))
        parts = self.parts or filter(None, [self.frontage])
        return list(self.amounts) or [
            *(Amount(0, (name,), cover) for name, cover in laid if name),
            *(Amount(1, tuple(stack.split(" + ")[0] for stack in part)) for part in parts),
        ]


class _ThemeFile(Settings):
    version: Literal[1, 2] = 2
    written_by: str | None = None
    groups: dict[Name, Names] = {}
    every_theme: JsonObject = {}
    themes: dict[str, JsonObject] = Field(min_length=1, max_length=_MOST_THEMES)


def parse_themes(text: str) -> dict[str, Theme]:
    file, themes = validated(_ThemeFile, parse_toml(text)), {}
    for name, table in file.themes.items():
        with located(f"themes.{name}"):
            theme = validated(Theme, file.every_theme | table | {"name": name})
            grouped = {
                key: tuple(each for n in getattr(theme, key) for each in file.groups.get(n, [n]))
                for key in ("foreign", "fitting")
            }
            _check_plan(theme := theme.model_copy(update=grouped))
            themes[name] = _from_version_1(theme) if file.version == 1 else theme
    return themes


def _from_version_1(theme: Theme) -> Theme:
    """Upgrades a theme of version 1. A dataset's copy of a built-in theme gets the keys on how it
    is judged from today's built-in theme."""
    today = builtin_themes().get(theme.name)
    if today is None or theme.amounts or theme.entities != today.entities:
        return theme
    welcome = {*today.fitting, *(name for each in today.amounts for name in each.names)}
    foreign = [*today.foreign, *(name for name in theme.foreign if name not in welcome)]
    judged = {key: getattr(today, key) for key in ("amounts", "fitting", "ruined")}
    judged["foreign"] = tuple(dict.fromkeys(foreign))
    judged["crossing"] = tuple(dict.fromkeys([*theme.crossing, *today.crossing]))
    return theme.model_copy(update=judged)


def _check_plan(theme: Theme) -> None:
    problems = {
        "it names nothing that could stand in it": not theme.entities,
        "water: the plan shore needs it": theme.plan == "shore" and not theme.water,
        "tiled: it needs a path, and the plan street": (
            theme.tiled and not (theme.path and theme.plan == "street")
        ),
        **{
            f"zones.{key}: {zone.arrangement} needs two names or more": len(zone.names) < 2
            for key, zone in theme.zones.items()
            if zone.arrangement in ("around", "ring", "pen")
        },
        **{
            f"{name!r} stands in it, and is also foreign or a misfit": name in theme.entities
            for name in (*theme.foreign, *theme.misfits)
        },
        **{
            f"parts: none of {', '.join(part)} stands in it": not set(part) & set(theme.entities)
            for part in theme.parts
        },
    }
    if found := next((message for message, is_there in problems.items() if is_there), None):
        raise InputError(found)


def check_names(themes: dict[str, Theme], library: Library) -> None:
    """Refuses a theme that names a kind of object that the library lacks."""
    known = variants_of(library)
    for theme in themes.values():
        lists: dict[str, Any] = {k: v for k, v in theme if isinstance(v, tuple)}
        lists |= {
            key: [getattr(theme, key)] for key in ("path", "junction", "floor", "water", "pier")
        }
        lists |= {f"zones.{key}": zone.names for key, zone in theme.zones.items()}
        lists["parts"] = [name for part in theme.parts for name in part]
        lists["amounts"] = [name for each in theme.amounts for name in each.names]
        for key, stacks in lists.items():
            for name in (each for stack in stacks for each in stack.split(" + ")):
                if name and name not in known:
                    close = difflib.get_close_matches(name, known, cutoff=0.5) or sorted(known)[:5]
                    raise InputError(
                        f"themes.{theme.name}: {key}: the library has no {name!r}. "
                        f"Its kinds include {', '.join(close)}"
                    )


def read_themes(path: Path) -> dict[str, Theme]:
    text = read_text(path)
    with located(path):
        return parse_themes(text)


def builtin_text() -> str:
    return (resources.files(__package__) / THEMES).read_text("utf-8")


@functools.cache
def builtin_themes() -> dict[str, Theme]:
    return parse_themes(builtin_text())


@functools.lru_cache(maxsize=4)
def themes_of(library: Library) -> dict[str, Theme]:
    """Returns the themes of the dataset that a library belongs to, or else the built-in ones."""
    folder = library.assets[0].folder if library.assets else None
    return (
        read_themes(folder / THEMES) if folder and (folder / THEMES).exists() else builtin_themes()
    )
