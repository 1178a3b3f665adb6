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

    Answers are cached, so another run pays only for those that failed. The exit status is 1 if
    any did.
    """

    source: tyro.conf.Positional[Path]
    """A folder from `vwjax assets import`, to caption, or from `vwjax data build`."""
    model: str
    """gemini:MODEL, openai:MODEL or openai:MODEL@URL."""
    out: Path
    """A new or empty folder for the copy that has the model's text."""
    rephrase: int = 0
    """Queries to put in other words."""
    write: int = 0
    """New open-ended queries, each with a rubric."""
    seed: int = 0
    """Chooses which."""
    concurrency: int = 8
    max_calls: int | None = None
    max_tokens: int = 8192
    """In an answer, with its reasoning."""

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
