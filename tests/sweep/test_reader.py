"""What a correct sweep resolves to."""

import math
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import qmc
from support.sweeps import resolved

from gtdsweep.sweep.model import Sweep

SWEEPS = Path(__file__).parents[2] / "sweeps"


def test_defaults(read):
    sweep = read()
    (group,) = sweep.groups
    assert (sweep.name, sweep.seeds, sweep.holdout_seeds) == ("trial", (0, 1), (2**31, 2**31 + 1))
    assert ([*map(str, sweep.metrics)], sweep.select.column) == (["rmspbe"], "rmspbe_final")
    assert (group.label, sweep.transfers) == ("tdc", ())
    schemes = {"optimizer": (0,), "beta1": (0.9,), "beta2": (0.999,)}
    assert group.axes == {"alpha": (0.1,), "kappa": (1,), "lambda": (0,), "decay": (0,)} | schemes
    assert list(group.axes) == [parameter.name for parameter in group.learner.parameters]
    assert group.problem.checkpoints == tuple(range(2, 101, 2))
    assert (group.problem.theta0, group.problem.noise.features, group.problem.width) == ("zeros", 0, 5)


def test_the_full_grid():
    sweep = resolved(SWEEPS / "full-grid.yaml")
    assert (sweep.name, sweep.cell_count, sweep.groups[0].problem.width) == ("full-grid", 431_200, 20)
    assert sweep.text == (SWEEPS / "full-grid.yaml").read_text(encoding="utf-8")


def test_the_quickstart_is_small_and_survives_json():
    sweep = resolved(SWEEPS / "quickstart.yaml")
    assert [group.label for group in sweep.groups] == ["gtd2", "tdc", "tdc-ist", "tdca-ist"]
    assert sweep.cell_count < 10_000
    assert Sweep.model_validate_json(sweep.model_dump_json()) == sweep


@pytest.mark.parametrize(
    ("written", "values"),
    [
        ("[1, 1.0, 1e0, '1', 0, -0.0]", (0, 1)),
        ("[0.01, 1e-3, 1E-4, .5]", (0.0001, 0.001, 0.01, 0.5)),
        ("{values: [2, 1]}", (1, 2)),
        ("{from: 0, to: 0.4, step: 0.1}", (0, 0.1, 0.2, 0.3, 0.4)),
        ("{from: 0, to: 1, step: 0.35}", (0, 0.35, 0.7)),
        ("{from: 0.3, to: 0.1, step: -0.1}", (0.1, 0.2, 0.3)),
        ("{base: 2, from: -2, to: 1}", (0.25, 0.5, 1, 2)),
        ("{base: 0.1, from: 1, to: 3}", (0.001, 0.01, 0.1)),
        ("{base: 2, from: 0, to: 1, step: 0.5}", (1, math.sqrt(2), 2)),
        ("[0, {base: 10, from: -5, to: -4}]", (0, 1e-5, 1e-4)),
        ("[0,1,2]", (0, 1, 2)),
    ],
)
def test_ways_to_write_an_axis(read, written, values):
    axis = read(learners="tdc-ist", grid=f"{{alpha: 1, eta: {written}}}").groups[0].axes["eta"]
    assert axis == values
    assert not np.signbit(axis).any()


def test_a_learner_takes_its_own_parameters_and_overrides(read):
    plain, fast, decayed = read(
        learners="[gtd2, {name: TDCa-IST, ν: [0.5, 0.1]}, {name: gtd2, label: slow, decay: 0.5}]",
        grid="{alpha: [0.1, 0.2], eta: [0, 1], nu: 0.9}",
    ).groups
    assert (plain.size, fast.size, decayed.size) == (2, 8, 2)
    assert "eta" not in plain.axes
    assert (fast.label, fast.axes["nu"]) == ("tdca-ist", (0.1, 0.5))
    assert (decayed.label, decayed.axes["decay"], decayed.key) == ("slow", (0.5,), plain.key)


def test_a_flag_is_an_axis(read):
    assert read(learners="{name: ro-td, average: [true, No]}").groups[0].axes["average"] == (0, 1)


def test_a_preset_is_trimmed_with_one_notice_for_each_learner(read, capsys):
    sweep = read(
        learners="[td, lspe, {name: lspe, label: again}]", envs="[boyan, baird]", grid="{alpha: Meyer2021}"
    )
    assert [group.axes["alpha"][-1] for group in sweep.groups] == [4, 1, 1] * 2
    (notice,) = capsys.readouterr().err.splitlines()
    assert "lspe" in notice and "leaves out 4" in notice


def test_groups_go_problem_by_problem(read):
    sweep = read(
        envs="[{name: random-walk, features: [tabular, Dependent], steps: 3e2}, baird]",
        noise="{features: [0, 2]}",
        learners="[tdc, gtd2]",
    )
    assert [group.label for group in sweep.groups] == ["tdc", "gtd2"] * 6
    problems = [(group.problem.width, group.problem.steps) for group in sweep.groups[::2]]
    assert problems == [(5, 300), (7, 300), (3, 300), (5, 300), (8, 100), (10, 100)]


def test_a_problem_listed_twice_counts_once(read):
    envs = "[random-walk, Random-Walk, {name: random-walk, states: 5.0, theta0: zeros, checkpoints: 50}]"
    assert len(read(envs=envs, noise="{features: [1, 1.0]}").groups) == 1


def test_theta0(read):
    sweep = read(envs="[baird, {name: baird, θ0: [Zeros, ones, [1, 2, 3, 4, 5, 6, 7, 8]]}]")
    assert [group.problem.theta0 for group in sweep.groups] == [
        "default",
        "zeros",
        "ones",
        tuple(range(1, 9)),
    ]


def test_noise_is_a_cross_product(read):
    sweep = read(noise="{features: 2, σ: [0.5, [1, 3]], mode: [fresh, FIXED], normalize: off}")
    noises = [(group.problem.noise.sigma, group.problem.noise.mode) for group in sweep.groups]
    assert noises == [(0.5, "fresh"), (0.5, "fixed"), ((1, 3), "fresh"), ((1, 3), "fixed")]


def test_sigma_without_features_gets_a_warning(read, capsys):
    assert read(noise="{sigma: 2}").groups[0].problem.noise.features == 0
    assert "no noise is added" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("steps", "written", "checkpoints"),
    [
        (10, "3", (4, 7, 10)),
        (3, "50", (1, 2, 3)),
        (10, "[10, 3, 3]", (3, 10)),
        (10, "{base: 2, from: 0, to: 3}", (1, 2, 4, 8)),
        (1000, "{log: 4}", (1, 10, 100, 1000)),
        (4, "{log: 30}", (1, 2, 3, 4)),
        (100, "[0, {log: 3}]", (0, 1, 10, 100)),
    ],
)
def test_checkpoints(read, steps, written, checkpoints):
    assert read(steps=steps, checkpoints=written).groups[0].problem.checkpoints == checkpoints
    in_entry = read(checkpoints=7, envs=f"{{name: baird, steps: {steps}, checkpoints: {written}}}")
    assert in_entry.groups[0].problem.checkpoints == checkpoints


def test_checkpoints_that_end_early_get_a_notice_and_tell_rows_apart(read, capsys):
    entries = "[{name: baird, checkpoints: [10, 20]}, {name: baird, checkpoints: [10, 100]}]"
    assert [group.columns["checkpoints"] for group in read(envs=entries).groups] == [(10, 20), (10, 100)]
    (notice,) = capsys.readouterr().err.splitlines()
    assert "after 20 of the 100 steps" in notice
    assert "checkpoints" not in read(envs="[baird, boyan]").groups[0].columns


def rows_of(group, *names):
    values = group.configurations.values(np.arange(group.size))
    return list(zip(*(values[name].tolist() for name in names), strict=True))


def test_listed_configurations_are_crossed_with_the_other_axes(read):
    configs = "[{alpha: 0.2, kappa: 1}, {alpha: 0.1, κ: 4}, {alpha: 0.3}, {alpha: 0.2, kappa: 1.0}]"
    (group,) = read(
        learners=f"{{name: tdc, configs: {configs}}}", grid="{kappa: [7, 8], lambda: [0, 1]}"
    ).groups
    pairs = [(0.1, 4), (0.2, 1), (0.3, 7), (0.3, 8)]
    assert rows_of(group, "alpha", "kappa", "lambda") == [
        (*pair, trace) for pair in pairs for trace in (0, 1)
    ]


def test_samples_are_sobols_points_to_four_digits_and_more_keep_the_earlier_ones(read):
    def drawn(search):
        grid = "{alpha: {log_uniform: [1e-4, 1]}, kappa: [1, 2], lambda: {uniform: [0.5, 1]}}"
        return set(rows_of(read(grid=grid, search=search).groups[0], "alpha", "kappa", "lambda"))

    points = qmc.Sobol(2, rng=0).random(8)[:6]
    exact = [(10 ** (4 * a - 4), 0.5 + b / 2) for a, b in points]
    assert drawn("{samples: 6}") == {(float(f"{a:.4g}"), k, round(b, 4)) for a, b in exact for k in (1, 2)}
    assert drawn("{samples: 6}") < drawn("{samples: 20}")
    assert drawn("{samples: 6}").isdisjoint(drawn("{samples: 6, seed: 1}"))


def test_seeds(read):
    listed = read(seeds="[7, 3, 7, 2147483647]")
    assert (listed.seeds, listed.holdout_count) == ((3, 7, 2**31 - 1), 3)
    assert read(seeds="{from: 5, to: 7}").seeds == (5, 6, 7)
    assert read(holdout_seeds=0).holdout_seeds == ()


def test_the_selection_metric_is_stored_with_the_others(read):
    sweep = read(metrics="[RMSPBE, rmspbe]", select="{metric: msve, by: AUC}")
    assert ([*map(str, sweep.metrics)], sweep.select.column) == (["rmspbe", "msve"], "msve_auc")
    assert read(metrics="[rmsve, rmspbe]").select.metric.name == "rmsve"


def test_the_error_of_zero_weights(read):
    # Undiscounted, the walk's values are 1/6 … 5/6, and its visits are in the ratio 1:2:3:2:1.
    problem = read(envs="{name: random-walk, gamma: 1, theta0: ones}", metrics="msve").groups[0].problem
    expected = np.average((np.arange(1, 6) / 6) ** 2, weights=[1, 2, 3, 2, 1])
    assert problem.zero_scores == {"msve": pytest.approx(expected)}


@pytest.mark.parametrize("name", ["2024", "1.10", "007", "true", "../a/b", 'it\'s "α"; --', "x" * 200])
def test_names_and_labels_keep_their_text(read, name):
    sweep = read(name=name, learners=f"\n- name: tdc\n  label: {name}")
    assert (sweep.name, sweep.groups[0].label) == (name, name)


def test_transfer_overrides_the_tuned_noise(read):
    sweep = read(
        envs="{name: random-walk, theta0: ones}",
        noise="{features: 2, sigma: [0.5, 3]}",
        learners="[tdc, gtd2]",
        transfer="{noise: {features: [0, 2]}}",
    )
    targets = [
        (each.group, each.problem.noise.features, each.problem.noise.sigma) for each in sweep.transfers
    ]
    assert targets == [(group, n, sigma) for group, sigma in enumerate([0.5, 0.5, 3, 3]) for n in (0, 2)]
    assert sweep.transfers[1].problem == sweep.groups[0].problem
    assert {each.problem.theta0 for each in sweep.transfers} == {"ones"}


def test_transfer_replaces_the_environment_and_keeps_the_noise(read):
    sweep = read(noise="{features: 1}", transfer="{envs: [baird, baird, {name: boyan, steps: 30}]}")
    targets = [(each.problem.env, each.problem.width, each.problem.steps) for each in sweep.transfers]
    assert targets == [("baird", 9, 100), ("boyan", 5, 30)]


def test_paths_are_relative_to_the_file_or_for_a_dict_to_the_working_directory(read, tmp_path, monkeypatch):
    np.savez(
        tmp_path / "loop.npz",
        transitions=np.full((2, 1, 2), 0.5),
        rewards=np.ones((2, 1)),
        target=np.ones((2, 1)),
        features=np.eye(2),
        start=[1, 0],
        gamma=0.5,
    )
    (group,) = read(envs="[./loop.npz, loop.npz]", metrics="rmsve").groups
    assert group.problem.zero_scores == {"rmsve": pytest.approx(1 / (1 - 0.5))}
    monkeypatch.chdir(tmp_path)
    keys = {"steps": 100, "seeds": 2, "envs": Path("loop.npz"), "learners": "tdc", "grid": {"alpha": 0.1}}
    assert resolved(keys).groups[0].key == group.key


def test_a_dict_takes_python_and_numpy_values_and_its_text_reads_back(write):
    sweep = resolved(
        {
            "steps": np.int64(100),
            "seeds": range(3, 5),
            "envs": ({"name": "random-mdp-small", "off_policy": np.True_},),
            "noise": {"features": np.array(2), "sigma": np.array([[1, 2]])},
            "learners": [{"name": "tdc", "label": "007"}],
            "grid": {"alpha": np.array([0.2, 1e-7], np.float32), "lambda_": (0, 0.5), "kappa": None},
        }
    )
    (group,) = sweep.groups
    assert (sweep.name, sweep.seeds, group.label) == ("sweep", (3, 4), "007")
    assert (group.axes["alpha"], group.axes["lambda"]) == ((1e-7, 0.2), (0, 0.5))
    assert (group.problem.options["off_policy"], group.problem.noise.sigma) == (True, (1, 2))
    assert (
        resolved(write(sweep.text, "sweep.yaml")).model_copy(update={"submission": sweep.submission}) == sweep
    )
