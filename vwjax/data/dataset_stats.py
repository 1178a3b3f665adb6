"""What a dataset holds."""

from collections import Counter
from collections.abc import Hashable

from vwjax.data.datasets.dataset import Dataset
from vwjax.data.queries import type_of
from vwjax.data.query_types import QUERY_TYPES
from vwjax.utils.files import JsonObject


def shared_worlds(dataset: Dataset) -> int:
    """Counts the seed worlds that are in more than one split. Worlds are compared by layout, so a
    copy under another id counts."""
    worlds: dict[str, set[Hashable]] = {}
    for split in dataset.splits:  # RL's validation prompts are part of its split
        worlds.setdefault(split.removesuffix("-val"), set()).update(dataset._worlds_of(split))
    uses = Counter(world for each in worlds.values() for world in each)
    return sum(count > 1 for count in uses.values())


def dataset_stats(dataset: Dataset) -> JsonObject:
    library = dataset.library
    by_split = {split: list(dataset.queries(split).values()) for split in dataset.splits}
    queries = [query for each in by_split.values() for query in each]
    return {
        "assets": len(library.assets),
        "kinds": len({card.entity for card in library.cards}),
        "categories": len({asset.category for asset in library.assets}),
        "size_classes": dict(Counter(card.size_class for card in library.cards).most_common()),
        "worlds": len(dataset._world_ids()),
        "queries": dict.fromkeys(QUERY_TYPES, 0) | Counter(map(type_of, queries)),
        "splits": {split: len(each) for split, each in by_split.items()},
        "worlds_shared_between_splits": shared_worlds(dataset),
        "with_constraints": sum(bool(query.get("constraints")) for query in queries),
        "model_written": sum(bool(query.get("written_by")) for query in queries),
    }
