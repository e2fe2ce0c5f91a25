import csv
import io
import json
import re
import shutil
import subprocess
import sys
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len

from gtdsweep import InputError
from gtdsweep.analysis.frames import with_roles
from gtdsweep.core.columns import ROLES, USUAL_PARAMETERS
from gtdsweep.tables.formats import render, write_table

STYLES = ["table", "csv", "json", "markdown", "latex"]
NAMES = [
    "=1+1", "[red]x[/red]", "<b>a</b> &amp;", "a|b", r"\input{x} 5% #1 ^ ~", "$x_1$", "_a_ *b* `c`",
    "θ₀ é ß 学习 🙂", "[1](x)", '"a", b', "*", "@a", "-a--b",
]  # fmt: skip


def best(rows=2, **changes):
    columns = {
        "env": "baird", "steps": 2000, "noise_features": 10, "normalize": False, "learner": "tdc",
        "label": "tdc", "alpha": 2.0**-10, "kappa": 4.0, "eta": np.nan, "nu": np.nan, "lambda": 0.0,
        "score": 0.123456789, "stderr": 0.002, "seeds": 20, "holdout": 0.25, "holdout_low": 0.24,
        "holdout_high": 0.26, "p_best": 0.5, "at_edge": "", "zero_score": 0.75, "rank": 1, "note": "",
    }  # fmt: skip
    problem = ["env", "steps", "noise_features", "normalize"]
    return with_roles(pd.DataFrame(columns | changes, index=range(rows)), problem, USUAL_PARAMETERS)


def query(sql):
    return duckdb.sql(sql).to_arrow_table().to_pandas()


def query_of(frame):
    return duckdb.from_df(frame).to_arrow_table().to_pandas()


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail, parse_float=Decimal)


def widest(text):
    return max(map(cell_len, text.splitlines()))


def test_terminal_says_constants_once_and_keeps_the_winner_in_sight():
    above, table = render(best(score=[0.123456789, np.inf]), "table").split("\n\n")
    header, _, first, second = (re.split(r"\s{2,}", line.strip()) for line in table.splitlines())
    assert above.split(", ")[:3] == ["env=baird", "steps=2000", "noise_features=10"]
    assert header == ["label", "alpha", "kappa", "score", "stderr", "holdout (95%)", "p_best"]
    assert first == ["tdc", "0.0009765625", "4", "0.1235", "0.0020", "0.2500 ± 0.010", "0.50"]
    assert second[3] == "diverged"


def test_learner_and_rank_show_when_they_say_something():
    header = render(best(label="ours", rank=[1, 2]), "table").split("\n\n")[1].split()
    assert {"learner", "rank"} <= set(header)


def test_many_varying_columns_fit_and_lose_nothing():
    frame = best(
        label=["学习" * 30, "x" * 200], eta=0.125, nu=0.375, at_edge="alpha, kappa, eta, nu",
        note=["", "no better than θ = 0"], **{"lambda": 0.625},
    )  # fmt: skip
    for number in range(12):
        frame.insert(1, f"option_{number}", [1000 + number, 2000 + number])
        frame.attrs[ROLES][f"option_{number}"] = "problem"
    text = render(frame, "table")
    assert widest(text) <= 100
    for expected in ["option_0=1000", "option_11=2011", "0.0009765625", "η=0.125", "λ=0.625", "better"]:
        assert expected in text


def test_a_block_of_notes_repeats_the_labels_of_only_the_rows_that_have_one():
    frame = best(learner="td", label=["first", "second"], eta=0.5, nu=0.5, note=["", "x" * 40])
    assert render(frame, "table").split("\n\n")[-1].split()[4:] == ["second", "x" * 40]


def test_a_query_keeps_every_column_and_digit():
    frame = pd.DataFrame({f"column_{i}": [10**15 + i] * 2 for i in range(20)} | {"nothing": None})
    text = render(frame, "table")
    assert widest(text) <= 100
    assert {*frame.columns, *map(str, frame.iloc[0, :-1])} <= set(text.split())
    assert "eta" in render(query_of(best()), "table").split()


def test_terminal_shows_markup_and_control_codes_as_text():
    text = render(pd.DataFrame({"name": ["[red]x[/red]", "\x1b[2J"]}), "table")
    assert text.splitlines()[2:] == ["[red]x[/red]", r"\x1b[2J"]


def test_json_is_strict_and_exact_for_every_sql_type():
    frame = query(
        "select 0.1::double + 0.2 a, 'inf'::double a, 7 a_1, [1, null, 'nan'::double] list, "
        "date '2021-03-04' as day, "
        "123456789012345678901.25::decimal(30, 2) exact, {'k': 1} as struct, null as nothing"
    )
    assert strict_json(render(frame, "json")) == [
        {
            "a": Decimal("0.30000000000000004"), "a_2": None, "a_1": 7, "list": [1, None, None],
            "day": "2021-03-04",
            "exact": Decimal("123456789012345678901.25"), "struct": {"k": 1}, "nothing": None,
        }
    ]  # fmt: skip
    for style in STYLES:
        assert "123456789012345678901.25" in render(frame, style)


def test_mixed_values_keep_their_types():
    frame = pd.DataFrame({"value": pd.Series([1, True, np.array([[0.5, 2]]), "x", None], dtype=object)})
    assert [json.dumps(row["value"]) for row in json.loads(render(frame, "json"))] == [
        "1", "true", "[[0.5, 2.0]]", '"x"', "null",
    ]  # fmt: skip
    assert "[[0.5, 2]]" in render(frame, "table")


@pytest.mark.parametrize("style", STYLES)
def test_empty_tables_keep_their_header(style):
    for frame in (best(0), pd.DataFrame(columns=["name", "score"])):
        assert render(frame, style) == "[]" if style == "json" else "score" in render(frame, style)


def test_csv_disarms_formulas_and_leaves_numbers():
    frame = pd.DataFrame({"=h": ["=1+1", "+a", "-a", "@a", " =a", 'a,\n"b'], "number": -1 / 3})
    header, *rows = csv.reader(io.StringIO(render(frame, "csv")))
    assert header == ["'=h", "number"]
    assert [row[0] for row in rows] == ["'=1+1", "'+a", "'-a", "'@a", "' =a", 'a,\n"b']
    assert {float(row[1]) for row in rows} == {-1 / 3}


def test_csv_keeps_each_value_in_its_own_row():
    values = ["a\r=1+1", "", 'b"', "c,d", "e\r\nf"]
    text = render(pd.DataFrame({"name": values}), "csv")
    assert list(csv.reader(io.StringIO(text, newline=""))) == [["name"], *([each] for each in values)]


def test_markdown_shows_names_as_typed():
    tokens = MarkdownIt("commonmark").enable("table").parse(render(pd.DataFrame({"a": NAMES}), "markdown"))
    cells = [token.children for token in tokens if token.type == "inline"][1:]
    assert [[(part.type, part.content) for part in cell] for cell in cells] == [[("text", n)] for n in NAMES]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_latex_compiles_with_no_package(tmp_path):
    greek = "αβγδεζηθικλμνξοπρςστυφχψωΑΓΔΘΛΞΠΣΦΨΩ"
    named = best(len(NAMES), label=NAMES, env=NAMES, note="no better than θ = 0", score=-1e-9)
    frames = [
        named,
        best(0),
        best(120),
        pd.DataFrame({"a": [f"a{chr(code)}b" for code in (*range(0x500), *range(0x2000, 0x2300))]}),
        pd.DataFrame({name: [greek] for name in NAMES}),
        pd.DataFrame({"a": NAMES}),
    ]
    body = "\n".join(render(frame, "latex") for frame in frames)
    assert body.isascii()
    (tmp_path / "t.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert "Overfull \\vbox" not in done.stdout
    assert "Missing character" not in (tmp_path / "t.log").read_text(errors="replace")
    assert all(each in body for each in (r"\theta", r"\'e", r"\ss", r"\pm", r"\v{a}", "U+5B66"))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_a_wide_latex_table_fits_a_page_with_no_package(tmp_path):
    note, edges = "no better than θ = 0", "alpha, kappa, lambda"
    frame = best(label=["TDC with a warm start", "tdc"], env=["baird", "boyan"], at_edge=edges, note=note)
    body = render(frame, "latex")
    (tmp_path / "t.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and "Overfull" not in done.stdout
    assert [body.count(each) for each in ("0.1235", edges, "no better", "steps=2000")] == [2, 2, 2, 1]
    assert body.count("warm start") == body.count("env=baird") == body.count(r"\begin{tabular}")


def test_files_hold_every_row_exactly(tmp_path):
    count = 100_001
    scores = np.random.default_rng(0).normal(size=count)
    steps = pa.array([2**53 + 1, *[None] * (count - 1)])
    table = pa.table({"label": ["=a"] * count, "score": scores, "step": steps})
    write_table(table, tmp_path / "cells.parquet")
    write_table(table, tmp_path / "cells.CSV")
    assert pq.read_table(tmp_path / "cells.parquet").equals(table)
    header, *rows = csv.reader((tmp_path / "cells.CSV").read_text().splitlines())
    assert header == table.column_names
    assert [float(row[1]) for row in rows] == scores.tolist()
    assert [row[::2] for row in rows[:2]] == [["'=a", str(2**53 + 1)], ["'=a", ""]]


@pytest.mark.parametrize(("name", "cause"), [("a.xlsx", "must end in"), ("gone/a.csv", "no folder")])
def test_bad_outputs_are_refused(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        write_table(pa.table({"a": [1]}), tmp_path / name)


def test_tables_load_no_drawing_code():
    code = "import sys, gtdsweep.tables.formats; print(sorted({'matplotlib', 'jinja2'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_a_compact_table_hides_the_betas_that_do_nothing():
    def shown(optimizers):
        frame = best(label=["a", "b"], rank=1).assign(optimizer=optimizers, beta1=0.9, beta2=0.999)
        frame.attrs[ROLES] |= dict.fromkeys(["optimizer", "beta1", "beta2"], "parameter")
        return render(frame, "markdown")

    assert "optimizer=sgd" in shown(["sgd", None]) and "beta" not in shown(["sgd", "sgd"])
    assert "beta1" not in (mixed := shown(["sgd", "rmsprop"])) and mixed.count("0.999") == 1
