"""Sweep files, the runs that they make, and their tables. Nothing here starts a run."""

import csv
import re
import time
from concurrent.futures import Future
from dataclasses import replace

import pytest

from tests.helpers import FIXTURES, ROOT
from vwjax.cli.main import main
from vwjax.rl.config.machines import VllmSettings
from vwjax.rl.sampling.vllm.process import gpus_of
from vwjax.sweep import executors
from vwjax.sweep.commands import KINDS
from vwjax.sweep.jobs import RESULT, JobResult
from vwjax.sweep.planning import plan_runs
from vwjax.sweep.running import jobs_left, run_jobs
from vwjax.sweep.sweep_file import read_sweep
from vwjax.sweep.tables import Column, _figure
from vwjax.utils.files import write_json
from vwjax.utils.settings import with_overrides

SWEEPS = sorted(ROOT.glob("experiments/*.toml"))


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(tmp_path, text):
    (path := tmp_path / "my 实验.toml").write_text(text, "utf-8")
    return path


def plan(tmp_path, text):
    path = written(tmp_path, text)
    return plan_runs(read_sweep(path), path, tmp_path / "out", {})


def finish(job, **summary):
    result = JobResult(command=job.command, settings=job.settings, summary=summary)
    write_json(job.out / RESULT, result.model_dump())


@pytest.mark.parametrize(
    "path",
    # Checking a sweep of the retriever needs PyTorch.
    [pytest.param(p, marks=[pytest.mark.integration] * (p.stem == "retriever")) for p in SWEEPS],
    ids=lambda path: path.stem,
)
def test_each_experiment_is_valid_at_both_scales_and_has_its_result(path, tmp_path, capsys):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    assert main(["sweep", str(path), "--dry-run"]) == 0
    sweep, lines = read_sweep(path), capsys.readouterr().out.splitlines()
    assert len(lines) % len(sweep.seeds) == 0 and not (tmp_path / "runs").exists()
    if not path.stem.endswith(("smoke", "-language")):
        (tmp_path / "vwe-prompts.toml").write_text("version = 1")
        assert main(["sweep", str(path), "--dry-run", "--paper-scale"]) == 0
    if f"[Table]({path.stem}.md)" in (path.parent / "README.md").read_text("utf-8"):
        table = path.with_suffix(".md").read_text("utf-8")
        assert sweep.question in table and path.with_suffix(".png").exists()
        assert all(line.split(", seed")[0] in table for line in lines)
        assert len(sweep.seeds) >= 3 or sweep.command == "eval"


def test_variants_are_crossed_with_the_grid_however_keys_are_written(tmp_path):
    runs = plan(
        tmp_path,
        '\ufeffbase = "smoke"\r\nseeds = [3, 4]\r\nsettings."grpo.steps" = 7\r\n'
        '[variants]\r\na = {}\r\n"b/c" = { grpo.steps = 9, needs.cores = 2 }\r\n'
        '[grid]\r\n"grpo.group_size" = [2, 4]\r\nepisode.views = [["top"]]\r\n',
    )
    found = [(j.settings["seed"], j.needs.cores, j.settings["grpo"]["steps"]) for j in runs[::2]]
    assert found == [(3, 1, 7), (3, 2, 9), (4, 1, 7), (4, 2, 9)]
    assert [job.settings["grpo"]["group_size"] for job in runs] == [2, 4] * 4
    assert runs[2].name == 'b/c grpo.group_size=2 episode.views=["top"], seed 3'
    assert {job.out.parent.parent for job in runs} == {tmp_path / "out/runs"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("seed = [1]", "seed: Extra inputs"),
        ("seeds = [1, 1]", "listed twice"),
        ("settings.seed = 1", "in the list `seeds`"),
        ("grid.grpo.steps = 5", "grid.grpo.steps: expected a list"),
        ("grid.grpo.stesp = [5]", "grpo.stesp=5: grpo.stesp: Extra inputs"),
        ("grid.grpo.group_size = [8, 1]", "grpo.group_size=1: grpo.group_size: Input should be"),
        ("grid.grpo.steps = [1, 1]", "would share a folder"),
        ("[variants]\nA = {}\na = {}", "A and a would share a folder"),
        ('variants.a.episode.tools = ["asset_plaec"]', "a: episode.tools: asset_plaec is not"),
        ('variants.a.grpo.reward = "none.py:f"', "a: grpo.reward: none.py: no such file"),
        ("variants.a.needs.gpus = 1", "a: needs: gpus: Extra inputs"),
        ("needs.sampler_gpus = 2", "needs.sampler_gpus: the servers that this run starts need 0"),
        ("needs.learner_gpus = 64", "needs 1 cores and 64 GPUs, and the sweep has"),
        ('base = "absent.toml"', "absent.toml: no such file"),
        ('against = "b"\nvariants.a = {}', "against: b is not a"),
        ('command = "eval"', "policy: this setting is required"),
        ('command = "eval"\ngrid.policy = ["noop", "orcale"]', "orcale is not oracle"),
        ("paper_scale.bass = 1", "paper_scale: bass: Extra inputs"),
        ("version = 2", "version: Input should be 1"),
        ("".join(f"grid.a{n} = [1, 2, 3]\n" for n in range(40)), "the limit is 10000"),
    ],
)
def test_a_fault_is_named_before_anything_starts(text, cause, tmp_path, capsys):
    assert main(["sweep", str(written(tmp_path, text)), "--out", "out"]) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out/runs").exists()


SHARING = """
base = "smoke"
seeds = [0, 1]
[variants]
a = {}
b = { grpo.kl_weight = 0 }
longer = { sft.steps = 9 }
blind = { episode.views = [] }
"""


def test_only_identical_starts_are_shared_and_only_those_needed_are_run(tmp_path):
    a, b, longer, blind, *others = runs = plan(tmp_path, SHARING)
    assert a.start is b.start and (a.start.stages, longer.start.stages) == (2, 1)
    assert longer.start is a.start.start and blind.start is None
    assert others[0].start.out != a.start.out
    assert jobs_left(runs[:4]) == [longer.start, a.start, a, b, longer, blind]
    for job in (a, b, blind):
        finish(job)
    assert jobs_left(runs[:4]) == [longer.start, longer]


def test_a_failed_start_fails_its_runs_and_no_others(tmp_path):
    runs = plan(tmp_path, SHARING)[:4]

    class FailsColdStarts:
        def check(self, job):
            pass

        def submit(self, job):
            future = Future()
            if job.stages == 2:
                future.set_exception(RuntimeError("lost"))
            else:
                finish(job)
                future.set_result(0)
            return future

    failures = run_jobs(jobs_left(runs), FailsColdStarts(), print)
    assert list(failures) == [runs[0].start, *runs[:2]]
    assert [job.is_finished for job in runs] == [False, False, True, True]


def test_a_finished_run_of_other_settings_is_not_passed_off(tmp_path, capsys):
    finish(plan(tmp_path, SHARING)[1])
    changed = written(tmp_path, SHARING.replace("kl_weight = 0", "kl_weight = 1"))
    assert main(["sweep", str(changed), "--out", "out"]) == 2
    assert "grpo.kl_weight is 0.0, not 1.0" in capsys.readouterr().err


def test_a_finished_run_on_a_file_that_has_since_changed_is_not_passed_off(tmp_path, capsys):
    (words := tmp_path / "words.toml").write_text("refine.system = 'Edit.'")
    text = "command = 'eval'\nseeds = [0]\n[settings]\npolicy = 'noop'\ndata = 'generated'\n"
    text += "episode.templates = 'words.toml'"
    (job,) = plan(tmp_path, text)
    kind = KINDS["eval"]
    inputs = kind.inputs(with_overrides(kind.defaults, job.settings))
    result = JobResult(command="eval", settings=job.settings, summary={}, inputs=inputs)
    write_json(job.out / RESULT, result.model_dump())
    assert plan(tmp_path, text)[0].is_finished
    words.write_text("refine.system = 'Edit with care.'")
    assert main(["sweep", str(written(tmp_path, text)), "--out", "out"]) == 2
    assert "words.toml has changed" in capsys.readouterr().err


def test_no_two_running_jobs_share_a_core_a_gpu_or_a_port(tmp_path, monkeypatch):
    # In place of Python, a program that logs its order and devices and then waits for its pipe.
    (program := tmp_path / "python").write_text(
        '#!/bin/sh\nread -r order\necho "$CUDA_VISIBLE_DEVICES $order"\nread -r _\n'
    )
    program.chmod(0o755)
    monkeypatch.setattr("sys.executable", str(program))
    runs = plan(
        tmp_path,
        "seeds = [0, 1, 2]\nneeds = { cores = 2, learner_gpus = 1, sampler_gpus = 2 }\n"
        'settings.vllm = { environment = "v", servers = 2 }',
    )
    local = executors.Local(list(range(8)), list("abcdefg"))
    try:
        first, _, third = map(local.submit, runs)
        assert third is None
        while not all(job.log.read_text().count("\n") == 2 for job in runs[:2]):
            time.sleep(0.01)
        logs = [job.log.read_text().splitlines()[1] for job in runs[:2]]
        assert re.match(r'a .*"cores": \[0, 1\].*"gpus": \["b", "c"\]', logs[0])
        assert re.match(r'd .*"cores": \[2, 3\].*"gpus": \["e", "f"\]', logs[1])
        ports = [re.search(r'"ports": \[(\d+), (\d+)\]', log).groups() for log in logs]
        assert len({*ports[0], *ports[1]}) == 4
        next(iter(local._running)).kill()
        assert first.result() == -9 and local.submit(runs[2])
    finally:
        local.close()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "d,g")
    assert list(gpus_of(VllmSettings(servers=2, gpus=("e", "f")), 1)) == ["f"]
    assert gpus_of(VllmSettings(servers=2), 1) == ["g"]


def test_the_table_has_means_intervals_and_paired_differences(tmp_path, capsys):
    text = (
        'command = "eval"\nseeds = [0, 1, 2]\nagainst = "a"\nsettings.policy = "noop"\n'
        'table = { Pass = "pass_at_1", Count = "scored", Typo = "pass" }\n'
        'variants = { a = {}, "=b|$c" = {} }'
    )
    for job, score in zip(plan(tmp_path, text), (0.5, 0.6, 0.6, 0.72, 0.7, 0.84), strict=True):
        finish(job, pass_at_1=score, scored=1)
    assert main(["sweep", str(written(tmp_path, text)), "--out", "out"]) == 0
    printed = capsys.readouterr()
    # Student's t for three seeds is 4.303, and their deviation is 10 points.
    assert "| a | 3 | 60.0% [35.2, 84.8] | 1 | - |" in printed.out
    assert r"| =b\|$c | +12.0 [+7.0, +17.0] |" in printed.out
    assert "No run has pass;" in printed.err
    rows = list(csv.DictReader((tmp_path / "out/results.csv").open()))
    assert (rows[3]["variant"], rows[3]["mean"], rows[3]["difference"]) == (
        "'=b|$c",
        "0.72",
        "0.12",
    )
    assert len((tmp_path / "out/runs.csv").read_text().splitlines()) == 1 + 6 * 2


def test_against_a_point_of_the_grid_each_variant_is_compared_with_itself(tmp_path, capsys):
    text = (
        'command = "baseline"\nagainst = "clip=0.2"\ngrid.clip = [0.2, 0.4]\ncurves = []\n'
        "variants = { a = {}, b = { entropy = 0 } }"
    )
    for job, score in zip(plan(tmp_path, text), (0.5, 0.6, 0.9, 0.7), strict=True):
        finish(job, pass_at_1=score)
    assert main(["sweep", str(written(tmp_path, text)), "--out", "out"]) == 0
    differences = capsys.readouterr().out.partition("Differences from a clip=0.2 or b clip=0.2")[2]
    assert "| a clip=0.4 | +10.0 |" in differences and "| b clip=0.4 | -20.0 |" in differences
    by_name = written(tmp_path, text.replace('"clip=0.2"', '"a"'))
    assert main(["sweep", str(by_name), "--out", "out"]) == 0
    assert "| b clip=0.4 | +10.0 |" in capsys.readouterr().out


def test_only_a_share_is_a_percentage_and_no_interval_leaves_what_is_possible():
    def shown(path, *values):
        column = Column("", path, {"a": dict(enumerate(values)), "b": dict.fromkeys(range(3), 0)})
        return _figure(column, "a"), _figure(column, "a", "b")

    assert shown("loss", 0.467, 0.468, 0.469)[0] == "0.468 [0.466, 0.470]"
    assert shown("work_s", 0.1, 0.2, 0.9)[0] == "0.40 [0.00, 1.48]"
    assert shown("verified.unknown", 0, 0, 1)[0] == "0.33 [0.00, 1.77]"
    assert shown("by_kind.grpo.add", 0.1, 1.0, 1.0) == (
        "70.0% [0.0, 100.0]",
        "+70.0 [-59.1, +100.0]",
    )


def test_a_sweep_folder_of_version_1_is_still_finished(tmp_path, capsys):
    stored = FIXTURES / "sweep-v1"
    assert main(["sweep", str(stored / "sweep.toml"), "--out", str(stored), "--dry-run"]) == 0
    assert capsys.readouterr().out == "policy=noop, seed 0: finished; cores 1\n"


def test_a_stored_run_that_lacks_later_keys_still_fills_the_table(tmp_path):
    (job,) = plan(tmp_path, "base = 'smoke'\nseeds = [0]\nsettings.grpo.cut_off_penalty = 0")
    grpo = {key: each for key, each in job.settings["grpo"].items() if key != "cut_off_penalty"}
    vllm = job.settings["vllm"] | {"in_flight": 64}
    stored = replace(job, settings=job.settings | {"grpo": grpo, "vllm": vllm})
    finish(stored, wall_s=9.5, steps={"grpo": 3})
    (job,) = plan(tmp_path, "base = 'smoke'\nseeds = [0]\nsettings.grpo.cut_off_penalty = 0")
    assert job.is_finished
    assert (job.result.summary["work_s"], job.result.summary["unscored"]) == (9.5, {"grpo": 0})
