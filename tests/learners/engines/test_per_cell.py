"""A rule in ordinary NumPy gives each cell of a batch what a plain loop gives that cell."""

import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.sparse import csr_array
from support.per_sample import awkward_samples
from support.rule_files import learner_from

import gtdsweep
from gtdsweep import Transitions, fit
from gtdsweep.learners import LEARNERS, Learner, Matrix, Update, Vector, diagnose
from gtdsweep.learners.prepared import prepare

DATA = Transitions(**awkward_samples(25, 3))
ALPHAS = np.array([0.3, 0.02, 0.2])  # as many as the features, so that no shape gives a mistake away
TEXT = """
import collections.abc, math, scipy.linalg, scipy.special
def rule(s):
    d = s.delta * s.phi
    m = np.eye(3) + np.outer(d, s.theta) + s.alpha * np.diag(d * d)
    {}
    return Update(d)
"""


def learner_with(line):
    text = TEXT.format(line.replace("\n", "\n    "))
    return learner_from(text if re.search(r"\bm\b", line) else re.sub(r"m = np.eye.*", "pass", text))


def by_a_plain_loop(rule, alpha):
    theta = np.zeros(3)
    for k, (phi, reward, next_phi) in enumerate(
        zip(DATA.features, DATA.rewards, DATA.next_features, strict=True), 1
    ):
        delta = reward + theta @ (DATA.gamma * next_phi - phi)
        s = SimpleNamespace(
            phi=phi, reward=reward, delta=delta, theta=theta, alpha=np.float64(alpha), k=np.float64(k)
        )
        theta = theta + alpha * rule(s).direction
    return theta


def weights(prepared, alphas):
    batch = prepared.start({"alpha": alphas, "lambda": 0 * alphas, "decay": 0 * alphas}, np.zeros(3))
    batch.feed(DATA)
    return np.array(batch.advance(0, len(DATA)))


def assert_runs_as_written(learner, engine="numpy"):
    prepared = prepare(learner, engine)
    together = weights(prepared, ALPHAS)
    expected = [by_a_plain_loop(learner.rule, alpha) for alpha in ALPHAS]
    np.testing.assert_allclose(together, expected, rtol=1e-9, equal_nan=False)
    assert np.array_equal([weights(prepared, ALPHAS[[row]])[0] for row in range(3)], together)


COMPILED = [
    "d = d / (1 + s.theta @ s.theta + np.dot(d, s.phi) ** 2 + d.dot(d) + s.phi @ s.phi)",
    "d = d / (1 + np.sum(s.theta**2) + abs(d).sum())",
    "d = d / max(1, 3 * np.linalg.norm(d)) * min(1, 9 / s.k)",
    "if s.delta > 0 and s.reward > 0: d *= 2\nelif np.sum(s.theta) < 0.1: d -= 0.1 * s.theta",
    "alias = d; alias *= 0.5; np.minimum(d, 0.1, out=d); error = s.delta; error += 1; d += s.delta * alias",
]
BATCHED = [
    "d = d / (1 + abs(d).max() + np.mean(d * d) + np.linalg.norm(d, 1) + np.std(d) + np.median(abs(d)))",
    "d = d * (1 + (s.alpha * 100) % 3) ** 0.3 / len(d) + 0.01 * (d > 0).astype(float)",
    "d = np.roll(d, 1) + d[::-1] + d[0] * s.phi + d[[1, 2, 2]] + np.sort(d) + np.cumsum(d) / d.shape[-1]",
    "d[0] = 0; d[1:3] *= s.delta; d[[2]] += s.alpha; first = d[0]; first += 1; tail = d[2:]; tail /= 2",
    "d = sum(x for x in d) * s.phi / 9 + np.concatenate([d[:2], s.phi[:1]]) + np.stack([d, -d]).max(axis=0)",
    "d = np.divide(d, abs(d), out=np.zeros_like(d), where=abs(d) > 0.1) * scipy.special.expit(s.delta)",
    "d = (m @ d + d @ m + (m @ m.T)[0] + m[:, 1] + np.diag(m)) / (9 + np.linalg.norm(m) ** 3 + np.trace(m))",
    "d = np.linalg.solve(m, d) + np.linalg.inv(m) @ s.phi / 9 + np.linalg.eigh(m + m.T).eigenvalues / 99",
    "d = np.tanh(np.einsum('ij,j->i', m, d) + m.sum(axis=0) + m.ravel()[:3] + m[[0, 1, 2], [1, 1, 0]])",
    "d = np.tanh(np.sum(m * d[..., None, :], axis=-1) + np.matvec(s.alpha[..., None] * outer(d, d), d))",
    "d = d / np.maximum(1, np.linalg.norm(d, axis=-1, keepdims=True))",
    "if s.k % 3 == 0: d = d / math.sqrt(s.k) * np.random.default_rng(int(s.k)).random()",
    "while abs(d).max() > 0.1: d = d / 2",
    "try: d = np.linalg.solve(m * (s.alpha > 0.15), d)\nexcept np.linalg.LinAlgError: d = d / 2",
    "assert np.isfinite(d).all()",
]
ONE_AT_A_TIME = [
    "d = d / math.sqrt(1 + d @ d)",
    "d = np.array([x / 2 for x in d])",
    "d[d > 0.1] *= 0.5; d[np.argmax(d)] = 0",
    "total = np.zeros(3); alias = total; total += d; d = alias",
    "d = scipy.linalg.solve(m, d)",
    "d = np.ravel(m, 'F')[:3] / 9 + np.convolve(d, [0.5, 0.5], 'same')",
    "try: d = d / (1 + float(s.delta) ** 2)\nexcept BaseException: pass",
    "if s.k > 10 and s.delta > 0: d = d * math.exp(-s.delta)",
]


@pytest.mark.parametrize("line", COMPILED + BATCHED)
def test_many_cells_share_each_call(line, capsys):
    prepare(learner := learner_with(line), "numpy").notify_if_slow()
    assert_runs_as_written(learner)
    assert capsys.readouterr().err == ""


def test_products_sums_norms_branches_and_changes_in_place_compile():
    learner = learner_with("\n".join([COMPILED[0], COMPILED[1], COMPILED[3], COMPILED[4]]))
    assert {prepare(each).engine for each in (learner, *map(learner_with, COMPILED))} == {"numba"}
    assert_runs_as_written(learner, "numba")


@pytest.mark.parametrize("line", ONE_AT_A_TIME)
def test_the_rest_runs_one_cell_at_a_time_and_says_where(line, capsys):
    assert_runs_as_written(learner := learner_with(line))
    capsys.readouterr()
    fit(learner, DATA, alpha=0.1)
    assert re.search(r"mine runs one cell at a time.*mine\.py, line 5: ", capsys.readouterr().err)


@pytest.mark.parametrize("engine", ["numpy", "numba"])
def test_a_rule_that_tells_stand_ins_from_arrays_runs_on_arrays(engine):
    assert_runs_as_written(learner_with("if isinstance(d, np.ndarray): d = np.clip(d, -0.1, 0.1)"), engine)


@pytest.mark.parametrize(
    "line",
    [
        "if s.k in {11, 12} and s.delta < 9: d = 0 * d",
        "d = d * {11: 0, 12: 3}.get(s.k, 1)",
        "try: d = np.tanh(d) if s.k == 13 and s.delta < 9 else d\nexcept Exception: d = 0 * d",
    ],
)
def test_a_rule_that_symbols_would_mislead_at_a_later_step_is_not_compiled(line):
    assert_runs_as_written(learner_with(line), "auto")


def test_a_remainder_is_named_as_what_slows_a_rule(capsys):
    fit(learner_with("if s.k % 10 == 0 and s.delta > 0: d = 2 * d"), DATA, alpha=0.1)
    assert re.search(r"slower NumPy engine.*mine\.py, line 5: %", capsys.readouterr().err)


@pytest.mark.parametrize("optimizer", ["sgd", "adagrad"])
def test_a_branch_may_update_other_variables_on_each_side_on_every_engine(optimizer):
    def branching(s):
        if s.delta > 0:
            return Update(s.delta * s.e, w=s.along(s.phi))
        return Update((s.delta - s.w @ s.phi) * s.e)

    def choosing(s):
        return Update(
            np.where(s.delta > 0, s.delta, s.delta - s.w @ s.phi) * s.e, w=s.along((s.delta > 0) * s.phi)
        )

    mine, other = (Learner("mine", rule, variables=[Vector("w")]) for rule in (branching, choosing))
    expected = fit(other, DATA, alpha=0.1, optimizer=optimizer, engine="numpy")
    for data, engine in [(DATA, "numpy"), (replace(DATA, features=csr_array(DATA.features)), "numba")]:
        np.testing.assert_allclose(fit(mine, data, alpha=0.1, optimizer=optimizer, engine=engine), expected)


def test_a_users_prox_sees_one_cell():
    ball = LEARNERS["td"].variant("ball", prox=lambda x, t: x / max(1, abs(x).max() / t))
    cells = {"alpha": ALPHAS, "eta": np.full(3, 0.01), "lambda": 0 * ALPHAS, "decay": 0 * ALPHAS}
    batch = prepare(ball).start(cells, np.ones(3))
    batch.feed(DATA)
    np.testing.assert_allclose(abs(batch.advance(0, 1)).max(axis=1), 0.01 * ALPHAS)


@pytest.mark.parametrize(
    "line",
    [
        "d = d * math.sqrt(0.25 - s.alpha)",
        "d = d * math.exp(1e4 * max(s.alpha - 0.2, 0))",
        "d = d / float(s.alpha < 0.25)",
        "d = d * (1 + 0 * int(np.sqrt(0.25 - s.alpha)))",
        "d = np.linalg.solve(m * (s.alpha < 0.25), d)",
        "d = np.linalg.cholesky((0.25 - s.alpha) * np.eye(3)) @ d",
        "d = scipy.linalg.solve(m / (s.alpha < 0.25), d)",
    ],
)
def test_a_number_that_raises_makes_its_own_cell_diverge_and_no_other(line):
    together = weights(prepare(learner := learner_with(line)), ALPHAS)
    assert np.isnan(together[0]).all()
    np.testing.assert_allclose(
        together[1:], [by_a_plain_loop(learner.rule, x) for x in ALPHAS[1:]], rtol=1e-9
    )
    assert re.search(r"At step 1, .*mine\.py, line 5", diagnose(learner, DATA, {"alpha": 0.3}).summary)


def test_a_power_of_a_dot_product_of_the_sample_rounds_as_an_arrays_does():
    rule = learner_from("rule = lambda s: Update(dot(s.phi, s.phi) ** 0.3 * np.eye(len(s.phi))[0])")
    sizes = np.sum(DATA.features**2, axis=1)
    found = [fit(rule, DATA[k : k + 1], alpha=1, engine="numpy")[0] for k in range(len(DATA))]
    assert found == (sizes**0.3).tolist()


def test_a_log_holds_the_values_of_a_real_run():
    log = []
    fit(
        LEARNERS["td"].variant("mine", rule=lambda s: log.append(s.delta) or Update(0 * s.e)),
        DATA,
        alpha=1,
        engine="numpy",
    )
    assert np.array(log[-len(DATA) :]).tolist() == DATA.rewards.tolist()


@pytest.mark.parametrize("name", ["lstd", "lspe", "fpkf", "ktd", "gptd", "tdc", "autotidbd", "ro-td"])
def test_a_rule_that_builds_on_a_built_in_has_its_bits(name):
    rule, values = LEARNERS[name].rule, {p.name: p.example or 0.1 for p in LEARNERS[name].all_parameters}
    mine = LEARNERS[name].variant("mine", rule=lambda s: rule(s))
    values.pop("average", None)
    assert not prepare(mine).why_not_batched
    assert np.array_equal(*(fit(each, DATA, engine="numpy", **values) for each in (mine, name)))


def test_a_matrix_rule_with_plain_products_is_least_squares():
    text = """
    def rule(s):
        a, b = s.a + np.outer(s.e, s.difference), s.b + s.reward * s.e
        return Update(np.linalg.solve(a, b) - s.theta, a=a, b=b)
    """
    learner = learner_from(text, variables=[Matrix("a", 1), Vector("b")])
    e = DATA.rho[:, None] * DATA.features
    expected = np.linalg.solve(np.eye(3) + e.T @ DATA.difference, e.T @ DATA.rewards)
    np.testing.assert_allclose(fit(learner, DATA, alpha=1), expected)


def test_a_dry_run_says_where_a_rule_is_slow(tmp_path, capsys):
    sweep = {"steps": 9, "seeds": 1, "envs": ["boyan"], "grid": {"alpha": 0.1}}
    gtdsweep.submit(
        sweep | {"learners": [learner_with(ONE_AT_A_TIME[0])]}, tmp_path, dry_run=True, track="none"
    )
    assert re.search(r"one cell at a time.*mine\.py, line 5: .*math's functions", capsys.readouterr().err)


@pytest.mark.parametrize("engine", ["numpy", "numba"])
def test_a_test_of_a_values_type_is_answered_as_for_one_cell_at_any_step(engine):
    tests = "np.isscalar(s.delta), isinstance(s.alpha, float), isinstance(d, np.ndarray), not np.isscalar(d)"
    learner = learner_with(f"if s.k == 13 and s.delta < 9 and all([{tests}]): d = 3 * d")
    assert prepare(learner).engine == "numba"
    assert_runs_as_written(learner, engine)


@pytest.mark.parametrize(
    "test",
    [
        "type(d) is np.ndarray",
        "hasattr(d, 'shape')",
        "not hasattr(s.delta, '__len__')",
        "hasattr(d, '__iter__')",
        "not np.iterable(s.delta)",
        "not isinstance(s.delta, collections.abc.Sized)",
    ],
)
def test_other_questions_about_a_value_are_not_put_to_a_stand_in_that_would_mislead(test):
    assert_runs_as_written(learner_with(f"if s.k == 13 and s.delta < 9 and {test}: d = 3 * d"), "auto")


def test_a_branch_on_the_sample_is_named_once(capsys):
    fit(learner_with("if s.k > 9: d = 2 * d"), DATA, alpha=0.1)
    assert re.search(r"engine\. mine\.py, line 5: A branch", capsys.readouterr().err)


ON_THE_SAMPLE = [
    "d = d * (s.k**-0.3 + np.float64(s.k)) / s.k + d * np.linalg.norm(s.phi) ** 0.7 / 9",
    "d = d * dot(s.phi, s.phi) ** 0.3; r = s.reward; r *= s.delta; x = 2 * s.phi; x += 1; d += r * x / 99",
    "d = d * len(s.phi[s.phi > 0]) / 3",
    "d = d * len(np.where(s.phi > 0)[0]) / 3",
    "d = d * len(np.diff(s.phi, n=np.argmax(s.phi))) / 3",
    "d = d * (1 + hasattr(s.reward, '__len__') * (s.k > 12))",
    "d = d * (1 + (s.k in {11, 12})) * (1 + (str(s.k) == '17.0'))",
    "d = d * round(s.k / 20) + d[int(s.k) % 3] * s.phi",
    "total = np.zeros(3); np.add(s.phi, 1, out=total); d = d * total / 3",
    "total = np.zeros(3); np.add.at(total, [0], s.reward); d = d + total / 9",
    "c = np.ones(3); x = c * s.phi; c[0] = 2; d = d + (x + c) * s.delta / 99",
    "if np.isscalar(s.reward) and isinstance(s.phi, np.ndarray) and s.k > 12: d = d / 2",
    "try:\n  with np.errstate(all='raise'): x = 1 / (s.k - 14)\nexcept FloatingPointError: x = 0\nd = d * x",
    "try: x = np.linalg.inv(np.eye(3) * (s.k - 14))[0, 0]\nexcept np.linalg.LinAlgError: x = 0\nd = d * x",
]


@pytest.mark.parametrize("line", COMPILED + BATCHED + ON_THE_SAMPLE)
def test_a_tape_gives_the_bits_of_the_calls_that_it_replaces(line, monkeypatch):
    prepared = prepare(learner := learner_with(line), "numpy")
    called = weights(prepared, ALPHAS)
    monkeypatch.setattr("gtdsweep.learners.engines.numpy_engine._STEPS_WORTH_A_TAPE", 0)
    assert np.array_equal(weights(prepared, ALPHAS), called)
    np.testing.assert_allclose(called, [by_a_plain_loop(learner.rule, x) for x in ALPHAS], rtol=1e-9)


def test_a_tape_rounds_the_power_of_a_numpy_constant_as_the_rule_does():
    learner = learner_with("d = (np.float64(0.7) ** (s.k / 99) - 0.7 ** (s.k / 99)) * s.phi")
    assert not fit(learner, Transitions.join([DATA] * 8), alpha=1, engine="numpy").any()


def test_a_matrix_rule_is_seldom_called_even_after_cells_leave(monkeypatch):
    learner = learner_with("d = np.linalg.solve(m, d) if s.k > 9 else np.outer(s.phi, d) @ s.phi / 9")
    cells = {"alpha": ALPHAS / 9, "lambda": 0 * ALPHAS, "decay": 0 * ALPHAS}
    batch, alone = (prepare(learner).start(cells, np.zeros(3)) for _ in range(2))
    alone.is_batched = False
    calls, next_state = [], batch.next_state
    monkeypatch.setattr(batch, "next_state", lambda inputs: calls.append(1) or next_state(inputs))
    for each in (batch, alone):
        each.feed(Transitions.join([DATA] * 8))
        each.learn(0, 100)
        each.drop(np.array([True, False, False]))
    np.testing.assert_allclose(batch.advance(100, 200), alone.advance(100, 200), rtol=1e-9)
    assert len(calls) < 20


@pytest.mark.parametrize("effect", ["print('step')", "rule.log.append('step')"])
def test_a_rule_that_prints_or_keeps_a_log_is_called_at_every_step(effect, capsys):
    learner = learner_with(effect)
    learner.rule.log = []
    fit(learner, Transitions.join([DATA] * 4), alpha=0.01, engine="numpy")
    assert capsys.readouterr().err.count("step\n") + len(learner.rule.log) >= 100
