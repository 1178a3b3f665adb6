"""`vwjax retriever`"""

import json as json_module
import shlex
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from vwjax.cli.flags import DataSource, Json
from vwjax.cli.presets import parse_with_preset
from vwjax.cli.terminal import progress
from vwjax.data.opening import open_library
from vwjax.retriever.index import LEXICAL, Retriever, resolve_encoder
from vwjax.retriever.metrics import evaluate
from vwjax.retriever.settings import RECORD, TuningConfig
from vwjax.utils.errors import InputError, located
from vwjax.utils.extras import require
from vwjax.utils.files import JsonObject, read_json
from vwjax.utils.settings import with_overrides
from vwjax.utils.text import printable

_MEASURES = {
    "hit_at_1": "hit@1",
    "hit_at_10": "hit@10",
    "precision_at_10": "precision@10",
    "mrr": "MRR",
    "ndcg_at_10": "nDCG@10",
}


@dataclass(frozen=True)
class TuneOptions:
    """Fine-tune an encoder on a dataset's cards."""

    config: Annotated[TuningConfig, tyro.conf.arg(name="")]
    out: Path = Path("runs/retriever")
    """New or empty folder for the fine-tuned encoder."""

    def run(self) -> int:
        require("sentence_transformers", "retriever")
        from vwjax.retriever.tuning import tune  # it imports PyTorch

        started, library = time.monotonic(), open_library(self.config.data)
        with progress("Tuning") as update:
            tune(self.config, library, self.out, lambda step: update(step, self.config.steps))
        print(f"Tuned in {time.monotonic() - started:.0f} s. To compare it, run:")
        print(shlex.join(["vwjax", "retriever", "eval", str(self.out), "--data", self.config.data]))
        return 0


@dataclass(frozen=True)
class CompareOptions:
    """Compare encoders on queries whose wording and synonyms training never sees."""

    encoders: tyro.conf.Positional[tuple[str, ...]] = ()
    """Encoders to compare: lexical, Hub names or folders. A fine-tuned one is also compared with
    lexical and with the encoder that it started from."""
    data: DataSource = "builtin"
    json: Json = False

    def run(self) -> int:
        library, results = open_library(self.data), {}
        untuned = list(filter(None, map(_untuned, self.encoders)))
        names = [*[LEXICAL] * bool(untuned), *untuned, *(self.encoders or (LEXICAL, "auto"))]
        for name in dict.fromkeys(map(resolve_encoder, names)):
            results[name] = evaluate(Retriever(library, name))
            if self.json:
                print(json_module.dumps({"encoder": name, **results[name]}), flush=True)
        if not self.json:
            _print_table(results)
        return 0


@dataclass(frozen=True)
class SearchOptions:
    """Find the assets that best match a description."""

    text: tyro.conf.Positional[str]
    """Description of the asset to find."""
    data: DataSource = "builtin"
    encoder: str = "auto"
    """Search method: lexical, or the Hub name or folder of a text encoder. auto uses an encoder if
    one is installed."""
    top_k: int = 10
    """Number of hits to print."""
    json: Json = False

    def run(self) -> int:
        if not self.text.strip() or self.top_k < 1:
            raise InputError("give some text to search for, and a --top-k of 1 or more")
        library = open_library(self.data)
        (hits,) = Retriever(library, self.encoder).search([self.text], self.top_k)
        for hit in hits:
            found = {"id": hit.asset.id, "name": hit.asset.name, "score": round(hit.score, 4)}
            plain = printable(f"{hit.score:6.3f}  {hit.asset.id}  {hit.asset.name}")
            print(json_module.dumps(found) if self.json else plain)
        if not hits and not self.json:
            print("No asset shares a word with that description.")
        return 0


def _untuned(encoder: str) -> str | None:
    if not (path := Path(encoder) / RECORD).is_file():
        return None
    written = read_json(path)
    with located(path):
        return with_overrides(TuningConfig(), written).encoder


def _print_table(results: dict[str, JsonObject]) -> None:
    def rows(result: JsonObject) -> dict[str, float | None]:
        found = {
            f"{protocol.replace('_', '-')} {label}": result[protocol][key]
            for protocol in ("multi_positive", "anchor_only")
            for key, label in _MEASURES.items()
        } | {"G2 over G1": result["g2_over_g1"]}
        for noun, part in result["by_noun"].items():
            label = f"by {noun.replace('_', ' ')}:"
            found |= {f"{label} hit@1": part["hit_at_1"], f"{label} G2 over G1": part["g2_over_g1"]}
        return found

    columns = [(printable(Path(name).name), rows(result)) for name, result in results.items()]
    width = [max(len(name), 6) + 2 for name, _ in columns]
    title = f"{next(iter(results.values()))['queries']} held-out queries"
    print(
        f"{title:28}" + "".join(name.rjust(w) for (name, _), w in zip(columns, width, strict=True))
    )
    for label in columns[0][1]:
        cells = ("-" if each[label] is None else f"{each[label]:.1%}" for _, each in columns)
        print(f"{label:28}" + "".join(c.rjust(w) for c, w in zip(cells, width, strict=True)))


Options = (
    Annotated[TuneOptions, tyro.conf.subcommand("train", default=TuneOptions(TuningConfig()))]
    | Annotated[CompareOptions, tyro.conf.subcommand("eval")]
    | Annotated[SearchOptions, tyro.conf.subcommand("search")]
)


def main(arguments: list[str]) -> int:
    if arguments[:1] == ["train"]:
        named = ("retriever train", "--out DIR", "minilm", TuningConfig(), "retriever")
        return parse_with_preset(TuneOptions, arguments[1:], *named).run()
    return tyro.cli(Options, args=arguments, prog="vwjax retriever").run()  # type: ignore[call-overload]
