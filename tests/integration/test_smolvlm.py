"""The real SmolVLM, from the Hub."""

import numpy as np
import pytest

from tests.models.parity import largest_error
from tests.rl.rig import Rig
from vwjax.agent.tools import TOOLS
from vwjax.models.hf_config import read_config
from vwjax.models.hf_folder import locate
from vwjax.models.published import PUBLISHED
from vwjax.rl import load_config

pytestmark = pytest.mark.integration

NAME = "HuggingFaceTB/SmolVLM-256M-Instruct"


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    return Rig(tmp_path_factory.mktemp("model"), load_config("smolvlm"))


def test_the_dimensions_that_plan_uses_are_the_models():
    assert read_config(locate(NAME, weights=False)) == PUBLISHED[NAME]


def test_a_prompt_is_what_its_own_processor_makes(rig):
    from transformers import AutoProcessor

    (episode,) = rig.demonstrations(1)
    prompt = rig.prompter.latest(episode)
    tokens = np.concatenate([turn.tokens for turn in prompt.turns()])
    text = rig.chat.tokenizer.decode(rig.chat.unexpanded(tokens))
    assert all(tool in text for tool in TOOLS)
    views = [view for each in episode.observations for view in each.views]
    as_sent = {"do_image_splitting": False, "size": {"longest_edge": 512}}
    theirs = AutoProcessor.from_pretrained(NAME, **as_sent)(text=text, images=[views])
    assert list(theirs["input_ids"][0]) == tokens.tolist()
    ours = np.concatenate([turn.images for turn in prompt.turns()]) / 127.5 - 1
    assert np.abs(np.moveaxis(np.asarray(theirs["pixel_values"][0]), 1, -1) - ours).max() < 1e-6


def test_logits_equal_transformers(rig):
    (episode,) = rig.demonstrations(1)
    prompt = rig.prompter.latest(episode).turns()[0]
    is_image = prompt.tokens == rig.chat.images.token
    two_images = prompt.tokens[: np.flatnonzero(is_image)[2 * rig.chat.images.tokens]]
    tokens = np.concatenate([two_images[-200:], rig.chat.reply(episode.replies[0].text)])
    assert largest_error(locate(NAME, weights=True), tokens, prompt.images[:2]) < 1e-4
