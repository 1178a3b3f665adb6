"""Users' own code, which a setting names as `FILE.py:NAME` or `MODULE:NAME`.

Code that a user has run by naming it is remembered as trusted, by its place and its contents. Code
that only a stored run's settings name is run only if it is trusted.
"""

import functools
import importlib
import importlib.util
import modulefinder
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import platformdirs

from vwjax.utils.digests import Inputs, digest_of, digest_of_path
from vwjax.utils.errors import InputError, ServiceError
from vwjax.utils.files import JsonObject, write_text

Addresses = list[tuple[str, str]]  # settings, each with a built-in's name or a user's code

_NOT_THEIRS = (f"{Path(__file__).parents[1]}/", "<frozen ")
_imported_beside: dict[str, Path] = {}  # by name, the modules that users' files have imported


@contextmanager
def users_code(place: str) -> Iterator[None]:
    """Turns any error inside into an `InputError` that has the traceback, less vwjax's frames."""
    try:
        yield
    except ServiceError:
        raise
    except Exception as error:
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [
            each for each in report.stack if not each.filename.startswith(_NOT_THEIRS)
        ]
        said = "".join(report.format(chain=False)).rstrip()
        said = said.replace(f"{InputError.__module__}.{InputError.__name__}: ", "")
        raise InputError(f"{place}:\n{said}" if "\n" in said else f"{place}: {said}") from None


def load_plugin(address: str) -> Any:
    source, _, name = address.rpartition(":")
    if not source:
        raise InputError(f"{address}: expected FILE.py:NAME or MODULE:NAME")
    if source.endswith(".py") and not Path(source).is_file():
        raise InputError(f"{source}: no such file")
    with users_code(source):
        names = _names_in(source, _file_of(source) if source.endswith(".py") else None)
    if name not in names:
        raise InputError(f"{source}: defines no {name}")
    return names[name]


def file_of(address: str) -> Path | None:
    """Returns the file that an address names, or None for the name of a built-in."""
    return _file_of(address.rpartition(":")[0])


def is_trusted(address: str) -> bool:
    """Returns whether this user has run the code as it now is. It runs none of the code."""
    mark = _mark_of(address.rpartition(":")[0])
    return mark is not None and mark.exists()


def plugin_inputs(addresses: Addresses) -> Inputs:
    """Returns a digest of each file that the settings name, and of those that it imports."""
    inputs = {}
    for setting, address in addresses:
        if file := file_of(address):
            named = f"{setting} {(source := address.rpartition(':')[0])}"
            inputs[named] = digest_of_path(file)
            for name, beside in modules_beside(source).items():
                inputs[f"{named}, its module {name}"] = digest_of_path(beside)
    return inputs


def modules_beside(source: str) -> dict[str, Path]:
    """Returns the modules in a file's folder that it imports, directly or not. It runs no code."""
    if not (source.endswith(".py") and (file := _file_of(source))):
        return {}
    finder = modulefinder.ModuleFinder([str(file.parent)])
    with suppress(SyntaxError):  # running the file reports it
        finder.run_script(str(file))
    files = {name: getattr(each, "__file__", None) for name, each in finder.modules.items()}
    return {name: Path(path) for name, path in files.items() if path and Path(path) != file}


@functools.cache
def _names_in(source: str, file: Path | None) -> JsonObject:
    mark = _mark_of(source)
    names = _run(file) if file else vars(importlib.import_module(source))
    with suppress(OSError):  # then it has to be named again
        if mark:
            write_text(mark, source)
    return names


def _run(file: Path) -> JsonObject:
    """Runs a file with its folder first on the import path, as Python runs a script. The folder
    then goes last, for the imports inside its functions."""
    for name, path in modules_beside(str(file)).items():
        if _imported_beside.setdefault(name, path) != path:  # another folder's, of the same name
            sys.modules.pop(name, None)
            _imported_beside[name] = path
    sys.path.insert(0, folder := str(file.parent))
    try:
        return runpy.run_path(str(file))
    finally:
        sys.path.remove(folder)
        sys.path += [folder] * (folder not in sys.path)


def _mark_of(source: str) -> Path | None:
    if (file := _file_of(source)) is None:
        return None
    digests = map(digest_of_path, [file, *modules_beside(source).values()])
    return platformdirs.user_cache_path("vwjax") / "trusted" / digest_of([file, *digests])


def _file_of(source: str) -> Path | None:
    """Returns the file that holds the code. A module's file is found without importing its
    packages."""
    if source.endswith(".py"):
        candidates = [Path(source)]
    elif all(parts := [each * each.isidentifier() for each in source.split(".")]):
        spec = importlib.util.find_spec(parts[0])
        folders = (spec and spec.submodule_search_locations) or ()
        places = [Path(folder, *parts[1:]) for folder in folders]
        candidates = [f for p in places for f in (p / "__init__.py", p.with_suffix(".py"))]
        candidates += [Path(spec.origin)] if spec and spec.origin and not folders else []
    else:
        return None
    return next((each.resolve() for each in candidates if each.is_file()), None)
