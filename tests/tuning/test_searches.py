import numpy as np
import pytest

from gtdsweep.sweep.configurations import Configurations
from gtdsweep.tuning.searches import halving


def grid(count):
    return Configurations(factors=({"x": tuple(map(float, range(count)))},))


@pytest.mark.parametrize(
    ("count", "seeds", "rungs"),
    [
        (1001, 50, [(1001, 2), (201, 5), (41, 10), (16, 20), (16, 40), (16, 50)]),
        (100, 20, [(100, 2), (20, 5), (16, 10), (16, 20)]),
        (10, 4, [(10, 2), (10, 4)]),
        (100, 2, [(100, 2)]),
        (100, 1, [(100, 1)]),
    ],
)
def test_the_best_fifth_goes_on_to_more_seeds(play, count, seeds, rungs):
    asked, finalists = play(halving(grid(count), seeds), lambda x, seed: -x)
    assert [(len(each.numbers), each.seeds) for each in asked] == rungs
    assert finalists.tolist() == list(range(count - rungs[-1][0], count))


def test_each_cut_goes_by_the_mean_over_all_seeds_so_far_and_ties_to_the_smaller_value(play):
    asked, _ = play(halving(grid(100), 10), lambda x, seed: np.where((x < 4) & (seed == 4), 9.0, 1.0))
    assert [each.numbers.tolist() for each in asked[1:]] == [list(range(20)), list(range(4, 20))]


def test_a_diverged_configuration_never_goes_on(play):
    asked, _ = play(halving(grid(20), 5), lambda x, seed: np.where((x > 2) & (seed == 1), np.inf, x))
    assert asked[-1].numbers.tolist() == [0, 1, 2]
    assert play(halving(grid(20), 5), lambda x, seed: np.inf + x)[1].tolist() == []


@pytest.mark.parametrize("fatal_seed", [3, 9])
def test_if_all_that_went_on_diverge_later_the_rest_get_their_turn(play, fatal_seed):
    _, finalists = play(
        halving(grid(60), 10), lambda x, seed: np.where((x < 40) & (seed == fatal_seed), np.inf, x)
    )
    assert 40 in finalists
