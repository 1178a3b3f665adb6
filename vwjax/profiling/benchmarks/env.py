"""A whole turn of the episode loop, beside a full draw of the same worlds."""

import statistics
from collections.abc import Iterator

import numpy as np

from vwjax.agent.calls import format_call
from vwjax.agent.episode import Reply
from vwjax.agent.loop import EpisodeBatch
from vwjax.agent.settings import EpisodeSettings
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


def _time_turns(stage: Stage) -> tuple[Timing, dict[str, float]]:
    settings = EpisodeSettings(
        width=_SIZE[0], height=_SIZE[1], look=SAME_TRIANGLES, max_turns=_TURNS + 1
    )
    batch = EpisodeBatch(stage.cases, settings, stopwatch := Stopwatch())
    seconds, laps = [], []
    for turn in range(_TURNS):
        dx, dy = _OFFSETS[turn % 2]
        calls = [{"id": mover, "dx": dx, "dy": dy} for mover in stage.movers.tolist()]
        replies = [
            Reply("<think>Move it.</think>" + format_call("asset_translate", c)) for c in calls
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
        assert all(each.text.startswith("done\n") for each in episode.observations[1:])
        start, there, back = (each.views for each in episode.observations[:3])
        assert np.array_equal(start, back), "an earlier turn's frames have changed"
        assert not np.array_equal(start, there), "an edit is not visible"
    median = statistics.median(seconds[1:])
    spent = {
        key: round(statistics.median(lap[key] for lap in laps[1:]) * 1e3, 1) for key in laps[0]
    }
    return Timing(median * 1e3, max(seconds[0] - median, 0)), spent
