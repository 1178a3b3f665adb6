"""Chooses which of a dataset's cases serve as a run's `sft`, `rl`, `val` and `test` splits."""

from vwjax.data.opening import open_dataset
from vwjax.data.queries import has_exact_reward
from vwjax.data.sources.selection import Selection
from vwjax.data.sources.source import Entry
from vwjax.data.sources.stored import StoredCases
from vwjax.rl.config.train import TrainConfig
from vwjax.utils.errors import InputError

_TRAINED = ("rl", "sft")
# A dataset with neither validation split spares a share of a training split, and never of test.
_VALIDATION, _SPARED_ONE_IN = ("val", "rl-val", *_TRAINED), 10


class RunSplits(StoredCases):
    """The cases of `data.source` that each stage can use."""

    def __init__(self, name: str, config: TrainConfig) -> None:
        data, size = config.data, config.episode.seen_size
        selection = Selection(
            data.types or ["all"],
            data.max_objects,
            data.max_edits,
            size,
            min_objects=data.min_objects,
            levels=data.levels,
            referents=data.referents,
        )
        super().__init__(name, open_dataset(name), selection)
        self._config = config

    def _list(self, split: str) -> list[Entry]:
        stored = self._stored_name(split)
        usable = [entry for entry in super()._list(stored) if self._is_usable(split, entry)]
        if self._config.eval.every and stored == self._stored_name("val") and stored in _TRAINED:
            spared = max(len(usable) // _SPARED_ONE_IN, 1)
            usable = usable[-spared:] if split == "val" else usable[:-spared] or usable
        if not usable:
            wanted = "a solution" if split == "sft" else "a reward"
            raise InputError(
                f"{self.dataset.name}: no {stored} case has {wanted} and is within data.types, "
                "data.max_objects and the other limits, with an answer that views of this size "
                "show" + ". For the hard types, set eval.split to hard" * (split == "test")
            )
        return usable

    def _stored_name(self, split: str) -> str:
        if split == "val":
            return next((each for each in _VALIDATION if each in self.dataset.splits), "val")
        return self._config.eval.split if split == "test" else split

    def _is_usable(self, split: str, entry: Entry) -> bool:
        """Whether a split can use a case. SFT needs a solution, and the other splits a reward."""
        if split == "sft":
            may_have = has_exact_reward(entry.query) or entry.query.get("rubric")
            return bool(may_have and entry.read().solution)
        return has_exact_reward(entry.query) or bool(self._config.judge.model)
