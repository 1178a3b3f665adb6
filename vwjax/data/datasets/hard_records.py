"""The lines of a built dataset's `hard.jsonl`. Each has a small world of its own."""

from dataclasses import replace

from vwjax.data.case import Case, Step
from vwjax.data.case_files import build_case
from vwjax.data.datasets.records import Record, ground_and_sky
from vwjax.data.library import Library
from vwjax.utils.files import JsonObject


class HardRecord(Record):
    world: str  # twins share it
    query: JsonObject
    map: JsonObject
    components: JsonObject  # as in `component_info.json`
    solution: list[Step]

    def case(self, library: Library) -> Case:
        places = ("query", "map", "components")
        case = build_case(self.id, self.query, self.map, self.components, library, places)
        focus, solution = ground_and_sky(case.world), tuple(self.solution)
        case = replace(case, focus=focus, seed_world=self.world, solution=solution)
        _ = case.goal  # so that a fault in it is reported with its file
        return case
