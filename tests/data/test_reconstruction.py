"""Rebuilding a hidden world from pictures of it."""

import json

import numpy as np
import pytest

from tests.data.benchmark_checks import BLIND
from tests.helpers import FIXTURES, Scripted, call, map_of
from vwjax import InputError
from vwjax.agent import EpisodeSettings, OraclePolicy, run_episodes
from vwjax.agent.views import draw_views
from vwjax.cli.main import main
from vwjax.data import builtin_library, open_dataset
from vwjax.data.case_files import build_case
from vwjax.data.everyday import everyday_asset
from vwjax.data.queries import RECONSTRUCTION_SIZE
from vwjax.data.tasks.reconstruction import hidden_world, reconstruction_case
from vwjax.data.worlds.site import Thing
from vwjax.data.worlds.visibility import pixels_of, symmetry_of

LIBRARY = builtin_library()


def hiding(*objects):
    listed = [
        {"name": name, "pos": [x, y, 0], "rotate": yaw, "symmetry": symmetry}
        for name, x, y, yaw, symmetry in objects
    ]
    match = {"type": "match", "views": ["top"], "objects": listed}
    query = {"task_setting": "generate", "user_query": "Copy it.", "constraints": [match]}
    return build_case("copy", query, map_of([]), None, LIBRARY, ("query", "map", ""))


def test_objects_are_matched_one_to_one_by_kind_place_and_yaw():
    hidden = (
        ("pine", 5, 5, 0, 0),
        ("pine", 6.5, 5, 0, 0),
        ("cart", 20, 5, 0, 1),
        ("bench", 30, 5, 0, 2),
    )
    right = [("pine", 5, 5, 70), ("pine", 6.5, 5, 0), ("cart", 20, 5, 350), ("bench", 30, 5, 180)]
    examples = {
        "right": (right, 1),
        "nothing": ([], 0),
        "one for two": ([("pine", 5.75, 5, 0)], 2 / 5),
        # The first is nearest to the pine that only the second can take.
        "not greedily": ([("pine", 5.6, 5, 0), ("pine", 4.2, 5, 0)], 4 / 6),
        "twice": ([*right, ("pine", 5, 9, 0)], 8 / 9),
        "a collision": ([*right, ("well", 20, 5, 0)], 6 / 9),
        "another kind": ([("oak", 5, 5, 0), *right[1:]], 6 / 8),
        "too far": ([*right[:3], ("bench", 30, 6.1, 0)], 6 / 8),
        "turned": ([*right[:2], ("cart", 20, 5, 180), ("bench", 30, 5, 90)], 4 / 8),
        "everything": ([(a.name, x, 5, 0) for a in LIBRARY.assets for x in (5, 20, 30)], 0),
    }
    cases = {hiding(*hidden): adds for adds, _ in examples.values()}

    def add(episode):
        return "".join(
            call("asset_add", asset=n, x=x, y=y, yaw=yaw) for n, x, y, yaw in cases[episode.case]
        )

    episodes = run_episodes(
        list(cases), Scripted(add), EpisodeSettings(views=(), max_calls=128, room=128)
    )
    rewards = dict(zip(examples, (each.reward for each in episodes), strict=True))
    assert rewards == pytest.approx({name: reward for name, (_, reward) in examples.items()})


@pytest.mark.integration
def test_the_first_images_are_the_hidden_worlds_and_the_text_says_nothing_of_it():
    case, settings = (
        reconstruction_case("a", LIBRARY, 3, None),
        EpisodeSettings(width=64, height=64),
    )
    (episode,) = run_episodes([case], OraclePolicy(), settings)
    first, built = episode.observations
    expected = draw_views(case, case.hidden.world, case.cameras(settings.size), settings)[[4, 0]]
    assert np.array_equal(first.views, expected) and first.text.splitlines() == [
        case.request,
        "It has room for 32 more objects.",
        "Map:",
        "The request's pictures are these views, in this order: top, front.",
    ]
    assert len(built.views) == 5 and episode.reward == 1
    (blind,) = run_episodes([case], Scripted(), EpisodeSettings(views=()))
    assert not len(blind.observations[0].views)


def test_only_what_the_picture_shows_is_asked_for(dataset):
    def thing(name, x, y):
        return Thing.of(name, everyday_asset(dataset.library, name), x, y)

    things = [thing("castle", 10, 12), thing("barrel", 10, 7.5), thing("apple", 2, 18)]
    asked = {
        view: [
            each["name"]
            for each in hidden_world(things, [], 20, [view], dataset.library).constraints[0][
                "objects"
            ]
        ]
        for view in ("front", "top")
    }
    assert asked == {"front": ["castle"], "top": ["barrel", "castle"]}
    names = ("barrel", "crate", "table", "slide")
    assert [symmetry_of(everyday_asset(dataset.library, name)) for name in names] == [0, 4, 2, 1]
    for case in (case for case in dataset.cases("rl") if case.hidden):
        pixels = pixels_of(case, case.hidden.world, RECONSTRUCTION_SIZE, case.hidden.views[:1])
        assert pixels[-len(case.solution) :].min() >= 12


@pytest.mark.integration
def test_an_evaluation_scores_it_with_no_judge_and_apart_from_the_papers_groups(tmp_path):
    data = FIXTURES / "dataset-v3"
    (split,) = (
        s for s in open_dataset(data).splits if any(c.hidden for c in open_dataset(data).cases(s))
    )
    flags = f"--data {data} --types reconstruction --split {split} --out {tmp_path}"
    assert (
        main(
            [
                "eval",
                "--policy",
                "oracle",
                *flags.split(),
                "--episode.width",
                "256",
                "--episode.height",
                "160",
            ]
        )
        == 0
    )
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["by_type"]["reconstruction"]["pass_at_1"] == summary["pass_at_1"] == 1
    assert (
        summary["verified"]["scored"] == summary["unverified"]["scored"] == summary["left_out"] == 0
    )
    (episode,) = (tmp_path / "episodes").iterdir()
    assert (episode / "strips/request-1.jpg").is_file() and any(
        (episode / "request_image").iterdir()
    )


def test_a_hidden_object_must_be_of_the_library():
    with pytest.raises(InputError, match=r"constraints\[0\]: objects: one of them is not an asset"):
        run_episodes([hiding(("dragon", 1, 1, 0, 1))], Scripted(), BLIND)
