"""Opens the library that `--data` or `--assets` names."""

from pathlib import Path

from vwjax.data.library import Library
from vwjax.data.library_files import with_builtin
from vwjax.data.opening import check_data, library_named
from vwjax.utils.errors import InputError


def chosen_library(data: str | None, assets: Path | None) -> Library | None:
    """Opens the library that a flag names. Returns None if neither flag is given, and each world
    then uses its own."""
    if data and assets:
        raise InputError("give either --data or --assets")
    if data:
        check_data(data)
        return library_named(data)
    return with_builtin(assets) if assets else None
