"""Every reward explains itself, in words and in pictures."""

import numpy as np
import pytest

from tests.helpers import Scripted, call
from vwjax.agent import EpisodeSettings, run_episodes
from vwjax.agent.transcript import note_of, turns_of
from vwjax.data import Added, Deleted, Moved, Rotated, generate_case, make_case
from vwjax.data.case_files import build_case
from vwjax.data.maps import elements
from vwjax.reports.episodes import EpisodeView
from vwjax.scoring.changes import Changes
from vwjax.scoring.stories import pictures
from vwjax.scoring.stories.findings import findings_of, judges_findings
from vwjax.scoring.stories.precise import change_in_words
from vwjax.scoring.stories.story import write_story

OBJECTS = {17: ("cart", 8, 3, 350), 18: ("oak", 3, 9)}
LEFT = Moved(element_name="cart", original_pos=[8, 3, 0], expected_pos=[6, 3, 0])
TURN = Rotated(element_name="cart", original_pos=[8, 3, 0], expected_rotate=[0, 0, 35])
FELL = Deleted(expected_name="oak", expected_pos=[3, 9, 0])
ADD = Added(expected_element_name="crate", expected_pos=[2, 2, 0], acceptance_radius=1)
SETTINGS = EpisodeSettings(views=(), room=2)


def play(case, *replies):
    return run_episodes([case], Scripted(*replies), SETTINGS)[0]


VERBS = (("moved", np.s_[:2]), ("turned", 2))


def verbs_in(text):
    return {verb for verb in ("added", "deleted", "moved", "turned") if verb in text}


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
                (False, "cart 17: asked 45° clockwise, moved 2 m left"),
            ],
        ),
        (
            [FELL],
            call("asset_rotate", id=18, degrees=30),
            [
                (False, "oak 18: asked to delete, turned 30° clockwise"),
                (
                    False,
                    "Something was changed unasked, which makes the score 0: "
                    "oak 18 turned 30° clockwise",
                ),
            ],
        ),
        (
            [LEFT],
            call("asset_delete", id=17) + call("asset_add", asset="cart", x=1, y=3, yaw=350),
            [(False, "cart 17: asked 2 m left, deleted, and another was added at (1, 3)")],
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


@pytest.mark.parametrize("seed", range(3))
def test_an_explanation_tells_of_just_what_the_calls_did(seed):
    """Benches on a small grid, so that they are often swapped, stacked and put back."""
    random = np.random.default_rng(seed)
    start = {n: (n % 3 + 2, n // 3 + 2, 0) for n in range(1, 6)}
    gone = Deleted(expected_name="bench", expected_pos=[*start[1][:2], 0])
    case = make_case("Edit.", {n: ("bench", *pose) for n, pose in start.items()}, [gone])
    for _ in range(40):
        poses, calls, next_id = dict(start), [], 6
        for kind, a, b in random.integers([4, -1, -1], [8, 2, 2], (4, 3)).tolist():
            x, y, yaw = poses[chosen := int(random.choice(list(poses)))]
            if kind == 4:
                calls += [call("asset_add", asset="bench", x=x, y=y + a)]
                poses[next_id], next_id = (x, y + a, 0), next_id + 1
            elif kind == 5:
                calls += [call("asset_delete", id=chosen)]
                del poses[chosen]
            elif kind == 6:
                calls += [call("asset_rotate", id=chosen, degrees=20 * a)]
                poses[chosen] = x, y, yaw + 20 * a
            else:
                calls += [call("asset_translate", id=chosen, dx=a, dy=b)]
                poses[chosen] = x + a, y + b, yaw
        truth = {}
        for n in {*start, *poses}:
            old, new = start.get(n), poses.get(n)
            truth[n] = {"added"} if old is None else {"deleted"} if new is None else set()
            if old and new:
                truth[n] = {v for v, s in VERBS if old[s] != new[s]}
        settings = EpisodeSettings(views=(), room=4)
        (episode,) = run_episodes([case], Scripted("".join(calls)), settings)
        changes = Changes.of(episode)
        told = [change_in_words(episode, changes, each) for each in changes.listed]
        assert {int(t.split()[1]): verbs_in(t) for t in told} == {
            n: v for n, v in truth.items() if v
        }
        (passed, first), *others = said(episode)
        assert verbs_in(first) == truth[1] and (
            not passed or truth[1] == {"deleted"} or episode.reward
        )
        for _, line in others:
            assert set(line.partition("score 0: ")[2].split("; ")) <= set(told)


@pytest.mark.integration
def test_a_failed_reconstruction_names_and_marks_what_it_missed():
    base = make_case(
        "", {1: ("bench", 3, 3), 2: ("oak", 9, 9), 3: ("cart", 9, 3), 4: ("well", 3, 9)}, [FELL]
    )
    hidden = [each for _, each in elements(base.source)]
    ground = make_case("", {1: ("crate", 6, 6)}, [FELL]).source
    match = {"type": "match", "objects": hidden, "views": ["top"]}
    case = build_case(
        "a", {"description": "Rebuild.", "constraints": [match]}, ground, None, base.library, "abc"
    )
    adds = [("bench", 3, 3, 90), ("oak", 9, 6.5, 0), ("well", 3, 9, 0), ("barrel", 6, 1, 0)]
    reply = "".join(call("asset_add", asset=name, x=x, y=y, yaw=yaw) for name, x, y, yaw in adds)
    reply += call("asset_rotate", id=1, degrees=10)
    (episode,) = run_episodes([case], Scripted(reply), EpisodeSettings(views=(), room=4))
    assert [text for _, text in said(episode)] == [
        "Of 4 objects in the pictures, 1 were matched, with 4 added",
        "The bench at (3, 3): the one at (3, 3) is turned 90° from it, and 25° is allowed",
        "The oak at (9, 9): the one at (9, 6.5) is 2.5 m away, and 1 m is allowed",
        "The cart at (9, 3) is missing",
        "Added, and not in the pictures: barrel at (6, 1)",
        "The ground was to stay as it was: crate 1 turned 10° clockwise",
    ]
    assert "request-1-faults" in dict(pictures.request_pictures(episode))
    assert "1-faults" in dict(pictures.turn_strips(episode))


def test_a_fault_that_does_not_count_has_no_cross(tmp_path):
    onto_the_oak = Moved(element_name="cart", original_pos=[8, 3, 0], expected_pos=[3, 9, 0])
    episode = play(
        make_case("Edit.", OBJECTS, [onto_the_oak]), call("asset_translate", id=17, dx=-5, dy=6)
    )
    write_story(tmp_path, episode, "close-ups")
    moved, collides = EpisodeView.read(tmp_path).findings
    assert (episode.reward, moved.passed, collides.passed) == (1, True, None)
    assert collides.text.startswith("Colliding: ") and "does not count" in collides.text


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
        return int((pixels == (*colour, 255)).all(-1).sum())

    strips, (_, before, _, after) = (
        dict(pictures.turn_strips(episode)),
        dict(pictures.close_ups(episode)).values(),
    )
    assert outline(strips["0-outlines"], pictures.GONE) and outline(
        strips["1-outlines"], pictures.NEW
    )
    assert not outline(strips["1-outlines"], pictures.AT_FAULT)
    assert outline(strips["1-faults"], pictures.AT_FAULT)
    assert (
        outline(before, pictures.GONE)
        > outline(np.hsplit(strips["0-outlines"], 5)[0], pictures.GONE) * 2
    )
    assert outline(after, pictures.NEW) > 100 and not outline(after, pictures.AT_FAULT)


def test_a_refused_call_is_noted_as_refused():
    episode = play(make_case("Edit.", OBJECTS, [FELL]), call("asset_delete", id=18) * 2)
    assert note_of(turns_of(episode)[0].calls, episode.results[0]).splitlines() == [
        'asset_delete {"id": 18}',
        'Refused: no object has that id (asset_delete {"id": 18})',
    ]
