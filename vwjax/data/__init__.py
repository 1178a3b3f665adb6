"""Asset libraries, generated cases, datasets, and VWE-Bench's files."""

from vwjax.data.cards import Card
from vwjax.data.case import Case, Step
from vwjax.data.case_files import read_case, write_case
from vwjax.data.datasets.dataset import Dataset
from vwjax.data.library import Asset, Library, builtin_library
from vwjax.data.library_files import read_library
from vwjax.data.opening import open_dataset
from vwjax.data.tasks.edits import generate_case

__all__ = [
    "Asset",
    "Card",
    "Case",
    "Dataset",
    "Library",
    "Step",
    "builtin_library",
    "generate_case",
    "open_dataset",
    "read_case",
    "read_library",
    "write_case",
]
