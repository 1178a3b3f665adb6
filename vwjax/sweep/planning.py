"""Turns a sweep file into runs, each with its settings checked, before any of them starts."""

from pathlib import Path

from vwjax.rl.checks import rehearse
from vwjax.rl.config.train import TrainConfig
from vwjax.rl.run.folder import MAY_CHANGE
from vwjax.rl.tasks import Tasks
from vwjax.sweep.commands import KINDS
from vwjax.sweep.jobs import Job
from vwjax.sweep.running import jobs_left
from vwjax.sweep.starts import share_starts
from vwjax.sweep.sweep_file import Needs, SweepFile, Table, variants_of
from vwjax.utils.digests import changed_inputs
from vwjax.utils.errors import InputError, located
from vwjax.utils.settings import changed_settings, merged, with_overrides


def plan_runs(sweep: SweepFile, path: Path, out: Path, extra: Table) -> list[Job]:
    """Lists a sweep's runs, one seed after another, so that an interrupted sweep has compared every
    variant. `extra` settings come from flags."""
    is_file = sweep.base and (
        sweep.base.endswith(".toml") or ".py:" in sweep.base or "/" in sweep.base
    )
    base, runs = str(path.parent / str(sweep.base)) if is_file else sweep.base, []
    with located(path):
        variants = variants_of(sweep)
        for seed in sweep.seeds:
            for variant in variants:
                with located(variant.name):
                    settings = merged(variant.settings, extra) | {"seed": seed}
                    if "wandb" in extra.get("log", ()):
                        settings = merged(
                            {"log": {"group": f"{path.stem} {variant.name}"}}, settings
                        )
                    config = KINDS[sweep.command].resolve(base, settings)
                    _check_needs(config, variant.needs)
                    if isinstance(config, TrainConfig) and seed == sweep.seeds[0]:
                        rehearse(Tasks(config))
                job = Job(
                    variant=variant.name,
                    command=sweep.command,
                    settings=config.model_dump(mode="json"),
                    needs=variant.needs,
                    out=out / "runs" / variant.folder / f"seed-{seed}",
                )
                runs.append(job)
    if sweep.command == "train":
        share_starts(runs, out)
    # A run that has not begun will copy its start.
    for job in dict.fromkeys([*runs, *jobs_left(runs)]):
        _check_unchanged(job)
    return runs


def _check_needs(config: object, needs: Needs) -> None:
    vllm = config.vllm if isinstance(config, TrainConfig) else None
    wanted = (
        vllm.servers * vllm.tensor_parallel if vllm and vllm.environment and not vllm.urls else 0
    )
    if needs.sampler_gpus not in (0, wanted):
        raise InputError(f"needs.sampler_gpus: the servers that this run starts need {wanted} GPUs")
    if not needs.sampler_gpus and 0 < needs.learner_gpus < wanted:
        raise InputError(f"needs.learner_gpus: vLLM shares these GPUs, and needs {wanted}")


def _check_unchanged(job: Job) -> None:
    """Refuses a finished run whose settings or files have changed, since the table would give its
    old figures under the new name."""
    if (result := job.result) is None:
        return
    changed = [f"command is {result.command}, not {job.command}"]
    if result.command == job.command:
        with located(job.out):
            stored, given = (
                with_overrides(KINDS[job.command].defaults, each.settings) for each in (result, job)
            )
        changed = changed_settings(stored, given, (*MAY_CHANGE, "sampling.concurrency"))
        if not changed and result.inputs:
            changed = changed_inputs(result.inputs, KINDS[job.command].inputs(given))
    if changed:
        raise InputError(
            f"{job.out}: holds a run in which {'; '.join(changed)}. "
            "Delete it, rename its variant or choose another --out."
        )
