"""The real SmolVLM, from the Hub."""

import numpy as np
import pytest

from tests.helpers import FIXTURES
from tests.models.parity import our_logits, their_logits
from tests.rl.rig import Rig
from vwjax.agent.tools import EDIT_TOOLS
from vwjax.models.chat import ChatFormat
from vwjax.models.families import PUBLISHED, processor_options
from vwjax.models.hf_config import read_config
from vwjax.models.hf_folder import locate
from vwjax.profiling.benchmarks.trl_grpo import example_of
from vwjax.rl import load_config
from vwjax.rl.run.export import write_model

pytestmark = pytest.mark.integration

NAME = "HuggingFaceTB/SmolVLM-256M-Instruct"


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    return Rig(tmp_path_factory.mktemp("model"), load_config(FIXTURES / "smolvlm-whole.toml"))


def test_the_dimensions_that_plan_uses_are_the_models():
    assert read_config(locate(NAME, weights=False)) == PUBLISHED[NAME]


def test_a_prompt_is_what_the_exports_processor_makes_by_default(rig, tmp_path):
    from transformers import AutoProcessor

    (episode,) = rig.demonstrations(1)
    prompt = rig.prompter.latest(episode)
    tokens = np.concatenate([turn.tokens for turn in prompt.turns()])
    text = rig.chat.tokenizer.decode(rig.chat.unexpanded(tokens))
    assert all(tool in text for tool in EDIT_TOOLS)
    views = [view for each in episode.observations for view in each.views]
    write_model(
        tmp_path, rig.assembly, rig.assembly.read(trained=False), "bfloat16", lambda *_: None
    )
    theirs = AutoProcessor.from_pretrained(tmp_path)(text=text, images=[views])
    assert list(theirs["input_ids"][0]) == tokens.tolist()
    ours = np.concatenate([turn.images for turn in prompt.turns()]) / 127.5 - 1
    assert np.abs(np.moveaxis(np.asarray(theirs["pixel_values"][0]), 1, -1) - ours).max() < 1e-6


def test_the_benchmark_gives_trl_the_prompt_that_we_read(rig):
    from transformers import AutoProcessor
    from trl.data_utils import prepare_multimodal_messages

    (episode,) = rig.demonstrations(1)
    example = example_of(rig.chat, episode)
    processor = AutoProcessor.from_pretrained(NAME, **processor_options(rig.network.config))
    messages = prepare_multimodal_messages(example["prompt"], images=example["images"])
    theirs = processor.apply_chat_template([messages], add_generation_prompt=True, tokenize=True)
    assert list(theirs[0]) == rig.prompter.prompts(episode)[0].tokens.tolist()


def test_logits_equal_transformers_as_nearly_as_float32_allows(rig):
    """Its float32 logits are themselves over 1e-4 from its float64 ones on this model."""
    (episode,) = rig.demonstrations(1)
    chat = ChatFormat(rig.chat.tokenizer, rig.chat.images, 2)
    opening = chat.opening("Edit the world.", episode.case.request)
    tokens = np.concatenate([opening, chat.reply(episode.replies[0].text)])
    given = locate(NAME, weights=True), tokens, episode.observations[0].views[:2]
    ours, theirs, exact = our_logits(*given), their_logits(*given), their_logits(*given, "float64")
    pairs = {"ours to theirs": ours - theirs, "ours": ours - exact, "theirs": theirs - exact}
    errors = {name: float(np.abs(gap).max()) for name, gap in pairs.items()}
    print(errors)
    assert errors["ours to theirs"] < 1e-3
    assert errors["ours"] < 3 * errors["theirs"]
