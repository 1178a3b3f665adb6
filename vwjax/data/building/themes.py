"""Reads a file of themes. `themes.toml` has the built-in ones, and says what the keys mean."""

import difflib
import functools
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
from vwjax.verifier.places import MAX_PARTS

SQUARE = "plaza"
_MOST_THEMES = 256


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
        """The kinds of thing that stand in it."""
        zoned = (name for zone in self.zones.values() for name in zone.names)
        named = [*self.centre, *self.frontage, *self.verge, *self.wild, *zoned, *self.traffic]
        return list(dict.fromkeys(each for stack in named for each in stack.split(" + ")))

    @property
    def ground(self) -> list[str]:
        """The kinds of piece that its things stand on."""
        square = SQUARE * bool(self.path and self.plan == "square")
        return list(filter(None, [self.floor, self.water, self.path, self.junction, square]))

    @property
    def defining_parts(self) -> list[tuple[str, ...]]:
        """Each is the kinds of thing of which such a place must have one."""
        laid: list[tuple[str, ...]] = [(each,) for each in (self.floor, self.water) if each]
        laid += [(self.path, *self.ways)] * bool(self.path)
        return [*laid, *(self.parts or filter(None, [self.frontage]))]


class _ThemeFile(Settings):
    version: Literal[1] = 1
    written_by: str | None = None
    groups: dict[Name, Names] = {}
    every_theme: JsonObject = {}
    themes: dict[str, JsonObject] = Field(min_length=1, max_length=_MOST_THEMES)


def parse_themes(text: str) -> dict[str, Theme]:
    file, themes = validated(_ThemeFile, parse_toml(text)), {}
    for name, table in file.themes.items():
        with located(f"themes.{name}"):
            theme = validated(Theme, file.every_theme | table | {"name": name})
            foreign = tuple(each for n in theme.foreign for each in file.groups.get(n, [n]))
            themes[name] = theme = theme.model_copy(update={"foreign": foreign})
            _check_plan(theme)
    return themes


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
    """Refuses a theme that names a kind of thing that the library lacks."""
    known = variants_of(library)
    for theme in themes.values():
        lists: dict[str, Any] = {k: v for k, v in theme if isinstance(v, tuple) and k != "parts"}
        lists |= {
            key: [getattr(theme, key)] for key in ("path", "junction", "floor", "water", "pier")
        }
        lists |= {f"zones.{key}": zone.names for key, zone in theme.zones.items()}
        lists["parts"] = [name for part in theme.parts for name in part]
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
    return (resources.files(__package__) / "themes.toml").read_text("utf-8")


@functools.cache
def builtin_themes() -> dict[str, Theme]:
    return parse_themes(builtin_text())
