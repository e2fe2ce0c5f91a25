"""`gtdsweep predict`."""

import csv
import datetime
import decimal
import gzip
import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.commands import invoke
from support.predictions import chain_log, swept

VALUES = np.array([1.75, 1.5, 1])
TEXTS = [
    "007",
    "1e5",
    "NA",
    "2020-01-02",
    'a "b", c',
    "two\nlines",
    "a\rb\tc",
    "é漢😀",
    " x ",
    "",
    "+44 20",
    "=1+1",
]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("predict")
    chain_log().assign(obs_kind="a", next_obs_kind="a").to_csv(file := folder / "log.csv", index=False)
    env = {"name": str(file), "gamma": 0.5, "features": "one-hot"}
    return swept(folder, env, [{"name": "lstd", "epsilon": 1e-9}, {"name": "td", "alpha": 1}]).store


@pytest.fixture
def predict(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(source, output, *flags, label="lstd", code=0):
        files = "--input", source, "--output", output
        return invoke(
            "predict", "sweep", *files, "--store", store, "--where", f"label={label}", *flags, code=code
        )

    return run


@pytest.mark.parametrize(("output", "separator"), [("out.csv", ","), ("out.tsv", "\t"), ("out.csv.gz", ",")])
def test_text_comes_out_as_it_went_in(predict, tmp_path, output, separator):
    rows = [["my, note", "obs_kind", "obs_0"], *([text, "a", f"{i % 3}.00"] for i, text in enumerate(TEXTS))]
    with (tmp_path / "in.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    predict("in.csv", output)
    data = (tmp_path / output).read_bytes()
    text = (gzip.decompress(data) if output.endswith("gz") else data).decode()
    written = list(csv.reader(io.StringIO(text, newline=""), delimiter=separator))
    assert [row[:-1] for row in written] == rows and written[0][-1] == "value"
    np.testing.assert_allclose([float(row[-1]) for row in written[1:]], np.resize(VALUES, 12), atol=1e-6)


def test_parquet_keeps_its_types_and_its_text_is_no_formula_in_a_csv_file(predict, tmp_path):
    table = pa.table(
        {
            "obs_0": pa.array([2, 0], pa.int8()),
            "obs_kind": pa.array(["a", "a"]).dictionary_encode(),
            "id": [2**60 + 1, None],
            "day": [datetime.date(2020, 1, 2), None],
            "price": [decimal.Decimal("-1.50"), None],
            "tags": [["x"], None],
            "place": [{"x": 1}, None],
            "note": ["=1+1", "007"],
        }
    )
    pq.write_table(table, "in.parquet")
    predict("in.parquet", "out.parquet")
    written = pq.read_table("out.parquet")
    assert written.drop_columns("value").equals(pq.read_table("in.parquet"))
    np.testing.assert_allclose(written["value"], [1, 1.75], atol=1e-6)
    predict("in.parquet", "out.csv")
    lines = [line.rpartition(",")[0] for line in (tmp_path / "out.csv").read_text().splitlines()]
    assert lines[1:] == [f'2,a,{2**60 + 1},2020-01-02,-1.50,"[""x""]","{{""x"": 1}}",\'=1+1', "0,a,,,,,,007"]


def test_rows_keep_their_order_across_batches_and_a_late_fault_writes_nothing(predict, tmp_path):
    states = np.random.default_rng(0).integers(3, size=300_000)
    pq.write_table(pa.table({"obs_0": states, "obs_kind": pa.repeat("a", len(states))}), "in.parquet")
    predict("in.parquet", "out.parquet")
    np.testing.assert_allclose(pq.read_table("out.parquet")["value"], VALUES[states], atol=1e-6)
    before = (tmp_path / "out.parquet").read_bytes()
    pq.write_table(pa.table({"obs_0": states, "obs_kind": ["a"] * 299_999 + ["z"]}), "in.parquet")
    assert "300000" in predict("in.parquet", "out.parquet", code=2).stderr.replace(",", "")
    assert (tmp_path / "out.parquet").read_bytes() == before and len(list(tmp_path.iterdir())) == 2


def test_a_header_alone_gives_a_header_and_the_column_can_be_named(predict, tmp_path):
    (tmp_path / "in.csv").write_text("obs_0,obs_kind,value\n")
    predict("in.csv", "out.csv", "--column", "estimate")
    assert (tmp_path / "out.csv").read_text() == "obs_0,obs_kind,value,estimate\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\ufeffobs_kind;obs_0;m\na;0;1,5\n", "\ufeffobs_kind;obs_0;m;value\na;0;1,5;1,75\n"),
        ("obs_kind;obs_0;m\na;0;1.5\n", "obs_kind;obs_0;m;value\na;0;1.5;1.75\n"),
        ("obs_kind\tobs_0\tm\na\t0\t1,500\n", 'obs_kind,obs_0,m,value\na,0,"1,500",1.75\n'),
        ("obs_kind,obs_0\na,0\n,\n\na,1\n,\n\n", "obs_kind,obs_0,value\na,0,1.75\n,,\na,1,1.5\n"),
        (
            "obs_kind,obs_0,t\n" + "a,0,u|v|w|x|y\n" * 9,
            "obs_kind,obs_0,t,value\n" + "a,0,u|v|w|x|y,1.75\n" * 9,
        ),
        (",obs_kind,obs_0,7\nbob,a,0,x\n", ",obs_kind,obs_0,7,value\nbob,a,0,x,1.75\n"),
    ],
)
def test_a_csv_file_keeps_its_dialect_and_its_rows_their_places(predict, tmp_path, text, expected):
    (tmp_path / "in.csv").write_text(text, encoding="utf-8")
    predict("in.csv", "out.csv", label="td")
    assert (tmp_path / "out.csv").read_text(encoding="utf-8") == expected


def test_a_blank_in_a_lone_column_is_a_missing_observation(tmp_path):
    store = swept(tmp_path, {"name": "random-walk"}, {"name": "td", "alpha": 0.1}).store
    command = (
        "predict",
        "sweep",
        "--store",
        store,
        "--input",
        tmp_path / "in.csv",
        "--output",
        tmp_path / "out.csv",
    )
    for blank in ("", '""'):
        (tmp_path / "in.csv").write_text(f"obs_0\n1\n{blank}\n2\n")
        assert "row 2" in invoke(*command, code=2).stderr
    (tmp_path / "in.csv").write_text("obs_0\n0\n\n")
    invoke(*command)
    assert (tmp_path / "out.csv").read_text() == "obs_0,value\n0,0\n"


def test_a_folder_keeps_its_structs_and_no_output_changes_a_log(predict, store, tmp_path):
    (tmp_path / "in").mkdir()
    pq.write_table(table := pa.table({"obs": [{"0": 1, "kind": "a"}]}), "in/0.parquet")
    predict("in", "out.parquet", label="td")
    assert pq.read_table("out.parquet").equals(table.append_column("value", [[1.5]]))
    assert "is the input" in predict("in", "in/1.parquet", code=2).stderr
    for output in (store.parent / "log.csv", store / "values.parquet"):
        assert "which the sweep reads" in predict("in", output, code=2).stderr


@pytest.mark.parametrize(
    ("text", "output", "message"),
    [
        ("obs_kind,x\na,1\n", "out.csv", "obs_0"),
        ("obs_kind,obs_0\na,1\na,\n", "out.csv", "blank"),
        ("obs_kind,obs_0\nzebra,1\n", "out.csv", "zebra"),
        ("obs_kind,obs_0\na,9\n", "out.csv", "no one-hot feature"),
        ("obs_kind,obs_0,Value\na,1,2\n", "out.csv", "--column"),
        ("obs_kind,obs_0\na,1\n", "./in.csv", "is the input"),
        ("obs_kind,obs_0\na,1\n", "out.xlsx", "must end in"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(predict, tmp_path, text, output, message):
    (tmp_path / "in.csv").write_text(text)
    assert message in predict("in.csv", output, code=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == [text]
