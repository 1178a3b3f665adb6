import pytest

from tests.helpers import STRICT, map_of
from vwjax import InputError
from vwjax.data import Asset, Card, Library, maps
from vwjax.data.case_files import build_case
from vwjax.data.checking import check_cases
from vwjax.verifier.pairs import stack_pairs

LIBRARY = Library(
    Asset(
        id=name,
        name=name,
        category="prop",
        size=(2, 2, 2),
        card=Card(entity=name.split()[1], attributes={"colour": (name.split()[0],)}),
    )
    for name in ("red tent", "blue tent", "grey well")
)


def at(name, x, y, z=0, side=2):
    return {"name": name, "typeId": name, "pos": [x, y, z], "Extend": [side] * 3}


def tents(kind, **fields):
    return {"type": kind, "entities": ["tent"], **fields}


WELL, TENT = at("grey well", 10, 10), at("red tent", 30, 30)
KEEP = {"type": "untouched"}
NEAR = tents("near", to="well", within=2, least=1)
INSIDE = tents("inside", zone=[[20, 20], [0, 0]], least=2)
EXAMPLES = {
    "present": ([tents("present")], [WELL], [WELL, TENT], 1),
    "the wrong colour": ([tents("present", colour="blue")], [], [TENT], 0),
    "absent": ([tents("absent")], [WELL, TENT], [WELL], 1),
    "shrunk and not removed": ([tents("absent")], [TENT], [at("red tent", 30, 30, side=0.01)], 0),
    "too tiny to count": ([tents("present")], [], [at("red tent", 30, 30, side=0.1)], 0),
    "a name with another's asset": ([tents("present")], [], [WELL | {"name": "red tent"}], 0),
    "count": ([tents("count", least=2, most=2)], [TENT], [TENT, at("blue tent", 5, 5)], 1),
    "too many": ([tents("count", least=1, most=1)], [], [TENT, at("blue tent", 5, 5)], 0),
    "near, edge to edge": ([NEAR], [WELL], [WELL, at("red tent", 14.8, 10)], 1),
    "not near": ([NEAR], [WELL], [WELL, at("red tent", 14.9, 10)], 0),
    "not near to itself": ([NEAR | {"to": "tent"}], [], [TENT], 0),
    "inside": ([INSIDE], [], [at("red tent", 20, 5), at("red tent", 5, 5)], 1),
    "one is outside": ([INSIDE], [], [at("red tent", 20.1, 5), at("red tent", 5, 5)], 0),
    "half is done": ([tents("present"), NEAR, KEEP], [WELL], [WELL, TENT], 0.5),
    "what held already earns nothing": ([tents("present"), NEAR], [WELL, TENT], [WELL, TENT], 0),
    "a bystander moved": ([tents("present"), KEEP], [WELL], [at("grey well", 11, 10), TENT], 0),
    "it was allowed to": ([tents("present"), KEEP | {"except": ["well"]}], [WELL], [TENT], 1),
    "a collision": ([tents("present")], [WELL], [WELL, at("red tent", 10, 10)], 0),
    "afloat": ([tents("present")], [], [at("red tent", 5, 5, z=4)], 0),
    "buried": ([tents("present")], [], [at("red tent", 5, 5, z=-1.1)], 0),
    "less than half sunk": ([tents("present")], [], [at("red tent", 5, 5, z=-0.9)], 1),
    "buried and not removed": ([tents("absent")], [TENT], [at("red tent", 30, 30, z=-9)], 0),
    "another thing added unasked": ([tents("present"), KEEP], [], [TENT, WELL], 0.3),
    "one added where none was asked for": (
        [NEAR, KEEP],
        [WELL],
        [WELL, at("red tent", 14, 10), TENT],
        0.3,
    ),
    "too many inside": (
        [INSIDE | {"most": 2}],
        [],
        [at("red tent", x, 5) for x in (5, 10, 15)],
        0,
    ),
    "off the map": ([tents("present")], [], [at("red tent", 50, 5)], 0),
}


def case_with(constraints, elements):
    query = {"description": "Change it.", "constraints": constraints}
    return build_case("case", query, map_of(elements), None, LIBRARY, ("query", "map", ""))


def test_rewards():
    cases = [case_with(constraints, before) for constraints, before, *_ in EXAMPLES.values()]
    afters = (map_of(after) for _, _, after, _ in EXAMPLES.values())
    finals = [
        maps.read_world(after, case.catalog, 1) for after, case in zip(afters, cases, strict=True)
    ]
    worlds = stack_pairs([case.world for case in cases], finals)
    outcomes = check_cases(cases, *worlds, STRICT)
    rewards = dict(zip(EXAMPLES, (each.reward for each in outcomes), strict=True))
    assert rewards == pytest.approx({name: example[-1] for name, example in EXAMPLES.items()})


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        ({"type": "beside"}, "type: Input should be"),
        (tents("present", colour="pink"), "colour: no asset's card has 'pink'"),
        (tents("near", to="well"), "within is missing"),
        (tents("inside", zone=[0, 0, 5, 5]), "zone: Tuple should have"),
    ],
)
def test_a_bad_constraint_is_named(constraint, message):
    with pytest.raises(InputError, match=rf"constraints\[0\](: |\.){message}"):
        _ = case_with([constraint], []).constraints
