import numpy as np
import pytest

from gtdsweep.learners import LEARNERS
from gtdsweep.learners.schemes import SCHEME_PARAMETERS
from gtdsweep.sweep.configurations import Configurations
from gtdsweep.tuning.searches import full_grid, halving
from gtdsweep.tuning.widening import next_values, widening

PARAMETERS = {each.name: each for name in ("tdca-ist", "atd") for each in LEARNERS[name].all_parameters}
PARAMETERS |= SCHEME_PARAMETERS


def grid_of(axes):
    return Configurations(factors=tuple({name: sorted(set(axis))} for name, axis in axes.items()))


@pytest.fixture(params=[full_grid, halving])
def widen(play, request):
    def widen(score, **axes):
        parameters = [PARAMETERS[name] for name in axes]
        asked, _ = play(widening(request.param, parameters, 4, grid_of(axes), 6), score)
        return [each for each in asked if not each.is_probe][-1].configurations.axes

    return widen


@pytest.mark.parametrize(
    ("name", "axis", "upwards", "added"),
    [
        ("alpha", (2**-20, 2**-19), False, {2**-21, 2**-22}),
        ("alpha", (0.01, 0.03, 0.1), True, {0.3333, 1.111}),
        ("alpha", (0.1, 0.2, 0.3), False, {0.05, 0.025}),
        ("eta", (0, 0.01, 0.1), True, {1, 10}),
        ("eta", (0, 0.01), True, {0.02, 0.03}),
        ("lambda", (0.1, 0.2, 0.3), True, {0.4, 0.5}),
        ("lambda", (0.5, 0.8), True, {1}),
        ("lambda", (0.3, 0.5), False, {0.1, 0}),
        ("nu", (0.001, 0.01, 0.1), False, {1e-4, 1e-5}),
        ("beta2", (0.9, 0.99), True, {0.999, 0.9999}),
        ("beta1", (0.6, 0.8), False, {0.2, 0}),
        ("max_rank", (4, 6, 9), True, {14, 21}),
        ("max_rank", (2, 4), False, {1, 0}),
    ],
)
def test_an_axis_goes_on_in_its_own_spacing_to_the_end_of_the_range(name, axis, upwards, added):
    assert set(next_values(PARAMETERS[name], axis, upwards)) == added


def test_it_stops_once_the_winner_is_inside_and_extends_no_other_axis(widen):
    def score(alpha, kappa, seed):
        return 1 + np.log2(alpha / 16) ** 2 + np.log2(kappa / 2) ** 2

    assert widen(score, alpha=(1, 2, 4), kappa=(1, 2, 4)) == {
        "alpha": (1, 2, 4, 8, 16, 32, 64),
        "kappa": (1, 2, 4),
    }


def test_it_stops_on_a_plateau_but_not_where_small_gains_are_growing(widen):
    # The gains are 0.9, 0.09, 0.009, 0.0009 and so on, and the last of these is the first under 0.5%.
    assert widen(lambda kappa, seed: 1 + kappa, kappa=(0.01, 0.1, 1))["kappa"][0] == 1e-4
    alphas = widen(lambda alpha, seed: 1 - alpha + alpha**2, alpha=(1e-9, 2e-9, 4e-9))["alpha"]
    assert alphas[3 + 6 * 2 :] == (0.25, 0.5, 1)  # six rounds, and then a probe at the minimum
    assert widen(lambda kappa, seed: 1 + 0 * kappa, kappa=(1, 2, 4))["kappa"] == (1, 2, 4)


def test_where_everything_diverged_it_lowers_alpha(widen):
    def score(alpha, seed):
        return np.where(alpha > 0.3, np.inf, 2 - alpha)

    assert widen(score, alpha=(2, 4))["alpha"] == (0.125, 0.25, 0.5, 1, 2, 4)


def test_an_axis_with_one_value_stays_as_it_is(widen):
    assert widen(lambda alpha, nu, seed: 9 - alpha - nu, alpha=(1,), nu=(0.5, 1)) == {
        "alpha": (1,),
        "nu": (0.5, 1),
    }


@pytest.mark.parametrize("alphas", [(1e-5, 2e-5, 3e-5), (1e-6, 1e-4, 1.5e-4)])
def test_far_too_small_a_step_size_is_no_plateau_however_its_axis_is_spaced(widen, alphas):
    found = widen(lambda alpha, seed: np.where(alpha < 1, 1 - alpha / 1000, 1), alpha=alphas)["alpha"]
    assert len(found) == 3 + 6 * 2  # no probe gains enough to join them


def basin(value, centre):
    return np.log2(value / centre) ** 2


def two_optima(alpha, kappa, seed):
    near, far = 2 + basin(alpha, 0.25) + basin(kappa, 4), 1 + basin(alpha, 2**-9) + basin(kappa, 4**-5)
    return np.minimum(near, far) * (1 + seed % 2)


def test_a_far_optimum_joins_the_grid_with_its_neighbours(widen):
    assert widen(two_optima, alpha=(0.125, 0.25, 0.5), kappa=(1, 4, 16)) == {
        "alpha": (2**-10, 2**-9, 2**-8, 0.125, 0.25, 0.5),
        "kappa": (4**-6, 4**-5, 4**-4, 1, 4, 16),
    }


def test_a_far_optimum_of_a_bounded_parameter_is_found_with_its_own_step_size(widen):
    def score(alpha, seed, **others):
        far = 1 + basin(alpha, 2**-7) + 100 * (1 - others["lambda"])
        return np.minimum(2 + basin(alpha, 0.25) + others["lambda"], far)

    axes = widen(score, **{"alpha": (0.125, 0.25, 0.5), "lambda": (0, 0.1)})
    assert (2**-7 in axes["alpha"], axes["lambda"][-1]) == (True, 1)


def test_a_probe_adds_values_only_where_they_gain(widen):
    def score(alpha, kappa, seed):
        return np.minimum(2 + basin(alpha, 0.25), 1 + basin(alpha, 2**-9)) + 1e-6 * kappa

    axes = widen(score, alpha=(0.125, 0.25, 0.5), kappa=(1, 4, 16))
    assert (axes["alpha"][1], axes["kappa"]) == (2**-9, (1, 4, 16))


def test_probes_keep_to_the_drawn_values(play):
    drawn = tuple(2.0**power for power in range(-12, 0))
    grid = Configurations(factors=({"alpha": drawn}, {"kappa": (1, 4, 16)}), drawn=("alpha",))
    asked, _ = play(widening(halving, [PARAMETERS["alpha"], PARAMETERS["kappa"]], 4, grid, 6), two_optima)
    assert {alpha for each in asked for alpha in each.configurations.axes["alpha"]} == set(drawn)
    assert 4**-5 in [each for each in asked if not each.is_probe][-1].configurations.axes["kappa"]


def test_the_probes_grow_with_the_number_of_axes_and_not_with_their_product(play):
    axes = dict.fromkeys(("alpha", "kappa", "eta"), (0.25, 0.5, 1)) | {"nu": (0, 0.1), "lambda": (0, 0.5)}
    rounds = widening(full_grid, [PARAMETERS[name] for name in axes], 4, grid_of(axes), 50)
    asked, _ = play(rounds, lambda alpha, seed, **others: 1 + basin(alpha, 0.5))
    cells = sum(len(each.numbers) * each.seeds for each in asked if each.is_probe)
    assert 0 < cells < 10_000  # the wide grid has over ten million


def test_it_ends_although_the_gains_never_do(widen):
    assert len(widen(lambda alpha, seed: 1 / alpha, alpha=(1, 2, 4))["alpha"]) < 40
