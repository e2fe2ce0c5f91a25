"""A user's own MDP in an .npz file."""

import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support.mdps import chain_arrays, dense, random_arrays

from gtdsweep.core.exceptions import InputError
from gtdsweep.envs import FiniteMDP, make_problem
from gtdsweep.envs.catalogue import find_environment


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my mdp.npz"


def changed(name, index, value):
    array = np.array(random_arrays(0)[name], dtype=float)
    array[index] = value
    return {name: array}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"start": None}, "lacks start"),
        ({"behavior": np.ones(1)}, "'behavior'.*Did you mean 'behaviour'"),
        ({"transitions": np.ones((6, 6, 3))}, r"transitions must have the shape \(states, actions, states\)"),
        (
            {"rewards": np.ones((3, 6))},
            r"rewards must have the shape \(6, 3, 6\) or \(6, 3\) or .*, not \(3, 6\)",
        ),
        ({"features": np.ones((3, 6))}, r"features must have the shape \(6, features\)"),
        ({"features": np.zeros((6, 2))}, "nothing to learn"),
        ({"terminal": [1]}, r"terminal must have the shape \(6,\).*true or false"),
        ({"theta0": np.ones(4)}, r"theta0 must have the shape \(3,\)"),
        ({"gamma": "0.9"}, "gamma must hold real numbers, not text"),
        ({"gamma": 1.1}, "gamma is 1.1"),
        ({"features": np.ones((6, 2), complex)}, "not complex128"),
        ({"start": np.eye(6)[1]}, "terminal states only"),
        ({"start": np.ones(6)}, "start sums to 6"),
        (changed("features", (4, 2), np.nan), r"features\[4, 2\] is nan"),
        (changed("rewards", (0, 1, 2), np.inf), r"rewards\[0, 1, 2\] is inf"),
        (changed("transitions", (2, 1), 0.25), r"transitions\[2, 1\] sums to 1.5"),
        (changed("transitions", (2, 1), 0), r"transitions\[2, 1\] sums to 0"),
        (changed("target", 3, [1.5, -0.5, 0]), r"target\[3, 1\] is -0.5"),
        (changed("target", 3, 0.333), r"target\[3\] sums to 0.999"),
        (changed("behaviour", 5, [0.5, 0.5, 0]), r"behaviour\[5, 2\] is 0, but the target takes"),
        (changed("terminal", 2, 2), r"terminal\[2\] is 2"),
        ({"terminal": None, "gamma": 1}, "no finite value"),
    ],
)
def test_a_faulty_file_is_refused_by_array_and_place(path, changes, message):
    np.savez(
        path, **{name: value for name, value in (random_arrays(0) | changes).items() if value is not None}
    )
    with pytest.raises(InputError, match=f"my mdp.npz: .*{message}"):
        make_problem(path)


def test_a_pickle_is_never_loaded(path, tmp_path):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "loaded",)

    np.savez(path, **random_arrays(0) | {"gamma": np.array(Marker())})
    with pytest.raises(InputError, match="gamma must hold real numbers, not Python objects"):
        make_problem(path)
    path.write_bytes(pickle.dumps(Marker()))
    with pytest.raises(InputError, match="cannot be read"):
        make_problem(path)
    assert not (tmp_path / "loaded").exists()


def test_missing_and_damaged_files(path):
    with pytest.raises(InputError, match="There is no file"):
        make_problem(path)
    np.savez_compressed(path, **random_arrays(0))
    whole = path.read_bytes()
    for damaged in (b"", whole[:-40], whole[:300] + bytes(40) + whole[340:]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="cannot be read"):
            make_problem(path)


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [
        ("transitions", (10**6, 3, 10**6), "1,000,000 states"),
        ("transitions", (6, 10**9, 6), "limit is 25,000,000"),
        ("features", (6, 10**11), "limit is 10,000"),
        ("start", (10**12,), "start must have the shape"),
    ],
)
def test_a_declared_size_is_refused_before_any_data_is_read(path, name, shape, message):
    np.savez(path, **{key: value for key, value in random_arrays(0).items() if key != name})
    with zipfile.ZipFile(path, "a") as archive, archive.open(f"{name}.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": shape})
    with pytest.raises(InputError, match=message):
        make_problem(path)


def test_float32_arrays_work(path):
    arrays = random_arrays(0, states=40)
    np.savez(path, **{name: np.asarray(value, dtype=np.float32) for name, value in arrays.items()})
    for metric, value in dense(FiniteMDP(**arrays)).errors(np.ones(3)).items():
        assert make_problem(str(path)).error(metric, np.ones(3)) == pytest.approx(value, rel=1e-5)


def test_integer_arrays_work(path):
    arrays = chain_arrays(
        np.eye(3, k=1), terminal=[0, 0, 1], gamma=1, rewards=np.full((3, 1), 200), theta0=[1, 2, 3]
    )
    np.savez(path, **{name: np.asarray(value, dtype=np.uint8) for name, value in arrays.items()})
    problem = make_problem(path)
    np.testing.assert_allclose(problem.fixed_point(), [400, 200, 0])
    assert problem.theta0.tolist() == [1, 2, 3]


def test_a_files_identity_is_its_arrays(path):
    def source(save, arrays):
        save(path, **arrays)
        return find_environment(f"./{path.name}", path.parent).source

    arrays = random_arrays(0)
    first = source(np.savez, arrays)
    assert find_environment(first.reference, Path("/")).source == first
    assert (
        source(
            np.savez_compressed,
            dict(reversed(arrays.items())) | {"rewards": np.asfortranarray(arrays["rewards"])},
        )
        == first
    )
    assert source(np.savez, arrays | changed("rewards", (0, 0, 0), 7)).digest != first.digest
