"""Asset libraries, generated cases, datasets, and VWE-Bench's files."""

from vwjax.data.cards import Card
from vwjax.data.case import Case, Step
from vwjax.data.case_files import write_case
from vwjax.data.criteria import Added, Criterion, Deleted, Moved, Name, Rotated
from vwjax.data.datasets.dataset import Dataset
from vwjax.data.library import Asset, Library, builtin_library
from vwjax.data.library_files import read_library
from vwjax.data.making import make_case, make_place
from vwjax.data.opening import open_dataset, read_case
from vwjax.data.sources.opening import open_source
from vwjax.data.sources.source import CaseSource
from vwjax.data.tasks.edits import generate_case

__all__ = [
    "Added",
    "Asset",
    "Card",
    "Case",
    "CaseSource",
    "Criterion",
    "Dataset",
    "Deleted",
    "Library",
    "Moved",
    "Name",
    "Rotated",
    "Step",
    "builtin_library",
    "generate_case",
    "make_case",
    "make_place",
    "open_dataset",
    "open_source",
    "read_case",
    "read_library",
    "write_case",
]
