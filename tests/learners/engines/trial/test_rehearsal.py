"""A rule means one thing on both engines, alone or in a batch, or is refused with its line and a fix."""

import re

import numpy as np
import pytest
from support.per_sample import awkward_samples
from support.rule_files import learner_from

from gtdsweep import InputError, Transitions, fit
from gtdsweep.learners import Learner, Parameter, Scalar, Update
from gtdsweep.learners.prepared import prepare

DATA = Transitions(**awkward_samples(30, 4))


def around(*body, before="pass"):
    """TD whose direction `d` goes through `body`, which starts at line 4."""
    lines = "".join(f"    {line}\n" for line in body)
    return learner_from(f"{before}\ndef rule(s):\n    d = s.delta * s.e\n{lines}    return Update(d)")


def assert_refused(learner, line, advice):
    for engine in ("numpy", "numba"):
        with pytest.raises(InputError, match=rf"(?s)mine\.py, line {line}: .*{re.escape(advice)}"):
            fit(learner, DATA, engine=engine, alpha=0.1)


@pytest.mark.parametrize(
    "line",
    [
        "d = d / (1 + np.sum(s.theta**2))",
        "d = d / np.maximum(1, np.linalg.norm(d) / 1e30)",
        "d = d / max(1, abs(d).max() / 1e30)",
        "d = np.where((np.abs(s.theta) > 1e100).any(), 0, d)",
        "if np.isnan(s.theta).any(): d = 0 * d",
        "if np.count_nonzero(d > 1e100): d = 0 * d",
        "d = np.minimum(d, 1e30 + 1e30 * np.mean(s.alpha, keepdims=True))",
        "d = np.minimum(d, 1e30 * np.abs(np.roll(d, 1)))",
        "d = np.minimum(d, 1e30 * np.abs(d).cumsum(axis=0))",
        "d = np.minimum(d, 1e30 / len(d))",
        "d = np.minimum(d, 1e30 * s.alpha[0])",
        "d = d * (1 + s.decay[0, 0])",
        "if s.k > 1e12: d = d / np.linalg.norm(d)",
        "if s.k % 977 == 0 and s.reward < -50: d = d / np.linalg.norm(d)",
        "if int(s.k) > 100_000: d = d / np.linalg.norm(d)",
        "d = d / np.maximum(1, np.linalg.norm(np.asarray(d)) / 1e4)",
        "d[d > 1e30] = np.abs(d).mean()",
        "big = d > 1e30; d[big] = d[big] / np.abs(d).max()",
        "assert (size := np.abs(d).max()) < np.inf; d = np.minimum(d, 1e30 * size)",
        "if np.abs(d).max() > 1e30: assert s.rho < 0; d = 0 * d",
    ],
)
def test_work_across_cells_is_refused_however_late_or_large_it_must_be_to_show(line):
    assert_refused(around(line), 4, "dot(a, b)")


def test_mixing_in_a_loop_over_the_cells_is_refused_by_its_results():
    learner = around("d = np.array([d[i] + np.maximum(0, abs(d[i - 1]) - 1e4) for i in range(len(d))])")
    assert_refused(learner, 2, "a cell's result in a batch is not its result alone")


@pytest.mark.parametrize(
    ("before", "line"),
    [
        ("calls = [0]", "calls[0] += 1; d = d * (calls[0] < 1e9)"),
        ("n = 0", "global n; n += 1; d = d * (n < 1e9)"),
        ("import types; c = types.SimpleNamespace(n=0)", "c.n += 1; d = d * (max(vars(c).values()) < 1e9)"),
        ("import textwrap; w = textwrap.TextWrapper()", "w.width += 1; d = d * len(w.wrap('a'))"),
        ("past = []", "past.append(1); d = d * (len(past) < 1e9)"),
        ("memo = {}", "d = d + 0 * memo.get('last', 0); memo['last'] = s.reward"),
        ("first = [True]", "d = d * (1 + first[0]); first[0] = False"),
        ("box = np.zeros(1)", "if s.k > 5000: box[0] += 1; d = d / box[0]"),
        ("import itertools; ticks = itertools.count()", "d = d * (next(ticks) < 1e9)"),
        ("ticks = (1.0 for _ in range(10**9))", "d = d * next(ticks)"),
        ("rng = np.random.default_rng(0)", "d = d * (rng.random() > 1e-9)"),
        ("pass", "d = d * (np.random.rand() > 1e-9)"),
        ("pass", "d = d * (np.random.default_rng().random() > 1e-9)"),
        ("pass", "from random import random; d = d * (random() > 1e-9)"),
        ("pass", "import time; d = d * (time.time() > 0)"),
        ("from random import random", "d = d * (random() > 1e-9)"),
        ("import time; end = time.time() + 1e6", "d = d * (time.time() < end)"),
        ("from datetime import datetime", "d = d * (datetime.now().year > 0)"),
    ],
)
def test_outside_state_is_refused_before_it_changes_a_number(before, line):
    assert_refused(around(line, before=before), 4, "s.k")


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (
            """
            class Annealed:
                def __init__(self):
                    self.calls = 0
                def __call__(self, s):
                    self.calls += 1
                    return Update(s.delta * s.e * (self.calls < 500))
            rule = Annealed()
            """,
            5,
        ),
        (
            """
            def make(last=0.0):
                def rule(s):
                    nonlocal last
                    change, last = s.theta - last, s.theta
                    return Update(s.delta * s.e + change)
                return rule
            rule = make()
            """,
            4,
        ),
    ],
)
def test_state_in_an_object_or_a_closure_is_refused(text, line):
    assert_refused(learner_from(text), line, "Scalar or Vector")


@pytest.mark.parametrize(
    "line",
    [
        "alias = d; alias *= 0.5",
        "np.minimum(d, 1e30, out=d)",
        "error = s.delta; error += 1; d = s.delta * s.e",
        "theta = s.theta; theta *= 0.5",
    ],
)
def test_a_change_in_place_that_another_name_sees_is_refused(line):
    assert_refused(around(line), 4, "Change nothing in place")


def test_a_rule_that_tells_symbols_from_arrays_is_refused():
    assert_refused(
        around("if isinstance(d, np.ndarray): d = np.clip(d, -1e4, 1e4)"), 2, "Do not test the type"
    )


@pytest.mark.parametrize(
    ("before", "line"),
    [
        ("pass", "d *= 0.5; d += 0.1 * s.phi"),
        ("pass", "r = s.rho; r *= 2; d = d * r / (1 + s.rho)"),
        ("pass", "d = d * (np.where(s.delta > 0, s.rho > 1, True) + (s.reward > 0))"),
        ("pass", "d = d * np.exp(s.delta > 0)"),
        ("pass", "d = d / np.maximum(1, np.linalg.norm(d, axis=-1, keepdims=True))"),
        ("pass", "d = d / (1 + np.linalg.norm(s.phi) + s.phi.max()) / d.shape[-1]"),
        ("pass", "d = np.stack([d, -s.theta]).max(axis=0)"),
        ("pass", "d = (d.T * np.einsum('ij,ij->i', d, d).clip(0, 1)).T"),
        ("pass", "d = np.tanh(d.ravel()).reshape(len(d), -1)"),
        ("pass", "d[d > 0.1] *= 0.5"),
        ("pass", "i = np.nonzero(d > 0.1); d[i] = 0.5 * d[i]"),
        ("pass", "d = np.array([row / (1 + np.linalg.norm(row)) for row in d])"),
        ("pass", "d = np.array([d[i] / (1 + np.linalg.norm(d[i])) for i in range(len(d))])"),
        ("pass", "d = np.matvec(np.linalg.inv(np.eye(d.shape[-1]) + outer(d, d)), d)"),
        ("pass", "d = d * np.random.default_rng(int(s.k)).random()"),
        ("pass", "if s.k > 10: d = d / 2"),
        ("pass", "print(f'{np.linalg.norm(s.theta):.2f}', s.delta)"),
        ("pass", "big = d > 0.1; d[big] *= s.rho; d[big] = s.gamma * d[big]"),
        ("pass", "copy = np.empty_like(d); copy[:] = d; d = copy"),
        ("pass", "assert np.isfinite(d).all()"),
        ("pass", "if np.abs(s.theta).max() > 1e6: raise ValueError('diverged')"),
        ("pass", "d = d * np.mean(1 / np.arange(1, int(s.k) + 1))"),
        ("log = []", "log.append(s.k)"),
        ("rewards = np.zeros(100)", "rewards[int(s.k) % 100] = s.reward"),
        ("calls = 0", "global calls; calls += 1"),
        ("calls = [0]", "calls[0] += 1"),
        ("class Tally: pass\ntally = Tally(); tally.calls = 0", "tally.calls += 1"),
        ("import logging; log = logging.getLogger('mine')", "log.debug('step %s', s.k)"),
        ("import functools; half = functools.cache(lambda: 0.5)", "d = d * half()"),
    ],
)
def test_a_sound_rule_that_resembles_an_unsound_one_runs(before, line):
    learner, alphas = around(line, before=before), np.array([0.1, 0.02])
    engine = prepare(learner).engine if "True" in line or "*= 2" in line else prepare(learner, "numpy").engine
    batch = prepare(learner, engine).start({"alpha": alphas, "lambda": alphas, "decay": alphas}, np.zeros(4))
    batch.feed(DATA)
    alone = fit(learner, DATA, engine="numpy", alpha=0.02, lambda_=0.02, decay=0.02)
    np.testing.assert_allclose(batch.advance(0, len(DATA))[1], alone, rtol=1e-10, equal_nan=False)


def test_a_comparison_that_is_kept_in_a_variable_is_a_number():
    def rule(s):
        return Update((s.flag + (s.alpha > 0)) * s.phi, flag=s.alpha > 0)

    steps = Transitions([[1], [1]], [0, 0], [[0], [0]], 0.5)
    assert fit(Learner("flags", rule, variables=[Scalar("flag")]), steps, engine="numpy", alpha=1) == 1 + 2


def test_a_late_warning_is_not_given_in_the_trial(recwarn):
    prepare(around("if s.k > 5000: warnings.warn('a long run')", before="import warnings"))
    assert not recwarn.list


def test_a_branch_with_an_effect_is_not_taken_before_its_time(tmp_path, capsys):
    learner = around(
        "if s.k > 1000: FLAG.touch()", before=f"import pathlib; FLAG = pathlib.Path('{tmp_path}/f')"
    )
    prepare(learner)
    assert not list(tmp_path.iterdir())
    assert "later branches were not tried" in capsys.readouterr().err


@pytest.mark.parametrize("line", ["if s.k == 20: raise SystemExit(0)", "if s.k == 20: {}['key']"])
def test_an_exit_or_error_in_mid_run_names_its_line(line):
    with pytest.raises(InputError, match=r"The rule of mine failed. mine\.py, line 4: (SystemExit|KeyError)"):
        fit(around(line), DATA, alpha=0.1)


@pytest.mark.parametrize("engine", ["numpy", "numba"])
def test_prints_go_to_standard_error(engine, capfd):
    fit(around("print('aloud'); os.write(1, b'raw')", before="import os"), DATA, engine=engine, alpha=0.1)
    printed = capfd.readouterr()
    assert printed.out == "" and "aloud" in printed.err and "raw" in printed.err


def test_a_constant_that_is_changed_between_fits_takes_effect():
    learner = learner_from("GAIN = 2\nrule = lambda s: Update(GAIN * s.phi)")
    step = Transitions([[1]], [0], [[0]], 0.9)
    assert fit(learner, step, alpha=1) == 2
    learner.rule.__globals__["GAIN"] = 3
    assert fit(learner, step, alpha=1) == 3


def test_a_rule_that_passed_is_tried_again_once_its_helper_is_redefined():
    learner = around("d = shrink(d)", before="shrink = lambda d: d / 2")
    prepare(learner)
    exec(compile("shrink = lambda d: d / d.max()", "mine.py", "exec"), learner.rule.__globals__)
    assert_refused(learner, 1, "last axis")


def test_a_parameter_that_defaults_to_zero_cannot_be_read_from_the_first_cell():
    text = "def rule(s):\n    return Update(s.delta * s.e - float(s.pull[0, 0]) * s.theta)"
    assert_refused(learner_from(text, parameters=[Parameter("pull", 0.0)]), 2, "last axis")
