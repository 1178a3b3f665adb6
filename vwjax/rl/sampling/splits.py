"""Which of a dataset's cases serve as a run's `sft`, `rl`, `val` and `test`."""

from dataclasses import dataclass, field

from vwjax.data.building.fresh import FreshRequests
from vwjax.data.tasks.precise_edit import MAX_STEPS
from vwjax.data.case import Case
from vwjax.data.datasets.dataset import Dataset
from vwjax.data.sources.selection import Selection
from vwjax.data.datasets.stored import StoredDataset
from vwjax.data.queries import QUERY_TYPES, route_of
from vwjax.rl.config.train import TrainConfig
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject

_TRAINED = ("rl", "sft")
# A dataset with neither validation split spares a share of a training split, and never of test.
_VALIDATION, _SPARED_ONE_IN = ("val", "rl-val", *_TRAINED), 10


@dataclass(frozen=True)
class Splits:
    config: TrainConfig
    dataset: Dataset
    _pools: dict[str, list[str]] = field(default_factory=dict, init=False, repr=False)
    _fresh: dict[str, FreshRequests] = field(default_factory=dict, init=False, repr=False)

    def case(self, split: str, case_id: str) -> Case:
        return self.dataset.case(self._stored_name(split), case_id)

    def pool(self, split: str) -> list[str]:
        """Returns the ids of the cases in a split that this run can use."""
        stored = self._stored_name(split)
        if split not in self._pools:
            data, size = self.config.data, self.config.episode.seen_size
            selection = Selection(data.types or ["all"], data.max_objects, data.max_edits, size)
            queries = selection.queries(self.dataset, stored).items()
            usable = [key for key, query in queries if self._is_usable(split, key, query)]
            if self.config.eval.every and stored == self._stored_name("val") and stored in _TRAINED:
                spared = max(len(usable) // _SPARED_ONE_IN, 1)
                usable = usable[-spared:] if split == "val" else usable[:-spared] or usable
            self._pools[split] = usable
        if not self._pools[split]:
            wanted = "a solution" if split == "sft" else "a reward"
            raise InputError(
                f"{self.dataset.name}: no {stored} case has {wanted} and is within data.types, "
                "data.max_objects and data.max_edits, with an answer that views of this size show"
            )
        return self._pools[split]

    def fresh_requests(self, split: str) -> FreshRequests:
        data, dataset = self.config.data, self.dataset
        if not isinstance(dataset, StoredDataset):
            raise InputError(
                f"data.fresh: {data.source} is not builtin, nor from `vwjax data build`"
            )
        if split not in self._fresh:
            types = data.types or QUERY_TYPES
            edits = min(data.max_edits or MAX_STEPS, MAX_STEPS)
            splits = _TRAINED if split == "rl" and data.share_worlds else (split,)
            self._fresh[split] = FreshRequests(
                dataset, splits, types, data.max_objects, edits, self.config.episode.seen_size
            )
        return self._fresh[split]

    def _stored_name(self, split: str) -> str:
        if split == "val":
            return next((each for each in _VALIDATION if each in self.dataset.splits), "val")
        return self.config.eval.split if split == "test" else split

    def _is_usable(self, split: str, case_id: str, query: JsonObject) -> bool:
        """SFT needs a solution, and the other splits a reward."""
        is_verified = route_of(query) == "verified"
        if split == "sft":
            may_have = is_verified or query.get("rubric") or query.get("constraints")
            return bool(may_have and self.case(split, case_id).solution)
        return bool(is_verified or query.get("constraints") or self.config.judge.model)
