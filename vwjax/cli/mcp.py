"""`vwjax mcp`"""

import threading
from dataclasses import dataclass
from pathlib import Path

from vwjax.agent.settings import TOWN_TOOLS, EpisodeSettings
from vwjax.agent.toolboxes import check_episode_settings
from vwjax.cli.flags import Assets, parse
from vwjax.data.maps import MAX_ELEMENTS
from vwjax.data.opening import check_data
from vwjax.data.sources.unbuilt import compile_ahead
from vwjax.data.variants import benchmark_library
from vwjax.integrations.mcp_tools import Workshop
from vwjax.integrations.servers import serve, token_for
from vwjax.utils.errors import InputError
from vwjax.utils.extras import require

_EPISODE = EpisodeSettings(width=640, height=384, room=MAX_ELEMENTS, tools=TOWN_TOOLS)


@dataclass(frozen=True)
class McpOptions:
    """Serve the sandbox to MCP clients, over standard input and output or streamable HTTP."""

    root: Path | None = None
    """Folder in which clients may open and save worlds. Without it, they can do neither."""
    data: Assets = "builtin"
    http: bool = False
    """Listen at http://HOST:PORT/mcp in place of standard input and output."""
    host: str = "127.0.0.1"
    """Address to listen on. Unless it is loopback, clients must send the value of VWJAX_TOKEN as a
    bearer token."""
    port: int = 8765
    """Port to listen on. 0 takes any free port."""
    episode: EpisodeSettings = _EPISODE


def main(arguments: list[str]) -> int:
    options = parse(McpOptions, arguments, "mcp")
    require("mcp", "mcp")
    from vwjax.integrations.mcp_server import http_app, run_over_stdio

    if not options.episode.tool_dialect.has_instance_ids:
        raise InputError("--episode.dialect: the server has the paper dialect's tools only")
    check_episode_settings(options.episode)
    check_data(options.data)
    if options.http:
        token_for(options.host)
    root = options.root and options.root.expanduser()
    if root:
        root.mkdir(parents=True, exist_ok=True)
    shop = Workshop(options.data, root, options.episode)
    if options.data == "builtin":
        benchmark_library()  # here, so that both threads get the same one
        threading.Thread(target=compile_ahead).start()
    if options.http:
        serve(http_app(shop), options.host, options.port, "/mcp")
    else:
        run_over_stdio(shop)
    return 0
