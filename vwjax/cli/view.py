"""`vwjax view`"""

import sys
import time
import webbrowser
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import tyro

from vwjax.cli.flags import FolderAssets, parse
from vwjax.data.opening import library_named
from vwjax.evaluation.opening import origin_of, read_states
from vwjax.utils.errors import InputError
from vwjax.utils.extras import require
from vwjax.utils.text import printable

_POLL_S = 0.3


@dataclass(frozen=True)
class ViewOptions:
    """Open a world or an episode in the browser, and follow it as it changes."""

    path: tyro.conf.Positional[Path]
    """Saved world, case folder, result folder, episode folder, or JSON file of a map."""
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
    path, library = options.path, library_named(options.data or origin_of(options.path).data)
    seen = _stamps(path)
    viewer = Viewer(read_states(path, library), path.resolve().name, options.port)
    url = f"http://127.0.0.1:{viewer.server.get_port()}"
    print(f"Viewing {url}. Ctrl-C ends it.", file=sys.stderr, flush=True)
    if options.browser:
        webbrowser.open(url)
    with suppress(KeyboardInterrupt):
        while True:
            time.sleep(_POLL_S)
            try:
                if (now := _stamps(path)) != seen:
                    seen = now
                    viewer.update(read_states(path, library))
            except (InputError, FileNotFoundError) as error:  # it may be in the middle of a save
                print(printable(f"Not updated: {error}"), file=sys.stderr)
    viewer.server.stop()
    return 0


def _stamps(path: Path) -> list[int]:
    files = sorted(path.glob("*.json")) if path.is_dir() else [path] * path.exists()
    return [file.stat().st_mtime_ns for file in files]
