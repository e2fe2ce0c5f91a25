"""The batch learners. Each is a linear system, made from the sums, and a way to solve it with a penalty."""

from collections.abc import Mapping, Sequence

import numpy as np

from gtdsweep.core.parameters import Parameter
from gtdsweep.learners.batch import solvers
from gtdsweep.learners.batch.engine import Means, Solver, SolvingEngine
from gtdsweep.learners.engines.base import described_by
from gtdsweep.learners.learner import BATCH, CONVERGENT, OFF_POLICY, Learner
from gtdsweep.learners.rule import ETA
from gtdsweep.learners.rules.matrix import EPSILON

RIDGE = Parameter("ridge", default=0.0, low=0)
OUTER_RIDGE = Parameter("outer_ridge", default=0.0, low=0)

_PATH = Solver(solvers.path, lambda n: 130e-6 * n + 7e-9 * n**3 + 0.013e-9 * n**4, is_shared=True)
_PURSUIT = Solver(solvers.pursuit, lambda n: 40e-6 * n + 3.5e-9 * n**3 + 0.005e-9 * n**4, is_shared=True)
_PROGRAM = Solver(solvers.dantzig, lambda n: 2.5e-3 + 1e-6 * n**2 + 4e-9 * n**3, is_shared=False, matrices=60)
_DIRECT = Solver(solvers.ridge, lambda n: 30e-6 + 10e-9 * n**2 + 0.04e-9 * n**3, is_shared=False)


def fixed_point(means: Means, values: Mapping[str, float]) -> tuple[np.ndarray, np.ndarray]:
    """Return A + ridge·I and b."""
    a, b = means["A"]
    return a + values.get("ridge", 0) * np.eye(len(b)), b


def projected(means: Means, values: Mapping[str, float]) -> tuple[np.ndarray, np.ndarray]:
    """Return G = MᵀCM and g = MᵀCm, where [M m] = (C + ridge·I)⁻¹[A + ridge·I, b]."""
    c, _ = means["C"]
    m = np.linalg.solve(
        c + values.get("ridge", 0) * np.eye(len(c)), np.column_stack(fixed_point(means, values))
    )
    g = m[:, :-1].T @ (c @ m)
    return g[:, :-1], g[:, -1]


def residual(means: Means, values: Mapping[str, float]) -> tuple[np.ndarray, np.ndarray]:
    """Return H and h."""
    return means["H"]


def _learner(
    name: str, summary: str, engine: SolvingEngine, parameters: Sequence[Parameter], claims: str = CONVERGENT
) -> Learner:
    return Learner(
        name,
        described_by(summary),
        parameters=[*parameters, EPSILON],
        without=["alpha", "decay"] if "A" in engine.sums else ["alpha", "decay", "lambda"],
        claims=claims,
        family=BATCH,
        own_engine=engine,
    )


BATCH_LEARNERS = (
    _learner(
        "lars-td",
        """LARS-TD: follows the path of the L1-regularised fixed point (Kolter and Ng 2009).

        θ = soft(θ + b − (A + ridge·I)θ, η), which at ridge 0 is the fixed point of td-ist

        It starts from θ = 0 at a large penalty, and follows the solution until the penalty first reaches η.
        Off-policy, or with few samples, the path may turn back, and we follow it. If it rises for ever, meets
        a singular system or passes 50 knots for each feature, you get a notice and the weights of the least
        penalty that it reached. A `ridge` makes that rarer. It is also called Lasso-TD, and LC-TD seeks the
        same point.
        """,
        SolvingEngine("A", fixed_point, _PATH),
        [ETA, RIDGE],
        claims=OFF_POLICY,
    ),
    _learner(
        "l1-pbr",
        """Minimises the sampled MSPBE with an L1 penalty (Geist and Scherrer 2011).

        θ minimises ½(b − Aθ)ᵀC⁻¹(b − Aθ) + η‖θ‖₁, the objective of tdc-ist, along a path that never turns
        """,
        SolvingEngine("AC", projected, _PATH),
        [ETA],
    ),
    _learner(
        "l21-lstd",
        """An L2 penalty on the projection, and an L1 penalty on the weights (Hoffman et al. 2011).

        θ minimises ½(Mθ − m)ᵀC(Mθ − m) + η‖θ‖₁, along a path that never turns
        """,
        SolvingEngine("AC", projected, _PATH),
        [ETA, RIDGE],
    ),
    _learner(
        "l22-lstd",
        """An L2 penalty on the projection, and another on the weights (Hoffman et al. 2011).

        θ minimises ½(Mθ − m)ᵀC(Mθ − m) + ½·outer_ridge·‖θ‖²
        """,
        SolvingEngine("AC", projected, _DIRECT, penalty=OUTER_RIDGE.name),
        [RIDGE, OUTER_RIDGE],
    ),
    _learner(
        "dantzig-lstd",
        """The least L1 norm that solves LSTD's equations to within η (Geist et al. 2012).

        θ minimises ‖θ‖₁, subject to ‖b − Aθ‖∞ ≤ η

        SciPy's HiGHS meets the constraint only to about 10⁻⁷‖b‖∞, so a smaller η acts like that one, though η
        = 0 is solved directly. Duplicate features make the answer ambiguous. A failed solve is a divergence.
        """,
        SolvingEngine("A", fixed_point, _PROGRAM),
        [ETA],
    ),
    _learner(
        "omp-td",
        """LSTD on features that are chosen greedily (Painter-Wakefield and Parr 2012).

        θ solves Aθ = b on the chosen features

        It starts with none, adds the one with the largest residual |b − Aθ|, solves again, and stops when no
        residual is above η. The lowest feature wins a tie.
        """,
        SolvingEngine("A", fixed_point, _PURSUIT),
        [ETA],
    ),
    _learner(
        "omp-brm",
        """BRM on features that are chosen greedily (Painter-Wakefield and Parr 2012).

        θ solves Hθ = h on features that are chosen as in omp-td
        """,
        SolvingEngine("H", residual, _PURSUIT),
        [ETA],
    ),
    _learner(
        "brm",
        """Bellman residual minimisation: the least sum of squared TD errors.

        θ = H⁻¹h, which minimises Σρδ² + ε‖θ‖², and so tends to the least MSTDE and not the least MSBE
        """,
        SolvingEngine("H", residual, _DIRECT),
        [],
    ),
)
