"""`vwjax serve`"""

from dataclasses import dataclass

from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.toolboxes import check_episode_settings
from vwjax.cli.flags import Assets, parse
from vwjax.data.opening import library_named
from vwjax.integrations.servers import serve, token_for
from vwjax.scoring.judge.judging import Judge
from vwjax.scoring.judge.settings import JudgeSettings
from vwjax.utils.extras import require

_EPISODE, _JUDGE = EpisodeSettings(room=128), JudgeSettings()


@dataclass(frozen=True)
class ServeOptions:
    """Score and draw batches of worlds over HTTP. /openapi.json describes the routes."""

    data: Assets = "generated"
    host: str = "127.0.0.1"
    """Address to listen on. Unless it is loopback, clients must send the value of VWJAX_TOKEN as a
    bearer token."""
    port: int = 8766
    """Port to listen on. 0 takes any free port."""
    episode: EpisodeSettings = _EPISODE
    judge: JudgeSettings = _JUDGE


def main(arguments: list[str]) -> int:
    options = parse(ServeOptions, arguments, "serve")
    require("fastapi", "serve")
    require("uvicorn", "serve")
    from vwjax.integrations.reward_service import make_app

    token_for(options.host)
    check_episode_settings(options.episode)
    judge = Judge(options.judge) if options.judge.model else None
    app = make_app(library_named(options.data), options.episode, judge)
    serve(app, options.host, options.port, "")
    return 0
