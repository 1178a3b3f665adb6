"""`vwjax serve`"""

import tyro

from vwjax.agent.toolboxes import check_episode_settings
from vwjax.cli.flags import parse, with_part_options
from vwjax.data.opening import library_named
from vwjax.integrations.servers import serve, token_for
from vwjax.integrations.sessions import Served
from vwjax.scoring.judge.judging import Judge
from vwjax.utils.extras import require


class ServeOptions(Served):
    """Score and draw batches of worlds over HTTP. /openapi.json describes the routes."""

    openenv: tyro.conf.FlagCreatePairsOff[bool] = False
    """Serve episodes of --data to OpenEnv's clients, in place of those routes."""
    host: str = "127.0.0.1"
    """Address to listen on. Unless it is loopback, clients must send the value of VWJAX_TOKEN as a
    bearer token."""
    port: int = 8766
    """Port to listen on. 0 takes any free port."""


def main(arguments: list[str]) -> int:
    defaults, arguments = with_part_options(ServeOptions(), arguments)
    options = parse(ServeOptions, arguments, "serve", defaults)
    for module in ("openenv",) if options.openenv else ("fastapi", "uvicorn"):
        require(module, "openenv" if options.openenv else "serve")
    token_for(options.host)
    if options.openenv:
        from vwjax.integrations import openenv

        app = openenv.make_app(options)
    else:
        from vwjax.integrations import reward_service

        check_episode_settings(options.episode)
        judge = Judge(options.judge) if options.judge.model else None
        app = reward_service.make_app(library_named(options.data), options.episode, judge)
    serve(app, options.host, options.port, "", websockets=options.openenv)
    return 0
