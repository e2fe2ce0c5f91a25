"""A problem's name and settings mean the same in a sweep, in a transfer, in Python and to `inspect`."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from support.sweeps import SMALL, resolved, submit

import gtdsweep
from gtdsweep.cli.catalogue import inspect
from gtdsweep.core.exceptions import InputError

ENTRY = {"name": "Random-Walk", "γ": 0.8, "States": 7, "θ₀": "ones", "noise_features": 2, "noise_sigma": 0.5}
TD = {"learners": "td", "grid": {"alpha": 0.02}, "metrics": "rmsve"}


def test_an_entry_names_one_problem_everywhere(tmp_path):
    plain = gtdsweep.make_problem(
        "random-walk", gamma=0.8, states=7, theta0="ones", noise_features=2, noise_sigma=0.5
    )
    assert gtdsweep.make_problem(ENTRY).digest == plain.digest

    tuned = resolved(SMALL | TD | {"envs": [ENTRY]}).groups[0].problem
    (moved,) = resolved(SMALL | TD | {"transfer": {"envs": [ENTRY], "noise": {"features": 9}}}).transfers
    assert tuned == moved.problem and tuned.width == 7 + 2
    assert tuned.start_scores["rmsve"] == pytest.approx(plain.error("rmsve", np.ones(9)))

    sets = [f"--set={key}={value}" for key, value in ENTRY.items() if key != "name"]
    (facts,) = json.loads(CliRunner().invoke(inspect, [ENTRY["name"], *sets, "--format=json"]).stdout)
    assert facts["fixed_point"] == pytest.approx(plain.fixed_point())


def test_keywords_replace_the_settings_of_an_entry():
    assert gtdsweep.make_problem(ENTRY, gamma=0.5).gamma == 0.5


@pytest.mark.parametrize(
    ("entry", "cause"), [({"gamma": 0.9}, "no `name`"), (ENTRY | {"gamma": 0.9}, "the same setting")]
)
def test_an_unclear_entry_is_refused(entry, cause):
    with pytest.raises(InputError, match=cause):
        gtdsweep.make_problem(entry)


def test_an_entry_replaces_only_the_noise_keys_that_it_gives():
    envs = ["boyan", {"name": "baird", "noise_features": [1, 2]}]
    sweep = resolved(SMALL | TD | {"envs": envs, "noise": {"features": 5, "sigma": 0.5}})
    found = [(each.env, each.noise.features, each.noise.sigma) for each in sweep.problems]
    assert found == [("boyan", 5, 0.5), ("baird", 1, 0.5), ("baird", 2, 0.5)]


@pytest.mark.parametrize(
    ("across", "envs"), [([], "boyan boyan baird boyan baird"), ("noise_features", "boyan boyan baird")]
)
def test_targets_that_coincide_for_one_tuned_problem_are_neither_repeated_nor_mixed(tmp_path, across, envs):
    transfer = {"envs": ["boyan", {"name": "boyan", "noise_features": 3}, "baird"]}
    results = submit(tmp_path, **TD, noise={"features": [0, 3]}, select={"across": across}, transfer=transfer)
    assert list(results.transfer()["env"]) == envs.split()


def test_one_sigma_in_a_vector_serves_every_noise_feature_as_in_make_problem():
    plain = gtdsweep.make_problem("boyan", noise_features=3, noise_sigma=[0.5])
    entry = {"name": "boyan", "theta0": "ones", "noise_features": 3, "noise_sigma": [[0.5]]}
    (problem,) = resolved(SMALL | TD | {"envs": entry}).problems
    assert problem.start_scores["rmsve"] == pytest.approx(plain.error("rmsve", np.ones(4 + 3)))


@pytest.mark.parametrize(
    "name", [gtdsweep.make_problem, lambda entry: resolved(SMALL | TD | {"envs": entry})]
)
def test_an_object_among_an_environments_keywords_is_refused_and_never_becomes_text(name):
    kwargs = {"sutton_barto_reward": lambda: False}  # any text would count as true
    entry = {"name": "gymnasium", "id": "CartPole-v1", "gamma": 0.5, "test_states": 5, "kwargs": kwargs}
    with pytest.raises(InputError, match="kwargs must be"):
        name(entry)
