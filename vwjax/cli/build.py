"""`vwjax build`"""

import argparse
import contextlib
import shlex
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from vwjax.agent.resizing import ResizeMap
from vwjax.agent.sandbox import Sandbox, empty_case
from vwjax.agent.settings import TOWN_TOOLS, EpisodeSettings
from vwjax.agent.toolboxes import check_episode_settings
from vwjax.cli.flags import FolderAssets, Trust, parse, words_of
from vwjax.data.maps import MAX_ELEMENTS
from vwjax.data.opening import library_named
from vwjax.data.tasks.reconstruction import picture_request
from vwjax.evaluation.defaults import check_trusted, defaults_for
from vwjax.evaluation.opening import RECORD, origin_of
from vwjax.evaluation.settings import EvalConfig, Sampling
from vwjax.integrations.saved_worlds import open_world
from vwjax.integrations.talking.chat import Chat
from vwjax.integrations.talking.screen import Screen
from vwjax.utils.errors import InputError, ServiceError
from vwjax.utils.files import check_unused, exclusive
from vwjax.utils.pictures import read_picture
from vwjax.utils.settings import flattened, nested, with_overrides

_DEFAULTS = EvalConfig(
    episode=EpisodeSettings(
        width=640,
        height=384,
        room=MAX_ELEMENTS,
        tools=(*TOWN_TOOLS, ResizeMap.name),
        max_turns=20,
        report_faults=True,
    )
)
_HELP = """Type a request, or:
  /undo          take back the last request that changed the world
  /save [DIR]    save a copy; the world is also saved after every turn
  /model POLICY  go on with another model
  /task          send the case's own request
  /quit          or Ctrl-D. Ctrl-C ends a turn, and keeps the world"""


@dataclass(frozen=True, kw_only=True)
class ChatOptions:
    """Build or edit a world by talking to a model."""

    request: tyro.conf.Positional[str] = ""
    """First request. Further ones are read from standard input."""
    policy: str
    """Model to talk to: gemini:MODEL, openai:MODEL[@URL], vllm:MODEL@URL or a training run's
    folder. This is required."""
    start: Annotated[Path | None, tyro.conf.arg(name="from", metavar="CASE")] = None
    """Case folder or saved world to start from. By default, the world starts empty."""
    picture: tyro.conf.UseAppendAction[tuple[Path, ...]] = ()
    """Picture of a place to rebuild, which the model sees with each request. Repeat the flag for up
    to five. A saved world keeps its pictures."""
    side: float = 40
    """Side length of an empty world, in metres. The model can change it."""
    out: Path | None = None
    """Folder in which the world is saved after every turn. It must be new, or the saved world that
    --from names. By default, a new one is made in runs/."""
    data: FolderAssets = None
    trust: Trust = ()
    episode: EpisodeSettings
    sampling: Sampling


def main(arguments: list[str]) -> int:
    early = argparse.ArgumentParser("vwjax build", add_help=False, allow_abbrev=False)
    early.add_argument("--policy", required=not {"-h", "--help"} & set(arguments), default="noop")
    named, _ = early.parse_known_args(arguments)
    first = defaults_for(_DEFAULTS, named.policy, None, None)
    default = ChatOptions(policy=first.policy, episode=first.episode, sampling=first.sampling)
    options = parse(ChatOptions, arguments, "build", default)
    # Another model has its own defaults, under the same flags.
    given = first.model_copy(update={"episode": options.episode, "sampling": options.sampling})
    before = dict(flattened(first.model_dump()))
    flags = nested(
        {key: value for key, value in flattened(given.model_dump()) if value != before[key]}
    )

    def configure(policy: str) -> EvalConfig:
        config = with_overrides(defaults_for(_DEFAULTS, policy, None, None), flags)
        # A chat generates no cases, so it runs none of a task's code.
        check_trusted(with_overrides(config, {"data": "builtin"}), words_of(arguments))
        check_episode_settings(config.episode)
        return config

    out = options.out or Path("runs", time.strftime("build-%Y%m%d-%H%M%S"))
    start, screen = options.start, Screen()
    if not (start and (out / RECORD).is_file() and start.resolve() == out.resolve()):
        check_unused(out)
    data = options.data or (origin_of(start).data if start else first.library)
    pictures = tuple(map(read_picture, options.picture))
    with contextlib.ExitStack() as stack:
        if is_in_place := (out / RECORD).is_file():  # no other chat may write while it is read
            stack.enter_context(exclusive(out, "chat"))
        if start:
            sandbox = open_world(start, data, options.episode)
        else:
            sandbox = Sandbox(empty_case(library_named(data), options.side), options.episode)
        sandbox.show(pictures or sandbox.task.pictures)
        if len(sandbox.task.pictures) > (most := len(configure(options.policy).episode.views)):
            raise InputError(f"--picture: the model is shown at most {most}, as episode.views sets")
        chat = stack.enter_context(contextlib.closing(Chat(sandbox, data, out, configure, screen)))
        chat.use(options.policy)
        if not is_in_place:
            stack.enter_context(exclusive(out, "chat"))
        chat.save()
        screen.note(
            f"To watch it, run: vwjax view {shlex.quote(str(out))}\n/help lists the commands."
        )
        if sandbox.task.request:
            screen.note(f"/task asks: {sandbox.task.request}")
        side = float(sandbox.task.world.bounds[1, :2].min())
        failed = _converse(chat, screen, options.request or picture_request(side) * bool(pictures))
        chat.save()  # the last turn's may have failed
    screen.note(f"The world is in {out}")
    return int(failed)


def _converse(chat: Chat, screen: Screen, line: str) -> bool:
    """Reads and obeys lines until the user leaves, and returns whether the last line failed."""
    if sys.stdin.isatty():
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401  (it gives `input` editing and history)
    failed = False
    while line.strip() not in ("/quit", "/exit"):
        try:
            if line := line.strip():
                failed = True
                _obey(chat, screen, line)
                failed = False
        except (InputError, ServiceError, OSError) as error:
            screen.note(f"error: {error}")
        except KeyboardInterrupt:
            failed = False
            screen.note(f"Stopped. The world is kept in {chat.save()}")
        try:
            line = input("> " * sys.stdin.isatty())
        except EOFError:
            break
        except KeyboardInterrupt:
            line = ""
            screen.note("\n/quit or Ctrl-D ends the chat.")
    return failed


def _obey(chat: Chat, screen: Screen, line: str) -> None:
    command, _, argument = (part.strip().strip("\"'") for part in line.partition(" "))
    if not command.startswith("/"):
        chat.ask(line)
    elif command == "/undo":
        screen.note("Undone." if chat.undo() else "There is nothing to undo.")
    elif command == "/save":
        screen.note(f"Saved in {chat.save(Path(argument).expanduser() if argument else None)}")
    elif command == "/model" and argument:
        chat.use(argument)
        screen.note(f"The model is now {argument}")
    elif command == "/task" and chat.sandbox.task.request:
        chat.ask(chat.sandbox.task.request)
    else:
        screen.note(_HELP)
