"""Shows progress."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

_LINE_EVERY_S = 10  # where no bar can be drawn


@contextmanager
def progress(description: str) -> Iterator[Callable[[int, int], None]]:
    """Shows a progress bar, and gives a function to call with the number done and the total."""
    console = Console(stderr=True, highlight=False, markup=False)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task, said_at = bar.add_task(description, total=None), time.monotonic()

        def update(done: int, total: int) -> None:
            nonlocal said_at
            bar.update(task, completed=done, total=total)
            if bar.disable and time.monotonic() > said_at + _LINE_EVERY_S:
                said_at = time.monotonic()
                console.print(f"{description} {done}/{total}")

        yield update
