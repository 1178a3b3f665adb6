"""The levers that shorten an episode, and each world's own room."""

import numpy as np
import pytest

from tests.helpers import Scripted, call, case_of, delete, thing
from vwjax.agent import EpisodeSettings, OraclePolicy, run_episodes
from vwjax.data import generate_case

CASE = case_of([thing(name, 5 * n, 5) for n, name in enumerate("abc", 1)], [delete("a", 5, 5)])
DELETE, MOVE = call("asset_delete", id=1), call("asset_translate", id=2, dy=3)


def played(*replies, **settings):
    return run_episodes([CASE], Scripted(*replies), EpisodeSettings(**{"views": ()} | settings))[0]


def test_a_later_observation_gives_only_what_the_last_turn_changed():
    script = (DELETE + MOVE, DELETE)
    whole, brief = ([o.text for o in played(*script, changes_only=c).observations] for c in (0, 1))
    moved = next(line for line in whole[1].splitlines() if line.startswith("- b 2 "))
    assert brief[0] == whole[0]
    assert brief[1] == whole[1].partition("Map:")[0] + f"Changed:\n{moved}\nRemoved: 1"
    assert brief[2].endswith("Nothing changed.")


def test_a_mosaic_holds_the_chosen_views_row_by_row():
    case, size = generate_case(0), {"width": 32, "height": 16}
    apart, joined = (
        run_episodes([case], OraclePolicy(), EpisodeSettings(mosaic=mosaic, **size))[0]
        for mosaic in (False, True)
    )
    for views, mosaic in zip(apart.observations, joined.observations, strict=True):
        cells = [*views.views, np.zeros_like(views.views[0])]
        expected = np.vstack([np.hstack(cells[:3]), np.hstack(cells[3:])])
        np.testing.assert_array_equal(mosaic.views, expected[None])


@pytest.mark.parametrize(
    ("reply", "done_tag", "turns"),
    [
        (DELETE + "<done>", True, 1),
        (DELETE + "<done>", False, 2),
        ("<think><done></think>" + DELETE, True, 2),
        (DELETE + call("asset_add", asset="<done>", x=1, y=1), True, 2),
    ],
)
def test_a_reply_can_end_its_episode_along_with_its_last_edit(reply, done_tag, turns):
    episode = played(reply, done_tag=done_tag)
    assert (len(episode.replies), episode.reward) == (turns, 1)


@pytest.mark.parametrize(("room", "reward"), [(3, 0), (4, 1)])
def test_an_episodes_result_does_not_depend_on_its_batch(room, reward):
    small = next(c for c in map(generate_case, range(9)) if c.solution[0].kind == "add")
    step, first_new = small.solution[0], int(small.world.instance_id.max()) + 1
    add = call("asset_add", asset=step.name, x=step.vector[0], y=step.vector[1])
    tidy = "".join(call("asset_delete", id=first_new + number) for number in range(3))
    policy, settings = Scripted(add * 4, tidy), EpisodeSettings(views=(), room=room)
    for others in ([], [generate_case(1, objects=24)]):
        assert run_episodes([small, *others], policy, settings)[0].reward == reward
