"""The trained models that come with vwjax, which are named as `pretrained:NAME`.

Each is laid out as a run with no checkpoints: its `config.json`, and its export in `model`.
"""

from pathlib import Path

from vwjax.utils.errors import InputError

PREFIX = "pretrained:"
_FOLDER = Path(__file__).resolve().parents[2] / "pretrained"


def shipped_folder(named: str) -> Path:
    known = {PREFIX + each.name: each for each in sorted(_FOLDER.iterdir())}
    if named not in known:
        raise InputError(f"{named}: vwjax comes with no such model, only {', '.join(known)}")
    return known[named]


def is_shipped(run: Path) -> bool:
    return run.parent == _FOLDER
