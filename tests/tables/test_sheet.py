import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from support.sweeps import submit

from gtdsweep.analysis.frames import with_roles
from gtdsweep.cli import queries
from gtdsweep.core.columns import COLUMNS, ROLES
from gtdsweep.tables.html import to_html
from gtdsweep.tables.sheet import make_sheet


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    sweep = {
        "envs": {"name": "random-mdp-small", "instance": [0, 1]},
        "learners": ["tdc", "gtd2"],
        "grid": {"alpha": [2**-10, 1e30], "kappa": [0.1, 1]},
        "select": {"across": ["instance"]},
        "transfer": {"noise": {"features": [0]}},
    }
    return submit(tmp_path_factory.mktemp("store"), {"engine": "numpy"}, steps=20, **sweep)


def shown(frame):
    return {column.name: column.cells for column in make_sheet(frame).columns}


def test_roles_do_not_depend_on_the_order_of_columns(results):
    best = results.best()
    assert shown(best[best.columns[::-1]]) == shown(best)
    assert "problems=2" in make_sheet(best).constants
    assert not any("instance" in each for each in [*make_sheet(best).constants, *shown(best)])


def test_sensitivity_is_compact_and_gives_its_values_in_full(results):
    table = shown(results.sensitivity(label="tdc"))
    assert list(table) == ["label", "parameter", "low", "high", "importance", "near_best"]
    assert [cells[0] for cells in table.values()] == ["tdc", "alpha", *["0.0009765625"] * 2, "1.00", "0.50"]


def test_every_summary_shows_divergence(results):
    table = shown(results.cells(alpha=1e30))
    assert {table[f"rmspbe_{by}"][0] for by in ("final", "auc", "area", "tail")} == {"diverged"}


def test_a_users_parameter_may_have_the_name_of_a_measure():
    columns = {"learner": "a", "label": "a", "setting_problems": [0.123456, np.inf], "problems": 2}
    sheet = make_sheet(with_roles(pd.DataFrame(columns), [], ["problems"]))
    assert sheet.constants == ["problems=2"]
    assert sheet.columns[-1].cells == ["0.123456", "inf"]
    assert sheet.legend == {"problems": COLUMNS["problems"].meaning}
    assert shown(with_roles(pd.DataFrame(columns | {"setting_problems": [5]}), [], ["problems"]))[
        "setting_problems"
    ] == ["5"]


def test_chosen_columns_all_stay(results):
    table = shown(results.best()[["env", "label", "alpha", "seeds"]])
    assert [cells[0] for cells in table.values()] == ["random-mdp-small", "tdc", "0.0009765625", "3"]


def test_a_reshaped_frame_keeps_its_index():
    frame = pd.DataFrame({"label": [*"aabb"], "alpha": [0.1, 0.2] * 2, "error": [1.0, 2, 3, 4]})
    pivot = {"label": ["a", "b"], "alpha=0.1": ["1", "3"], "alpha=0.2": ["2", "4"]}
    assert shown(frame.pivot(index="label", columns="alpha", values="error")) == pivot
    assert shown(frame.groupby("label")["error"].sum()) == {"label": ["a", "b"], "error": ["3", "7"]}
    assert list(shown(frame.groupby("label").agg({"error": ["min"]}))) == ["label", "error, min"]
    assert shown(frame.describe())[""][:2] == ["count", "mean"]
    assert list(shown(frame[frame["error"] > 2])) == ["label", "alpha", "error"]


def test_a_rescaled_mean_does_not_get_the_old_margin(results):
    best = results.best()
    assert "holdout (95%)" in shown(best)
    assert {"holdout", "holdout_low"} <= shown(best.assign(holdout=100 * best["holdout"])).keys()


def test_html_shows_every_text_as_text():
    columns = {"env": "<i>", "<u>": ["<a>", "<s>"], "learner": "<q>", "label": "<b>" + "x" * 100}
    html = to_html(with_roles(pd.DataFrame(columns), ["env", "<u>"], []))
    for tag in "iuasqb":
        assert f"&lt;{tag}&gt;" in html
        assert f"<{tag}>" not in html


@pytest.mark.parametrize("command", ["best", "compare", "transfer", "sensitivity"])
def test_help_explains_every_measure(results, command):
    roles = getattr(results, command)().attrs[ROLES]
    text = " ".join(CliRunner().invoke(getattr(queries, command), ["--help"]).output.split())
    for name in (name for name, role in roles.items() if role == "measure"):
        assert f"{name} {COLUMNS[name].meaning}" in text.replace("held- ", "held-")


def test_help_says_that_auc_is_a_mean_over_checkpoints():
    text = " ".join(CliRunner().invoke(queries.cells, ["--help"]).output.split())
    assert "METRIC_auc The METRIC, as the mean value over the checkpoints" in text


def test_help_loads_no_numerical_library():
    code = "import sys, gtdsweep.cli; print(sorted({'numpy', 'pandas'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
