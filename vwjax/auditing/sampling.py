"""Draws the cases that an audit works on."""

import random
from collections import defaultdict

from vwjax.auditing.settings import AuditSettings
from vwjax.data.case import Case
from vwjax.data.queries import check_criteria_types, has_exact_reward
from vwjax.data.query_types import TYPE_NAMES
from vwjax.data.sources.opening import selected_source
from vwjax.data.sources.selection import Selection, types_named
from vwjax.utils.errors import InputError, located


def cases_by_type(data: str, settings: AuditSettings) -> dict[str, list[Case]]:
    """Returns a random sample of each type of query that the kernels give a reward."""
    selection = Selection(types_named(settings.types))
    source = selected_source(data, settings.generator, selection)
    listed = [
        entry
        for split in ([settings.split] if settings.split else source.splits)
        for entry in source._entries_by_task(split, settings.cases, settings.seed)
        if selection.has_type(entry.query) and has_exact_reward(entry.query)
    ]
    random.Random(settings.seed).shuffle(listed)
    found: dict[str, list[Case]] = defaultdict(list)
    for entry in listed:
        if len(found[entry.kind]) < settings.cases:
            case = entry.read()
            with located(f"case {case.id}"):
                check_criteria_types(case.query, case.criteria, settings.episode.rule_set)
            if case.objects <= settings.max_objects or not source._is_varied:
                found[entry.kind].append(case)
    order = sorted(found, key=lambda kind: (*TYPE_NAMES, kind).index(kind))
    if not (kept := {kind: found[kind] for kind in order if len(found[kind]) > 1}):
        raise InputError(
            f"{data}: no type of query has two cases with criteria or constraints, within --types "
            "and --max-objects"
        )
    return kept
