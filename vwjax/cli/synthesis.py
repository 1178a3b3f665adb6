"""`vwjax data synthesize`"""

from dataclasses import dataclass
from pathlib import Path

import tyro

from vwjax.cli.terminal import progress
from vwjax.clients.asking import Asker
from vwjax.clients.connect import connect
from vwjax.data.datasets.stored import HEADER, StoredDataset
from vwjax.data.library_files import read_index
from vwjax.synthesis.datasets import Synthesis
from vwjax.utils.errors import InputError
from vwjax.utils.files import new_folder
from vwjax.utils.text import printable


@dataclass(frozen=True)
class SynthesizeOptions:
    """Have a multimodal model caption a library, or rephrase and write a dataset's queries.

    Answers are cached, so running it again repeats only the calls that failed. The exit status is
    1 if any did.
    """

    source: tyro.conf.Positional[Path]
    """Library from `vwjax assets import` to caption, or dataset from `vwjax data build`."""
    model: str
    """Model that writes: gemini:MODEL, openai:MODEL or openai:MODEL@URL."""
    out: Path
    """New or empty folder for the copy that has the model's text."""
    rephrase: int = 0
    """Number of queries to put in other words."""
    write: int = 0
    """Number of new open-ended queries to write, each with a rubric."""
    seed: int = 0
    """Seed for the choice of queries and worlds."""
    concurrency: int = 8
    """Number of calls that are made at once."""
    max_calls: int | None = None
    """Maximum number of calls. Cached answers do not count."""
    max_tokens: int = 8192
    """Maximum number of tokens in an answer, including its reasoning."""

    def run(self) -> int:
        is_dataset = (self.source / HEADER).is_file()
        read_index(self.source)
        if min(self.rephrase, self.write, self.concurrency - 1) < 0:
            raise InputError(
                "--rephrase and --write must be 0 or more, and --concurrency 1 or more"
            )
        if is_dataset != bool(self.rephrase or self.write):
            raise InputError("a dataset takes --rephrase or --write, and a library takes neither")
        with new_folder(self.out) as folder, progress("Asking") as update:
            asker = Asker(connect(self.model), max_calls=self.max_calls, max_tokens=self.max_tokens)
            job = Synthesis(asker, self.concurrency, update)
            if is_dataset:
                job.queries(
                    StoredDataset(self.source), folder, self.rephrase, self.write, self.seed
                )
            else:
                job.caption(self.source, folder)
        for outcome, count in job.outcomes.most_common():
            print(printable(f"{count:6} {outcome}"))
        print(
            ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in asker.usage.items())
        )
        return int(any(not outcome.startswith(("written", "rejected")) for outcome in job.outcomes))
