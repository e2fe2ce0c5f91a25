"""What compiles, what falls back to NumPy, and what is kept on disk."""

import math
import os
import subprocess
import sys

import numpy as np
import pytest
from support.per_sample import awkward_samples

from gtdsweep import Transitions, fit
from gtdsweep.learners import Learner, Parameter, Scalar, Update, Vector, dot, soft_threshold
from gtdsweep.learners.prepared import prepare
from gtdsweep.learners.schemes import over_root

OPERATIONS = {
    **{name: getattr(np, name) for name in ["add", "subtract", "multiply", "divide", "power"]},
    **{name: getattr(np, name) for name in ["maximum", "minimum", "equal", "not_equal"]},
    **{name: getattr(np, name) for name in ["less", "less_equal", "greater", "greater_equal"]},
    **{
        name: lambda x, y, name=name: getattr(np, name)(x)
        for name in ["sqrt", "exp", "log", "absolute", "negative", "positive", "square", "sign"]
    },
    "x ** 2": lambda x, y: x**2,
    "x ** 0.5": lambda x, y: x**0.5,
    "2 ** x": lambda x, y: 2**x,
    "where": lambda x, y: np.where(x, y, 3),
    "clip": lambda x, y: np.clip(x, -1, y),
    "both or": lambda x, y: 1.0 * ((x > 0) * (y > 0) + (x > 0) + (y > 0)),
    "either": lambda x, y: 1.0 * ((x > 0) + (y > 0)),
    "soft_threshold": lambda x, y: soft_threshold(x, 0.75),
    "over_root": lambda x, y: over_root(np.where(y > 0, 2.0, 3.0), np.abs(x), 0.25),
}
AWKWARD = [np.nan, -np.inf, -2.5, -1, 0, 0.5, 1, 3, np.inf]


def chosen_operation(s):
    """All operations in one rule, so that they compile once."""
    result = 0.0
    for index, operation in enumerate(OPERATIONS.values()):
        result = np.where(s.operation == index, operation(s.x * s.phi, s.y), result)
    return Update(result)


EVERY_OPERATION = Learner(
    "operations",
    chosen_operation,
    parameters=[*map(Parameter, ["operation", "x", "y"])],
    without=["alpha", "decay", "lambda"],
)


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_compiles_to_what_numpy_gives_for_nan_and_infinity_too(name):
    x, y = (each.ravel() for each in np.meshgrid(AWKWARD, AWKWARD))
    columns = {"operation": np.full(len(x), float(list(OPERATIONS).index(name))), "x": x, "y": y}
    batch = prepare(EVERY_OPERATION).start(columns, np.zeros(1))
    batch.feed(Transitions([[1]], [0], [[0]], 0.9))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(batch.advance(0, 1)[:, 0], OPERATIONS[name](x, y), rtol=1e-14)


def tangled(s):
    """Linear forms that the compiler rearranges, and values that are not finite in a wide row's padding."""
    mixed = (s.phi - s.next_phi / 2 + 0.1) * s.delta - s.phi + 2 * s.phi - 0 * s.e
    size = np.sum(np.log(np.abs(s.phi)) * s.phi, axis=-1, keepdims=True) / dot(s.phi, s.phi)
    length = 0.9 * s.length + dot(mixed, -mixed) / 100
    direction = mixed / (1 + np.abs(length) + dot(s.a, s.a)) - (s.b - s.previous) / s.k
    return Update(
        direction, a=s.b, b=0.5 * s.a + s.phi, length=length + size / 10, previous=s.length, unused=s.phi
    )


@pytest.mark.parametrize("features", [3, 133])
def test_a_tangled_rule_is_the_same_on_both_engines(features):
    variables = [
        Vector("a", 0.2),
        Vector("b", episodic=True),
        Scalar("length", 1),
        Scalar("previous"),
        Vector("unused"),
    ]
    learner, data = (
        Learner("tangled", tangled, variables=variables),
        Transitions(**awkward_samples(40, features)),
    )
    assert prepare(learner).engine == "numba"
    compiled, expected = (fit(learner, data, alpha=0.01, engine=engine) for engine in ("numba", "numpy"))
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(compiled, expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        (lambda s: Update(np.tanh(s.delta) * s.e), "np.tanh cannot be compiled"),
        (lambda s: Update(s.delta * np.roll(s.e, 1, axis=-1)), "np.roll cannot be compiled"),
        (lambda s: Update(s.delta * s.e if s.reward > 0 else s.phi), "np.where is"),
        (lambda s: Update(s.delta * s.e / math.sqrt(s.k)), "np.sqrt and the like can"),
        (lambda s: Update(s.delta * s.e * s.phi[0]), "Indexing cannot be compiled"),
        (lambda s: Update(s.delta * s.e / (s.phi @ s.phi)), "only as dot(a, b)"),
        (lambda s: Update(s.delta * s.e * np.ones(1)), "ndarray cannot be compiled"),
    ],
)
@pytest.mark.parametrize("engine", ["auto", "numba"])
def test_a_rule_that_cannot_compile_runs_on_numpy_and_says_why(rule, reason, engine, capsys):
    learner, data = Learner("odd", rule), Transitions(**awkward_samples(10, 4))
    expected = fit(learner, data, alpha=0.1, engine="numpy")
    assert capsys.readouterr().err == ""
    assert np.array_equal(fit(learner, data, alpha=0.1, engine=engine), expected)
    notice = capsys.readouterr().err
    assert f"odd runs on the slower NumPy engine. {__file__}, line {rule.__code__.co_firstlineno}: " in notice
    assert reason in notice


RULE = "from gtdsweep.learners import *\nRULE = Learner('mine', lambda s: Update({} * s.phi))\n"
FIT = """
import sys, gtdsweep, numba.core.event
with numba.core.event.install_recorder("numba:compile") as compilations:
    weights = gtdsweep.fit("rule.py:RULE", gtdsweep.Transitions([[1]], [0], [[0]], 0.9), alpha=1)
print(weights[0], bool(compilations.buffer), "numba.np.arraymath" in sys.modules)
"""


def test_a_second_process_compiles_nothing_and_an_edit_never_runs_old_code(tmp_path):
    def weight_and_whether_it_compiled(factor):
        (tmp_path / "rule.py").write_text(RULE.format(factor))
        os.utime(tmp_path / "rule.py", (1e9, 1e9))
        environment = os.environ | {"GTDSWEEP_CACHE": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, "-c", FIT], cwd=tmp_path, env=environment, text=True)

    outputs = [weight_and_whether_it_compiled(factor).strip() for factor in (2, 2, 3)]
    assert outputs == ["2.0 True True", "2.0 False False", "3.0 True True"]
