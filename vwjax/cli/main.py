"""The `vwjax` command. It imports only the module that was asked for, so help is instant."""

import argparse
import importlib
import logging
import os
import re
import sys
import time
import warnings
from collections.abc import Sequence

import platformdirs

from vwjax.utils.errors import InputError, ServiceError
from vwjax.utils.gpus import limit_jax_memory, visible_gpus
from vwjax.utils.heap import collect_less_often, keep_freed_memory
from vwjax.utils.text import printable

STARTED = time.monotonic()
COMMANDS = {
    "train": "train a policy with SFT and GRPO",
    "sweep": "run a grid of trainings or evaluations, and tabulate them",
    "eval": "play any policy on a dataset, and print the paper's tables",
    "report": "make a page of evaluations and their episodes",
    "review": "make a page on which a person rates episodes without their scores",
    "agreement": "compare the verifier with ratings, or with another judge",
    "audit": "search for absurd answers that get a high reward",
    "plan": "say whether a training run fits in memory, with no weights or GPU",
    "export": "write a run's model as a Hugging Face folder, or a world as a GLB file",
    "build": "build or edit a world by talking to a model",
    "view": "open a world or an episode in the browser",
    "mcp": "serve the sandbox to MCP clients",
    "serve": "score and draw worlds over HTTP, for other trainers",
    "score": "score result folders or JSON Lines with the verifier",
    "render": "draw a case's five views",
    "assets": "import meshes into a library, generate new ones, or list one",
    "data": "build, count, check or draw a dataset, or make SFT data from a teacher",
    "retriever": "train, compare or query the asset retriever",
    "bench": "time the verifier, the rasterisers, a whole turn or training",
    "profile": "compare a kernel's speed with this machine's peak",
    "doctor": "report which devices, back ends and extras are available",
}


def _set_defaults(command: str) -> None:
    """Sets defaults in the environment before JAX is imported, so that a user's own values win."""
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")  # that PyTorch is absent
    if command != "sweep":  # its runs would inherit the limit, and take it for the user's
        limit_jax_memory()
    if command == "plan":  # it neither needs a GPU nor takes one
        os.environ.setdefault("JAX_PLATFORMS", "cpu")
    # Two report how long compiling takes, and a plan's programs are for devices that are not here.
    if command not in ("bench", "profile", "plan"):
        cache = platformdirs.user_cache_path("vwjax") / "compiled"
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:  # the process is ours
        collect_less_often()
        if (
            sys.argv[1:2] == ["train"] or sys.argv[1:3] == ["bench", "train"]
        ) and not visible_gpus():
            keep_freed_memory()
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    arguments = [
        re.sub("^--prompts-from(?==|$)", "--episode.templates", word) for word in arguments
    ]
    parser = argparse.ArgumentParser(
        prog="vwjax",
        description="Train and evaluate multimodal agents that build 3D worlds.",
        epilog="`vwjax COMMAND --help` lists a command's options.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary, add_help=False)
    command = parser.parse_args(arguments[:1]).command

    logging.basicConfig(format="%(message)s")
    logging.getLogger("absl").setLevel(logging.CRITICAL)  # Orbax logs the errors that it raises
    # tyro cannot check a table of options, which pydantic does.
    warnings.filterwarnings("ignore", "Skipping type check against 'JsonValue'")
    _set_defaults(command)
    try:
        return importlib.import_module(f"vwjax.cli.{command}").main(arguments[1:])
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (InputError, ServiceError, OSError, FloatingPointError) as error:
        print(*map(printable, f"vwjax {command}: {error}".split("\n")), sep="\n", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(f"vwjax {command}: interrupted", file=sys.stderr)
        return 130
