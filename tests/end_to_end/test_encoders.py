"""The retriever with real sentence-transformers."""

import json
import math

import numpy as np
import pytest

from tests.helpers import json_lines, shared
from vwjax.cli.main import main
from vwjax.data import open_dataset
from vwjax.models.small_tokenizer import small_tokenizer
from vwjax.retriever import Retriever
from vwjax.retriever.index import documents_of
from vwjax.retriever.metrics import ranking_measures
from vwjax.retriever.pairs import Grader, training_queries

pytestmark = pytest.mark.integration

SMALL = "sentence-transformers/all-MiniLM-L6-v2"


def test_losses_on_logits_worked_by_hand():
    import torch

    from vwjax.retriever.losses import eco_chain, info_nce

    logits = torch.tensor([[3.0, 2.0, 1.8, 1.9, 0.0]], requires_grad=True)
    grades = torch.tensor([[0, 0, 1, 2, 3]])
    assert eco_chain(logits, grades, 0.5).item() == pytest.approx(0 + 0.6 + 0)
    others = math.exp(1.8) + math.exp(1.9) + 1
    assert info_nce(logits, grades).item() == pytest.approx(math.log(1 + others / math.exp(3)))
    eco_chain(logits, torch.tensor([[0, 0, 3, 3, 3]]), 0.5).backward()
    assert not logits.grad.any()


def test_a_few_steps_of_tuning_fit_the_training_names_better(dataset, tmp_path, capsys):
    """A gain on the held-out queries takes hundreds of steps."""
    data, out = ["--data", dataset.name], str(tmp_path / "tuned")
    brief = ["--steps", "12", "--batch", "8"]
    assert main(["retriever", "train", *data, "--encoder", SMALL, *brief, "--out", out]) == 0
    capsys.readouterr()
    assert main(["retriever", "eval", out, *data, "--json"]) == 0
    assert [row["encoder"] for row in json_lines(capsys.readouterr().out)] == [
        "lexical",
        SMALL,
        out,
    ]

    cards = dataset.library.cards
    queries = [names[3] for names in training_queries(cards, 0)]
    right = np.stack(list(map(Grader(cards).grades, queries))) == 0
    scores = (
        Retriever(dataset.library, each).scores([q.text for q in queries]) for each in (SMALL, out)
    )
    before, after = (ranking_measures(each, right)["mrr"] for each in scores)
    assert after > before
    assert json.loads((tmp_path / "tuned/retriever.json").read_text())["version"] == 1


def test_the_default_encoder_reads_real_chinese_cards():
    retriever = Retriever(open_dataset(shared("vwe-sample")).library)
    found = retriever.search(["冷藏食物的电器", "tent"], 1)
    assert [hits[0].asset.card.entity for hits in found] == ["冰箱", "帐篷"]


def test_qwen3_gets_its_instruction_and_last_token_and_can_be_tuned(vwe, tmp_path):
    import torch
    from transformers import Qwen3Config, Qwen3Model

    tokenizer, folder = small_tokenizer([], ["x"], []), tmp_path / "qwen"
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "head_dim": 8}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    model = Qwen3Model(Qwen3Config(vocab_size=len(tokenizer), **sizes, **heads)).eval()
    for part in (model, tokenizer):
        part.save_pretrained(folder)

    def embed(text):
        with torch.no_grad():
            last = model(torch.tensor([tokenizer.encode(text)])).last_hidden_state[0, -1]
        return (last / last.norm()).numpy()

    library = open_dataset(vwe).library
    expected = np.stack(list(map(embed, documents_of(library)))) @ embed(
        "Instruct: 找资产\n[实体] 木桶"
    )
    assert Retriever(library, str(folder)).scores(["木桶", "一个长一些的查询"])[0] == pytest.approx(
        expected, abs=1e-5
    )
    flags = [
        "--data",
        str(vwe),
        "--encoder",
        str(folder),
        "--steps",
        "2",
        "--learning-rate",
        "0.01",
    ]
    assert main(["retriever", "train", "paper-4b", *flags, "--out", str(tmp_path / "tuned")]) == 0
    assert Retriever(library, str(tmp_path / "tuned")).scores(["木桶"])[0] != pytest.approx(
        expected, abs=1e-5
    )
