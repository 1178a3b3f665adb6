"""Opens an environment by its name, whose version rises if its problems or rewards change."""

from collections.abc import Sequence

from vwjax.data.case import Case
from vwjax.data.library import Library, builtin_library
from vwjax.envs.editing import EditGenerator
from vwjax.envs.environment import Environment, RewardFunction, final_reward
from vwjax.envs.from_cases import CaseTable
from vwjax.envs.kernels import Painter
from vwjax.envs.placing import MOST_OF_ONE, PlaceGenerator
from vwjax.envs.problems import Generator
from vwjax.envs.reconstructing import ReconstructGenerator
from vwjax.render.cameras import VIEWS
from vwjax.render.draw import DEFAULT_LOOK
from vwjax.render.look import Look
from vwjax.utils.errors import InputError
from vwjax.verifier.rules import StrictRules
from vwjax.verifier.shape_tables import shapes_for
from vwjax.verifier.verify import Backend, resolve_backend

_OPTIONS = {"Edit-v1": ["edits"], "Place-v2": ["wishes", "crowded"], "Reconstruct-v1": []}
NAMES = tuple(_OPTIONS)
_STRICT = StrictRules()


def make(
    name: str,
    *,
    objects: int | None = None,
    edits: int | None = None,
    wishes: int | None = None,
    crowded: bool | None = None,
    cases: Sequence[Case] | None = None,
    generator: Generator | None = None,
    reward_fn: RewardFunction = final_reward,
    max_steps: int | None = None,
    views: Sequence[str] | None = None,
    size: tuple[int, int] = (64, 64),
    look: Look = DEFAULT_LOOK,
    library: Library | None = None,
    rules: StrictRules = _STRICT,
    backend: Backend = "auto",
) -> Environment:
    """Returns an environment whose `init` and `step` are pure JAX functions.

    Args:
        name: `Edit-v1` asks for precise edits, `Place-v2` for building under constraints, and
            `Reconstruct-v1` for the world in a picture.
        objects: The number of objects that a generated world starts with, or that a picture
            shows. By default it is 16, or 32 if `crowded`, or 8 for `Reconstruct-v1`.
        edits: The number of steps in a request of `Edit-v1`. By default it is 1.
        wishes: The number of wishes in a request of `Place-v2`. By default it is 2.
        crowded: Fill the plot of `Place-v2` with objects of all sizes, at any place and angle.
        cases: Precise edits for `Edit-v1` to draw from, in place of generated ones.
        generator: Your own function from a random key, and optionally a `level`, to a `Problem`.
        reward_fn: A function of the state after a step, and of its `Checks`, that gives the step's
            reward. By default the last step gets `Checks.reward`, and the others 0. `dense_reward`
            spreads the same sum over the steps.
        max_steps: The most actions in an episode. By default it is `2 * edits + 2`,
            `2 * wishes + 4` or `objects + 4`, and 8 with `cases` or a `generator`.
        views: Which of front, back, left, right and top to draw. They always come in that order.
            By default there are none, but `Reconstruct-v1` has the top view.
        size: The width and height of each view, in pixels.
        look: The lighting and overlays of the views.
        library: The assets that a generator builds from. By default it is `builtin_library()`.
        rules: The thresholds of the `strict` verifier.
        backend: `auto` calls the C++ verifier and rasteriser on a CPU, and `xla` is pure JAX.
    """
    if name not in NAMES:
        raise InputError(f"there is no environment {name!r}; choose {' or '.join(NAMES)}")
    rebuilds = name == "Reconstruct-v1"
    views = ("top",) * rebuilds if views is None else views
    if rebuilds and not views:
        raise InputError("views: the request of Reconstruct-v1 is a picture, so it needs a view")
    if isinstance(views, str) or not set(views) <= set(VIEWS):
        raise InputError(f"views: expected a tuple of any of {', '.join(VIEWS)}, not {views!r}")
    if max_steps is not None and max_steps < 1:
        raise InputError(f"max_steps: must be 1 or more, not {max_steps}")
    resolve_backend(backend)
    given = {
        "objects": objects,
        "edits": edits,
        "wishes": wishes,
        "crowded": crowded,
        "cases": cases,
        "library": library,
    }
    source, takes = name, ["objects", *_OPTIONS[name], "library"]
    if generator is not None:
        source, takes = "a generator", ["library"]
    elif cases is not None and name == "Edit-v1":
        source, takes = "cases", ["cases"]
    if unused := [key for key, value in given.items() if value is not None and key not in takes]:
        raise InputError(f"{unused[0]}: it has no meaning with {source}")

    library = library or builtin_library()
    if objects is None:
        objects = 8 if rebuilds else 32 if crowded else 16
    if generator is not None:
        max_steps = max_steps or 8
    elif cases is not None:
        cases, max_steps = list(cases), max_steps or 8
        generator, library = CaseTable(cases, max_steps, size, bool(views)), cases[0].library
    elif name == "Edit-v1":
        edits = 1 if edits is None else edits
        max_steps = max_steps or 2 * edits + 2
        generator = EditGenerator(objects, edits, max_steps, library)
    elif rebuilds:
        max_steps = max_steps or objects + 4
        generator = ReconstructGenerator(objects, max_steps, library)
    else:
        wishes = 2 if wishes is None else wishes
        max_steps = max_steps or MOST_OF_ONE * wishes + 4
        generator = PlaceGenerator(objects, wishes, max_steps, library, bool(crowded))
    painter, in_use = None, generator.in_use() if isinstance(generator, CaseTable) else None
    if views:
        meshes = library.meshes_for(in_use) if in_use else library.meshes
        painter = Painter(meshes, size, look, backend)
    return Environment(
        name=name,
        generator=generator,
        reward_fn=reward_fn,
        max_steps=max_steps,
        library=library,
        rules=rules,
        views=tuple(view for view in VIEWS if view in views),
        size=size,
        backend=backend,
        _shapes=shapes_for(in_use) if in_use else library.shapes.table(),
        _painter=painter,
        _cases=cases or (),
    )
