from vwjax.agent import EpisodeSettings, run_episodes
from vwjax.agent.policies.flawed import FlawedTeacher
from vwjax.data import generate_case
from vwjax.scoring.assessment import assess


def test_the_flawed_teacher_is_right_about_half_the_time_and_errs_in_its_own_ways():
    cases = [generate_case(index) for index in range(256)]
    results = assess(run_episodes(cases, FlawedTeacher(), EpisodeSettings(views=())), None)
    assert 0.4 <= sum(each.rewards["strict"] for each in results) / len(cases) <= 0.6
    modes = {mode for each in results for mode in each.failures}
    assert modes == {"reversed_direction", "over_editing"}
