"""Trains an identical warm-up or cold start once. A run that begins as a copy of it goes on as a
resumed run does, so it reaches the weights that it would have reached alone."""

import hashlib
import json
import shutil
from pathlib import Path

from vwjax.rl.config.train import TrainConfig
from vwjax.rl.run.checkpoints import saved_steps
from vwjax.rl.run.inputs import INPUTS, stored_inputs
from vwjax.sweep.jobs import Job
from vwjax.utils.files import new_folder, write_json

_NAMES = {2: "cold start", 1: "warm-up"}  # by the stages done


def share_starts(runs: list[Job], out: Path) -> None:
    """Finds runs whose early stages are identical, and gives them one `start` job that trains those
    stages."""
    jobs = list(runs)
    for stages, name in _NAMES.items():
        alike: dict[str, list[Job]] = {}
        for job in jobs:
            if job.start is None and (settings := _until(job, stages)):
                alike.setdefault(json.dumps(settings, sort_keys=True), []).append(job)
        for text, sharers in alike.items():
            digest = hashlib.sha256(f"{stages} {text}".encode()).hexdigest()[:12]
            start = Job(
                variant=f"{name} {digest}",
                command="train",
                settings=json.loads(text),
                needs=sharers[0].needs,
                out=out / "starts" / digest,
                stages=stages,
            )
            if len(sharers) > 1 or start.has_begun:
                jobs.append(start)
                for job in sharers:
                    job.start = start


def _until(job: Job, stages: int) -> dict[str, object] | None:
    """Returns a job's settings, without those that no step or evaluation of these stages reads."""
    own, blank = job.settings, TrainConfig().model_dump(mode="json")

    def skipped(stage: str) -> dict[str, object]:
        # These add to a small model's vocabulary.
        kept = {key: own[stage][key] for key in ("view_schedule", "reasoning") if key in own[stage]}
        return blank[stage] | {"steps": 0} | kept

    settings = own | {"grpo": skipped("grpo"), "log": blank["log"]}
    if stages == 1 and own["data"]["source"] and not own["model"]["pretrained"]:
        return None  # its vocabulary is drawn from SFT's cases
    return settings | {"sft": skipped("sft")} if stages == 1 else settings


def copy_start(start: Path, out: Path, config: TrainConfig) -> None:
    with new_folder(out) as folder:
        for name in ("model", *(f"checkpoints/{number}" for number in saved_steps(start))):
            shutil.copytree(start / name, folder / name)
        shutil.copy(start / "metrics.jsonl", folder)
        write_json(folder / INPUTS, stored_inputs(start))
        write_json(folder / "config.json", config.model_dump(mode="json"))
