"""A small Qwen3.5 that transformers makes and saves, with the vocabulary of the `smoke` preset."""

import json
import shutil

from tests.models.parity import qwen3_5, save_random
from tests.rl.rig import smoke
from vwjax.rl.assembly import write_description
from vwjax.rl.tasks import Tasks


def write_qwen3_5(folder, expert_width=None, **text):
    """Its folder can be a `Rig`'s, or the `model` folder of a run."""
    write_description(words := folder.with_name(f"{folder.name}-words"), Tasks(smoke()))
    written = json.loads((words / "config.json").read_text())
    config = qwen3_5(expert_width, vocab_size=written["text_config"]["vocab_size"], **text)
    config.update({key: value for key, value in written.items() if key.endswith("_token_id")})
    save_random(folder, config)
    others = shutil.ignore_patterns("config.json", "model*")
    return shutil.copytree(words, folder, ignore=others, dirs_exist_ok=True)
