"""A rule that is not a pure function of its step is refused, with its line and a fix."""

import re

import numpy as np
import pytest
from support.per_sample import awkward_samples
from support.rule_files import learner_from

from gtdsweep import InputError, RunError, Transitions, fit, submit
from gtdsweep.learners import Learner, Scalar, Update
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
        ("box = [1]", "if s.k % 977 == 0 and np.tanh(s.delta) < -2: box[0] += 1; d = d / box[0]"),
        ("import math; box = [1]", "if math.sqrt(s.k) > 300: box[0] += 1; d = d / box[0]"),
        ("import math; box = [1]", "if math.exp(s.delta) and s.theta[0] == 7: box[0] += 1; d = d / box[0]"),
        ("box = [1]", "if np.abs(d, out=0 * d, where=d > 0)[0] > 1e99: box[0] += 1; d = d / box[0]"),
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
    ("before", "line"),
    [
        ("import secrets", "d = d * secrets.randbelow(1000)"),
        ("pass", "d = d * np.random.default_rng(None).random()"),
        ("pass", "if s.k > 5000: d = d * np.random.Generator(np.random.PCG64()).random()"),
        ("import functools; box = functools.cache(lambda: [1])", "box()[0] += 1; d = d / box()[0]"),
    ],
)
def test_state_that_only_a_repeated_step_shows_is_refused(before, line):
    assert_refused(around(line, before=before), 2, "s.k")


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
        "theta = s.theta; theta *= 0.5",
        "phi = s.phi; phi[0] = 0",
        "if s.k > 20 and s.delta > 0: e = s.e; e *= 2",
    ],
)
def test_a_change_to_the_steps_own_values_is_refused(line):
    assert_refused(around(line), 4, "Change nothing in place")


@pytest.mark.parametrize(
    ("before", "line"),
    [
        ("pass", "r = s.rho; r *= 2; d = d * r / (1 + s.rho)"),
        ("pass", "d = d * (np.where(s.delta > 0, s.rho > 1, True) + (s.reward > 0))"),
        ("pass", "d = d * np.exp(s.delta > 0)"),
        ("pass", "d = d * np.random.default_rng(int(s.k)).random()"),
        ("pass", "print(f'{np.linalg.norm(s.theta):.2f}', s.delta)"),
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


def test_a_compiled_branch_prints_nothing_before_its_time(capsys):
    learner = around("if s.delta > 1e30: print('diverged')")
    fit(learner, DATA, alpha=0.1)
    assert prepare(learner).engine == "numba" and capsys.readouterr().err == ""


def test_a_branch_with_an_effect_is_not_taken_before_its_time(tmp_path):
    learner = around(
        "if s.k > 1000: FLAG.touch()", before=f"import pathlib; FLAG = pathlib.Path('{tmp_path}/f')"
    )
    prepare(learner)
    assert not list(tmp_path.iterdir())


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
    exec(compile("shrink = lambda d: d / np.random.rand()", "mine.py", "exec"), learner.rule.__globals__)
    assert_refused(learner, 1, "s.k")


def test_a_rule_that_counts_on_rows_of_cells_is_told_what_it_sees():
    assert_refused(around("d = d * s.alpha[:, 0]"), 4, "a number has no axis")


def test_state_behind_a_branch_that_no_trial_may_take_fails_the_run(tmp_path):
    """The rule uses `os`, so its branches are not forced."""
    parts = {"before": "import os; box = [1]"}
    line = "if s.k == 20 and os.getpid(): box[0] += 1; d = d / box[0]"
    assert_refused(around(line, **parts), 4, "s.k")
    sweep = {
        "steps": 30,
        "seeds": 1,
        "envs": ["boyan"],
        "learners": [around(line, **parts)],
        "grid": {"alpha": 0.1},
    }
    with pytest.raises(RunError, match=r"outside state.*mine\.py, line 4"):
        submit(sweep, tmp_path, executor="inline", track="none")
    assert not list(tmp_path.rglob("*.parquet"))
