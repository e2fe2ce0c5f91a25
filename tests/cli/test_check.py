"""`gtdsweep check` on a user's file, and what a newcomer's mistakes are told."""

import json

import pytest
from support import commands

from gtdsweep import InputError, Transitions, check, fit

FILE = """\
import math
import numpy as np
from gtdsweep.learners import Learner, Scalar, Update, Vector, dot

def rule(s):
    {}

MINE = Learner("mine", rule, variables=[Vector("w"), Scalar("n")], without=["lambda"])
"""
DEF_LINE, BODY_LINE = 5, 6


@pytest.fixture
def reference(tmp_path):
    def write(body):
        (tmp_path / "mine.py").write_text(FILE.format(body))
        return f"{tmp_path / 'mine.py'}:MINE"

    return write


def test_a_failed_check_exits_with_1_after_the_table(reference, tmp_path):
    mine = reference("return Update(s.delta * s.e)")
    table = commands.rows("check", mine, "--set", "alpha=1e-9", "--store", tmp_path / "store", code=1)
    assert [row["check"] for row in table if row["result"] == "fail"] == ["true values"]
    assert not (tmp_path / "store").exists()


def test_an_error_exits_with_2_and_names_the_line(reference):
    done = commands.invoke("check", reference("return Update(s.detla * s.e)"), code=2)
    assert f"mine.py, line {BODY_LINE}: " in done.stderr and done.stdout == ""


@pytest.mark.parametrize(
    ("body", "line", "words"),
    [
        ("s.w += s.phi; return Update(s.w)", BODY_LINE, "w=s.w + change"),
        ("s.w = s.w + s.phi; return Update(s.w)", BODY_LINE, "w=s.w + change"),
        ("s.delta *= 2; return Update(s.delta * s.e)", BODY_LINE, "Change nothing in place"),
        ("return Update(s.e if s.w > 0 else -s.e)", BODY_LINE, "truth value"),
        ("return Update(s.detla * s.e)", BODY_LINE, "Did you mean 'delta'?"),
        ("return Update(s.ridge * s.e)", BODY_LINE, "a step has no 'ridge'"),
        ("return Update(s.lambda * s.e)", BODY_LINE, "SyntaxError"),
        ("return Update(delta * s.e)", BODY_LINE, "name 'delta' is not defined"),
        ("raise SystemExit(0)", BODY_LINE, "tried to end the program"),
        ("return Update(w=s.w)", BODY_LINE, "direction"),
        ("return s.delta * s.e", DEF_LINE, "must return Update(direction, ...), not ndarray"),
        ("Update(s.delta * s.e)", DEF_LINE, "must return Update(direction, ...), not NoneType"),
        ("return Update(s.e, ww=s.w)", DEF_LINE, "Did you mean 'w'?"),
        ("return Update(s.e, n=s.phi)", DEF_LINE, "A Scalar holds one number"),
    ],
)
def test_a_mistake_is_explained_at_its_line(reference, body, line, words):
    mine = reference(body)
    for attempt in (lambda: check(mine), lambda: fit(mine, Transitions([[1]], [1], [[1]], 0.9), alpha=0.1)):
        with pytest.raises(InputError) as caught:
            attempt()
        assert f"mine.py, line {line}: " in str(caught.value)
        assert words in str(caught.value)


def test_an_error_that_only_shows_late_names_the_line_too(reference):
    with pytest.raises(InputError, match=f"line {BODY_LINE}: ZeroDivisionError"):
        check(reference("return Update(s.delta * s.e if s.k < 1000 else 1 / 0)"))


def test_prints_stay_out_of_the_table(reference):
    done = commands.run(
        "check", reference("print('hello'); return Update(s.delta * s.e)"), "--format", "json"
    )
    assert len(json.loads(done.stdout)) == 6 and "hello" in done.stderr
