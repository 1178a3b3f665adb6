"""Scores model-labelled places, and says how many the checks judge as their labels do.

python -m tests.verifier.labelled_places FILE...

A line has a `theme`, a `label` of good or bad, its `family`, the reason `why`, and a `final_map`.
A model made each set in tests/fixtures/places, with no sight of the checks.
"""

import gzip
import json
import sys
from pathlib import Path

from vwjax.scoring.result_files import read_line
from vwjax.scoring.score_files import score_results
from vwjax.verifier import StrictRules

GOOD, BAD = 0.7, 0.4


def read_places(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def scored(places):
    results = (read_line(json.dumps(each), n, "place", None) for n, each in enumerate(places))
    return list(score_results(results, StrictRules()))


def judged_rightly(path):
    """Returns, for each label, whether each of its places got a reward on the right side."""
    places, found = read_places(path), {"good": [], "bad": []}
    for place, record in zip(places, scored(places), strict=True):
        reward = record["total_reward"]
        found[place["label"]].append(reward >= GOOD if place["label"] == "good" else reward <= BAD)
    return found


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(name, {k: f"{sum(v)} of {len(v)}" for k, v in judged_rightly(Path(name)).items()})
