"""Draws the cases that an audit works on."""

import functools
import random
from collections import defaultdict
from collections.abc import Callable, Iterator

from vwjax.auditing.settings import AuditSettings
from vwjax.data.case import Case
from vwjax.data.sources.selection import Selection, types_named
from vwjax.data.opening import GENERATED, open_dataset
from vwjax.data.sources.generated import CaseGenerator
from vwjax.data.queries import QUERY_TYPES, check_criteria_types, route_of, type_of
from vwjax.utils.errors import InputError, located


def cases_by_type(data: str, settings: AuditSettings) -> dict[str, list[Case]]:
    """Returns a random sample of each type of query that the kernels give a reward."""
    selection = Selection(types_named(settings.types), None, None)
    listed = (
        _generated(settings, selection) if data == GENERATED else _stored(data, settings, selection)
    )
    found: dict[str, list[Case]] = defaultdict(list)
    for kind, read in listed:
        if len(found[kind]) < settings.cases:
            case = read()
            with located(f"case {case.id}"):
                check_criteria_types(case.query, case.criteria, settings.episode.rule_set)
            found[kind] += [case] * (data == GENERATED or case.objects <= settings.max_objects)
    order = sorted(found, key=lambda kind: (*QUERY_TYPES, kind).index(kind))
    if not (kept := {kind: found[kind] for kind in order if len(found[kind]) > 1}):
        raise InputError(
            f"{data}: no type of query has two cases with criteria or constraints, within --types "
            "and --max-objects"
        )
    return kept


def _stored(
    data: str, settings: AuditSettings, selection: Selection
) -> Iterator[tuple[str, Callable[[], Case]]]:
    dataset = open_dataset(data)
    listed = [
        (split, case_id, query)
        for split in ([settings.split] if settings.split else dataset.splits)
        for case_id, query in selection.queries(dataset, split).items()
        if route_of(query) == "verified" or query.get("constraints")
    ]
    random.Random(settings.seed).shuffle(listed)
    for split, case_id, query in listed:
        yield type_of(query), functools.partial(dataset.case, split, case_id)


def _generated(
    settings: AuditSettings, selection: Selection
) -> Iterator[tuple[str, Callable[[], Case]]]:
    made = settings.generator
    generator = CaseGenerator(made, made.assets, "generator")
    for number, task in enumerate(made.tasks):
        make = functools.partial(generator.of_task, number, "rl", settings.seed)
        if selection.has_type(make(0).query):
            yield from ((task.label, functools.partial(make, n)) for n in range(settings.cases))
