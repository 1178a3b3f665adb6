"""`vwjax view`"""

import sys
import time
import webbrowser
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import tyro

from vwjax.agent.settings import EpisodeSettings
from vwjax.cli.flags import FolderAssets, parse
from vwjax.data.opening import library_named, open_dataset
from vwjax.evaluation.opening import origin_of, read_states
from vwjax.integrations.viewing.dataset_states import case_states, world_states
from vwjax.utils.errors import InputError
from vwjax.utils.extras import require
from vwjax.utils.text import printable
from vwjax.verifier.rules import StrictRules

_POLL_S = 0.3


@dataclass(frozen=True)
class ViewOptions:
    """Open a world or an episode in the browser, and follow it as it changes."""

    path: tyro.conf.Positional[str]
    """Saved world, case folder, result folder, episode folder, or JSON file of a map. With --case
    or --world, it is a dataset, such as builtin."""
    case: str | None = None
    """Id of the dataset's case to open. The slider shows the oracle's solution, if it has one."""
    world: str | None = None
    """Id of the dataset's seed world to open."""
    data: FolderAssets = None
    port: int = 8767
    """Port to listen on, on loopback. If it is taken, the next free one is used."""
    browser: bool = True
    """Open the viewer in a web browser."""


def main(arguments: list[str]) -> int:
    options = parse(ViewOptions, arguments, "view")
    require("viser", "view")
    from vwjax.integrations.viewing.viewer import Viewer

    if not 0 <= options.port < 2**16:
        raise InputError("--port: expected 0 to 65535")
    if options.case and options.world:
        raise InputError("give either --case or --world")
    path, seen, chosen = (
        Path(options.path),
        _stamps(Path(options.path)),
        options.case or options.world,
    )
    if chosen:
        dataset = open_dataset(options.path)
        states = case_states(dataset, chosen) if options.case else world_states(dataset, chosen)
        viewer = Viewer(states, chosen, options.port, StrictRules())
    else:
        origin = origin_of(path)
        library, rules = (
            library_named(options.data or origin.data),
            (origin.episode or EpisodeSettings()).strict,
        )
        viewer = Viewer(read_states(path, library), path.resolve().name, options.port, rules)
    url = f"http://127.0.0.1:{viewer.server.get_port()}"
    print(f"Viewing {url}. Ctrl-C ends it.", file=sys.stderr, flush=True)
    if options.browser:
        webbrowser.open(url)
    with suppress(KeyboardInterrupt):
        while True:
            time.sleep(_POLL_S)
            try:
                if not chosen and (now := _stamps(path)) != seen:
                    seen = now
                    viewer.update(read_states(path, library))
            except (InputError, FileNotFoundError) as error:  # it may be in the middle of a save
                print(printable(f"Not updated: {error}"), file=sys.stderr)
    viewer.server.stop()
    return 0


def _stamps(path: Path) -> list[int]:
    files = sorted(path.glob("*.json")) if path.is_dir() else [path] * path.exists()
    return [file.stat().st_mtime_ns for file in files]
