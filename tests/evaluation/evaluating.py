"""Runs `vwjax eval` on the small stored dataset."""

import json

from tests.helpers import FIXTURES
from vwjax.cli.main import main

SMALL = {
    "data": FIXTURES / "dataset-v1",
    "split": "sft",
    "episode.width": 32,
    "episode.height": 32,
    "episode.room": 16,
    "episode.retriever": "lexical",
    "judge.width": 32,
    "judge.height": 32,
    "judge.retries": 0,
    "sampling.retries": 0,
}


def flags_of(options):
    return [str(each) for key, value in options.items() for each in (f"--{key}", value)]


def evaluate(policy, out, *flags, status=0, command=("eval",), **options):
    given = flags_of(SMALL | options | {"policy": policy, "out": out})
    assert main([*command, *given, *flags]) == status
    return json.loads((out / "summary.json").read_text()) if status < 2 else None
