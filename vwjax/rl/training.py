"""Runs the stages in order, evaluating after each, and resumes where a checkpoint left off."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path

import jax

from vwjax.data.tasks.edits import Split
from vwjax.rl.assembly import Assembly, write_description
from vwjax.rl.checks import check_settings, rehearse
from vwjax.rl.config.stages import ImitationSettings
from vwjax.rl.config.train import TrainConfig
from vwjax.rl.groups import check_rewarded
from vwjax.rl.grpo import grpo_step
from vwjax.rl.held_out import evaluate
from vwjax.rl.imitation import sft_step, warmup_step
from vwjax.rl.learning.cluster import from_leader, is_leader
from vwjax.rl.learning.gpu_share import leave_room_for
from vwjax.rl.learning.learner import Learner
from vwjax.rl.learning.network import Weights
from vwjax.rl.learning.placement import Placement
from vwjax.rl.learning.work import OPERATIONS, matmul_rate, share_of_peak
from vwjax.rl.run.checkpoints import (
    FORMAT_VERSION,
    STAGES,
    Checkpoints,
    Progress,
    open_checkpoints,
    saved_weights,
)
from vwjax.rl.run.compile_time import compiling_s
from vwjax.rl.run.folder import Log, claim, record_start, starting_run
from vwjax.rl.run.kept_episodes import keep_test_episodes
from vwjax.rl.run.trackers import open_trackers
from vwjax.rl.sampling.engine import Engine, InProcess
from vwjax.rl.sampling.sampler import Sampler
from vwjax.rl.sampling.team import Team, open_team
from vwjax.rl.sampling.vllm.engine import VllmEngine
from vwjax.rl.tasks import Tasks
from vwjax.rl.trainer import Trainer
from vwjax.scoring.statistics import paired_difference
from vwjax.utils.files import JsonObject, write_json
from vwjax.utils.heap import release_freed_memory
from vwjax.utils.stopwatch import Stopwatch

_STEPS = {"warmup": warmup_step, "sft": sft_step, "grpo": grpo_step}
_RECENT_STEPS = 10
_SHOWN_EPISODES = 8


def train(
    config: TrainConfig, out: str | Path, *, on_record: Callable[[JsonObject], None] | None = None
) -> JsonObject:
    """Runs the warm-up, SFT and GRPO, and evaluates the model after each.

    Args:
        config: The run's settings.
        out: The run's folder. If it holds an unfinished run with the same settings, that run
            resumes. A finished run goes on if `grpo.steps` is now larger.
        on_record: A function that is called with each new line of `metrics.jsonl`, as a dict.

    Returns:
        The contents of `summary.json`.

    Raises:
        InputError: If a setting or file is wrong, or the folder holds another run.
        ServiceError: If a vLLM server or the judge fails past its retries.
    """
    return run_stages(config, Path(out), on_record, time.monotonic())


def run_stages(
    config: TrainConfig,
    out: Path,
    on_record: Callable[[JsonObject], None] | None,
    started: float,
    stages_wanted: int = len(STAGES),
) -> JsonObject:
    """Runs the first `stages_wanted` stages. `started` is the `time.monotonic` from which this
    call's share of `wall_s` counts. A run that stops early is a start for other runs, and shows no
    episodes."""
    with open_run(config, out, started) as run:
        run.listeners += [on_record] if on_record else []
        run.reopen_if_longer()
        for stage in list(STAGES)[run.progress.stages_done : stages_wanted]:
            run.finish_stage(stage)

        parameters = sum(shape.size for shape in run.assembly.network.shapes().values())
        summary = _summary(run.tasks, run.progress, parameters)
        summary["work_s"] = round(_work_s(run.log.records), 2)
        summary["unknown_rewards"] = sum(each.get("unknown", 0) for each in run.steps_of("grpo"))
        summary["teacher"] = _teachers_score(run.trainer.sampler)
        if stages_wanted == len(STAGES):
            for name, weights in (("grpo", run.state.weights), ("sft", run.state.reference)):
                run.trainer.sampler.load(weights)
                from_leader(partial(_keep_test_episodes, run.trainer.sampler, out, name))
        from_leader(lambda: write_json(out / "summary.json", summary))
        return summary


@contextmanager
def open_run(config: TrainConfig, out: Path, started: float) -> Iterator["Run"]:
    """Opens a run at its latest checkpoint, or starts it if it has none."""
    leave_room_for(config.vllm)
    tasks = Tasks(config)
    check_settings(config)
    from_leader(tasks.open)  # it fills the caches that the others then read
    from_leader(lambda: rehearse(tasks))
    placement = Placement.on_all_devices(config.learner.sequence_shards)
    with (
        open_team(len(config.vllm.urls)) as team,
        claim(out, tasks),
        open_checkpoints(out, config.keep_checkpoints) as checkpoints,
    ):
        with team.together():
            if not is_leader():
                tasks.open()
        if not checkpoints.exist:
            from_leader(lambda: _describe_model(out / "model", tasks))
        assembly = Assembly(out / "model", config, placement)
        learner = assembly.learner(courier := team.courier(placement))
        with _engine(assembly, learner, tasks, out, team) as engine, ExitStack() as stack:
            timed = Stopwatch(compiling_s)
            sampler = Sampler(tasks, assembly.prompters, engine, timed, team, courier)
            trainer = Trainer(tasks, sampler, learner, timed, out if is_leader() else None)
            run = Run(assembly, trainer, checkpoints, out, started)
            if is_leader():
                run.listeners += [stack.enter_context(open_trackers(config, out, run.log.records))]
            yield run


def _describe_model(folder: Path, tasks: Tasks) -> None:
    if tasks.config.start_from:
        shutil.copytree(starting_run(tasks.config)[0] / "model", folder, dirs_exist_ok=True)
    else:
        write_description(folder, tasks)


def _first_weights(assembly: Assembly, out: Path) -> Weights:
    if not assembly.config.start_from:
        return assembly.first_weights(trained=True)
    run, step = from_leader(lambda: record_start(out, *starting_run(assembly.config)))
    return jax.tree.map(assembly.placement.put, saved_weights(run, assembly.network, step))


def _engine(
    assembly: Assembly, learner: Learner, tasks: Tasks, out: Path, team: Team
) -> AbstractContextManager[Engine]:
    if assembly.config.vllm.is_used:
        return VllmEngine(assembly, learner, tasks, out / "sampler", team)
    return nullcontext(InProcess(assembly, learner))


class Run:
    def __init__(
        self,
        assembly: Assembly,
        trainer: Trainer,
        checkpoints: Checkpoints,
        out: Path,
        started: float,
    ) -> None:
        self.assembly, self.trainer, self._checkpoints = assembly, trainer, checkpoints
        self.tasks, learner = trainer.tasks, trainer.learner
        if checkpoints.exist:
            self.state, self.progress = checkpoints.restore(learner)
        else:
            self.state = learner.begin_stage(_first_weights(assembly, out))
            self.progress = Progress()
        self.log = Log(out, self.progress.records)
        if self.tasks.curriculum:
            self.tasks.curriculum.records = self.log.records
        self.listeners: list[Callable[[JsonObject], None]] = []
        self._started = started - self.progress.wall_s
        matmul_rate(self.tasks.config.learner.dtype)  # it is measured now, while all is idle
        self._operations = OPERATIONS.total  # at the last record

    def begin_stage(self) -> None:
        """Starts a new optimiser, and takes the present weights as the reference."""
        weights = self.state.weights
        del self.state  # two optimisers may not fit at once
        self.state = self.trainer.learner.begin_stage(weights)

    def reopen_if_longer(self) -> None:
        """Takes up an ended stage that now has more steps, if no later stage has taken any. The
        checkpoint at a stage's end still has its optimiser and reference."""
        if (progress := self.progress).step:
            return
        for number, stage in reversed(list(enumerate(STAGES))[1 : progress.stages_done]):
            taken = progress.results[STAGES[stage]]["steps"]
            if not self._is_finished(stage, taken):
                progress.stages_done, progress.step = number, taken
            if taken:
                return

    def _is_finished(self, stage: str, step: int) -> bool:
        config = self.tasks.config
        settings = {"warmup": config.warmup, "sft": config.sft, "grpo": config.grpo}[stage]
        if isinstance(settings, ImitationSettings) and step >= _RECENT_STEPS:
            recent = sum(each["accuracy"] for each in self.steps_of(stage)[-_RECENT_STEPS:])
            if recent / _RECENT_STEPS >= settings.stop_at_accuracy:
                return True
        return step >= settings.steps or (stage == "warmup" and bool(config.start_from))

    def finish_stage(self, stage: str) -> None:
        progress, config, result = self.progress, self.tasks.config, STAGES[stage]
        if progress.step == 0:
            self.begin_stage()
        while not self._is_finished(stage, progress.step):
            self.state, metrics = _STEPS[stage](self.trainer, self.state, progress.step)
            progress.step += 1
            self._record({"stage": stage, "step": progress.step, **metrics})
            if stage == "grpo":
                check_rewarded(config, self.steps_of(stage))
            is_due = (
                stage != "warmup" and config.eval.every and progress.step % config.eval.every == 0
            )
            is_best = is_due and self._validate(stage)
            if progress.step % config.checkpoint_every == 0 or (
                is_best and config.keep_checkpoints in ("best", "all")
            ):
                self._save()
        scores = self._evaluate("test")
        self.trainer.sampler.end_stage()
        progress.results[result] = {**scores, "steps": progress.step}
        del scores["cases"]
        self._record({"stage": "eval", "of": result, **scores})
        progress.stages_done, progress.step = progress.stages_done + 1, 0
        self._save()

    def _evaluate(self, split: Split) -> JsonObject:
        synced = self.trainer.sampler.load(self.state.weights)
        return evaluate(self.trainer.sampler, split) | synced

    def _save(self) -> None:
        records = enumerate(self.log.records, start=1)
        ends = {each["of"]: number for number, each in records if each["stage"] == "eval"}
        self._checkpoints.save(self.state, self.progress, ends.values())

    def steps_of(self, stage: str) -> list[JsonObject]:
        return [each for each in self.log.records if each["stage"] == stage]

    def _validate(self, stage: str) -> bool:
        """Scores the validation split, and returns whether that score is the best so far."""
        progress, scores = self.progress, self._evaluate("val")
        del scores["cases"]
        self._record({"stage": "validation", "of": stage, "step": progress.step, **scores})
        if is_best := progress.best is None or scores["pass_at_1"] > progress.best[0]:
            progress.best = scores["pass_at_1"], progress.records
        return is_best

    def _record(self, record: JsonObject) -> None:
        self.progress.wall_s = round(time.monotonic() - self._started, 2)
        times = {"time_s": self.trainer.timed.lap(), "wall_s": self.progress.wall_s}
        operations, self._operations = OPERATIONS.total - self._operations, OPERATIONS.total
        share = share_of_peak(operations, _work_s([times]), self.tasks.config.learner.dtype)
        self.log.append(record | times | {"share_of_peak": share})
        if "compile" in self.log.records[-1]["time_s"]:
            release_freed_memory()
        self.progress.records = len(self.log.records)
        for listener in self.listeners:
            listener(self.log.records[-1])


def _work_s(records: list[JsonObject]) -> float:
    """Returns the seconds of all steps and evaluations, without compiling or starting up."""
    times = (item for record in records for item in record["time_s"].items())
    return sum(seconds for activity, seconds in times if activity != "compile")


def _summary(tasks: Tasks, progress: Progress, parameters: int) -> JsonObject:
    """Returns a run's summary, which gives each measure by stage."""
    results = progress.results
    measures = dict.fromkeys(key for each in results.values() for key in each if key != "cases")
    return {
        "version": FORMAT_VERSION,
        "rules": tasks.config.episode.rules,
        "strict_changes": tasks.config.episode.strict.changes(),
        **{key: {name: each.get(key) for name, each in results.items()} for key in measures},
        "grpo_gain": _gain(progress.results),
        "eval_split": tasks.config.eval.split,
        "eval_cases": tasks.test_cases,
        "parameters": parameters,
        "wall_s": progress.wall_s,
    }


def _keep_test_episodes(sampler: Sampler, out: Path, stage: str) -> None:
    count = min(_SHOWN_EPISODES, sampler.tasks.test_cases, sampler.tasks.config.sampler_batch)
    keep_test_episodes(out, stage, sampler.play_held_out("test", range(count)))


def _teachers_score(sampler: Sampler) -> JsonObject | None:
    """Scores the teacher on the reported cases. The oracle is not scored, since it is always
    right."""
    if sampler.tasks.config.sft.teacher == "oracle":
        return None
    scores = evaluate(sampler, "test", sampler.teacher)
    return {key: scores[key] for key in ("pass_at_1", "interval", "by_kind")}


def _gain(results: dict[str, JsonObject]) -> dict[str, float] | None:
    """Returns GRPO's Pass@1 minus the cold start's, paired by case, with its 95% interval."""
    before, after = (results.get(name, {}).get("cases", {}) for name in ("sft", "grpo"))
    if not (common := [key for key in before if key in after]):
        return None
    later, earlier = ([side[key][1] for key in common] for side in (after, before))
    return paired_difference(later, earlier, worlds=[before[key][0] or key for key in common])
