"""Asset libraries, generated cases, and VWE-Bench's files."""

from vwjax.data.case import Case
from vwjax.data.case_files import read_case, write_case
from vwjax.data.edit_queries import generate_case
from vwjax.data.library import Asset, Library, builtin_library
from vwjax.data.library_files import read_library

__all__ = [
    "Asset",
    "Case",
    "Library",
    "builtin_library",
    "generate_case",
    "read_case",
    "read_library",
    "write_case",
]
