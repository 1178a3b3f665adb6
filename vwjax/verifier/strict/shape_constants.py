"""The fixed numbers of the shape tests. `native/solid.h` repeats them."""

import itertools

import numpy as np

from vwjax.sim.shapes import PROBES

THINNEST = 0.001  # metres; a flat mesh is given this thickness
NUDGE = 0.00137  # added before rounding, so that objects on round coordinates meet no boundary
TIE_BREAK = np.array([1, 0.618, 0.382])  # weights of a position, which order two of one size

# The directions in which the smaller object is shifted to free it, in the larger one's frame.
DIRECTIONS = np.array(
    [*np.eye(3)[::-1], *-np.eye(3), *itertools.product((3**-0.5, -(3**-0.5)), repeat=3)]
)
# A slight lift frees an object that rests on a shelf, with too little headroom for a full one.
WAYS = np.array([(0, 0, 0), *DIRECTIONS, (0, 0, 0.2)])
RESOLUTION = 0.01  # of the larger extent. The columns are too coarse to judge a shorter shift
HIDDEN_SHARE = 0.9  # of the smaller object's probes

UPRIGHT = 0.99999  # the cosine of a tilt that is ignored
TILTED_SAMPLES = 16  # along each probe, since a tilted probe passes through many columns
SAMPLE_RUN = 0.03  # metres that a sample may reach across the other's columns, each way
PHASES = np.arange(PROBES) * 79 % PROBES / PROBES  # [P] staggers the probes' samples
STAGGER = 0.375  # and this staggers the samples along a sweep

_BEARINGS = np.arange(16) * np.pi / 8
COMPASS = np.stack(
    [np.cos(_BEARINGS), np.sin(_BEARINGS)], -1
)  # a centre needs contact on each side
BALANCE_MARGIN = 0.05  # of its width, by which a centre may lie outside the probes in contact
