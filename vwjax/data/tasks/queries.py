"""Reads `query.json`: its route, its request and its criteria."""

from typing import Any, Literal, get_args

import numpy as np

from vwjax.data import fields
from vwjax.data.catalog import Catalog
from vwjax.utils.errors import InputError, located
from vwjax.verifier.criteria import Criteria, Kind, criteria_from_rows
from vwjax.verifier.rules import Rules, StrictRules

Route = Literal["verified", "refine", "generate"]
QueryType = Literal[
    "theme_only", "theme_elements", "full_blueprint", "distractor",
    "precise_edit", "fuzzy_edit", "critique", "guidance", "restatement", "complex_description",
]  # fmt: skip

MAX_CRITERIA = 64
QUERY_TYPES: tuple[QueryType, ...] = get_args(QueryType)
CONSTRUCTION_TYPES = QUERY_TYPES[:4]
# The word by which each is known in VWE-Bench's labels, such as "Asset-level edit (fuzzy)".
_TYPE_WORDS = (
    "only elements blueprint distractor precise fuzzy critique guidance restatement complex"
)


class IncompleteCriterionError(InputError):
    """The released scorer gives such a case 0."""


def route_of(query: dict[str, Any]) -> Route:
    if _keyword(query.get("task_setting")) == "generate":
        return "generate"
    return "verified" if _keyword(query.get("verifier_type")) == "verified" else "refine"


def _keyword(written: Any) -> str:
    """Case, spaces and hyphens do not matter."""
    return "_".join(str(written or "").casefold().replace("-", " ").split())


def type_of(query: dict[str, Any]) -> str:
    """One of `QUERY_TYPES`, or else the query's own label, or `unlabelled`."""
    if route_of(query) == "verified":
        return "precise_edit"
    label = str(query.get("query_type") or "unlabelled")
    known = zip(QUERY_TYPES, _TYPE_WORDS.split(), strict=True)
    return next((kind for kind, word in known if word in label.lower()), label)


def request_of(query: dict[str, Any]) -> str:
    keys = ["user_query"] * (route_of(query) == "generate") + ["query", "description"]
    key = next((key for key in keys if query.get(key)), "scene_description")
    return fields.get(query, key, fields.text, "")


def read_criteria(query: dict[str, Any], catalog: Catalog) -> Criteria:
    listed = fields.get(query, "verification_criteria", fields.sequence, [])
    if len(listed) > MAX_CRITERIA:
        raise InputError(f"verification_criteria: {len(listed)} given; the limit is {MAX_CRITERIA}")
    if listed and _keyword(kind := query.get("verifier_type")) not in (
        "",
        "verified",
        "unverified",
    ):
        raise InputError(f"verifier_type: expected verified or unverified, not {kind!r}")
    rows = []
    for index, criterion in enumerate(listed if route_of(query) == "verified" else []):
        with located(f"verification_criteria[{index}]"):
            try:
                rows.append(_read_criterion(fields.mapping(criterion), catalog))
            except fields.MissingFieldError as error:
                raise IncompleteCriterionError(error) from None
    return criteria_from_rows(rows)


def check_criteria_types(query: dict[str, Any], criteria: Criteria, rules: Rules) -> None:
    """`vwe` fails a criterion of an unknown type, as released. `strict` gives no score for what
    it cannot check."""
    unknown = np.flatnonzero(criteria.kind == Kind.UNKNOWN)
    if len(unknown) and isinstance(rules, StrictRules):
        written = query["verification_criteria"][unknown[0]].get("type")
        raise InputError(
            f"verification_criteria[{unknown[0]}]: type: {written!r} is not proximity, "
            "exact_match, position_delta or rotation_z"
        )


def _read_criterion(criterion: dict[str, Any], catalog: Catalog) -> dict[str, Any]:
    def get(key: str, check: Any, *default: Any) -> Any:
        return fields.get(criterion, key, check, *default)

    match _keyword(criterion.get("type")):
        case "proximity":
            name = get("expected_element_name", fields.text)
            offer = catalog.offer(name)
            row = {
                "kind": Kind.ADD,
                "asset": catalog.asset_number(offer.asset_id if offer else None),
                "target": get("expected_pos", fields.point),
                "tolerance": get("acceptance_radius", fields.number),
                "count": get("expected_count", fields.count, 1) or 1,
            }
        case "exact_match":
            name = get("expected_name", fields.text)
            row = {
                "kind": Kind.DELETE,
                "origin": get("expected_pos", fields.point),
                "count": get("expected_count_removed", fields.count, 1) or 1,
            }
        case "position_delta":
            name = get("element_name", fields.text)
            row = {
                "kind": Kind.MOVE,
                "origin": get("original_pos", fields.point),
                "target": get("expected_pos", fields.point),
                "tolerance": get("tolerance", fields.number, 0.5),
            }
        case "rotation_z":
            name = get("element_name", fields.text)
            row = {
                "kind": Kind.ROTATE,
                "origin": get("original_pos", fields.point),
                "yaw": get("expected_rotate", fields.angles)[2],
                "tolerance": get("tolerance_degrees", fields.number, 5.0),
            }
        case _:
            return {"kind": Kind.UNKNOWN}
    return {**row, "name": catalog.name_number(name)}


def edit_count(query: dict[str, Any]) -> int:
    """The steps of a precise edit. An open-ended query has none."""
    criteria = query.get("verification_criteria")
    return len(criteria) if isinstance(criteria, list) else 0
