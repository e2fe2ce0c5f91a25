"""Each of many random rules is refused, or gives the same weights on both engines and in any batch."""

import random

import numpy as np
from support.per_sample import awkward_samples
from support.rule_files import learner_from

from gtdsweep import InputError, Transitions
from gtdsweep.learners import Learner, Parameter, Scalar, Update, Vector
from gtdsweep.learners.prepared import prepare

VARIABLES = [Vector("w"), Scalar("n", episodic=True)]
VECTORS = ["s.e", "s.phi", "s.next_phi", "s.theta", "s.w", "(s.delta * s.e)"]
NUMBERS = ["s.delta", "s.rho", "s.reward", "s.n", "s.lambda_", "s.alpha", "0.5", "(1 / s.k)"]
# V is a vector and N a number. Of the last five forms of each, most do not compile and one is unsound.
FORMS = {
    "V": [
        *("(V + V)", "(V - N * V)", "(N * V)", "(V * V)", "(V / (1 + abs(N)))", "np.maximum(V, N)"),
        *("np.where(V > N, V, N)", "soft_threshold(V, 0.1)", "(V * ((N > 0.1) + (N < 0.3)))"),
        *("np.tanh(V)", "np.roll(V, 1, axis=-1)", "(V if s.k < 25 else V)"),
        *("np.roll(V, 1)", "(V / np.maximum(1, np.linalg.norm(V) / 30))"),
    ],
    "N": [
        *("dot(V, V)", "(N * N)", "(N - N)", "np.sqrt(abs(N))", "np.minimum(N, 1)", "np.exp(-abs(N))"),
        *("np.tanh(N)", "(V @ V if N > 0.1 else V[0])"),
        *("np.max(V, axis=-1, keepdims=True)", "(N if s.k < 25 else np.mean(V))", "(tick() < 60)"),
    ],
}
STATEMENTS = ["pass", "pass", "pass", "d *= 0.5", "a = d; a *= 0.5", "a = d + 0; a -= 0.1; d = d + a"]
TEXT = """
calls = [0]
def tick():
    calls[0] += 1
    return calls[0]
def rule(s):
    d = s.delta * s.e + 0.3 * np.clip({}, -20, 20)
    {}
    return Update(d, w=s.along(np.clip({}, -2, 2) - s.w), n=np.clip({}, -2, 2))
"""
DATA = Transitions(**awkward_samples(40, 4))
CELLS = {"alpha": np.array([0.02, 0.1, 0.3]), "lambda": np.array([0.2, 0.9, 0.5]), "decay": np.zeros(3)}


def expression(kind, depth, choose):
    if depth == 0:
        return choose(VECTORS if kind == "V" else NUMBERS)
    form = choose(choose([FORMS[kind][:-5]] * 2 + [FORMS[kind]]))
    return "".join(expression(x, choose(range(depth)), choose) if x in FORMS else x for x in form)


def random_rule(seed):
    choose = random.Random(seed).choice
    parts = [expression("V", 2, choose), choose(STATEMENTS), *(expression(x, 2, choose) for x in "VN")]
    return TEXT.format(*parts)


def weights(learner, cells, engine):
    batch = prepare(learner, engine).start(cells, np.zeros(4))
    batch.feed(DATA)
    return np.array(batch.advance(0, len(DATA)))


def chosen_among(learners):
    """Many rules as one, so that they compile once."""

    def rule(s):
        chosen = dict.fromkeys(["direction", "w", "n"], 0.0)
        for index, learner in enumerate(learners):
            update = learner.rule(s)
            w = s.w + s.alpha * update.variables["w"].direction
            for name, value in {"direction": update.direction, **update.variables, "w": w}.items():
                chosen[name] = np.where(s.which == index, value, chosen[name])
        return Update(chosen.pop("direction"), **chosen)

    return Learner("all", rule, variables=VARIABLES, parameters=[Parameter("which")])


def test_a_random_rule_is_refused_or_has_one_meaning():
    refusals, compiled, expected = [], [], []
    for seed in range(50):
        learner = learner_from(text := random_rule(seed), variables=VARIABLES)
        try:
            prepare(learner, "numpy")
        except InputError as error:
            assert "mine.py, line " in str(error) and "tick()" in text.split("def rule")[1], text
            refusals.append(str(error))
            continue
        together = weights(learner, CELLS, "numpy")
        assert np.isfinite(together).all(), text
        for row in range(3):
            alone = weights(learner, {name: values[[row]] for name, values in CELLS.items()}, "numpy")
            assert np.array_equal(alone[0], together[row]), text
        if " if " not in text and not prepare(learner).why_not_compiled:
            compiled.append(learner)
            expected.append(together)

    cells = {name: np.tile(values, len(compiled)) for name, values in CELLS.items()}
    cells["which"] = np.repeat(np.arange(len(compiled)), 3) * 1.0
    np.testing.assert_allclose(
        weights(chosen_among(compiled), cells, "numba"), np.vstack(expected), rtol=1e-8
    )
    assert len(compiled) >= 10 and 50 - len(refusals) - len(compiled) >= 5
    assert refusals and all("outside state" in refusal for refusal in refusals)
