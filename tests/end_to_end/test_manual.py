"""Runs each page's `vwjax` commands in order, at a small size, as a reader would type them."""

import io
import json
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import trimesh
import tyro

from tests.agent.test_clone import FILES as CLONE
from tests.helpers import FIXTURES, ROOT, server
from tests.manual import PAGES, blocks, files_to_save, page_name
from tests.reports.test_agreement import GOOD
from tests.wire import chat_model, judgement
from vwjax.cli.main import main
from vwjax.evaluation.folder import Finished

pytestmark = [pytest.mark.integration, pytest.mark.usefixtures("keys", "brief_benchmarks")]

# These need GPUs, CUDA's compiler, a pretrained policy, other machines, a mesh server or many
# minutes. Their flags are parsed here, and other tests run what can be run of them.
PARSED_ONLY = re.compile(
    r"train (smolvlm|paper-|reasoning|looking|qwen)"
    r"|--openenv|--compile|--vllm\.|--ray|assets generate"
)
LISTENS = re.compile(r"^(serve|view|mcp .*--http)")
SMALL_TRAINING = (
    "--model.width 32 --model.layers 2 --model.heads 2 --model.key-value-heads 1 "
    "--model.mlp-width 32 --warmup.steps 1 --warmup.batch 4 --sft.steps 1 --sft.batch 4 "
    "--grpo.steps 1 --grpo.prompts 2 --grpo.group-size 2 --eval.cases 4 "
    "--sampler-batch 4 --max-reply-tokens 16"
)
SMALL_EPISODES = "--limit 2 --episode.width 64 --episode.height 64"
SMALL = {
    "train smoke": "",
    "train mixed": f"{SMALL_TRAINING} --data.types precise_edit --episode.max-turns 1",
    "train": SMALL_TRAINING,
    "eval --policy oracle --data generated --generator.task town": "--generator.objects 30",
    "eval --policy runs/": "--limit 2",
    "eval --policy pretrained:": "--limit 2",
    "eval": SMALL_EPISODES,
    "data teach": SMALL_EPISODES,
    "data build": "--scale 0.01",
    "data synthesize my-data": "--rephrase 2 --write 2",
    "retriever search": "--data my-library",
    "retriever train": "--data my-library --steps 1",
    "retriever eval": "--data my-library",
    "bench": "--worlds 8 --objects 6",
    "profile": "--worlds 4 8 --objects 8",
    "sweep experiments/": "--dry-run",
}
SMALL_SWEEP = {"base": '"smoke"', "seeds": [0], "grpo.steps": 2, "eval.every": 1}
CAPTION = {"entity": "totem", "colour": "red", "material": "", "style": "", "caption": "It is."}


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [line for line in lines if re.match(r"(echo \S+ \| )?vwjax |cp ", line)]


def hosted_reply(sent):
    """Stands for every hosted model: a policy, a judge, and a writer of captions and requests."""
    keys = (sent.schema or {}).get("properties", {})
    if "entity" in keys:
        return CAPTION
    if "thoughts" in keys:
        return {"thoughts": ["This comes next."] * len(re.findall(r'"turn": \d', sent.text))}
    if "request" in keys:
        written = {"request": "Please make it tidier.", "rubric": ["It is tidier."]}
        return {key: written[key] for key in keys}
    return judgement(sent) if keys else "Done."


def run(line):
    arguments = shlex.split(line, comments=True)
    start = " ".join(arguments)
    small = next((flags for begins, flags in SMALL.items() if start.startswith(begins)), "")
    assert main([*arguments, *small.split()]) == 0, line


def parse(line, monkeypatch):
    class ParsedError(Exception):
        pass

    def parse_and_stop(*arguments, parser=tyro.cli, **options):
        raise ParsedError(parser(*arguments, **options))

    with monkeypatch.context() as patch, pytest.raises(ParsedError):
        patch.setattr(tyro, "cli", parse_and_stop)
        main(shlex.split(line, comments=True))


def lay_out_what_a_reader_has(page):
    """Makes the files and runs that the page's commands take for granted."""
    for folder in ("tests", "experiments", "examples"):
        Path(folder).symlink_to(ROOT / folder)
    for folder in ("models", "MESHES"):
        Path(folder).mkdir()
        for side, name in enumerate(("crate", "barrel", "shed", "house"), start=1):
            trimesh.creation.box((side / 5, side / 4, side / 5)).export(f"{folder}/{name}.glb")
    Path("sizes.csv").write_text("id,name,category,z\ncrate,crate,prop,1\n")
    for name in ("CASE_FOLDER", "results/one"):
        shutil.copytree(FIXTURES / "edit", name)
    Path("my-maps").mkdir()
    for number in range(6):
        things = [
            {"name": name, "typeId": name, "pos": [3 + number, 3 + 6 * row, 0], "Extend": [1, 1, 1]}
            for row, name in enumerate(("crate", "barrel", "shed", "house"))
        ]
        drawn = {"地图信息": {"size": {"x": 24, "y": 24, "z": 100}}, "yard": {"objects": things}}
        Path(f"my-maps/{number}.json").write_text(json.dumps(drawn))
    shutil.copy("results/one/init_map.json", "results/one/final_map.json")
    files = {
        each.stem: json.loads(each.read_bytes()) for each in Path("results/one").glob("*.json")
    }
    Path("cases.jsonl").write_text(json.dumps({"id": "one", **files}))
    Path("my.toml").write_text("version = 1\n[data]\nobjects = 12\n")

    for name, text in files_to_save(page).items():
        for key, value in SMALL_SWEEP.items():
            text = re.sub(f"^{key} = .*", f"{key} = {value}", text, flags=re.M)
        Path(name).write_text(text)

    said = " ".join(commands(page))
    if "runs/demo " in said:
        shutil.unpack_archive(FIXTURES / "run-v1.zip", "runs/demo")
    for name, text in CLONE.items() if "VibeWorlding-Gym" in said else ():
        (path := Path("VibeWorlding-Gym", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    if "runs/lora" in said:
        run("train --model.lora-rank 2 --out runs/lora")
    if "runs/a " in said:
        ratings = {}
        for name, policy in zip("abc", ("oracle", "noop", "random"), strict=True):
            run(f"eval --policy {policy} --types verified --out runs/{name}")
            ratings |= {
                each.fingerprint: GOOD for _, each, _ in Finished(Path("runs", name)).stories()
            }
        Path("ratings.json").write_text(json.dumps({"version": 1, "ratings": ratings}))


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=page_name)
def test_a_pages_commands_run(page, dataset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("vwjax.data.opening._built_in", lambda: Path(dataset.name))
    lay_out_what_a_reader_has(page)
    with ExitStack() as stack:
        hosted = {
            service: stack.enter_context(chat_model(service, hosted_reply))[0]
            for service in ("gemini", "openai")
        }
        for line in commands(page):
            line = re.sub(r"(gemini|openai):\S+", lambda found: hosted[found[1]], line)
            line = line.replace("--data vwe-bench", "--data builtin")
            typed, _, command = line.partition("vwjax ")
            monkeypatch.setattr("sys.stdin", io.StringIO("".join(typed.split()[1:2])))
            if not command:
                subprocess.run(shlex.split(line, comments=True), check=True)
            elif PARSED_ONLY.search(line):
                parse(command, monkeypatch)
            elif LISTENS.search(command):
                with server(*shlex.split(command, comments=True), BROWSER="true") as url:
                    assert url.startswith("http://127.0.0.1:")
            elif command.startswith("mcp"):  # it serves its standard input until that closes
                words = [sys.executable, "-m", "vwjax", *shlex.split(command, comments=True)]
                subprocess.run(words, stdin=subprocess.DEVNULL, check=True)
            else:
                run(command)


def test_the_reward_service_answers_the_manuals_request():
    (block,) = (each for page in PAGES for each in blocks(page, "sh") if "curl " in each)
    with server("serve", "--data", "generated") as url:
        request = shlex.split(block[block.index("curl ") :].replace("http://127.0.0.1:8766", url))
        answer = json.loads(subprocess.check_output([*request, "--silent", "--noproxy", "*"]))
    assert [each["reward"] for each in answer["results"]] == [1]
