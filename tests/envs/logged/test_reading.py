"""A log as people save it gives the clean file's problem, or a message that names the cause."""

import io

import numpy as np
import pandas as pd
import pytest
from support.logs import walk_frame

from gtdsweep import InputError, make_problem

FRAME = walk_frame()


def digest(log, **options):
    return make_problem(log, gamma=0.95, **options).digest


def with_episodes(frame):
    return frame.drop(columns="truncated").assign(
        episode=[f"run {i}" for i in frame["terminated"].cumsum().shift(fill_value=0)]
    )


def spreadsheet(frame, **options):
    frame = frame.assign(Note="a; b", **{"Größe": 1}).rename(columns=lambda name: f"{name.title()} ")
    lines = (
        frame.to_csv(index=False, sep=";", **options)
        .replace("True", "TRUE")
        .replace("False", "FALSE")
        .splitlines()
    )
    return "\ufeff" + "\r\n".join([*lines[:5], ";" * (frame.shape[1] - 1), "", *lines[5:], "", ""])


def savetxt(frame, delimiter):
    np.savetxt(
        text := io.StringIO(), frame.to_numpy(float), delimiter=delimiter, header=delimiter.join(frame)
    )
    return text.getvalue()


TEXTS = {
    "numpy.savetxt's": lambda frame: savetxt(frame, ","),
    "numpy.savetxt's, with spaces": lambda frame: savetxt(frame, " "),
    "mixed line ends": lambda frame: frame.to_csv().replace("\n", "\r\n", 9).replace("\n70,", "\r70,"),
    "short rows": lambda frame: frame.assign(note="").to_csv(index=False).replace(",\n", "\n"),
    "plain": lambda frame: frame.to_csv(index=False),
    "with an index": lambda frame: frame.to_csv(),
    "a spreadsheet's": spreadsheet,
    "decimal commas": lambda frame: spreadsheet(frame, decimal=","),
    "tabs and digits": lambda frame: (frame * 1).to_csv(index=False, sep="\t"),
    "a title": lambda frame: "Robot 7\n\n" + frame.to_csv(index=False),
    "reversed columns": lambda frame: frame.iloc[:, ::-1].to_csv(index=False),
    "spaces": lambda frame: frame.to_csv(index=False).replace(",", ", "),
    "named episodes": lambda frame: with_episodes(frame).to_csv(index=False),
}


@pytest.mark.parametrize("form", TEXTS)
def test_its_values_are_its_identity(tmp_path, form):
    FRAME.to_parquet(tmp_path / "log.parquet")
    (path := tmp_path / "it's [a] l*g.CSV").write_text(TEXTS[form](FRAME), newline="")
    (tmp_path / "it's a log.CSV").write_text("another file")
    assert digest(path) == digest(tmp_path / "log.parquet") == digest(FRAME)


def test_a_named_index_is_a_column_as_it_is_in_a_file():
    frame = with_episodes(FRAME).assign(episode=FRAME.index // 3)
    assert digest(frame.set_index("episode")) == digest(frame) != digest(frame.drop(columns="episode"))


def test_any_value_that_matters_changes_the_identity():
    changed = [
        FRAME.assign(**{name: FRAME[name].mask(FRAME.index == 1, 0.3)}) for name in ("reward", "obs_1", "pi")
    ]
    digests = [
        *map(digest, [FRAME, *changed]),
        digest(FRAME, features="tiles"),
        make_problem(FRAME, gamma=0.9).digest,
    ]
    assert len(set(digests)) == len(digests)
    assert digest(FRAME.assign(next_obs_0=FRAME["next_obs_0"].mask(FRAME["terminated"], 99))) == digest(FRAME)


def test_observations_are_chosen_by_patterns():
    renamed = FRAME.rename(columns=lambda name: name.replace("obs_0", "x").replace("obs_", "v"))
    assert digest(renamed, observations="X, v?") == digest(renamed, observations="*") == digest(FRAME)
    assert make_problem(renamed, gamma=0.9, observations="v*").n_features == 3


def at(name, value):
    return lambda frame: frame.assign(**{name: frame[name].astype(object).mask(frame.index == 6, value)})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.drop(columns="next_obs_1"), "obs_1 has no partner next_obs_1"),
        (lambda frame: frame.drop(columns="mu"), "pi has no partner mu"),
        (lambda frame: frame.rename(columns={"reward": "rewad"}), "no column named reward.* Did you mean"),
        (lambda frame: frame.assign(Reward=1), "2 columns named reward"),
        (lambda frame: frame.filter(regex="^[^o]"), "No column matches 'obs_\\*'"),
        (lambda frame: frame[:0], "no rows"),
        (lambda frame: frame[:19], "19 rows, and needs 20"),
        (lambda frame: frame.assign(rho=1.0), "rho, in row 1 .* must be pi / mu"),
        (at("obs_2", None), "obs_2, in row 7 .* is blank"),
        (at("reward", np.inf), "reward, in row 7 .* is inf"),
        (at("reward", "#DIV/0!"), "reward, in row 7 .* '#DIV/0!', which is not a number"),
        (at("reward", "1,500"), "reward, in row 7 .* Write decimals with a point"),
        (at("mu", 0), "mu, in row 7 .* is 0, but the behaviour took that action"),
        (at("terminated", 2), "terminated, in row 7 .* true or false"),
    ],
)
def test_a_fault_is_named_by_column_and_row(tmp_path, change, message):
    change(FRAME).to_csv(tmp_path / "log.csv", index=False)
    for log in (tmp_path / "log.csv", change(FRAME)):
        with pytest.raises(InputError, match=message):
            digest(log)


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("log.parquet", b"obs_0,reward", "cannot be read as a Parquet file"),
        ("log.csv", FRAME.to_csv().encode("utf-16"), "UTF-8"),
        ("log.csv", b"", "It is empty"),
        ("log.csv", b'obs_0,reward,note\n1,2,"a\n1,2,b', "never closed"),
        ("log.h5", b"obs_0,reward", "cannot be read as an HDF5 file"),
    ],
    ids=["not Parquet", "UTF-16", "empty", "an open quotation", "not HDF5"],
)
def test_an_unreadable_file_is_refused(tmp_path, name, contents, message):
    (tmp_path / name).write_bytes(contents)
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        digest(tmp_path / name)


def test_a_quotation_mark_far_down_in_a_folder_that_looks_like_a_partition(tmp_path):
    frame = pd.concat([FRAME[:-1].assign(truncated=FRAME.index[:-1] == 398)] * 70, ignore_index=True)
    (path := tmp_path / "reward=3/log.csv").parent.mkdir()
    frame.assign(note=np.where(frame.index == 27_000, 'a "b",\nc', "d")).to_csv(path, index=False)
    assert digest(path) == digest(frame)


@pytest.mark.parametrize("end", ["\n", ",\n"])
def test_a_row_with_too_many_values_is_refused(tmp_path, end):
    (tmp_path / "log.csv").write_text(
        end.join(["obs_0,next_obs_0,reward", *["1,1,900"] * 20, "1,1,1,500", ""])
    )
    with pytest.raises(InputError, match="Row 21 has more values than the header"):
        digest(tmp_path / "log.csv")
