import pytest

from tests.campaign.trials import run_trial

SEEDS_IN_A_TEST = 25


@pytest.mark.parametrize("first", range(0, 300, SEEDS_IN_A_TEST))
def test_plain_faults_never_pass_and_sound_models_always_do(first, tmp_path_factory):
    seeds = range(first, first + SEEDS_IN_A_TEST)
    trials = [run_trial(seed, tmp_path_factory.mktemp("trial")) for seed in seeds]
    assert [str(each) for each in trials if each.lie] == []
    assert {each.must for each in trials} >= {"pass", "stop"}
