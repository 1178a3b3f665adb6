"""Fine-tunes an encoder on a library's graded pairs."""

import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vwjax.data.cards import Card
from vwjax.data.library import Library
from vwjax.retriever.dense import document_prefix, load_model, query_prefix
from vwjax.retriever.index import documents_of
from vwjax.retriever.losses import eco_chain, info_nce
from vwjax.retriever.pairs import Grader, Query, training_queries
from vwjax.retriever.settings import RECORD, TuningConfig
from vwjax.utils.files import new_folder, write_json

_RAMP_SHARE = 0.1


def tune(config: TuningConfig, library: Library, out: Path, on_step: Callable[[int], None]) -> None:
    """Writes a sentence-transformers folder, with the settings in `retriever.json`."""
    with new_folder(out) as folder:
        torch.manual_seed(config.seed)
        model = load_model(config.encoder).float()
        for step, loss in enumerate(_steps(model, config, library), start=1):
            if not math.isfinite(loss):
                raise FloatingPointError("the loss is not finite; try a lower learning rate")
            on_step(step)
        model.save(str(folder), create_model_card=False)
        write_json(folder / RECORD, config.model_dump())


def _steps(model: Any, config: TuningConfig, library: Library) -> Iterator[float]:
    network = model.transformers_model
    network.get_input_embeddings().requires_grad_(not config.freeze_embeddings)
    if config.gradient_checkpointing:
        network.gradient_checkpointing_enable({"use_reentrant": False})
    trained = [weights for weights in model.parameters() if weights.requires_grad]
    optimiser = torch.optim.AdamW(trained, config.learning_rate, fused=True)
    documents, grader = documents_of(library), Grader(library.cards)
    prefixes = query_prefix(model, library.query_prefix), document_prefix(model)
    model.train()
    for module in model.modules():  # on a CPU, drawing its masks takes a tenth of the time
        if isinstance(module, torch.nn.Dropout):
            module.p = 0

    for step, queries in zip(
        range(config.steps), _batches(library.cards, grader, config), strict=False
    ):
        anchors = [query.anchor for query in queries]
        texts = [query.text for query in queries], [documents[index] for index in anchors]
        asked, offered = (_embed(model, *side) for side in zip(texts, prefixes, strict=True))
        logits = asked @ offered.T / config.temperature
        grades = np.stack([grader.grades(query)[anchors] for query in queries])
        graded = logits, torch.from_numpy(grades).to(model.device)
        loss = info_nce(*graded)
        if config.loss == "eco":
            loss = loss + config.eco_weight * eco_chain(*graded, config.margin)

        ramp = (step + 1) / (_RAMP_SHARE * config.steps)
        optimiser.param_groups[0]["lr"] = config.learning_rate * min(ramp, 1 - step / config.steps)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimiser.step()
        optimiser.zero_grad()
        yield loss.item()


def _batches(cards: Sequence[Card], grader: Grader, config: TuningConfig) -> Iterator[list[Query]]:
    """Yields batches of training queries. Encoding documents is most of the work, so each hard
    negative brings a query of its own."""
    names, draw = training_queries(cards, config.seed), random.Random(config.seed)
    every = list(itertools.chain(*names))
    epochs = itertools.chain.from_iterable(
        draw.sample(every, len(every)) for _ in itertools.count()
    )
    while True:
        batch = list(itertools.islice(epochs, config.batch))
        negatives = [index for query in batch for index in grader.hard_negatives(query, draw)]
        yield batch + [draw.choice(names[index]) for index in negatives]


def _embed(model: Any, texts: list[str], prefix: str) -> torch.Tensor:
    features = model.preprocess(texts, prompt=prefix)
    features = {k: v.to(model.device) if torch.is_tensor(v) else v for k, v in features.items()}
    is_faster = model.device.type == "cuda" or torch.cpu.get_capabilities().get("avx512_bf16")
    with torch.autocast(model.device.type, torch.bfloat16, enabled=bool(is_faster)):
        vectors = model(features)["sentence_embedding"]
    return torch.nn.functional.normalize(vectors.float(), dim=-1)
