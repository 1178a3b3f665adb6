"""The cases that an evaluation plays."""

import functools
from collections.abc import Callable
from typing import Any

from vwjax.data.case import Case
from vwjax.data.datasets.size_limits import SizeLimits
from vwjax.data.opening import GENERATED, open_dataset
from vwjax.data.tasks.queries import QUERY_TYPES, route_of, type_of
from vwjax.evaluation.settings import EvalConfig
from vwjax.rl.config.train import TrainConfig
from vwjax.rl.tasks import Tasks
from vwjax.utils.errors import InputError
from vwjax.utils.settings import with_overrides

_GROUPS = ("verified", "unverified", "all")


def select_cases(config: EvalConfig) -> dict[str, Callable[[], Case]]:
    """By id. A case is read when it is called for."""
    wanted = {kind.strip() for kind in config.types.split(",")}
    if unknown := sorted(wanted - {*_GROUPS, *QUERY_TYPES}):
        raise InputError(
            f"--types: {unknown[0]!r} is not one of {', '.join([*_GROUPS, *QUERY_TYPES])}"
        )
    chosen = _generated(config, wanted) if config.data == GENERATED else _stored(config, wanted)
    if not chosen:
        is_limited = (config.max_objects, config.max_edits) != (None, None)
        raise InputError(
            f"{config.data}: the {config.split} split has no case of --types {config.types}"
            + " within --max-objects and --max-edits" * is_limited
        )
    return dict(list(chosen.items())[: config.limit])


def _stored(config: EvalConfig, wanted: set[str]) -> dict[str, Callable[[], Case]]:
    dataset = open_dataset(config.data)
    queries = dataset._queries(dataset._known(config.split), lambda _: {})
    dataset.library.read_small_meshes()
    limits = SizeLimits(config.max_objects, config.max_edits)

    def is_wanted(case_id: str, query: dict[str, Any]) -> bool:
        """What cannot be read may be of any type and size. It is kept, to count as an unknown."""
        if not query:
            return True
        group = "verified" if route_of(query) == "verified" else "unverified"
        if not wanted & {"all", type_of(query), group}:
            return False
        try:
            return limits.allow(query, functools.partial(dataset.case, config.split, case_id))
        except InputError:
            return True

    return {
        case_id: functools.partial(dataset.case, config.split, case_id)
        for case_id, query in queries.items()
        if is_wanted(case_id, query)
    }


def _generated(config: EvalConfig, wanted: set[str]) -> dict[str, Callable[[], Case]]:
    made = config.generator
    shape = {"task": made.task, "objects": made.objects, "edits": made.edits}
    # Its cases do not depend on how episodes are played, so the default limits are lifted.
    own = {"data": shape, "assets": made.assets, "episode": {"room": made.edits}}
    tasks = Tasks(with_overrides(TrainConfig(), own))
    count = (config.limit or made.cases) * bool(wanted & {"all", "verified", "precise_edit"})
    cases = tasks.cases(config.split, 0, count)  # type: ignore[arg-type]
    return {case.id: functools.partial(cases.__getitem__, n) for n, case in enumerate(cases)}
