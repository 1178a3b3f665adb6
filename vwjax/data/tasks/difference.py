"""A request to make the edits that only its pictures show. Twins have other edits of one map."""

from dataclasses import replace

from vwjax.data.hard.puzzle import NOTHING_ELSE, Brief, HardType, Piece, Puzzle, square
from vwjax.data.hard.trials import Sight
from vwjax.data.worlds.site import Site, Thing, around
from vwjax.data.worlds.visibility import symmetry_of
from vwjax.data.writing.wishes import UnmetError
from vwjax.data.writing.words import counted

_WORDS = {
    "match": {
        "taught": [
            "The request shows this world after {edits}. Make it as shown.",
            "Make this world match what the request shows, which is after {edits}.",
        ],
        "held_out": ["The request shows this world after {edits}. Make it match."],
    }
}
_DEGREES, _LEAST_MOVE = 30, 0.6
_ELONGATED = 1.5  # as the ratio of its sides, from which a quarter turn is plain
# At 256 by 160 pixels. They are fewer in smaller views, and more in larger ones.
_CHANGED_PIXELS, _PIXELS_FOR_A_TURN, _LEAST_PIXELS = 40, 60, 24


def draft(brief: Brief) -> list[Puzzle]:
    side, within = brief.count(8, 10, 12, 14, 15), brief.at_level(1, 1, 0.5, 0.2, 0.12)
    site, kinds = square(side), brief.count(4, 5, 6, 7, 8)
    models = [brief.picker.pick(0.9, 1.8, tallest=2.5) for _ in range(kinds)]
    if len({each.asset for each in models}) < kinds and brief.is_demanding:
        raise UnmetError
    models = list({each.asset: each for each in models}.values())  # two names must not look alike
    for model in (models * 32)[: brief.count(4, 7, 14, 22, 28)]:
        brief.stand(site, model, _step(brief))
    count = brief.count(1, 2, 4, 8, 12)
    goal = {"pictured": True} | brief.turned(from_level=4)
    edits = counted(count, "edit") if brief.level < 4 else "some edits"
    verbs = "deletes or moves" if brief.level == 1 else "adds, deletes, moves or turns"
    text = (
        f"{brief.say('match', _WORDS, edits=edits)} An edit {verbs} one object. It must end within "
        f"{within:g} m of its place as shown, and within {_DEGREES} degrees if its turn shows. "
        f"{NOTHING_ELSE}"
    )
    return [
        _visible(brief, Puzzle(text, side, _edited(brief, site, count, within), goal))
        for _ in range(2)
    ]


def _step(brief: Brief) -> float:
    """Returns the spacing of the grid that objects stand on. On a coarse one, rounding helps."""
    return brief.at_level(0.5, 0.5, 0.1, 0.01, 0.01)


def _edited(brief: Brief, site: Site, count: int, within: float) -> list[Piece]:
    """Returns the pieces after some edits. No object goes where another was."""
    draw, site = brief.draw, site.copy()
    ends: dict[Thing, Thing | None] = {}
    added: list[Thing] = []
    actions = ["delete", "move"] + ["move", "add", "turn"] * (brief.level > 1)
    actions += ["move"] * 4 * (brief.level > 3)
    for thing in draw.sample(site.things, len(site.things)):
        if len(ends) + len(added) == count:
            break
        action, end = draw.choice(actions), None
        turned = replace(thing, yaw=(thing.yaw + draw.choice((90, 270))) % 360)
        is_long = max(thing.size[:2]) > _ELONGATED * min(thing.size[:2])
        if action == "turn" and is_long and site.fits(turned, instead_of=thing):
            end = turned
        elif action != "delete":
            near = around(thing, brief.at_level(8, 8, 2, 0.3, 0)) if action != "add" else None
            # From level 4 a move is short, and may overlap the place that the object leaves.
            ground = site.without(thing) if near and brief.level > 3 else site
            spots = (ground.spot(thing, draw, near, _step(brief)) for _ in range(8))
            others = [*site.named(thing.name), *filter(None, ends.values()), *added]
            end = next((s for s in spots if s and _is_apart(s, others, within)), None)
            if not end:
                continue
        if end:
            site.reserve(end)
        if action == "add" and end:
            added.append(end)
        else:
            ends[thing] = end
    if len(ends) + len(added) < count:
        raise UnmetError
    free = {"within": within, "degrees": _DEGREES}
    pieces = [Piece(t, ends[t], dict(free)) if t in ends else Piece.still(t) for t in site.things]
    return pieces + [Piece(None, each, dict(free)) for each in added]


def _is_apart(spot: Thing, others: list[Thing], within: float) -> bool:
    return all(spot.distance(each) > max(2 * within + 0.2, _LEAST_MOVE) for each in others)


def _visible(brief: Brief, puzzle: Puzzle) -> Puzzle:
    """Checks that the pictures show each edit. A turn that they hardly show is not asked for."""
    sight = Sight(puzzle, brief.picker.library, brief.view_size)
    scale = min(brief.view_size[1] / 160, 1.5)
    pictures, pixels = sight.layers(puzzle.answer()), sight.pixels(puzzle.answer())

    def changed(piece: Piece, other: Thing | None) -> float:
        return sight.difference(pictures, puzzle.answer({piece: other})) / scale**2

    if min(pixels.values()) < _LEAST_PIXELS * scale**2:
        raise UnmetError
    for piece in (each for each in puzzle.pieces if each.start is not each.end):
        if changed(piece, piece.start) < _CHANGED_PIXELS:
            raise UnmetError
        puzzle.wrong.append({piece: piece.start})
        if (end := piece.end) and end.asset:
            symmetry = symmetry_of(end.asset)
            for known, degrees, looser in ((1, 180, 2), (2, 90, 0)):
                turned = replace(end, yaw=end.yaw + degrees)
                if symmetry == known and changed(piece, turned) < _PIXELS_FOR_A_TURN:
                    symmetry = looser
            piece.freedom["symmetry"] = symmetry
    return puzzle


HARD_TYPE = HardType(draft, has_twins=True, is_plain_at_level_1=True, fine_from_level=4)
