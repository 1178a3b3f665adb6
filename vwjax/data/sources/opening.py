"""Opens a source of cases by its name."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vwjax.data.library import GENERATED
from vwjax.data.opening import open_dataset
from vwjax.data.sources.generated import GeneratedCases
from vwjax.data.sources.selection import Selection
from vwjax.data.sources.settings import Generator
from vwjax.data.sources.source import CaseSource
from vwjax.data.sources.stored import StoredCases
from vwjax.utils.errors import located
from vwjax.utils.settings import with_overrides


def open_source(
    data: str | Path = GENERATED, generator: Mapping[str, Any] | None = None
) -> CaseSource:
    """Opens a dataset or a generator of cases.

    Args:
        data: `generated`, or anything that `open_dataset` takes.
        generator: For generated cases, the settings that `vwjax eval` has in its table
            `generator`, such as `{"task": "crowded", "objects": 12}`.

    Raises:
        InputError: If `data` is not a dataset, or a setting is unknown or has a wrong value.
    """
    with located("generator"):
        settings = with_overrides(Generator(), dict(generator or {}))
    return selected_source(data, settings, Selection())


def selected_source(
    data: str | Path,
    generator: Generator,
    selection: Selection,
    view_size: tuple[int, int] | None = None,
) -> CaseSource:
    """Opens a source. A dataset is narrowed by `selection`, and a generator asks only for what
    views of `view_size` show."""
    if data == GENERATED:
        return GeneratedCases(generator, generator.assets, "generator", view_size)
    return StoredCases(str(data), open_dataset(data), selection)
