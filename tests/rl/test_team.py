from concurrent.futures import ThreadPoolExecutor
from multiprocessing import Pipe

import pytest

from vwjax import InputError, ServiceError
from vwjax.rl.sampling.team import Team


def on_three(job, players=3):
    leaders, others = zip(Pipe(), Pipe(), strict=True)
    peers = [list(leaders), *([each] for each in others)]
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
        Team(peers=[ours]).gathered(1)
