"""A log's importance ratios, from its columns or from the policies' functions."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.user_code.blame import blame_user
from gtdsweep.core.user_code.references import load_code
from gtdsweep.core.user_code.snapshot import Snapshot
from gtdsweep.envs.features.fields import Field
from gtdsweep.envs.gymnasium.policies import Policies, Policy
from gtdsweep.envs.logged.endings import Rows
from gtdsweep.envs.logged.moves import keys
from gtdsweep.envs.logged.roles import Roles
from gtdsweep.envs.sampling.sampler import Steps

POLICIES = {"pi": "target", "mu": "behaviour"}

_RATIO_TOLERANCE = 0.02  # logs round their probabilities
_ONE = 1 + 1e-6
_RETRIED = 200  # observations


def has_target(roles: Roles, options: Mapping[str, Any]) -> bool:
    return bool(options.get("target")) or any(role in roles for role in ("pi", "log_pi", "rho"))


def read_ratios(
    roles: Roles, rows: Rows, fields: tuple[Field, ...], options: Mapping[str, Any], folder: Path
) -> Steps:
    """A function takes the place of its policy's column. Densities, as logarithms, give only their ratio."""
    codes = {role: options[name] for role, name in POLICIES.items() if options.get(name)}
    found, is_density = _chances(roles, rows, fields, codes, folder) if codes else {}, False
    if not (has_target(roles, options) or codes or _names_behaviour(roles)):
        return {
            "rho": np.ones(len(rows.at))
        }  # a library's record of its own policy, which is then the target
    for role in POLICIES:
        if role not in found and role in roles:
            found[role] = values = _read(roles, role, rows)
            is_possible = values >= 0 if role == "pi" else values > 0
            rule = (
                "a probability must be from 0 to 1"
                if role == "pi"
                else "the behaviour took that action, so it must be in (0, 1]"
            )
            _require(roles, role, rows, is_possible & (values <= _ONE), rule)
        elif role not in found and f"log_{role}" in roles:
            found[role] = np.exp(
                _read(roles, f"log_{role}", rows, least=-np.inf if role == "pi" else -700).clip(max=300)
            )
            is_density |= bool(found[role].max() > _ONE)
    if "rho" in roles and not codes:
        found["rho"] = _read(roles, "rho", rows)
        _require(roles, "rho", rows, found["rho"] >= 0, "an importance ratio cannot be negative")
        if not found.keys() >= POLICIES.keys():
            return {"rho": found["rho"]}
        _require(
            roles,
            "rho",
            rows,
            abs(found["rho"] - found["pi"] / found["mu"]) * found["mu"].clip(max=1) <= _RATIO_TOLERANCE,
            "it must be pi / mu",
        )
    for role, name in POLICIES.items():
        if role not in found:
            has = "mu" if role == "pi" else "pi"
            raise InputError(
                f"Its {has} has no partner {role}, the {name}'s probability of each action taken. Name that "
                f"column, as in `columns: {{{role}: p}}`, or give `{name}` as a function, or give the ratio "
                "as rho. For the values of the policy that made the log, `ignore` its probabilities."
            )
    found.setdefault("rho", found["pi"] / found["mu"])
    return {"rho": found["rho"]} if is_density else found


def _names_behaviour(roles: Roles) -> bool:
    """To call one policy the behaviour implies another."""
    names = [*roles.all("mu"), *roles.all("log_mu")]
    return bool(roles.given.keys() & {"mu", "log_mu"}) or any(
        "mu" in each or "behav" in each for each in names
    )


def _rows_of(roles: Roles, role: str, rows: Rows, values: np.ndarray) -> np.ndarray:
    """Where a reward is on the row that the step arrives at, the action may be there too."""
    if rows.paid_at[0] == rows.at[0]:
        return rows.at
    firsts, lasts = values[rows.at[np.roll(rows.ends, 1)]], values[rows.paid_at[rows.ends]]
    if np.isnan(firsts).all():
        return rows.paid_at
    if np.ptp(firsts) == 0 < np.ptp(lasts):
        raise InputError(
            f"The column {roles.name(role)} may describe the step that leaves each row, or the one that "
            "arrives there. Leave it blank on each episode's last row for the former, or on its first row "
            "for the latter."
        )
    return rows.at


def _read(roles: Roles, role: str, rows: Rows, least: float = np.nan) -> np.ndarray:
    values = roles.numbers(role)
    at = _rows_of(roles, role, rows, values)
    values = values[at]
    roles.columns.check(roles.name(role), np.where(values == least, 0, values), at)
    if least > -np.inf:
        roles.columns.require(roles.name(role), values > least, "the behaviour took that action", at)
    return values


def _require(roles: Roles, role: str, rows: Rows, holds: np.ndarray, rule: str) -> None:
    if not holds.all():
        roles.columns.require(roles.name(role), holds, rule, _rows_of(roles, role, rows, roles.numbers(role)))


def _chances(
    roles: Roles, rows: Rows, fields: tuple[Field, ...], codes: dict[str, str], folder: Path
) -> Steps:
    """Each function is asked once about each distinct observation. Its answers join the log's identity."""
    if "action" not in roles:
        raise InputError(
            "`target` and `behaviour` need the actions. Name their column, as in `columns: {action: a}`."
        )
    taken = _read(roles, "action", rows)
    _require(
        roles,
        "action",
        rows,
        (taken % 1 == 0) & (abs(taken) < 1e4),
        "a policy's function needs actions numbered 0, 1, 2, …",
    )
    _, firsts, which = np.unique(keys(rows.before), return_index=True, return_inverse=True)
    seen = _as_shown(rows.before[firsts], fields)
    loaded = {
        role: None if code == "uniform" else Snapshot.of(code, load_code(code, folder))
        for role, code in codes.items()
    }
    actions = _actions(taken.astype(int), seen[0], loaded)
    policies = {role: Policy(POLICIES[role], code, actions) for role, code in loaded.items()}
    ask = Policies(policies["pi"], policies["mu"], actions) if len(policies) == 2 else None
    with blame_user("Applying the policies to the log"):
        answers = np.array([ask(each) if ask else [p(each) for p in policies.values()] for each in seen])
        retried = np.arange(_RETRIED) % len(seen)
        again = [[policy(seen[index]) for policy in policies.values()] for index in retried]
    if not np.allclose(again, answers[retried], atol=1e-5):
        raise InputError(
            "A policy gives another answer when it is asked again. Return each action's probability, and "
            "draw none."
        )
    found = {
        role: answers[which, index, taken.astype(int) - actions.start] for index, role in enumerate(policies)
    }
    if "mu" in found:
        _require(
            roles,
            "action",
            rows,
            found["mu"] > 0,
            f"`behaviour`, {codes['mu']}, never takes that action there",
        )
    return found


def _as_shown(observations: np.ndarray, fields: tuple[Field, ...]) -> list[Any]:
    """As in Gymnasium, whole numbers are integers. One number is an array only if its name has an index."""
    if (observations % 1 == 0).all() and abs(observations).max() < 2**53:
        observations = observations.astype(int)
    is_scalar = len(fields) == 1 and not fields[0].size and not fields[0].name.rstrip("]")[-1:].isdigit()
    return observations[:, 0].tolist() if is_scalar else list(observations)


def _actions(taken: np.ndarray, observation: Any, codes: Mapping[str, Snapshot | None]) -> range:
    """A function's probabilities say how many actions there are. Otherwise the log must show them."""
    low, high, count = int(taken.min()), int(taken.max()), 1
    for code in filter(None, codes.values()):
        if Policy("policy", code, range(1)).takes_info:
            raise InputError(
                f"{code.name} takes `info`, which a log does not have. Give it the observation alone."
            )
        with blame_user(f"Trying {code.name}"):
            count = max(
                count, np.size(code.load()(np.copy(observation) if np.ndim(observation) else observation))
            )
    if count > max(1, high - low):
        start = 0 if 0 <= low <= high < count else low
        return range(start, start + count)
    if count > 1 or (None in codes.values() and len(np.unique(taken)) <= high - low):
        raise InputError(
            f"The log's actions are from {low} to {high}, so each policy must give {high - low + 1} "
            "probabilities, and a uniform one must take them all. Number the actions 0, 1, 2, …"
        )
    return range(low, high + 1)
