"""The four criteria of a verified query, as `query.json` holds them.

Generators write criteria with these classes, and readers check them with the same ones.
"""

from vwjax.data.catalog import Catalog
from vwjax.data.value_types import Angles, Count, Number, Point
from vwjax.utils.files import JsonObject
from vwjax.utils.records import Lenient
from vwjax.verifier.criteria import Kind


class Criterion(Lenient):
    def row(self, catalog: Catalog) -> dict[str, object]:
        """Returns its values for the fields of `Criteria`."""
        raise NotImplementedError

    def written(self) -> JsonObject:
        kind = next(name for name, each in CRITERIA.items() if isinstance(self, each))
        return {"type": kind, **self.model_dump(exclude_unset=True)}


class Added(Criterion):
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
        }


class Deleted(Criterion):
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
    expected_pos: Point
    tolerance: Number = 0.5

    def row(self, catalog: Catalog) -> dict[str, object]:
        own = {"kind": Kind.MOVE, "target": self.expected_pos, "tolerance": self.tolerance}
        return super().row(catalog) | own


class Rotated(_Changed):
    expected_rotate: Angles
    tolerance_degrees: Number = 5.0

    def row(self, catalog: Catalog) -> dict[str, object]:
        yaw, tolerance = self.expected_rotate[2], self.tolerance_degrees
        return super().row(catalog) | {"kind": Kind.ROTATE, "yaw": yaw, "tolerance": tolerance}


CRITERIA: dict[str, type[Criterion]] = {
    "proximity": Added,
    "exact_match": Deleted,
    "position_delta": Moved,
    "rotation_z": Rotated,
}
