"""Times a whole turn of the episode loop, against a full draw of the same worlds and in the
released setting."""

import statistics
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from vwjax.agent.calls import format_call
from vwjax.agent.episode import Episode, Reply
from vwjax.agent.loop import EpisodeBatch
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.solution_calls import released_calls
from vwjax.data import maps
from vwjax.data.library import Library
from vwjax.profiling.benchmarks.render import SAME_TRIANGLES, SIZES, full_draws
from vwjax.profiling.benchmarks.timing import (
    BenchmarkLine,
    Timing,
    comparison,
    peak_gb,
    seconds_of,
    time_calls,
)
from vwjax.profiling.benchmarks.workloads import Stage, staged
from vwjax.utils.stopwatch import Stopwatch

_SIZE = SIZES["128x72"]
_TURNS = 6  # the first compiles
_RELEASED, _RELEASED_WORLDS = {"dialect": "vwe", "observation": "released"}, 1024
_OFFSETS = ((2, 1), (-2, -1))


def run(library: Library, worlds: int, objects: int) -> Iterator[BenchmarkLine]:
    stage = staged(library, worlds, objects, _SIZE)
    ours, spent = _time_turns(stage)
    peak = peak_gb()
    (baseline,) = time_calls(full_draws(stage, _SIZE))
    tenth, _ = _time_turns(staged(library, -(-worlds // 10), objects, _SIZE))
    yield comparison(f"env-{worlds}", ours, baseline, "ms per turn", "our full draw") | {
        "peak_gb": peak,
        "times_a_tenth": round(ours.ms / tenth.ms, 2),
        "spent_ms": spent,
    }
    yield _released(library, min(worlds, _RELEASED_WORLDS), objects)


def _released(library: Library, worlds: int, objects: int) -> BenchmarkLine:
    stage = staged(library, worlds, objects, _SIZE)
    (ours, spent), (own_dialect, _) = _time_turns(stage, **_RELEASED), _time_turns(stage)
    unframed = {case: replace(case, fixed_cameras=None) for case in stage.cases}
    refitted, _ = _time_turns(replace(stage, cases=[unframed[c] for c in stage.cases]), **_RELEASED)
    line = comparison(f"env-released-{worlds}", ours, own_dialect, "ms per turn", "our own dialect")
    return line | {"refitted_ms": round(refitted.ms, 1), "spent_ms": spent}


def _move(episode: Episode, mover: int, dx: int, dy: int) -> str:
    if episode.settings.tool_dialect.has_instance_ids:
        return format_call("asset_translate", {"id": mover, "dx": dx, "dy": dy})
    slot = episode.case.world.instance_id.tolist().index(mover)
    element = maps.listed_elements(episode.map())[slot]
    moved = element | {"pos": np.add(element["pos"], (dx, dy, 0)).round(4).tolist()}
    return released_calls({mover: element}, {mover: moved})


def _time_turns(stage: Stage, **chosen: Any) -> tuple[Timing, dict[str, float]]:
    settings = EpisodeSettings(
        width=_SIZE[0], height=_SIZE[1], look=SAME_TRIANGLES, max_turns=_TURNS + 1, **chosen
    )
    batch = EpisodeBatch(stage.cases, settings, stopwatch := Stopwatch())
    seconds, laps = [], []
    for turn in range(_TURNS):
        movers = zip(batch.episodes, stage.movers.tolist(), strict=True)
        replies = [
            Reply("<think>Move it.</think>" + _move(*each, *_OFFSETS[turn % 2])) for each in movers
        ]

        def take_turn(replies: list[Reply] = replies) -> None:
            batch.advance(dict(enumerate(replies)))
            batch.verify()
            with stopwatch("read"):  # each one's pixels, as a policy would
                for episode in batch.episodes:
                    _ = episode.observations[-1].views

        stopwatch.lap()
        seconds.append(seconds_of(take_turn))
        laps.append(stopwatch.lap())

    for episode in batch.episodes:
        assert episode.results == [[] if chosen else ["done"]] * _TURNS
        start, there, back = (each.views for each in episode.observations[:3])
        assert np.array_equal(start, back), "an earlier turn's frames have changed"
        is_framed = episode.case.fixed_cameras is not None
        assert not (is_framed and np.array_equal(start, there)), "an edit is not visible"
    median = statistics.median(seconds[1:])
    spent = {
        key: round(statistics.median(lap[key] for lap in laps[1:]) * 1e3, 1) for key in laps[0]
    }
    return Timing(median * 1e3, max(seconds[0] - median, 0)), spent
