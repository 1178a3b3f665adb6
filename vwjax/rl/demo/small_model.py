"""The small Qwen3-VL that trains on a CPU, and its vocabulary."""

import re
from typing import TYPE_CHECKING

import numpy as np

from vwjax.agent.calls import CLOSE, DONE, OPEN, format_call, parse_calls
from vwjax.agent.loop import run_episodes
from vwjax.agent.observations import DONE_ADVICE, MapTexts, system_prompt
from vwjax.agent.policies.rehearsal import Rehearsal
from vwjax.agent.reasoning.working import LEAD_INS, WORDS
from vwjax.agent.request_pictures import NOTES
from vwjax.agent.solution_calls import solution_text
from vwjax.agent.toolboxes import toolbox
from vwjax.agent.tools import EDIT_TOOLS, Add
from vwjax.data.case import Case
from vwjax.data.tasks.edits import generate_case
from vwjax.data.writing.phrasing import ANGLES
from vwjax.models.config import ModelConfig, TextConfig
from vwjax.models.hf_weights import Place
from vwjax.models.qwen_vision import QwenVisionConfig
from vwjax.models.small_tokenizer import small_tokenizer
from vwjax.rl.config.model import ModelSettings
from vwjax.rl.config.train import TrainConfig, every_episode
from vwjax.rl.tasks import Tasks
from vwjax.sim.edits import Status
from vwjax.sim.world import stack_worlds

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_SAMPLE_CASES, _SAMPLE_EPISODES = 128, 64
_EMBEDDING, _HEAD = ("language_model", "embed_tokens", "embedding"), ("lm_head", "kernel")
_PERIODS = (2, 128)  # the shortest and the longest, of the waves that stand for a number
_HEAD_SIZE = 32  # the least that vLLM serves


def task_tokenizer(tasks: Tasks) -> "PreTrainedTokenizerBase":
    """Builds a tokenizer with one token for each word and whole number of the task."""
    config, library, is_varied = tasks.config, tasks.source.library, tasks.source._is_varied
    samples = ["Done.", "done", "added", *_common_errors()]
    names, played = list(library.index_of_name), list[Case]()
    if is_varied:
        # Thousands of names are made of a few hundred words.
        entities = {card.entity for card in library.cards}
        words = {word for name in names for word in name.split()} | entities
        names = sorted(words, key=lambda word: (-len(word), word))
        played = _sample_of_dataset(tasks)
        samples += _texts_of_dataset(tasks, played)
    elif config.data.mix or config.data.task != "edits":
        played = [each.read() for each in tasks.source._entries_by_task("sft", _SAMPLE_EPISODES)]
        samples += _texts_of(played, config)
    else:
        cases = [generate_case(i, split="sft", library=library) for i in range(_SAMPLE_CASES)]
        maps = MapTexts(cases, stack_worlds([case.world for case in cases]), ())
        for index, case in enumerate(cases):
            samples += [case.request, maps.text(index), solution_text(case)]
        played = cases
        samples += _texts_of(cases, config) if config.episode.selectors else []
    if config.sft.reasoning == "worked" or config.warmup.sums:
        samples += [WORDS, *(f" {word} {names[0]}" for word in LEAD_INS)]
    if config.episode.changes_only:
        samples += ["Changed:", "Removed:", "Nothing changed."]
    if config.episode.report_faults:
        samples += ["Faults: none; colliding unsupported off the map overlaps by m is above ground"]
    for tool in toolbox(config.episode).values() if config.episode.tools else ():
        samples += [format_call(tool.name, dict.fromkeys(tool.model_fields, 0))]
    largest_id = max(60, 2 * config.data.objects + 20)
    numbers = [*range(-9, largest_id), *range(0, 360, 15), *(-angle for angle in ANGLES)]
    samples += [f" {number}" for number in numbers]
    samples += [f" {number}.5" for number in range(largest_id)] if does_sums(tasks) else []
    phrases = [
        system_prompt(each, case) for case in (None, *played) for each in every_episode(config)
    ]
    phrases += [DONE_ADVICE, DONE] * config.episode.done_tag
    phrases += NOTES * any(case.goal for case in played)
    return small_tokenizer(samples, names, dict.fromkeys(phrases), not does_sums(tasks))


def does_sums(tasks: Tasks) -> bool:
    """Whether the model will have to compare or add numbers, and not only copy them."""
    config = tasks.config
    return tasks.source._is_varied or config.sft.reasoning == "worked" or config.warmup.sums > 0


def _sample_of_dataset(tasks: Tasks) -> list[Case]:
    if not tasks.config.sft.steps or tasks.config.sft.trajectories:
        return []
    # New worlds come with wordings that the dataset's own requests lack.
    most = _SAMPLE_EPISODES * (8 if tasks.config.data.new_worlds else 1)
    return tasks.cases("sft", 0, min(tasks.source.size("sft") or most, most))


def _texts_of_dataset(tasks: Tasks, sample: list[Case]) -> list[str]:
    """Returns the training splits' requests, and the observations and solutions of a sample of
    cases."""
    texts = tasks.source._requests() + _texts_of(sample, tasks.config)
    # Ids and odd decimals would each be a token that is seldom seen.
    return [re.sub(r"\d{3,}|(?<=\.)(?!5\b|[27]5\b)\d+", "", text) for text in texts]


def _texts_of(cases: list[Case], config: TrainConfig) -> list[str]:
    teacher = Rehearsal(config.sft.reasoning == "worked")
    episodes = run_episodes(cases, teacher, config.episode.model_copy(update={"views": ()}))
    texts = [seen.text for each in episodes for seen in each.observations]
    return texts + [reply.text for each in episodes for reply in each.replies]


def _common_errors() -> list[str]:
    """Returns common error messages, so that they get tokens. Spelt in bytes, one would be longer
    than the map."""
    wrong: list[dict[str, object]] = [
        {},
        {"id": "x"},
        {"id": -1},
        {"id": 1, "dx": "x"},
        {"id": 1, "asset": 1},
    ]
    calls = [OPEN, OPEN + CLOSE, OPEN + "{}" + CLOSE, format_call("", {})]
    calls += [format_call(tool, arguments) for tool in EDIT_TOOLS for arguments in wrong]
    parsed = parse_calls("".join(calls), len(calls))
    failures = [Add(asset="", x=0, y=0).result(status, 0) for status in Status]
    return [call for call in parsed if isinstance(call, str)] + failures


def with_number_line(
    weights: dict[Place, np.ndarray], tokenizer: "PreTrainedTokenizerBase"
) -> dict[Place, np.ndarray]:
    """Sets half of each number's input and output embedding to sine waves of its value. Close
    numbers then start out similar, as in a pretrained model, so comparing and adding them can be
    learnt."""
    words = map(tokenizer.decode, range(len(tokenizer)))
    values = {n: float(word) for n, word in enumerate(words) if re.fullmatch(r" \d+(\.5)?", word)}
    embedding, head = weights[_EMBEDDING].copy(), weights[_HEAD].copy()
    width = embedding.shape[1]
    phases = np.outer(list(values.values()), 2 * np.pi / np.geomspace(*_PERIODS, width // 4))
    waves = np.sqrt(2) * np.concatenate([np.sin(phases), np.cos(phases)], axis=1)
    embedding[list(values), : waves.shape[1]] = waves
    head[: waves.shape[1], list(values)] = waves.T / np.sqrt(width)
    return weights | {_EMBEDDING: embedding, _HEAD: head}


def model_config(settings: ModelSettings, tokenizer: "PreTrainedTokenizerBase") -> ModelConfig:
    return ModelConfig(
        family="qwen3_vl",
        text=TextConfig(
            vocab_size=len(tokenizer),
            hidden_size=settings.width,
            intermediate_size=settings.mlp_width,
            num_hidden_layers=settings.layers,
            num_attention_heads=settings.heads,
            num_key_value_heads=settings.key_value_heads,
            head_dim=_HEAD_SIZE,
            num_experts=settings.experts,
            num_experts_per_tok=settings.experts_per_token if settings.experts else 0,
        ),
        vision=QwenVisionConfig(
            depth=settings.vision_layers,
            hidden_size=settings.vision_width,
            intermediate_size=2 * settings.vision_width,
            num_heads=settings.vision_width // _HEAD_SIZE,
            out_hidden_size=settings.width,
            num_position_embeddings=16,
            deepstack_visual_indexes=(0,),
        ),
        image_token_id=tokenizer.convert_tokens_to_ids("<|image_pad|>"),
    )
