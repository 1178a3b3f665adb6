"""Writes the episodes that a run keeps for its report: groups of rollouts, and test episodes."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from vwjax.agent.episode import Episode
from vwjax.rl.advantages import are_mixed
from vwjax.rl.groups import Group
from vwjax.rl.run.folder import EPISODES, ROLLOUTS
from vwjax.scoring.stories.story import TrainingRewards, write_story
from vwjax.utils.files import new_folder


def keep_groups(
    run: Path, step: int, groups: Sequence[Group], advantages: np.ndarray, count: int
) -> None:
    """Keeps `count` groups. `advantages` has a value or a row of turns for each rollout."""
    by_group = advantages.reshape(len(groups), len(groups[0].rewards), -1)
    is_equal = ~are_mixed(np.stack([group.rewards for group in groups]))
    with _replacing(run / ROLLOUTS / f"step-{step}") as folder:
        for number in [n for n in np.argsort(is_equal, kind="stable") if groups[n].episodes][
            :count
        ]:
            group = groups[number]
            for sample, episode in enumerate(group.episodes):
                payment = TrainingRewards(
                    verifier_reward=_known(group.verifier_rewards[sample]),
                    reward=_known(group.rewards[sample]),
                    components={k: _known(v) for k, v in group.components[sample].items()},
                    advantages=by_group[number, sample, : len(episode.replies)].tolist(),
                    factors=group.factors[sample],
                )
                place = folder / f"group-{number + 1}" / f"rollout-{sample + 1}"
                write_story(place, episode, "close-ups", payment=payment)


def keep_test_episodes(run: Path, stage: str, episodes: Sequence[Episode]) -> None:
    with _replacing(run / EPISODES / stage) as folder:
        for number, episode in enumerate(episodes, start=1):
            write_story(folder / f"case-{number}", episode, "as seen")


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """Writes a folder in place of an earlier one, as a resumed run may. A report never sees one
    that is half written."""
    shutil.rmtree(path, ignore_errors=True)
    with new_folder(path) as folder:
        yield folder


def _known(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
