import warnings

import numpy as np
import pytest
from support.sweeps import submit

import gtdsweep
from gtdsweep.learners import Learner, Parameter, Update


def scaled(s):
    return Update(s.gain * s.delta * s.e)


@pytest.mark.parametrize("number", [int, np.int64, np.float32, np.float64])
@pytest.mark.parametrize("whole", [False, True])
def test_any_kind_of_number_declares_the_parameter_that_floats_do(tmp_path, capsys, number, whole):
    for kind in (float, number):
        gain = Parameter("gain", default=kind(2), low=kind(0), high=kind(4), whole=whole)
        learner = Learner("scaled", scaled, parameters=[gain])
        with warnings.catch_warnings(action="error"):
            submit(tmp_path, learners=learner, grid={"alpha": 0.01})
    assert "already stored" in capsys.readouterr().err
    assert gtdsweep.load("small", tmp_path).best()["gain"].tolist() == [2]
