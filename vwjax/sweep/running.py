"""Runs whatever a sweep has left to do. A start goes before the runs that begin from it."""

from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace

from vwjax.sweep.executors import Executor
from vwjax.sweep.jobs import Job


def jobs_left(runs: list[Job]) -> list[Job]:
    def needed(job: Job) -> list[Job]:
        if job.is_finished:
            return []
        return [*(needed(job.start) if job.start and not job.has_begun else ()), job]

    return list(dict.fromkeys(job for run in runs for job in needed(run)))


def batched_by_variant(jobs: list[Job]) -> list[Job]:
    """Returns one job for each variant, which also runs the variant's other seeds."""
    seeds: dict[str, list[Job]] = {}
    for job in jobs:
        seeds.setdefault(job.variant, []).append(job)
    return [replace(first, companions=others) for first, *others in seeds.values()]


def run_jobs(jobs: list[Job], executor: Executor, say: Callable[[str], None]) -> dict[Job, str]:
    """Runs the jobs, and returns the reason for each failure."""
    for job in jobs:
        executor.check(job)
    waiting, running, failures = list(jobs), dict[Future[int], Job](), dict[Job, str]()
    unended = set(jobs)

    def end(job: Job, failure: str | None) -> None:
        unended.remove(job)
        failures.update({job: failure} if failure else {})
        count = f"[{len(jobs) - len(unended)}/{len(jobs)}]"
        say(f"{count} {job.name}: {f'failed: {failure}' if failure else 'done'}")

    while unended:
        for job in list(waiting):
            start = None if job.start is None or job.has_begun else job.start
            if start in failures:
                waiting.remove(job)
                end(job, f"its {start.variant} failed")
            elif start not in unended and (future := executor.submit(job)):
                waiting.remove(job)
                running[future] = job
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            job = running.pop(future)
            end(job, _failure(job, future))
    return failures


def _failure(job: Job, future: Future[int]) -> str | None:
    if error := future.exception():
        return f"{type(error).__name__}: {str(error).strip().splitlines()[-1:]}"
    if status := future.result():
        last = job.log.read_text("utf-8", "replace").strip().splitlines()[-1]
        return f"{f'killed by signal {-status}' if status < 0 else last} (see {job.log})"
    if (result := job.result) is None:
        return f"it left no result in {job.out}; every node must see that folder"
    return None if result.is_whole else f"unknowns: {next(iter(result.summary['unknown_causes']))}"
