"""A job's process. Its order is a line of JSON on standard input, and it ends when that closes."""

import json
import os
import sys
import threading
from pathlib import Path

from vwjax.utils.errors import InputError, ServiceError
from vwjax.utils.files import JsonObject
from vwjax.utils.heap import keep_freed_memory


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


def _run(order: JsonObject) -> None:
    # Imported only now, since JAX sizes its thread pools by the cores that it finds.
    from vwjax.sweep.commands import KINDS
    from vwjax.sweep.jobs import RESULT, JobResult
    from vwjax.utils.files import write_json
    from vwjax.utils.settings import merged, with_overrides

    kind, out = KINDS[order["command"]], Path(order["out"])
    config = with_overrides(kind.defaults, merged(order["settings"], order["handed"]))
    options = {"start": Path(order["start"])} if order["start"] else {}
    options |= {"stages": order["stages"]} if order["stages"] else {}
    inputs = kind.inputs(config)  # as they are before the run, since they may be edited during it
    runs = [(seed, Path(folder)) for seed, folder in order["seeds"]]
    summaries = kind.run(config, runs) if kind.batches_seeds else [kind.run(config, out, **options)]
    for (seed, folder), summary in zip(runs, summaries, strict=True):
        settings = order["settings"] | {"seed": seed}
        result = JobResult(
            command=order["command"], settings=settings, summary=summary, inputs=inputs
        )
        write_json(folder / RESULT, result.model_dump())


def main() -> int:
    order = json.loads(sys.stdin.readline())
    if order["cores"] and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, order["cores"])
    if os.environ.get("JAX_PLATFORMS") == "cpu":
        keep_freed_memory()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        _run(order)
    except (InputError, ServiceError, OSError, FloatingPointError) as error:
        print(error)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
