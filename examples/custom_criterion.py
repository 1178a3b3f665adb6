"""A criterion of your own, and a task that uses it.

vwjax train --data.task examples/custom_criterion.py:clearing
"""

import jax
import jax.numpy as jnp

from vwjax.data import Criterion, Name, Step, make_case


class Clear(Criterion):
    """Nothing stands within {radius} m of the {landmark}."""

    type = "clear"
    landmark: Name
    radius: float

    def may_change(self, before):
        is_landmark = before.active & (before.name == self.landmark)
        gaps = jnp.linalg.norm(before.position - before.position[is_landmark.argmax()], axis=-1)
        return before.active & ~is_landmark & (gaps < self.radius)

    def check(self, before, after):
        return ~self.may_change(after).any()


def clearing(key, radius=3.0):
    x, y = jax.random.randint(key, (2,), 2, 6).tolist()
    objects = {11: ("well", x, y), 12: ("barrel", x + 2, y), 13: ("oak", 10, 10)}
    criteria, solution = [Clear(landmark="well", radius=radius)], [Step("delete", "barrel", 12)]
    return make_case("Clear the space round the well.", objects, criteria, solution=solution)
