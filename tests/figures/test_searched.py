"""Figures and the report of pooled and searched sweeps."""

import io
from functools import partial

import numpy as np
import pytest
from support.sweeps import submit

from gtdsweep import InputError, make_problem
from gtdsweep.analysis.notes import tuning_notes
from gtdsweep.envs.metrics import find_metric
from gtdsweep.figures import KINDS
from gtdsweep.figures.chart import Chart, Series
from gtdsweep.figures.drawing import draw, save
from gtdsweep.figures.kinds.sensitivity import envelope
from gtdsweep.figures.lines import Lines
from gtdsweep.figures.looks import looks
from gtdsweep.figures.plotting import make_chart
from gtdsweep.figures.scales import is_spaced_by_ratio
from gtdsweep.report.page import sweep_section

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

QUICK = {"flags": {"engine": "numpy"}, "steps": 40, "holdout_seeds": 2, "learners": ["tdc"], "noise": None}
INSTANCES = {"name": "random-mdp-small", "instance": [0, 1]}


@pytest.fixture(scope="module")
def pooled(tmp_path_factory):
    listed = {"name": "tdc", "configs": [{"alpha": 0.003, "kappa": 1}, {"alpha": 0.03, "kappa": 0.1}]}
    sweep = {
        "envs": INSTANCES,
        "learners": [listed],
        "grid": None,
        "checkpoints": [0, {"log": 8}],
        "select": {"by": "auc", "across": ["instance"], "scale": "start"},
        "transfer": {"noise": {"features": [0, 2]}},
    }
    return submit(tmp_path_factory.mktemp("pooled"), **QUICK | sweep)


@pytest.fixture(scope="module")
def sampled(tmp_path_factory):
    sweep = {
        "envs": {"name": "collision", "instance": {"per": "seed"}},
        "seeds": [6, 7, 8, 9, 10, 11],  # the first two instances are easy, which flatters short runs
        "grid": {"alpha": {"log_uniform": [1e-2, 1e4]}, "kappa": {"uniform": [0.01, 1]}},
        "search": {"samples": 64, "halving": True},
    }
    return submit(tmp_path_factory.mktemp("sampled"), **QUICK | sweep)


def chart(results, kind, **options):
    return make_chart(results._stored, kind, **options)


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_draws(pooled, sampled, kind):
    for results, words in ((pooled, "random-mdp-small"), (sampled, "collision, instance per seed")):
        save(figure := results.plot(kind), io.BytesIO(), "png", dpi=20)
        assert words in figure.axes[0].get_title()


def test_a_pools_curve_is_the_mean_of_its_scaled_problems(pooled):
    errors = pooled.curves(holdout=True).pivot(index=["instance", "seed"], columns="step", values="rmspbe")
    (panel,) = chart(pooled, "curves").panels
    np.testing.assert_allclose(panel.series[0].mean, errors.div(errors[0], axis=0).mean())
    assert panel.title == chart(pooled, "noise").panels[0].title.replace("tuned at 0 noise features, ", "")
    assert panel.title == "random-mdp-small, mean of 2 problems"
    assert chart(pooled, "heatmap").quantity == "Mean RMSPBE over the checkpoints, relative to that of θ₀"
    assert "whole pool" in chart(pooled, "curves", instance=1).caption


def test_across_pools_a_figure_anew(pooled):
    expected = pooled.best(across=[])["score"]
    panels = chart(pooled, "sensitivity", across=[]).panels
    np.testing.assert_allclose([panel.series[0].mean.min() for panel in panels], expected)
    assert len(pooled.plot("curves", across=[]).axes) == 2
    with pytest.raises(InputError, match="--across cannot change"):
        pooled.plot("noise", across=[])


def test_only_checkpoints_spaced_by_ratio_get_a_log_axis(pooled, sampled):
    axes = pooled.plot("curves").axes[0]
    assert (axes.get_xscale(), sampled.plot("curves").axes[0].get_xscale()) == ("symlog", "linear")
    assert axes.get_xlim()[0] < 0
    assert not is_spaced_by_ratio(np.array([0, 1, *range(100, 1001, 100)]))


def test_combinations_that_are_not_listed_stay_blank(pooled):
    heatmap = chart(pooled, "heatmap")
    assert np.isnan(heatmap.panels[0].grid).tolist() == [[True, False], [False, True]]
    assert "blank square" in heatmap.caption


def test_samples_are_points_and_the_star_is_the_winner(sampled):
    configs, winner = sampled.configs(), sampled.best()[["alpha", "kappa"]].to_numpy()
    sound, figure = configs[configs["diverged"] == 0], sampled.plot("heatmap")
    axes = figure.axes[0]
    points, (dots, star, crosses) = axes.collections[0], (line.get_xydata() for line in axes.lines)
    drawn = sorted(zip(*points.get_offsets().T, points.get_array(), strict=True))
    np.testing.assert_allclose(drawn, sound[["alpha", "kappa", "score"]])
    np.testing.assert_array_equal(star, winner)
    assert set(dots[:, 0]) == set(sound["alpha"][sound["seeds"] < 6])
    assert len(crosses) == len(configs) - len(sound) > 0
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "linear")
    assert legend(figure) == ["fewer than 6 seeds", "best", "diverged"]


def test_a_lucky_score_on_fewer_seeds_does_not_take_the_star(sampled):
    configs = sampled.configs()
    finalist = configs[configs["seeds"] == 6].nlargest(1, "score")
    lucky = configs[(configs["seeds"] < 6) & (configs["score"] < finalist["score"].item())]
    assert len(lucky)
    figure = sampled.plot("heatmap", alpha=[*lucky["alpha"], *finalist["alpha"]])
    np.testing.assert_array_equal(figure.axes[0].lines[1].get_xydata(), finalist[["alpha", "kappa"]])


def test_a_sampled_axis_has_a_line_through_the_best_of_each_stretch(sampled):
    configs, figure = sampled.configs().sort_values("alpha"), sampled.plot("sensitivity")
    _, line, dots, markers, _ = figure.axes[0].lines
    configs = configs.assign(stretch=np.arange(64) // 8, is_short=configs["seeds"] < 6).query("diverged == 0")
    bests = configs.sort_values(["is_short", "score"]).groupby("stretch")["alpha"].first()
    assert set(bests) <= set(line.get_xdata()) < set(sampled.configs()["alpha"])
    assert dots.get_xdata().tolist() == configs["alpha"][configs["is_short"]].tolist()
    assert np.isfinite(markers.get_ydata()).sum() == (~configs["is_short"]).sum()
    assert "fewer than 6 seeds" in legend(figure)
    assert "fewer than the 6 seeds" in chart(sampled, "sensitivity").caption


def test_the_report_says_how_the_sweep_was_tuned(pooled, sampled):
    parts = {
        part.heading: part.contents for part in sweep_section(pooled).contents if hasattr(part, "heading")
    }
    assert "differ only in instance are pooled, with 2 in a pool" in parts["The search"][1]
    assert "divided by its error at θ₀" in parts["The search"][2]
    assert parts["Sensitivity"][0].frame["parameter"].tolist() == ["alpha", "kappa"]
    assert "rmspbe_auc, which is the mean error over the checkpoints." in pooled._repr_html_()
    notes = " ".join(tuning_notes(sampled._stored.record, sampled._stored.sweep))
    for words in [
        "own instance",
        "For tdc, the values of alpha, kappa were sampled",
        f"skips {64 * 6 - len(sampled.cells())} of",
    ]:
        assert words in notes


def test_the_report_passes_on_a_pools_warning_and_what_widening_added(tmp_path):
    sweep = {"grid": {"alpha": [1e-5, 2e-5], "kappa": 1}, "search": {"widen": True}, "seeds": 2}
    html = submit(tmp_path, **QUICK | sweep, select={"across": ["instance"]})._repr_html_()
    assert "Warning: Nothing is pooled" in html
    assert "Widening added 4e-05, 8e-05" in html


@pytest.mark.parametrize(("theta0", "scale"), [("zeros", "none"), ("ones", "start")])
def test_the_error_of_zero_is_taken_on_the_instances_that_are_shown(tmp_path, theta0, scale):
    sweep = {
        "envs": {"name": "random-mdp-small", "instance": {"per": "seed"}, "theta0": theta0},
        "seeds": [1, 3],  # these start further from the solution than the held-out instances do
        "learners": "td",
        "grid": {"alpha": 1e-30},
        "select": {"scale": scale},
    }
    results = submit(tmp_path, **QUICK | sweep)

    def of_zero(seeds):
        problems = [make_problem("random-mdp-small", instance=seed) for seed in seeds]
        errors = np.array([[each.error("rmspbe", np.full(10, x)) for x in (0.0, 1.0)] for each in problems])
        return np.mean(errors[:, 0] / (errors[:, 1] if scale == "start" else 1))

    tuning, held_out = of_zero([1, 3]), of_zero([2**31, 2**31 + 1])
    assert scale == "start" or held_out < 0.99 * tuning
    assert chart(results, "curves").panels[0].zero_score == pytest.approx(held_out)
    assert chart(results, "noise").panels[0].zero_score == pytest.approx([held_out])
    assert chart(results, "sensitivity").panels[0].zero_score == pytest.approx(tuning)
    assert results.best()[["zero_score", "note"]].values.tolist() == [
        [pytest.approx(tuning), "no better than θ = 0"]
    ]


@pytest.mark.parametrize("method", ["sensitivity", "curves", "weights", "plot"])
def test_another_score_than_halvings_gets_a_warning(sampled, capsys, method):
    show = partial(getattr(sampled, method), *["heatmap"] * (method == "plot"))
    show()
    assert "Halving" not in capsys.readouterr().err
    show(by="tail")
    assert "Halving followed the sweep's own `select`" in capsys.readouterr().err


@pytest.mark.parametrize("seed", range(5))
def test_the_line_of_a_sampled_axis_passes_above_no_point(seed):
    x = np.linspace(0, 1, 40)
    errors = np.where(x < 0.7, 2 - x, 2 + 10 * x) + np.random.default_rng(seed).uniform(0, 0.3, 40)
    joined = envelope(errors, np.zeros(40, bool))  # of a slope, and then a cliff
    assert len(joined) < 25
    assert (np.interp(x, x[joined], errors[joined], left=0, right=0) <= errors).all()


def test_panels_of_pooled_environments_can_be_told_apart(tmp_path):
    envs = [each | {"theta0": ["zeros", "ones"]} for each in (INSTANCES, {"name": "boyan"})]
    sweep = {"envs": envs, "learners": "td", "grid": {"alpha": 0.01}, "select": {"across": ["env", "gamma"]}}
    results = submit(tmp_path, **QUICK | sweep, seeds=1)
    for kind in ("curves", "noise"):
        for where, name, count in [({}, " and boyan", 3), ({"env": "random-mdp-small"}, "", 2)]:
            assert [panel.title for panel in chart(results, kind, **where).panels] == [
                f"random-mdp-small{name}, θ₀={theta0}, mean of {count} problems"
                for theta0 in ("zeros", "ones")
            ]


def test_an_interval_that_is_not_drawn_takes_no_room():
    x, errors, margins = np.arange(3.0), np.array([1, 0.9, 1]), np.array([0.25, 0.01, 0.25])
    series = Series(label="td", lacks_seeds=margins > 0.1)
    series.fill("x", x, (errors, errors - margins, errors + margins))
    axes = draw(Chart([Lines("", [series])], find_metric("rmspbe"), "Error", "", looks(["td"]))).axes[0]
    assert 0.85 < axes.get_ylim()[0] < 0.89 < 1 < axes.get_ylim()[1] < 1.05


def test_a_sensitivity_caption_explains_all_that_is_drawn(sampled, ten):
    assert "among those that halving ran on the most seeds" in chart(sampled, "sensitivity").caption
    alpha, kappa = (chart(ten, "sensitivity", x=name).caption for name in ("alpha", "kappa"))
    assert "95% intervals" in alpha and "halving" not in alpha and "level line" not in alpha
    assert "A learner that has no κ is a level line." in kappa


def test_a_point_between_diverged_ones_keeps_its_interval():
    mean = np.array([2, 2, np.inf, 3, np.inf])
    series = Series(label="td", x=np.arange(5), mean=mean, low=mean - 0.5, high=mean + 0.5)
    figure = draw(Chart([Lines("a", [series])], find_metric("rmsve"), "RMSVE", "", looks(["td"])))
    _, bars = figure.axes[0].collections
    np.testing.assert_array_equal(bars.get_segments(), [[[3, 2.5], [3, 3.5]]])


def test_a_profiles_line_at_one_is_not_like_tds(pooled):
    (line,) = (each for each in pooled.plot("profile").axes[0].lines if [*each.get_xdata()] == [1, 1])
    assert line.get_linestyle() == ":" != looks(["td"])["td"]["linestyle"]


def test_the_weights_of_many_pooled_problems_share_a_panel(pooled, monkeypatch):
    apart = [panel.series[0].mean for panel in chart(pooled, "weights").panels]
    monkeypatch.setattr("gtdsweep.figures.kinds.weights._MOST_APART", 1)
    (panel,) = chart(pooled, "weights").panels
    assert len(apart) == 2 and "mean of 2" in panel.title
    np.testing.assert_allclose(panel.series[0].mean, np.mean(apart, axis=0))
    for hue, lines in ("instance", apart), ("env", [np.mean(apart, axis=0)]):  # a line for each value
        (panel,) = chart(pooled, "weights", hue=hue).panels
        np.testing.assert_allclose([series.mean for series in panel.series], lines)
