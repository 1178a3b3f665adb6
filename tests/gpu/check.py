"""`make gpu-check`: runs the GPU tests, the benchmarks and a short training run, goes on past a
failure, and writes all that they print to one JSON file."""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

TOTAL_S = 540  # of ten minutes, since installing takes the rest
_TAIL_LINES = 40
_TESTS = ["tests/gpu", "tests/render/test_cuda.py", "tests/render/test_nvdiffrast.py"]


def steps(folder, is_rehearsal):
    """Returns each step's share of the time, and the module that it runs with its arguments."""
    small = ["--worlds", "64", "--objects", "8"] * is_rehearsal
    pytest = ["pytest", "-v", "--tb=short", "-m", "not integration and not compile"]
    return {
        "doctor": (1, ["vwjax", "doctor", "--json"]),
        "bench render": (3, ["vwjax", "bench", "render", "--json", *small]),
        "train": (4, ["vwjax", "train", "smoke", "--out", str(folder / "run")]),
        "bench verifier": (6, ["vwjax", "bench", "verifier", "--json", *small]),
        "bench env": (5, ["vwjax", "bench", "env", "--json", *small]),
        "tests": (8, [*pytest, *_TESTS]),
    }


def run(arguments, limit_s):
    started = time.monotonic()
    with subprocess.Popen(
        [sys.executable, "-u", "-m", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as child:
        try:
            said = child.communicate(timeout=limit_s)[0]
            outcome = "failed" if child.returncode else "passed"
        except subprocess.TimeoutExpired:
            os.killpg(child.pid, signal.SIGKILL)
            said, outcome = child.communicate()[0], "out of time"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
    lines = said.splitlines()
    return {
        "outcome": outcome,
        "seconds": round(time.monotonic() - started, 1),
        "figures": [json.loads(line) for line in lines if line.startswith('{"')],
        "output": [line for line in lines if not line.startswith('{"')],
    }


def run_all(planned, out, total_s=TOTAL_S):
    """A step may take its share of the time that is left, so a quick one gives later ones more."""
    deadline, results = time.monotonic() + total_s, {}
    for name, (share, arguments) in planned.items():
        shares_left = sum(each for other, (each, _) in planned.items() if other not in results)
        result = results[name] = run(arguments, (deadline - time.monotonic()) * share / shares_left)
        out.write_text(json.dumps(results, indent=1), "utf-8")
        print(f"{name}: {result['outcome']}, {result['seconds']} s", flush=True)
        if result["outcome"] != "passed":
            print(*result["output"][-_TAIL_LINES:], sep="\n", flush=True)
    print(f"The results are in {out}.")
    return any(result["outcome"] != "passed" for result in results.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--rehearse", action="store_true", help="Run on the CPU, at a small size.")
    options = parser.parse_args()
    # This process must not take a GPU itself, so JAX is told, and each step fails if it has none.
    os.environ["JAX_PLATFORMS"] = "cpu" if options.rehearse else "cuda,cpu"
    with tempfile.TemporaryDirectory() as folder:
        return run_all(steps(Path(folder), options.rehearse), options.out)


if __name__ == "__main__":
    sys.exit(main())
