"""Every command and flag. `check`, `report` and `track` are tested beside their Python forms."""

import io
from pathlib import Path

import pandas as pd
import pytest

import gtdsweep

INLINE = ["--executor", "inline", "--track", "none"]
SCORE = ["--metric", "rmsve", "--by", "auc"]


def column(rows, name):
    return [row[name] for row in rows]


def test_version_and_help(command):
    assert gtdsweep.__version__ in command("--version")
    names = "submit status best cells compare transfer query plot report ui track fetch inspect check list"
    for name in names.split():
        assert name in command("-h")
        assert "--store" in command(name, "--help")


def test_submit_prints_the_best_table(rows, results):
    flags = ["--store", "mine", "--cpus", 1, "--cells-per-task", 5, "--engine", "numba", *INLINE]
    changes = ["--set", "learners.0={name: tdc, label: first}", "--set", "transfer="]
    printed = rows("submit", "study.yaml", *flags, *changes)
    assert column(printed, "label") == ["first", "tdca-ist"]
    assert column(printed, "holdout") == results.best()["holdout"].tolist()
    assert gtdsweep.load("study", "mine").status()["done"] == 54


def test_a_dry_run_takes_the_flags_of_a_cluster_and_runs_nothing(rows, taken_port):
    flags = ["--executor", "ray", "--address", f"http://127.0.0.1:{taken_port}", "--detach", "--cpus", 8]
    flags += ["--tracking-uri", "sqlite:///runs.db"]
    for level in ("auto", "best", "configs", "cells", "none"):
        assert column(rows("submit", "study.yaml", "--dry-run", *flags, "--track", level), "cells") == [
            54,
            54,
        ]
    assert not list(Path().rglob("*.parquet"))


def test_the_queries_print_the_tables_of_python(rows, store, results):
    def printed(name, *arguments):
        return column(rows(*arguments, "--store", store), name)

    where = ["--where", "learner=tdca-ist", "--where", "kappa=[0.5, 1]"]
    chosen = {"metric": "rmsve", "by": "auc", "learner": "tdca-ist"}
    assert printed("score", "best", "study", *SCORE, *where, "--top", 2) == list(
        results.best(top=2, **chosen)["score"]
    )
    assert printed("difference", "compare", "study", *SCORE, *where, "--baseline", "tdc") == list(
        results.compare("tdc", **chosen)["difference"]
    )
    assert printed("holdout", "transfer", "study", *SCORE, *where) == list(
        results.transfer(**chosen)["holdout"]
    )
    where = ["--where", "seed=0", "--where", "seed=2", "--where", "eta=null", "--where", "diverged=false"]
    assert printed("rmsve_auc", "cells", "study", *where) == list(
        results.cells(seed=[0, 2], learner="tdc", diverged=False)["rmsve_auc"]
    )
    assert printed("n", "query", "study", "select count(*) as n from configs") == [18]
    assert rows("status", "--store", store) == rows("status", "study", "--store", store) == [results.status()]


def test_each_format(command, store, results):
    def best(*style):
        return command("best", "study", "--store", store, *style)

    assert "tdca-ist" in best()
    assert best("--format", "table") == best()
    assert "| tdca-ist" in best("--format", "markdown")
    assert r"\begin{tabular}" in best("--format", "latex")
    table = pd.read_csv(io.StringIO(best("--format", "csv")))
    assert list(table) == list(results.best())
    assert table["score"].tolist() == pytest.approx(results.best()["score"].tolist(), rel=1e-12)


@pytest.mark.parametrize(("file", "read"), [("cells.parquet", pd.read_parquet), ("cells.csv", pd.read_csv)])
def test_cells_writes_a_file(command, store, results, file, read):
    command("cells", "study", "--store", store, "--output", file)
    assert list(read(file)) == list(results.cells())
    assert read(file)["rmspbe_final"].tolist() == pytest.approx(results.cells()["rmspbe_final"].tolist())


def test_plot_writes_each_type_of_file(command, store):
    command("plot", "study", "curves", "--store", store)
    assert Path("study-curves.png").read_bytes().startswith(b"\x89PNG")
    command("plot", "study", "sensitivity", "--store", store, "--x", "eta", *SCORE, "--output", "eta.pdf")
    assert Path("eta.pdf").read_bytes().startswith(b"%PDF")
    flags = ["--x", "eta", "--y", "kappa", "--where", "label=tdca-ist", "--output", "map.svg"]
    command("plot", "study", "heatmap", "--store", store, *flags)
    assert b"<svg" in Path("map.svg").read_bytes()


def test_fetch_copies_a_sweep_from_another_store(command, store, results):
    command("fetch", "study", "--from", store, "--store", "home")
    pd.testing.assert_frame_equal(gtdsweep.load("study", "home").best(), results.best())


def test_inspect_prints_the_facts_of_python(rows):
    noise = ["--noise-features", 2, "--noise-sigma", "[0.5, 2]", "--noise-mode", "fixed", "--normalize"]
    flags = ["--set", "features=dependent", *noise, "--lambda", 0.5, "--eta", 0.01, "--store", "unused"]
    [printed] = rows("inspect", "random-walk", *flags)
    facts = gtdsweep.make_problem(
        "random-walk",
        features="dependent",
        noise_features=2,
        noise_sigma=[0.5, 2],
        noise_mode="fixed",
        normalize=True,
    ).inspect(lambda_=0.5, eta=0.01)
    assert printed.keys() == facts.keys()
    for name in ("gamma_lambda", "curvature_max", "rmsve_at_regularised_optimum"):
        assert printed[name] == pytest.approx(facts[name])


def test_list_names_what_is_built_in(rows):
    learners = {row["name"]: row for row in rows("list", "learners", "--store", "unused")}
    envs = {row["name"]: row for row in rows("list", "envs")}
    assert learners.keys() == gtdsweep.learners.LEARNERS.keys()
    assert {"baird", "boyan", "four-rooms"} <= envs.keys()
    assert "ridge=1" in learners["tdrc"]["parameters"]
    assert "gamma=0.99" in envs["baird"]["options"]
    assert all(row["summary"] for row in [*learners.values(), *envs.values()])


@pytest.mark.parametrize(
    "arguments", [["submit", "absent.yaml"], ["best", "absent"], ["best", "study", "--metric", "rneu"]]
)
def test_bad_input_exits_with_2_and_prints_no_table(command, store, arguments):
    assert command(*arguments, "--store", store, code=2) == ""
