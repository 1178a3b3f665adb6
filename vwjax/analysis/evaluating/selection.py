"""The cases that an evaluation plays."""

import functools
from collections.abc import Callable

from vwjax.analysis.evaluating.players import run_of
from vwjax.analysis.evaluating.settings import GENERATED, EvalConfig
from vwjax.data.case import Case
from vwjax.data.opening import open_dataset
from vwjax.data.queries import QUERY_TYPES, route_of, type_of
from vwjax.errors import InputError
from vwjax.rl.config import TrainConfig
from vwjax.rl.tasks import Tasks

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
        raise InputError(
            f"{config.data}: the {config.split} split has no case of --types {config.types}"
        )
    return dict(list(chosen.items())[: config.limit])


def _stored(config: EvalConfig, wanted: set[str]) -> dict[str, Callable[[], Case]]:
    dataset = open_dataset(config.data)
    queries = dataset._queries(dataset._known(config.split), lambda _: {})
    dataset.library.read_small_meshes()
    return {
        case_id: functools.partial(dataset.case, config.split, case_id)
        for case_id, query in queries.items()
        # An unreadable query may be of any type, so it is kept, to be counted as an unknown.
        if not query
        or wanted
        & {"all", type_of(query), "verified" if route_of(query) == "verified" else "unverified"}
    }


def _generated(config: EvalConfig, wanted: set[str]) -> dict[str, Callable[[], Case]]:
    """As the policy's own run made them, or as the demo does."""
    run = run_of(config.policy) or TrainConfig()
    tasks = Tasks(TrainConfig() if run.data.source else run)
    count = (config.limit or tasks.test_cases) * bool(wanted & {"all", "verified", "precise_edit"})
    cases = tasks.cases(config.split, 0, count)  # type: ignore[arg-type]
    return {case.id: functools.partial(cases.__getitem__, n) for n, case in enumerate(cases)}
