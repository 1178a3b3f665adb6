"""Reads `query.json`: its route, its request and its criteria."""

from typing import Literal

import numpy as np
from pydantic import Field

from vwjax.data.catalog import Catalog
from vwjax.data.criteria import CRITERIA, keyword
from vwjax.utils.errors import InputError, MissingFieldError, located
from vwjax.utils.files import JsonObject
from vwjax.utils.records import Lenient, validated
from vwjax.verifier.criteria import Criteria, Kind, criteria_from_rows
from vwjax.verifier.rules import Rules, StrictRules

Route = Literal["verified", "refine", "generate"]

MAX_CRITERIA = 64
TRAINING_SPLITS = ("sft", "rl")
HARD, LEVELS = "hard", (1, 2, 3, 4, 5)  # the name of a split, and its levels
# The smallest views that show the answer: the defaults of `vwjax train` and of `EpisodeSettings`.
SIGHT_SIZE, RECONSTRUCTION_SIZE = (64, 64), (256, 160)
# The paper's types of query in its order, each with the word that identifies it in VWE-Bench's
# labels, such as "Asset-level edit (fuzzy)".
PAPER_TYPES = {
    "theme_only": "only",
    "theme_elements": "elements",
    "full_blueprint": "blueprint",
    "distractor": "distractor",
    "precise_edit": "precise",
    "fuzzy_edit": "fuzzy",
    "critique": "critique",
    "guidance": "guidance",
    "restatement": "restatement",
    "complex_description": "complex",
}


class IncompleteCriterionError(InputError):
    """A criterion lacks a required field. The released scorer gives such a case 0."""


def route_of(query: JsonObject) -> Route:
    if keyword(query.get("task_setting")) == "generate":
        return "generate"
    return "verified" if keyword(query.get("verifier_type")) == "verified" else "refine"


def has_exact_reward(query: JsonObject) -> bool:
    """Whether criteria or constraints give a query its reward, so that it needs no judge."""
    return route_of(query) == "verified" or bool(query.get("constraints"))


def is_hard(query: JsonObject) -> bool:
    """Whether a query has a goal, as those of the hard split do."""
    listed = query.get("constraints")
    return isinstance(listed, list) and any(
        isinstance(each, dict) and each.get("type") == "goal" for each in listed
    )


class Labels(Lenient):
    """The keys of a query by which it is selected, and its results are grouped."""

    level: int | None = None
    twins: str | None = None  # equal for two cases that differ only in their pictures
    assets: Literal["seen", "unseen"] | None = None  # in training
    view_size: tuple[int, int] = (0, 0)  # the smallest that shows the answer
    hides_yaw: bool = False  # its map is shown without yaws


def labels_of(query: JsonObject) -> Labels:
    """Returns a hard query's labels. Any other query may use these keys as it likes."""
    return validated(Labels, query) if is_hard(query) else _NO_LABELS


_NO_LABELS = Labels()


def type_of(query: JsonObject) -> str:
    """Returns the name of a known type of query, or else the query's own label, or `unlabelled`."""
    if route_of(query) == "verified":
        return "precise_edit"
    label = str(query.get("query_type") or "unlabelled")
    known = (PAPER_TYPES | {"reconstruction": "reconstruction"}).items()
    return next((kind for kind, word in known if word in label.lower()), label)


def request_of(query: JsonObject) -> str:
    keys = ["user_query"] * (route_of(query) == "generate") + ["query", "description"]
    key = next((key for key in keys if query.get(key)), "scene_description")
    with located(key):
        return validated(str, query.get(key) or "")


class _Query(Lenient):
    verification_criteria: list[JsonObject] = Field(default=[], max_length=MAX_CRITERIA)


def read_criteria(query: JsonObject, catalog: Catalog) -> Criteria:
    listed = validated(_Query, query).verification_criteria
    if listed and keyword(kind := query.get("verifier_type")) not in (
        "",
        "verified",
        "unverified",
    ):
        raise InputError(f"verifier_type: expected verified or unverified, not {kind!r}")
    rows = []
    for index, criterion in enumerate(listed if route_of(query) == "verified" else []):
        with located(f"verification_criteria[{index}]"):
            form = CRITERIA.get(keyword(criterion.get("type")))
            try:
                rows.append(
                    validated(form, criterion).row(catalog) if form else {"kind": Kind.UNKNOWN}
                )
            except MissingFieldError as error:
                raise IncompleteCriterionError(error) from None
    return criteria_from_rows(rows)


def check_criteria_types(query: JsonObject, criteria: Criteria, rules: Rules) -> None:
    """Refuses a criterion of an unknown type under `strict`, which gives no score for what it
    cannot check. `vwe` fails such a criterion, as the released scorer does."""
    for index in np.flatnonzero(criteria.kind == Kind.UNKNOWN):
        written = query["verification_criteria"][index].get("type")
        if isinstance(rules, StrictRules) and keyword(written) not in CRITERIA:
            raise InputError(
                f"verification_criteria[{index}]: type: {written!r} is not one of "
                f"{', '.join(CRITERIA)}. If it is your own, name its FILE.py:CLASS with "
                "--episode.criteria, or for `vwjax score` with --criteria"
            )


def edit_count(query: JsonObject) -> int:
    """Returns the number of steps in a precise edit, or 0 for an open-ended query."""
    criteria = query.get("verification_criteria")
    return len(criteria) if isinstance(criteria, list) else 0


def is_shown_at(query: JsonObject, size: tuple[int, int] | None) -> bool:
    """Whether views of this size show the answer to a dataset's query. A blind policy, which has no
    size, is asked everything."""
    referents = query.get("referents")
    if type_of(query) == "reconstruction":
        least = RECONSTRUCTION_SIZE
    elif isinstance(referents, list) and "sight" in referents:
        least = SIGHT_SIZE
    else:
        least = labels_of(query).view_size
    return is_large_enough(size, least)


def is_large_enough(size: tuple[int, int] | None, least: tuple[int, int]) -> bool:
    return size is None or (size[0] >= least[0] and size[1] >= least[1])
