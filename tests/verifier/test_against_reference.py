"""Seeded property tests: on crowded, sloppily edited worlds the kernels equal plain Python."""

import random
from collections import Counter
from dataclasses import fields
from functools import partial

import jax
import numpy as np
import pytest

from tests.helpers import STRICT, VWE, add, case_of, delete, map_of, move, rotate, scatter, thing
from vwjax.data import maps
from vwjax.sim import stack_worlds
from vwjax.sim.world import take, take_slots, unstack
from vwjax.verifier import Height, stack_criteria, verify_batch
from vwjax.verifier.narrowing import FEW
from vwjax.verifier.reference.run import prepared
from vwjax.verifier.strict.narrowed import slots_that_matter
from vwjax.verifier.vwe import intent as vwe_intent

WORLDS = 600
NAMES = ["tree"] * 4 + ["rock"] * 2 + ["火焰", "水草", "灰岩", "藤蔓", "cloud", "pond"]
SIZES = [(1, 1, 1.1), (1, 1, 1.1), (4.3, 3.1, 4.2), (6.2, 2.3, 3.4), (0.4, 0.3, 0.2)]


def random_thing(draw):
    name = draw.choice(NAMES)
    extra = {"typeId": f"{name}-01"} if name in ("cloud", "pond") else {}
    if draw.random() < 0.1:
        extra["rotate"] = [draw.choice([0, 40, 180]), draw.choice([0, 25]), 70]
    z = draw.choice([0, 0, 0, 0, 0.0, 1.1, 1.3, 3.4, 4.3, 9, -1, -7])
    x, y = draw.randrange(5) * 2.0, draw.randrange(4) * 2.5
    return thing(name, x, y, z, draw.choice(SIZES), draw.choice([None, 0, 30, 90]), **extra)


def random_task(draw):
    before = [random_thing(draw) for _ in range(draw.randrange(10))]
    before += [scatter("tree", draw.choice([0, 3, -9]))] * (draw.random() < 0.3)
    after, criteria = list(before), []
    fixed = [index for index, each in enumerate(before) if "num" not in each]
    for index in draw.sample(fixed, min(len(fixed), draw.randrange(4))):
        old = before[index]
        name, (x, y, z) = old["name"], old["pos"]
        target = [x + draw.choice([-2, 2, 4]), y, z]
        error = draw.choice([0, 0, 0, 0.05, 0.4, 3])
        moved = old | {"pos": [target[0] + error, y, z]}
        turned = {"rotate": [*old.get("rotate", [0, 0])[:2], 200 + 10 * error]}
        moving = move(name, (x, y), (0, 0)) | {"original_pos": old["pos"], "expected_pos": target}
        turning = rotate(name, x, y, 200) | {"original_pos": old["pos"]}
        deleting = delete(name, x, y, draw.choice([1, 1, 1, 2])) | {"expected_pos": old["pos"]}
        options = [([moving], moved), ([turning], old | turned), ([deleting], None)]
        asked, result = draw.choice([*options, ([moving, turning], moved | turned)])
        criteria += asked
        after[index] = draw.choice([result] * 8 + [old, None])
    for _ in range(draw.choice([0, 0, 1, 2])):
        new, count = random_thing(draw), draw.choice([1, 1, 2])
        criteria.append(add(new["name"], 0, 0, 2.1, count) | {"expected_pos": new["pos"]})
        x, y, z = new["pos"]
        after += [
            new | {"pos": [x + draw.uniform(-2.5, 2.5), y, z]}
            for _ in range(draw.choice([count, 1]))
        ]
    after = [each for each in after if each]
    if after and draw.random() < 0.3:
        damage = [
            {"Extend": [2, 2, 2]},
            {"typeId": "other"},
            {"typeId": None},
            {"name": "x"},
            {"pos": [50, 0, 0]},
        ]
        after.append(after.pop(draw.randrange(len(after))) | draw.choice(damage))
    if draw.random() < 0.5:
        draw.shuffle(after)
    return before, after, draw.sample(criteria, len(criteria))


@pytest.fixture(scope="module")
def batch():
    worlds, criteria = [], []
    for seed in range(WORLDS):
        before, after, asked = random_task(random.Random(seed))
        case = case_of(before, asked)
        worlds += [case.world, maps.read_world(map_of(after), case.catalog, 1.0)]
        criteria.append(case.criteria)
    stacked = stack_worlds(worlds)
    return take(stacked, np.s_[0::2]), take(stacked, np.s_[1::2]), stack_criteria(criteria)


@pytest.mark.parametrize("rules", [VWE, STRICT], ids=["vwe", "strict"])
@pytest.mark.parametrize("backend", [pytest.param("xla", marks=pytest.mark.integration), "auto"])
def test_kernels_equal_the_reference(batch, rules, backend):
    verdicts, seen = verify_batch(*batch, rules, backend=backend), Counter()
    for index in range(WORLDS):
        verdict, expected = take(verdicts, index), prepared(*take(batch, index), rules)()
        assert verdict.passed[: len(expected.passed)].tolist() == expected.passed, index
        assert verdict.reward == pytest.approx(expected.reward), index
        for field in ("illegally_removed", "illegally_added", "colliding", "out_of_bounds"):
            slots = set(np.flatnonzero(getattr(verdict, field)).tolist())
            assert slots == getattr(expected, field), (index, field)
            seen[field] += bool(slots)
        assert {slot: verdict.height[slot] for slot in expected.height} == expected.height, index
        seen.update([*set(expected.height.values()), f"reward {expected.reward}"])

    outcomes = ["reward 0.0", "reward 0.5", "reward 1.0", "colliding", "illegally_added"]
    outcomes += [
        "illegally_removed",
        Height.SUPPORTED,
        Height.FLAGGED,
        Height.PREEXISTING,
        Height.EXEMPT,
    ]
    assert min(seen[outcome] for outcome in outcomes) >= 10, seen


def among_bystanders(world, initial):
    """Follows each slot with two far-off copies of the initial world's, which nothing changes."""
    slots = np.repeat(np.arange(world.capacity), 3)
    copies, own = take_slots(initial, slots), take_slots(world, slots)
    copies = copies.replace(position=copies.position + np.outer(np.arange(len(slots)), (20, 0, 0)))
    for field in fields(own):
        if np.shape(column := getattr(own, field.name))[:1] == slots.shape:
            for start in (1, 2):
                column[start::3] = getattr(copies, field.name)[start::3]
    return own.replace(order=3 * own.order + np.arange(len(slots), dtype=np.int32) % 3)


@pytest.mark.integration
@pytest.mark.parametrize("rules", [VWE, STRICT], ids=["vwe", "strict"])
def test_a_large_world_gets_the_same_verdict_from_the_few_slots_that_matter(batch, rules):
    """One world with too many changes sends its whole chunk the long way, so both are tried."""
    cases = [(among_bystanders(i, i), among_bystanders(f, i), c) for i, f, c in unstack(batch)]
    matter = (
        vwe_intent.slots_that_matter if rules is VWE else partial(slots_that_matter, rules=rules)
    )
    fits = jax.jit(lambda *case: matter(*case).sum() <= FEW)
    few = [case for case in cases if fits(*case)][:256]
    assert len(few) == 256 and few[0][0].capacity > 2 * FEW
    emptied = (few[0][0].replace(active=np.ones_like(few[0][0].active)), *few[0][1:])
    assert not fits(*emptied)
    for chunk in (few, [*few[1:], emptied]):
        stacked = jax.tree.map(lambda *arrays: np.stack(arrays), *chunk)
        verdicts = unstack(verify_batch(*stacked, rules, backend="xla"))
        for case, verdict in zip(chunk, verdicts, strict=True):
            expected = prepared(*case, rules)()
            assert verdict.passed[: len(expected.passed)].tolist() == expected.passed
            for field in ("illegally_removed", "illegally_added", "colliding"):
                assert set(np.flatnonzero(getattr(verdict, field))) == getattr(expected, field)
            assert {slot: verdict.height[slot] for slot in expected.height} == expected.height
