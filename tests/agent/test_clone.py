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
from vwjax.data.maps import listed_elements
from vwjax.rl import load_config, with_overrides

SCHEMA = '{"type": "function", "function": {"name": "%s", "parameters": {"type": "object"}}}'
LISTING = '{"function": {"name": "add", "parameters": {"properties": {"a": {"type": "array"%s}}}}}'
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
        lines = [f"Never shown:"]

class Tool:
    def _format_result_for_agent(self, items, name):
        lines = [f"Hits:", f"for {name}"]
        lines.append("Pick one.")
""",
    "verl/verl/tools/configs/map_gen_tool_config.yaml": (
        f"tools:\n  - tool_schema: {LISTING % ', items: {type: object}'}"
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
    assert before.startswith("Hits:\n[retrieve_assets(") and after == " Carry on."
    assert before.endswith(
        f"Pick one.\n\nMap {json.dumps(cases[0].source, ensure_ascii=False, separators=(',', ':'))}"
    )
    assert build.observations[1].text.endswith("Unseen {}Carry on.")
    assert tool_schemas(preset(clone)) == [json.loads(LISTING % "")]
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
    assert later["改"].text.startswith('Now {\n    "')  # a refinement has no search
    assert later["改"].text.endswith("<image>" * 5 + ".Use three.") and later["改"].images == 5
    assert "Choose\nwell." in later["建"].text
    assert later["建"].text.startswith("Found:") and later["建"].text.endswith("Use four. Go on.")


@pytest.mark.parametrize(("program", "role"), [("sampler", "user"), ("trainer", "tool")])
def test_vllm_gets_later_turns_as_that_program_sends_them(
    clone, vwe, tmp_path, keys, program, role
):
    replies = {1: call("delete", modified_data=[])}
    with chat_model("vllm", lambda sent: replies.get(sent.turn, "Done.")) as (model, seen):
        flags = [
            "--preset",
            "paper-8b",
            "--prompts-from",
            str(clone),
            "--episode.released-as",
            program,
        ]
        evaluate(model, tmp_path / "out", *flags, data=vwe, types="verified")
    last = seen[-1].body["messages"][-1]
    kinds = [part["type"] for part in last["content"]]
    assert (last["role"], kinds) == (
        role,
        ["text", *["image_url"] * 5, *["text"] * (role == "tool")],
    )


def test_only_the_sampler_completes_an_added_element(clone, vwe):
    case = list(open_dataset(vwe).cases("test"))[1]
    asset = case.library.assets[0]
    sunk = {"name": "a", "type_id": asset.id, "pos": [1, 2, -1], "Extend": [1, 1, 1]}
    reply = call("add", modified_data=[sunk]) + call("add", elements=[sunk])
    trainer, sampler = (
        listed_elements(
            run_episodes([case], Scripted(reply), preset(clone, released_as=each))[0].map()
        )
        for each in ("trainer", "sampler")
    )
    assert trainer == [sunk]
    assert (
        sampler
        == [sunk | {"pos": [1, 2, 0], "rotate": [0, 0, 0], "reason": "摆放 a 到 [1, 2, -1]"}] * 2
    )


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
