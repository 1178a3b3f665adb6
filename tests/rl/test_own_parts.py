"""A researcher's own loss, advantage, reward, task, criterion and tools, through a whole run."""

import json
from collections import Counter

import numpy as np
import pytest

from tests.helpers import ROOT
from tests.rl.rig import ScriptedEngine, records, smoke
from vwjax import InputError
from vwjax.cli.main import main
from vwjax.rl import train
from vwjax.rl.prompts import Completion
from vwjax.rl.tasks import Tasks

OWN, EXAMPLES = ROOT / "tests/fixtures/own_parts.py", ROOT / "examples"
BESIDE, CLEARING = f"{EXAMPLES}/custom_task.py:beside", f"{EXAMPLES}/custom_criterion.py:clearing"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Every example at once."""
    folder = tmp_path_factory.mktemp("own")
    mix = "".join(f"[[data.mix]]\ntask = '{task}'\n" for task in (BESIDE, CLEARING))
    (folder / "my.toml").write_text((ROOT / "configs/smoke.toml").read_text() + mix)
    flags = {
        "grpo.loss": f"{EXAMPLES}/custom_loss.py:reinforce",
        "grpo.loss-options.cap": 1.5,
        "grpo.advantage": f"{EXAMPLES}/custom_advantage.py:by_rank",
        "grpo.reward": f"{EXAMPLES}/custom_reward.py:brief",
        "grpo.reward-options.per_token": 0.01,
        "episode.tools": f"{EXAMPLES}/custom_tool.py:Inspect",
        "episode.strict.support-gap": 0.5,
        "episode.views": "top",
        "warmup.steps": 0,
        "log.rollouts-every": 2,
        "out": folder / "run",
    }
    given = [str(each) for key, value in flags.items() for each in (f"--{key}", value)]
    assert main(["train", str(folder / "my.toml"), *given]) == 0
    return folder / "run"


def read(path):
    return json.loads(path.read_text("utf-8"))


@pytest.mark.integration
def test_each_step_logs_its_replies_its_components_and_the_losss_own_metrics(run):
    for step in (each for each in records(run) if each["stage"] == "grpo"):
        parts, tokens = step["reward_components"], step["reply_tokens"] * step["turns"]
        assert parts == pytest.approx({"task": step["verifier_reward"], "length": -0.01 * tokens})
        assert step["reward"] == pytest.approx(sum(parts.values()))
        assert step["episode_ratio"] == 1 and 0 <= step["malformed_share"] <= 1
        assert 0 < step["cut_off_share"] <= 1 and step["reward_by_task"].keys() <= {
            "beside",
            "clearing",
        }
    summary = read(run / "summary.json")
    assert summary["by_kind"]["grpo"].keys() == {"beside", "clearing"}
    assert (
        summary["strict_changes"] == {"support_gap": 0.5}
        and 0 < summary["work_s"] < summary["wall_s"]
    )


@pytest.mark.integration
def test_a_run_records_its_versions_and_a_copy_of_each_file(run):
    (entry,) = read(run / "provenance.json")["entries"]
    assert entry["vwjax"] and entry["libraries"]["jax"] and len(entry["code"]) == 6
    assert (run / entry["code"][BESIDE]).read_text() == (EXAMPLES / "custom_task.py").read_text()


@pytest.mark.integration
def test_whole_groups_are_kept_and_reported_even_before_the_run_ends(run, tmp_path):
    kept = [
        read(each)["payment"] for each in sorted(run.glob("rollouts/step-2/group-1/*/episode.json"))
    ]
    rewards = np.array([each["reward"] for each in kept])
    assert [each["advantages"] for each in kept] == [[np.sign(r - rewards).mean()] for r in rewards]
    assert len(kept) == 8 and [each.name for each in run.glob("rollouts/*")] == ["step-2"]

    (going := tmp_path / "going").mkdir()
    for name in ("config.json", "rollouts"):
        (going / name).symlink_to(run / name)
    lines = (run / "metrics.jsonl").read_text().splitlines(keepends=True)
    (going / "metrics.jsonl").write_text("".join(lines[:-2]) + lines[-2][:20])
    assert main(["report", str(going), "--out", str(tmp_path / "page.html")]) == 0
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "Its latest step is 2 of" in page and page.count('class="rollout"') == 16
    assert "Nothing stands within 3 m of the well: not met" in (run / "report.html").read_text(
        "utf-8"
    )


@pytest.mark.integration
def test_a_run_is_evaluated_on_its_own_tasks_once_their_code_is_trusted(run, tmp_path, capsys):
    command = ["eval", "--policy", str(run), "--out", str(tmp_path / "eval"), "--limit", "2"]
    assert main(command) == 2 and "--trust" in capsys.readouterr().err
    files = [f"{EXAMPLES}/custom_{name}.py" for name in ("task", "criterion", "tool")]
    assert main([*command, "--trust", *files]) == 0
    assert read(tmp_path / "eval/summary.json")["case_ids"] == [
        "beside-test-0-0",
        "clearing-test-0-0",
    ]
    assert "support_gap = 0.5" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"grpo": {"reward": f"{OWN}:broken_reward"}}, r"line \d+, in broken_reward\n.*turn_count"),
        ({"grpo": {"reward": f"{OWN}:too_few"}}, "for 8 episodes, and must give one reward for"),
        ({"grpo": {"reward": f"{OWN}:too_few", "reward_options": {"a": 1}}}, "has no option a"),
        ({"data": {"task": f"{OWN}:unsolved"}}, "no solution to imitate; set sft.steps to 0"),
        ({"data": {"task": f"{OWN}:shapeless"}, "sft": {"steps": 0}}, "check must return booleans"),
        ({"data": {"task": f"{OWN}:centred"}}, "own_parts.py., line"),
        ({"data": {"task": BESIDE, "task_options": {"gap": "wide"}}}, "task_options: gap: Input"),
    ],
)
def test_a_mistake_inside_a_users_code_stops_a_run_before_it_begins(tmp_path, overrides, message):
    with pytest.raises(InputError, match=message):
        train(smoke(**overrides), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.integration
def test_a_reward_that_is_never_known_stops_the_run(tmp_path):
    config = smoke(warmup={"steps": 0}, grpo={"reward": f"{OWN}:never_known", "steps": 9})
    with pytest.raises(InputError, match=r"last 3 GRPO steps .*never_known gave NaN for every one"):
        train(config, tmp_path)
    assert [each["unknown"] for each in records(tmp_path) if each["stage"] == "grpo"] == [16] * 3


def test_a_mix_follows_its_schedule_and_sft_takes_only_tasks_with_a_solution():
    fading = {"task": BESIDE, "weight": [[0, 3], [10, 0]]}
    tasks = Tasks(smoke(data={"mix": [fading, {"task": f"{OWN}:unsolved"}]}, grpo={"prompts": 120}))
    shares = [
        Counter(read().query["task"] for read in tasks.rl_cases(n))["beside"] / 120
        for n in (0, 5, 10)
    ]
    assert shares == pytest.approx([0.75, 0.6, 0], abs=0.1)
    assert {case.query["task"] for case in tasks.cases("sft", 0, 20)} == {"beside"}
    again, other = (tasks.cases(split, 0, 6)[::2] for split in ("test", "val"))
    assert [c.source for c in tasks.cases("test", 0, 6)[::2]] == [c.source for c in again]
    assert [c.source for c in again] != [c.source for c in other]


class Stops(ScriptedEngine):
    def __init__(self, rig):
        self.tokens = rig.chat.reply("Done.")

    def sample(self, prompts, limits, seeds):
        return [Completion(self.tokens, np.zeros(len(self.tokens))) for _ in prompts]


def test_groups_with_equal_rewards_are_refilled_and_the_logged_reward_is_not(rig):
    own = {"reward": f"{OWN}:every_third_case", "prompts": 3, "group_size": 2}
    found = [rig.collected(Stops(rig), **own, refill_rounds=n)[1] for n in (0, 1, 5)]
    assert [each["mixed_groups"] for each in found] == pytest.approx([1 / 3, 2 / 3, 1])
    assert [each.get("refills") for each in found] == [None, 1, 2]
    assert [each["reward"] for each in found] == pytest.approx([1 / 6] * 3)
