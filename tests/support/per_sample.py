"""Every learner once more, one sample and one configuration at a time.

These versions share no code or formula with the package. They favour the obvious over the
fast: outer products are formed, and the least-squares learners solve their systems afresh.
"""

from dataclasses import dataclass

import numpy as np

DEFAULTS = {
    "kappa": 1.0,
    "eta": 0.0,
    "nu": 0.0,
    "lambda_": 0.0,
    "decay": 0.0,
    "ridge": 1.0,
    "epsilon": 1e-3,
    "average": True,
}


@dataclass
class Sample:
    k: int
    x: np.ndarray
    next_x: np.ndarray
    reward: float
    rho: float
    previous_rho: float
    first: bool
    gamma: float
    lam: float
    c: float
    trace: np.ndarray
    second_next_x: np.ndarray | None

    def td_error(self, theta):
        return self.reward + self.gamma * theta @ self.next_x - theta @ self.x


def samples(data, lam):
    """Walk through a dict of arrays that has the fields of `Transitions`."""
    gamma, first = data["gamma"], True
    for t, x in enumerate(data["features"]):
        terminated, truncated = data["terminated"][t], data["truncated"][t]
        if first:
            trace, previous_rho = np.zeros_like(x), 0.0
        rho = data["rho"][t]
        trace = rho * (gamma * lam * trace + x)
        yield Sample(
            k=t + 1,
            x=x,
            next_x=np.zeros_like(x) if terminated else data["next_features"][t],
            reward=data["rewards"][t],
            rho=rho,
            previous_rho=previous_rho,
            first=first,
            gamma=gamma,
            lam=lam,
            c=gamma if truncated else gamma * (1 - lam),
            trace=trace,
            second_next_x=weighted_second_successor(data, t),
        )
        first, previous_rho = terminated or truncated, rho


def weighted_second_successor(data, t):
    if "second_next_features" not in data:
        return None
    if data["second_terminated"][t]:
        return np.zeros_like(data["features"][t])
    return data["second_rho"][t] * data["second_next_features"][t]


def soft(x, threshold):
    return np.where(x > threshold, x - threshold, np.where(x < -threshold, x + threshold, 0.0))


def step_size(alpha, rate, k):
    return alpha / (1 + rate * (k - 1) ** 0.5)


def td(s, theta, w, p):
    return s.td_error(theta) * s.trace, 0


def rg(s, theta, w, p):
    return s.rho * s.td_error(theta) * (s.x - s.gamma * s.next_x), 0


def rg_double(s, theta, w, p):
    return s.rho * s.td_error(theta) * (s.x - s.gamma * s.second_next_x), 0


def gtd(s, theta, w, p):
    return np.outer(s.x - s.gamma * s.next_x, s.trace) @ w, s.td_error(theta) * s.trace - w


def regression(s, theta, w):
    return s.td_error(theta) * s.trace - np.outer(s.x, s.x) @ w


def gtd2(s, theta, w, p):
    return (np.outer(s.x, s.x) - s.c * np.outer(s.next_x, s.trace)) @ w, regression(s, theta, w)


def tdc(s, theta, w, p):
    correction = s.c * np.outer(s.next_x, s.trace) @ w
    return s.td_error(theta) * s.trace - correction, regression(s, theta, w)


def tdrc(s, theta, w, p):
    main, auxiliary = tdc(s, theta, w, p)
    return main, auxiliary - p["ridge"] * w


def gtd2_mp(s, theta, w, p):
    alpha = step_size(p["alpha"], p["decay"], s.k)
    main, auxiliary = gtd2(s, theta, w, p)
    return gtd2(s, theta + alpha * main, w + p["kappa"] * alpha * auxiliary, p)


def htd(s, theta, w, p):
    p["plain"] = s.x if s.first else s.gamma * s.lam * p["plain"] + s.x
    difference, step = s.x - s.gamma * s.next_x, s.td_error(theta) * s.trace
    return (
        step + np.outer(difference, s.trace - p["plain"]) @ w,
        step - np.outer(difference, p["plain"]) @ w,
    )


def etd_beta(s, theta, w, p):
    p["follow_on"] = p["beta"] * s.previous_rho * p.get("follow_on", 0.0) + 1
    emphasis = s.lam + (1 - s.lam) * p["follow_on"]
    carried = 0 if s.first else s.gamma * s.lam * p["emphatic"]
    p["emphatic"] = s.rho * (carried + emphasis * s.x)
    return s.td_error(theta) * p["emphatic"], 0


def etd(s, theta, w, p):
    p["beta"] = s.gamma
    return etd_beta(s, theta, w, p)


def vtrace(s, theta, w, p):
    p["u"] = s.gamma * s.lam * min(1, s.previous_rho) * p.get("u", 0.0) + s.x
    return s.rho * s.td_error(theta) * p["u"], 0


def descend(directions, stream, theta, p):
    w = np.zeros_like(theta)
    for s in stream:
        alpha = step_size(p["alpha"], p["decay"], s.k)
        main, auxiliary = directions(s, theta, w, p)
        theta = soft(theta + alpha * main, alpha * p["eta"])
        w = w + p["kappa"] * alpha * auxiliary
    return theta


def accelerate(directions, stream, theta, p):
    y, z, w, nu = theta, theta, np.zeros_like(theta), p["nu"]
    for s in stream:
        alpha = step_size(p["alpha"], nu, s.k)
        theta = (1 - nu) * y + nu * z
        main, auxiliary = directions(s, theta, w, p)
        y = soft(theta + alpha * main, alpha * p["eta"])
        w = w + p["kappa"] * alpha * auxiliary
        z = z - nu * (theta - y)
    return y


def ro_td(stream, theta, p):
    """A saddle point of yᵀ(Mx − m), with x = (w, θ) and the dual y in the unit ball."""
    n, kappa = len(theta), p["kappa"]
    x, y = np.concatenate([np.zeros(n), theta]), np.zeros(2 * n)
    iterates, weights = [], []
    for s in stream:
        alpha = step_size(p["alpha"], p["decay"], s.k)
        a, b = np.outer(s.trace, s.x - s.gamma * s.next_x), s.reward * s.trace
        matrix = np.block([[kappa * np.outer(s.x, s.x), kappa * a], [s.c * np.outer(s.next_x, s.trace), a]])
        residual = matrix @ x - np.concatenate([kappa * b, b])
        x, y = soft(x - alpha * matrix.T @ y, alpha * p["eta"]), y + alpha * residual
        y = y / max(1, np.linalg.norm(y))
        iterates.append(x[n:])
        weights.append(alpha)
    return np.average(iterates, axis=0, weights=weights) if p["average"] else iterates[-1]


def least_squares(name, stream, theta, p):
    a = c = p["epsilon"] * np.eye(len(theta))
    b = np.zeros_like(theta)
    for s in stream:
        a = a + np.outer(s.trace, s.x - s.gamma * s.next_x)
        b = b + s.reward * s.trace
        c = c + np.outer(s.x, s.x)
        if name == "lspe":
            theta = theta + p["alpha"] * np.linalg.solve(c, b - a @ theta)
    return theta if name == "lspe" else np.linalg.solve(a, b)


DIRECTIONS = {
    rule.__name__.replace("_", "-"): rule
    for rule in (td, rg, rg_double, gtd, gtd2, tdc, tdrc, gtd2_mp, htd, etd, etd_beta, vtrace)
}


def fit(name, data, theta0, **parameters):
    """The weights that the learner called `name` reports after the last sample."""
    p = DEFAULTS | parameters
    stream, name = samples(data, p["lambda_"]), name.removesuffix("-ist")
    if name == "ro-td":
        return ro_td(stream, theta0, p)
    if name in ("lstd", "lspe"):
        return least_squares(name, stream, theta0, p)
    if name in DIRECTIONS:
        return descend(DIRECTIONS[name], stream, theta0, p)
    return accelerate(DIRECTIONS[name.removesuffix("a")], stream, theta0, p)


def awkward_samples(steps, features, seed=0):
    """Off-policy arrays with both kinds of episode end, some ρ of 0, and rubbish after a terminated step."""
    random = np.random.default_rng(seed)
    path, second = random.normal(size=(2, steps + 1, features)) / np.sqrt(features)
    terminated, truncated, second_terminated = random.random((3, steps)) < 0.12
    return {
        "features": path[:-1],
        "rewards": random.normal(size=steps),
        "next_features": np.where(terminated[:, None], np.nan, path[1:]),
        "gamma": 0.9,
        "rho": random.choice([0, 0.4, 1, 1.7], steps, p=[0.1, 0.3, 0.3, 0.3]),
        "terminated": terminated,
        "truncated": truncated & ~terminated,
        "second_next_features": np.where(second_terminated[:, None], 1e9, second[1:]),
        "second_rho": random.uniform(0, 2, steps),
        "second_terminated": second_terminated,
    }
