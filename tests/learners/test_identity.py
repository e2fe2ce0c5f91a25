"""A learner's identity changes with what it computes, and with nothing else."""

import os
import subprocess
import sys

import numpy as np
import pytest
from support.rule_files import learner_from

from gtdsweep import InputError
from gtdsweep.learners import KAPPA, LEARNERS, Matrix, Parameter, Scalar, Vector, catalogue, soft_threshold
from gtdsweep.learners.catalogue import find_learner
from gtdsweep.learners.prepared import prepare


def identify(learner):
    return prepare(learner).identity


# Each has an X where a number goes, and an F around the direction, which decides whether it compiles.
WAYS_TO_REACH_A_NUMBER = {
    "literal": "def rule(s):\n    return Update(F(X * s.e))",
    "global": "GAIN = X\ndef rule(s):\n    return Update(F(GAIN * s.e))",
    "closure": "rule = (lambda gain: lambda s: Update(F(gain * s.e)))(X)",
    "default": "def rule(s, *, gain=X):\n    return Update(F(gain * s.e))",
    "helper": "def gain():\n    return X\ndef rule(s):\n    return Update(F(gain() * s.e))",
    "inner function": "G = X\ndef rule(s):\n    return Update(F(sum(G for _ in 'ab') * s.e))",
    "array": "DATA = np.ones(5000); DATA[2500] = X\nrule = lambda s: Update(F(DATA[2500] * s.e))",
    "nested data": "C = {'a': [{'gain': X}]}\nrule = lambda s: Update(F(C['a'][0]['gain'] * s.e))",
    "partial": "import functools\nrule = functools.partial(lambda g, s: Update(F(g * s.e)), X)",
    "named partial": (
        "import functools\nf = lambda g, s: Update(F(g * s.e))\n"
        "rule = functools.update_wrapper(functools.partial(f, X), f)"
    ),
    "local named like a reader": "def rule(s):\n    load = X\n    return Update(F(load * s.e))",
    "cached": "import functools\ng = functools.cache(lambda: X)\nrule = lambda s: Update(F(g() * s.e))",
    "attribute": (
        "class R:\n    def __init__(self, g): self.g = g\n"
        "    def __call__(self, s): return Update(F(self.g * s.e))\nrule = R(X)"
    ),
    "inherited property": (
        "class A:\n    g = property(lambda self: X)\n"
        "class R(A):\n    def step(self, s): return Update(F(self.g * s.e))\nrule = R().step"
    ),
    "dataclass": (
        "import dataclasses, enum\nK = enum.Enum('K', 'a b')\n@dataclasses.dataclass(slots=True)\n"
        "class C:\n    g: float\n    k: K\nc = C(X, K.a)\nrule = lambda s: Update(F(c.g * s.e))"
    ),
    "plain dataclass": (
        "import dataclasses\n@dataclasses.dataclass\nclass C:\n    g: float\n"
        "c = C(X)\nrule = lambda s: Update(F(c.g * s.e))"
    ),
    "module": (
        "import types\nlab = types.ModuleType('lab'); lab.GAIN = X; lab.other = (x for x in 'a')\n"
        "rule = lambda s: Update(F(lab.GAIN * s.e))"
    ),
    "wrapped": (
        "import functools\n@functools.wraps(dot)\ndef mine(a, b): return X * dot(a, b)\n"
        "rule = lambda s: Update(F(mine(s.e, s.e) * s.e))"
    ),
    "another learner": (
        "base = LEARNERS['td'].variant('b', rule=lambda s: Update(X * s.e))\n"
        "rule = lambda s: Update(F(base.rule(s).direction))"
    ),
}
BOTH_KINDS = pytest.mark.parametrize("function", ["np.abs", "np.tanh"], ids=["traced", "untraced"])


def written(way, function, number):
    return WAYS_TO_REACH_A_NUMBER[way].replace("X", str(number)).replace("F(", f"{function}(")


def test_a_built_in_is_its_name_and_any_later_version(monkeypatch):
    assert [identify(learner) for learner in LEARNERS.values()] == list(LEARNERS)
    revised = LEARNERS["td"].variant("td", version=2)
    assert len(identify(revised)) == 64
    monkeypatch.setattr(catalogue, "BUILT_INS", (revised,))
    assert identify(revised) == "td@2"


@BOTH_KINDS
@pytest.mark.parametrize("way", WAYS_TO_REACH_A_NUMBER)
def test_a_number_counts_however_it_is_reached_and_comments_do_not(way, function, capsys):
    text = written(way, function, 0.5)
    moved = "# A comment.\nunused = object()\n" + text.replace("\n", "  # another\n\n")
    first, again, other = (
        identify(learner_from(each)) for each in (text, moved, written(way, function, 0.25))
    )
    assert first == again != other
    assert capsys.readouterr().err == ""


@BOTH_KINDS
def test_declarations_count_unless_the_rule_cannot_see_them(function):
    text = f"rule = lambda s: Update({function}(s.w * s.n), w=s.along(getattr(s, 'gain', 1) * s.e), n=s.rho)"
    learner = learner_from(text, variables=[Vector("w"), Scalar("n")])
    changes = [
        {},
        {"variables": [Vector("w", 1), Scalar("n")]},
        {"variables": [Vector("w"), Scalar("n", episodic=True)]},
        {"parameters": [KAPPA]},
        {"parameters": [Parameter("gain", 2.0)]},
        {"parameters": [Parameter("required")]},
        {"prox": soft_threshold},
        {"prox": lambda x, t: x / (1 + t)},
        {"accelerated": True},
        {"averaged": True},
        {"double_sampling": True},
        {"without": ["lambda"]},
    ]
    assert len({identify(learner.variant("mine", **change)) for change in changes}) == len(changes)
    idle = learner.variant("renamed", parameters=[Parameter("new", 1.0)], claims="off-policy")
    assert identify(idle) == identify(learner)


def test_a_rule_that_compiles_is_named_by_its_arithmetic_alone():
    plain = learner_from("rule = lambda s: Update(s.delta * s.e)")
    wordy = learner_from(
        "def rule(step):\n    'TD.'\n    error = step.delta\n    return Update(error * step.e)"
    )
    assert identify(plain) == identify(wordy)


FILE = """
import sys
import numpy as np
from gtdsweep.learners import Learner, Update
sys.path.insert(0, {folder!r})
from far_away import squash
sys.path.pop(0); del sys.modules["far_away"]

GAIN, WORDS = np.load({folder!r} + "/gain.npy"), {{"one", "two", "three"}}
RULE = Learner("mine", lambda s: Update(squash(GAIN[0] * len(WORDS) * ("a" in {{"a", "b", "c"}}) * s.e)))
"""


def test_data_and_modules_in_other_folders_count_and_another_process_agrees(tmp_path):
    (far := tmp_path / "far").mkdir()
    (tmp_path / "near").mkdir()
    (tmp_path / "near/mine.py").write_text(FILE.format(folder=str(far)))
    reference = f"{tmp_path}/near/mine.py:RULE"

    def identity(function, gain):
        (far / "far_away.py").write_text(f"import numpy as np\nsquash = lambda x: np.{function}(x)\n")
        np.save(far / "gain.npy", [gain])
        return identify(find_learner(reference)[0])

    identities = [identity(function, gain) for function in ("abs", "sin", "tanh") for gain in (1.0, 2.0)]
    assert len(set(identities)) == 6
    code = "import sys; from gtdsweep.learners import prepared as p\n"
    code += "from gtdsweep.learners.catalogue import find_learner\n"
    code += "print(p.prepare(find_learner(sys.argv[1])[0]).identity)"
    environment = os.environ | {"PYTHONHASHSEED": "123"}
    printed = subprocess.check_output([sys.executable, "-c", code, reference], env=environment, text=True)
    assert printed.strip() == identities[-1]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("import threading\nlock = threading.Lock()\nrule = lambda s: lock and Update(np.tanh(s.e))", "lock"),
        (
            "import os\nrule = lambda s: Update(np.tanh(s.e) * len(os.getenv('X', 'a')))",
            "getenv (mine.py, line 2)",
        ),
        (
            "def rule(s):\n    if s.k < 0:\n        import neighbour\n    return Update(s.e)",
            "imports neighbour",
        ),
        ("f = np.frompyfunc(abs, 1, 1)\nrule = lambda s: Update(f(s.e).astype(float))", "reaches f, a ufunc"),
        ("import sys\nrule = lambda s: Update(np.tanh(s.e) * len(sys.argv))", "argv (mine.py, line 2)"),
        (
            "from numpy import load as get\nrule = lambda s: Update(s.e if s.k > 0 else get('gain.npy'))",
            "numpy.load (mine.py, line 2)",
        ),
        (
            "class Gain:\n    def __init__(self): self.value = np.load('gain.npy')\n"
            "rule = lambda s: Update(s.e if s.k > 0 else Gain().value)",
            "load (mine.py, line 2)",
        ),
    ],
)
def test_what_cannot_be_established_is_run_again_and_says_why(text, reason, capsys):
    learner = learner_from(text)
    assert identify(learner) != identify(learner)
    notice = capsys.readouterr().err
    assert "mine runs afresh" in notice and reason in notice


def test_data_that_an_object_read_when_it_was_made_is_established(tmp_path):
    np.save(tmp_path / "gain.npy", 2.0)
    text = (
        f"class R:\n    def __init__(self): self.gain = np.load('{tmp_path}/gain.npy')\n"
        "    def __call__(self, s): return Update(np.tanh(self.gain * s.e))\nrule = R()"
    )
    assert identify(learner_from(text)) == identify(learner_from(text))


def test_a_rule_with_no_single_meaning_has_no_identity():
    with pytest.raises(InputError, match="outside state"):
        identify(learner_from("rule = lambda s: Update(s.e / (1 + np.random.rand()))"))


@pytest.mark.parametrize(
    ("value", "is_alike"),
    [
        ("s.m.sum(axis=-1) + s.m[..., 0] + np.matvec(s.m, s.e)", True),
        ("s.m.sum(axis=1)", False),
        ("s.m[:, 0]", False),
        ("np.where(s.k == 50, s.m.sum(1), s.e)", False),
        ("s.m.max(axis=1) if s.k == 50 else s.e", False),
        ("s.e * np.isscalar(s.delta)", False),
    ],
)
def test_cells_that_were_run_as_rows_are_reused_only_by_a_rule_that_meant_the_same(
    value, is_alike, monkeypatch
):
    text = f"rule = lambda s: Update(s.delta * ({value}), m=s.m + outer(s.phi, s.phi))"
    learner = learner_from(text, variables=[Matrix("m")])
    identity = prepare(learner).identity
    monkeypatch.setattr("gtdsweep.learners.identity._has_one_meaning", lambda *_: True)
    assert (prepare(learner).identity == identity) == is_alike
