import itertools
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import Pipe

import numpy as np
import pytest

from vwjax import InputError, ServiceError
from vwjax.rl.learning.batches import Batcher
from vwjax.rl.learning.courier import Courier
from vwjax.rl.learning.rows import TokenRow
from vwjax.rl.sampling.team import Team


def on_three(job, players=3):
    peers = [{}, {}, {}]
    for first, second in itertools.combinations(range(3), 2):
        peers[first][second], peers[second][first] = Pipe()
    teams = [Team(rank=rank, players=players, peers=own) for rank, own in enumerate(peers)]
    with ThreadPoolExecutor(3) as threads:
        return [threads.submit(team.together()(job), team) for team in teams]


@pytest.mark.parametrize(("players", "ranks"), [(3, [0, 1, 2, 0, 1]), (2, [0, 1, 0, 1, 0])])
def test_each_case_is_played_once_and_all_get_the_results_in_order(players, ranks):
    found = on_three(lambda team: team.pooled(dict.fromkeys(team.share(5), team.rank)), players)
    assert [each.result() for each in found] == [ranks] * 3


@pytest.mark.parametrize("exchanges_before", [0, 1, 2])
def test_an_error_on_one_process_is_raised_on_all(exchanges_before):
    def job(team):
        for exchange in range(3):
            if team.rank == 2 and exchange == exchanges_before:
                raise InputError("a bad case")
            if exchange < 2:
                team.gathered(exchange)

    assert [str(each.exception()) for each in on_three(job)] == ["a bad case"] * 3


def test_a_process_that_dies_is_noticed():
    ours, theirs = Pipe()
    theirs.close()
    with pytest.raises(ServiceError, match="another process"):
        Team(peers={1: ours}).gathered(1)


def test_an_image_goes_once_and_only_to_the_process_that_learns_from_it():
    """The second process has played everything. Noise does not compress, and overfills a pipe."""
    pixels = np.random.default_rng(0).integers(0, 256, (3, 1, 400, 400, 3), np.uint8)
    rows = [
        TokenRow(
            np.array([9, 1, 2]), np.zeros((3, 3), int), own, np.array([2]), np.zeros(1), 1.0, (n,)
        )
        for n, own in enumerate(pixels)
    ]

    def job(team):
        courier = Courier(team.rank, 3, team.exchanged, [{0}, {1}, {2}])
        batcher = Batcher(packs=3, image_token=9, tokens_an_image=1, courier=courier)
        pooled = courier.pooled(rows * (team.rank == 1))
        (_,), (batch,) = batcher(pooled), batcher(pooled)
        return batch.images, team.sent_bytes

    images, sent = zip(*(each.result() for each in on_three(job)), strict=True)
    for rank, found in enumerate(images):
        np.testing.assert_array_equal(found[rank], pixels[rank])
        assert not np.delete(found, rank, axis=0).any()
    assert [round(each / pixels[0].nbytes, 1) for each in sent] == [0, 2, 0]
