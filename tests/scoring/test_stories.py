"""Every reward explains itself, in words and in pictures."""

import numpy as np
import pytest

from tests.helpers import Scripted, call
from vwjax.agent import EpisodeSettings, run_episodes
from vwjax.agent.transcript import note_of, turns_of
from vwjax.data import Added, Deleted, Moved, Rotated, generate_case, make_case
from vwjax.data.case_files import build_case
from vwjax.scoring.stories import pictures
from vwjax.scoring.stories.findings import findings_of, judges_findings

OBJECTS = {17: ("cart", 8, 3, 350), 18: ("oak", 3, 9)}
LEFT = Moved(element_name="cart", original_pos=[8, 3, 0], expected_pos=[6, 3, 0])
TURN = Rotated(element_name="cart", original_pos=[8, 3, 0], expected_rotate=[0, 0, 35])
FELL = Deleted(expected_name="oak", expected_pos=[3, 9, 0])
ADD = Added(expected_element_name="crate", expected_pos=[2, 2, 0], acceptance_radius=1)
SETTINGS = EpisodeSettings(views=(), room=2)


def play(case, *replies):
    return run_episodes([case], Scripted(*replies), SETTINGS)[0]


def said(episode):
    return [(each.passed, each.text) for each in findings_of(episode)]


@pytest.mark.parametrize(
    ("criteria", "reply", "expected"),
    [
        (
            [LEFT],
            call("asset_translate", id=17, dx=-6),
            [(False, "cart 17: asked 2 m left, moved 6 m left")],
        ),
        (
            [TURN],
            call("asset_rotate", id=17, degrees=-45),
            [(False, "cart 17: asked 45° clockwise, turned 45° counterclockwise")],
        ),
        ([FELL], call("asset_delete", id=18), [(True, "oak 18: asked to delete, deleted")]),
        (
            [ADD],
            call("asset_add", asset="crate", x=2, y=5),
            [(False, "crate: asked to add within 1 m of (2, 2), added at (2, 5)")],
        ),
        (
            [LEFT],
            call("asset_translate", id=18, dx=-2, dy=1),
            [
                (False, "cart 17: asked 2 m left, not changed"),
                (
                    False,
                    "Something was changed unasked, which makes the score 0: "
                    "oak 18 moved 2 m left and 1 m forward",
                ),
            ],
        ),
        (
            [LEFT, TURN],
            call("asset_translate", id=17, dx=-2),
            [
                (True, "cart 17: asked 2 m left, moved 2 m left"),
                (False, "cart 17: asked 45° clockwise, not done"),
            ],
        ),
        (
            [FELL],
            "<tool_call>{delete the oak}</tool_call>",
            [
                (False, "oak 18: asked to delete, not changed"),
                (None, "The reply in turn 1 had no valid call"),
            ],
        ),
    ],
)
def test_a_criterion_says_what_was_asked_and_what_happened(criteria, reply, expected):
    assert said(play(make_case("Edit.", OBJECTS, criteria), reply)) == expected


def test_a_constraint_says_what_was_asked_and_what_was_found():
    base = make_case("", OBJECTS, [FELL])
    near = {"type": "near", "entities": ["crate"], "to": "oak", "within": 2, "least": 2, "most": 6}
    query = {"description": "Crates.", "constraints": [near, {"type": "untouched"}]}
    case = build_case("a", query, base.source, None, base.library, "abc")
    assert said(
        play(case, call("asset_add", asset="crate", x=5, y=9) + call("asset_delete", id=1))
    ) == [
        (False, "Asked for 2 to 6 crate within 2 m of any oak: found 1"),
        (
            False,
            "Asked to change nothing else: changed cart at (8, 3), which makes the score 0",
        ),
    ]


def test_an_infeasible_request_that_went_unmentioned_is_among_the_judges_findings():
    ratings = {"height": True, "ecology": False, "understanding": 5, "reasoning": 3}
    ratings |= {
        "handles_infeasible": False,
        "retrieval_tier": None,
        "notes": ["ecology: boat: dry"],
    }
    failed = [each.text for each in judges_findings(ratings) if not each.passed]
    assert failed[0] == "Ecology: boat: dry" and failed[1].startswith("Reasoning, 3 of 5")
    assert "the reply does not say so" in failed[2]


def test_a_small_change_in_a_large_world_is_marked_and_fills_its_close_up():
    case = generate_case(1, objects=120)
    episode = play(case, call("asset_translate", id=int(case.world.instance_id[0]), dx=2))

    def outline(pixels, colour):
        return int((pixels == colour).all(-1).sum())

    strips, (before, after) = (
        dict(pictures.turn_strips(episode)),
        dict(pictures.close_ups(episode)).values(),
    )
    assert outline(strips["0"], pictures.GONE) and outline(strips["1"], pictures.NEW)
    assert not outline(strips["1"], pictures.AT_FAULT) and outline(
        strips["1-marked"], pictures.AT_FAULT
    )
    assert outline(before, pictures.GONE) > outline(np.hsplit(strips["0"], 5)[0], pictures.GONE) * 2
    assert outline(after, pictures.NEW) > 100 and not outline(after, pictures.AT_FAULT)


def test_a_refused_call_is_noted_as_refused():
    episode = play(make_case("Edit.", OBJECTS, [FELL]), call("asset_delete", id=18) * 2)
    assert note_of(turns_of(episode)[0].calls, episode.results[0]).splitlines() == [
        'asset_delete {"id": 18}',
        'Refused: no object has that id (asset_delete {"id": 18})',
    ]
