"""The criteria of a verified query, as `query.json` holds them.

Generators write criteria with these classes, and readers check them with the same ones.
"""

from typing import Annotated, Any, ClassVar

import jax
import jax.numpy as jnp

from vwjax.data.catalog import Catalog
from vwjax.data.value_types import Angles, Count, Number, Point
from vwjax.sim.world import World
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject
from vwjax.utils.records import Lenient
from vwjax.verifier.criteria import Kind

IS_NAME = "the name of an object"
Name = Annotated[str, IS_NAME]

CRITERIA: dict[str, "type[Criterion]"] = {}  # by `type`


def keyword(written: object) -> str:
    """Normalises a keyword, so that case, spaces and hyphens do not matter."""
    return "_".join(str(written or "").casefold().replace("-", " ").split())


class Criterion(Lenient):
    """One thing that a verified query asks for.

    To write your own, set `type` to its name in `query.json`, declare its pydantic fields, and
    implement `check`. Defining the class makes that type known. Its docstring says in reports what
    was asked, and may have fields in braces.

    The three methods are JAX functions of single worlds, and run under `jit` and `vmap`. In them,
    numeric fields are arrays, and a field of type `Name` is the number that `World.name` has for
    it. Worlds that are read from files do not keep their slots or instance ids, so match objects by
    name and position.
    """

    type: ClassVar[str]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if name := keyword(vars(cls).get("type")):
            if name in CRITERIA and CRITERIA[name].__module__ == __name__:
                raise InputError(f"{cls.__name__}: {name} is the type of a built-in criterion")
            CRITERIA[name] = cls

    def check(self, before: World, after: World) -> jax.Array:
        """Returns whether the criterion is met, as a boolean of shape []."""
        raise NotImplementedError

    def may_change(self, before: World) -> jax.Array:
        """Returns a mask [N] of the initial objects that may be moved, turned or deleted. A change
        that no criterion allows gives a reward of 0. By default, none may be changed."""
        return jnp.zeros_like(before.active)

    def may_add(self, after: World) -> jax.Array:
        """Returns a mask [N] of the final objects that may be new. By default, none may be."""
        return jnp.zeros_like(after.active)

    def row(self, catalog: Catalog) -> dict[str, object]:
        return {"kind": Kind.UNKNOWN}  # to the built-in kernels

    def written(self) -> JsonObject:
        """Returns it as an entry of a query's `verification_criteria`."""
        return {"type": self.type, **self.model_dump(mode="json", exclude_unset=True)}


class Added(Criterion):
    """`expected_count` new objects of a name stand within `acceptance_radius` metres of a place."""

    type = "proximity"
    expected_element_name: str
    expected_pos: Point
    acceptance_radius: Number
    expected_count: Count = 1

    def row(self, catalog: Catalog) -> dict[str, object]:
        offer = catalog.offer(self.expected_element_name)
        return {
            "kind": Kind.ADD,
            "asset": catalog.asset_number(offer.asset_id if offer else None),
            "name": catalog.name_number(self.expected_element_name),
            "target": self.expected_pos,
            "tolerance": self.acceptance_radius,
            "count": self.expected_count or 1,
            "length": max(offer.size) if offer else 0,
        }


class Deleted(Criterion):
    """The object of this name at this place is gone."""

    type = "exact_match"
    expected_name: str
    expected_pos: Point
    expected_count_removed: Count = 1

    def row(self, catalog: Catalog) -> dict[str, object]:
        name, count = catalog.name_number(self.expected_name), self.expected_count_removed or 1
        return {"kind": Kind.DELETE, "name": name, "origin": self.expected_pos, "count": count}


class _Changed(Criterion):
    element_name: str
    original_pos: Point

    def row(self, catalog: Catalog) -> dict[str, object]:
        return {"name": catalog.name_number(self.element_name), "origin": self.original_pos}


class Moved(_Changed):
    """The object `element_name` has moved from `original_pos` to within `tolerance` metres of a
    place."""

    type = "position_delta"
    expected_pos: Point
    tolerance: Number = 0.5

    def row(self, catalog: Catalog) -> dict[str, object]:
        own = {"kind": Kind.MOVE, "target": self.expected_pos, "tolerance": self.tolerance}
        return super().row(catalog) | own


class Rotated(_Changed):
    """The object `element_name` at `original_pos` has the yaw of these three angles."""

    type = "rotation_z"
    expected_rotate: Angles
    tolerance_degrees: Number = 5.0

    def row(self, catalog: Catalog) -> dict[str, object]:
        yaw, tolerance = self.expected_rotate[2], self.tolerance_degrees
        return super().row(catalog) | {"kind": Kind.ROTATE, "yaw": yaw, "tolerance": tolerance}
