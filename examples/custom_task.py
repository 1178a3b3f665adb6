"""A task of your own: move a crate to stand beside a well.

vwjax train --data.task examples/custom_task.py:beside --data.task-options.gap 3
"""

import jax

from vwjax.data import Moved, make_case


def beside(key, gap=2):
    """Returns a case. Its solution for SFT follows from its criterion."""
    well, row, crate = jax.random.randint(key, (3,), 2, 7).tolist()
    objects = {11: ("well", well, row), 12: ("crate", crate, row + 4), 13: ("oak", 10, 10)}
    criterion = Moved(
        element_name="crate", original_pos=[crate, row + 4, 0], expected_pos=[well + gap, row, 0]
    )
    return make_case(f"Move the crate to {gap} m right of the well.", objects, [criterion])
