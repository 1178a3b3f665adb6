"""`--prompts-from`, on files that are built as the released repository's are, in other words."""

import json

import pytest

from tests.evaluation.evaluating import evaluate
from tests.helpers import Scripted, call
from tests.wire import chat_model
from vwjax import InputError
from vwjax.agent import run_episodes
from vwjax.agent.toolboxes import episode_inputs, tool_schemas
from vwjax.data import open_dataset
from vwjax.rl import load_config, with_overrides

SCHEMA = '{"type": "function", "function": {"name": "%s", "parameters": {"type": "object"}}}'
FILES = {
    "utils/prompt.py": """
raise SystemExit("it was run")
SYSTEM_PROMPT_REFINE = '改 {"a": 1}'
SYSTEM_PROMPT_GENERATE = '建'
FORMAT_PROMPT_REFINE = '{theme}|{scene_description}<image><image>{component_info}'
FORMAT_PROMPT_GENERATE_TURN1 = '要 {user_query}'
""",
    "main.py": f"""
TOOLS_SCHEMA_REFINE = [{SCHEMA % "delete"}]
TOOLS_SCHEMA_GENERATE = [{SCHEMA % "retrieve_assets"}, {SCHEMA % "add"}]
"""
    + """
def run_sample_refine():
    while True:
        tools_hint = ("Use " "three.")
        if images:
            message = (f"Now {map_str}" f" <image><image>.{tools_hint}")
        else:
            message = f"Blind {map_str} {tools_hint}"

def run_sample_generate():
    tools_hint = "Use four."
    if images:
        parts.append(f"Built {current_map_str}" f"<image>" f"{tools_hint}")
    elif built:
        parts.append(f"Failed {current_map_str}{tools_hint}")
    elif found:
        parts.append(f"{tools_hint} Go on.")
    else:
        parts.append(f"Nothing. {tools_hint}")
""",
    "utils/scene_utils.py": """
def format_retrieve_responses_for_user(responses):
    lines = ["Found:"]
    for each in responses:
        lines.append("a hit")
    lines.append("Choose")
    lines.append("well.")
""",
    "verl/verl/experimental/agent_loop/map_gen_agent_loop.py": """
class Loop:
    async def _handle_processing_tools_state(self):
        tools_hint = ("Carry " "on.")
        if drawn:
            content = [
                {"type": "text", "text": (f"{retrieve_prefix}" f"Map {current_map_json_str}")},
                {"type": "image"},
                {"type": "text", "text": f" {tools_hint}"},
            ]
        else:
            text = f"{retrieve_prefix}" f"Unseen {current_map_json_str}" f"{tools_hint}"
""",
    "verl/verl/tools/map_gen_tools.py": """
class Tool:
    def _format_retrieve_response(name, items):
        lines = [f"Hits:"]
        lines.append("Pick one.")
""",
    "verl/verl/tools/configs/map_gen_tool_config.yaml": (
        f"tools:\n  - tool_schema: {SCHEMA % 'add'}"
    ),
}


@pytest.fixture
def clone(tmp_path):
    english = {"utils/prompt_eng.py": FILES["utils/prompt.py"].replace("建", "Build.")}
    for name, text in (FILES | english).items():
        (path := tmp_path / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8", newline="\r\n")
    return tmp_path / "clone"


def preset(clone, **more):
    small = {"width": 32, "height": 32, "retriever": "lexical", "templates": clone}
    return with_overrides(load_config("paper-8b").episode, small | more)


def test_a_preset_trains_on_the_trainers_words(clone, vwe):
    cases = list(open_dataset(vwe).cases("test"))
    search = Scripted(call("retrieve_assets", entity_name="帐篷", top_k=1))
    edit, build = run_episodes(cases, search, preset(clone))
    assert (edit.system_prompt, build.observations[0].text) == ('改 {"a": 1}', "要 建一个营地")
    before, after = edit.observations[1].round_images()
    assert before.startswith("Hits:\n  [retrieve_assets(") and after == " Carry on."
    assert before.endswith(
        f"Pick one.\n\nMap {json.dumps(cases[0].source, ensure_ascii=False, separators=(',', ':'))}"
    )
    assert build.observations[1].text.endswith("Unseen {}Carry on.")
    assert tool_schemas(preset(clone)) == [json.loads(SCHEMA % "add")]
    assert (
        run_episodes(cases[1:], Scripted(), preset(clone, clone_language="en"))[0].system_prompt
        == "Build."
    )


def test_an_evaluation_follows_the_sampler(clone, vwe, tmp_path, keys):
    search = [{"name": "retrieve_assets", "arguments": {"entity_name": "帐篷"}}]
    with chat_model("openai", lambda sent: search if sent.turn == 1 else "Done.") as (model, seen):
        flags = ["--preset", "paper-8b", "--prompts-from", str(clone)]
        evaluate(model, tmp_path / "out", *flags, data=vwe, **{"episode.retriever": "lexical"})
    later = {sent.system[0]: sent for sent in seen if sent.turn == 2}
    assert [len(later[key].body["tools"]) for key in "改建"] == [1, 2]
    assert 'Choose\nwell.\nNow {\n    "' in later["改"].text and later["改"].text.endswith(
        "Use three."
    )
    assert later["建"].text.startswith("Found:") and later["建"].text.endswith("Use four. Go on.")


def test_a_change_is_noticed_and_another_layout_is_named(clone):
    before, prompts = episode_inputs(preset(clone)), clone / "utils/prompt.py"
    prompts.write_text(FILES["utils/prompt.py"].replace("建", "造"), "utf-8")
    (clone / "touched").touch()
    assert episode_inputs(preset(clone)) != before
    prompts.write_text("SYSTEM_PROMPT_REFINE = input()")
    with pytest.raises(InputError, match=r"prompt\.py: has no constant named SYSTEM_PROMPT_REFINE"):
        tool_schemas(preset(clone, released_as="sampler"))
    with pytest.raises(InputError, match="not a clone"):
        tool_schemas(preset(clone / "utils"))
