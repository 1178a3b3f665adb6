"""Opens a dataset's case or seed world by its id, for the viewer."""

from vwjax.agent.loop import run_episodes
from vwjax.agent.oracle import OraclePolicy
from vwjax.agent.sandbox import State, case_after
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.transcript import note_of, turns_of
from vwjax.data.datasets.dataset import Dataset
from vwjax.utils.errors import InputError

_UNSEEN = EpisodeSettings(views=(), retriever="lexical", room=128)


def case_states(dataset: Dataset, case_id: str) -> list[State]:
    """Returns the case's initial world, and the world after each of the oracle's turns."""
    if (split := next((s for s in dataset.splits if case_id in dataset._ids(s)), None)) is None:
        raise InputError(f"--case: no split of {dataset.name} has a case {case_id!r}")
    states = [State(case := dataset.case(split, case_id), "", 0)]
    if case.solution:
        (episode,) = run_episodes([case], OraclePolicy(), _UNSEEN)
        turns = enumerate(zip(turns_of(episode), episode.results, strict=False), start=1)
        states += [
            State(case_after(episode, n), note_of(t.calls, said), 1) for n, (t, said) in turns
        ]
    return states


def world_states(dataset: Dataset, world_id: str) -> list[State]:
    if world_id not in (known := dataset._world_ids()):
        example = f"; its first is {known[0]}" if known else ""
        raise InputError(f"--world: {dataset.name} has no seed world {world_id!r}{example}")
    return [State(dataset._world(world_id), "", 0)]
