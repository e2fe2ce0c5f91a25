"""From a log's table to its steps: whole episodes in time order, with every ending marked."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gtdsweep.core.exceptions import InputError, suggest
from gtdsweep.envs.features.fields import Field
from gtdsweep.envs.logged import endings
from gtdsweep.envs.logged.endings import DISCOUNTS, FLAGS, Rows
from gtdsweep.envs.logged.observations import Observations
from gtdsweep.envs.logged.order import Order, find_order
from gtdsweep.envs.logged.ratios import has_target, read_ratios
from gtdsweep.envs.logged.resets import overwritten_rows, reset_rows
from gtdsweep.envs.logged.roles import Roles
from gtdsweep.envs.logged.unread import check_unread
from gtdsweep.envs.sampling.sampler import Steps

_NUMERIC = ("reward", "pi", "mu", "log_pi", "log_mu", "rho", *DISCOUNTS)


@dataclass(frozen=True)
class Reading:
    fields: tuple[Field, ...]
    used: list[int]  # the positions of the columns that were read or named
    discounts: dict[str, float]  # what each column of discounts says that γ is
    notices: list[str]
    facts: dict[str, Any]


def read_steps(table: pa.Table, options: Mapping[str, Any], folder: Path = Path()) -> tuple[Steps, Reading]:
    """Observations are in the fields for features. Policies' files are found from `folder`."""
    if not table.num_columns:
        raise InputError("It is empty.")
    roles = Roles(table, options)
    columns = roles.columns
    if "reward" not in roles:
        advice = suggest("reward", filter(None, table.column_names[:30]))
        raise InputError(
            f"It has no column named reward. Name the one to predict, as in `reward: r`. {advice}"
        )
    if columns.holds_arrays(roles.name("reward")) and np.isnan(roles.numbers("reward")).all():
        raise InputError(
            "Each row has several rewards. If they are those of parallel environments, give each step a "
            "row of its own, with its environment's index as env_id. Otherwise give each signal a column."
        )
    if not len(table):
        raise InputError("It has a header, but no rows.")
    columns.settle_commas(
        [*roles.observations, *roles.next, *(roles.name(each) for each in _NUMERIC if each in roles)]
    )
    seen, marks = Observations(roles), endings.read_marks(roles)
    ended = np.any([each for name, each in marks.items() if name != "is_first"], axis=0)
    order = find_order(roles, seen.before, seen.after, ended)
    rows = endings.in_order(order, marks, seen.before, seen.after, roles.numbers("reward"))
    del seen.before, seen.after  # `rows` has them now, and they may be large
    rows, notices, assumed = _only_steps(roles, seen, rows, order, options)
    seen.check(roles.observations, rows.before, rows.at)
    columns.check(roles.name("reward"), rows.rewards, rows.paid_at)
    rows.after[rows.terminated] = rows.before[rows.terminated]
    if roles.next:
        seen.check(roles.next, rows.after, rows.at)
    fields = seen.renumber(rows.before, rows.after)
    steps = {"features": rows.before, "next_features": rows.after, "rewards": rows.rewards}
    steps |= {"terminated": rows.terminated, "truncated": rows.ends & ~rows.terminated}
    steps |= read_ratios(roles, rows, fields, options, folder)
    if (own := roles.all("mu") + roles.all("log_mu")) and not has_target(roles, options):
        notices.append(
            f"It has {own[0]} but no target, so the values are those of the policy that made it. "
            "For another policy's, give `target`, or a column pi."
        )
    discounts = {roles.name(role): _discount(roles, role, rows) for role in DISCOUNTS if role in roles}
    used = [index for index, name in enumerate(columns.names) if name in {*roles.uses, *roles.named}]
    said = {name: gamma for name, gamma in discounts.items() if gamma != 1}
    return steps, Reading(fields, used, said, notices, _facts(roles, rows, order) | assumed)


def _only_steps(
    roles: Roles, seen: Observations, rows: Rows, order: Order, options: Mapping[str, Any]
) -> tuple[Rows, list[str], dict[str, str]]:
    """Settle the endings, and drop each row that is no step or whose next observation is unknown."""
    ends, autoreset, notices = options.get("ends"), options.get("autoreset"), []
    assumed = {}  # what no row can confirm
    steps = None if roles.next else endings.from_time_steps(roles, rows)
    is_between = steps is not None  # so that every step's next observation is known
    if not roles.next:
        is_needed = ~(np.roll(rows.terminated | rows.zero, 1) & rows.last) & ~(
            rows.last & rows.flagged & is_between
        )
        seen.check(roles.observations, rows.before[is_needed], rows.at[is_needed])
    rows = steps or rows
    _check_any(rows)
    check_unread(roles, rows, has_target(roles, options))
    if not endings.check_order(roles, rows, order, ends):
        assumed["assumed_order"] = "each row leads to the following one"
    if roles.next and seen.final is not None and not autoreset:
        gaps = abs(seen.final[rows.at] - rows.after)[rows.flagged]
        is_between = bool((gaps > 1e-3 * abs(rows.after[rows.flagged])).any())  # the endings hold the resets
    resets = np.zeros_like(rows.last) if is_between else reset_rows(rows, bool(roles.next), autoreset)
    follows = np.roll(rows.flagged, 1) & ~np.roll(rows.parts, 1)
    if (
        not (resets.any() or roles.next or is_between or autoreset)
        and rows.quiet[follows].all()
        and follows.any()
    ):
        assumed["assumed_resets"] = "the row after each ending pays 0, but is a real step"
    if resets.any():
        notices.append(
            f"{resets.sum():,} rows only reset the environment after an ending, so they are dropped. If "
            "they are real steps, add `autoreset: disabled`."
        )
    if roles.next:
        is_unknown = np.zeros_like(resets) if resets.any() else overwritten_rows(rows, autoreset)
    else:  # a reset's row holds the final observation, unless grouping took it from another environment
        is_beside = "stream" in roles or (np.diff(rows.at) > 0).all()
        is_unknown = rows.ends & ~(endings.following(resets) & is_beside) & (not is_between)
    rows, is_unknown = rows.without(resets), is_unknown[~resets]
    _check_any(rows)
    for role in filter(roles.__contains__, FLAGS):
        roles.columns.check(roles.name(role), roles.numbers(role)[rows.paid_at], rows.paid_at)
    if (lost := rows.jumps & ~(rows.flagged | rows.last)).any() and ends != "terminated":
        notices.append(
            f"After {lost.sum():,} rows, first row {rows.at[lost].min() + 1}, the following row starts from "
            "another observation, so the episode counts as truncated there."
        )
    if rows.done.any() and not (ends or rows.zero.any() or any(each in roles for each in FLAGS[:3])):
        assumed["assumed_endings"] = f"{roles.name('done')} is no time limit, even in the longest episode"
    rows = endings.settle(roles, rows, ends)
    after = np.where(is_unknown[:, None], np.nan, rows.after) if is_unknown.any() else rows.after
    if seen.final is not None:
        has_final = rows.truncated & np.isfinite(seen.final[rows.at]).all(axis=1)
        after[has_final] = seen.final[rows.at[has_final]]
    dropped = rows.truncated & np.isnan(after).all(axis=1)
    if roles.next and (dropped & is_unknown).any():
        notices.append(
            f"In {(dropped & is_unknown).sum():,} truncated rows the next observation is that of a reset, "
            "so they give only their own. Log the final observations as final_obs, or if they are real, "
            "add `autoreset: disabled`."
        )
    rows = replace(rows, after=after).without(dropped)
    _check_any(rows)
    return rows, notices, assumed


def _check_any(rows: Rows) -> None:
    if not len(rows.at):
        raise InputError(
            "No row is followed by another of its episode, so it has no steps. Add next_ columns."
        )


def _discount(roles: Roles, role: str, rows: Rows) -> float:
    name, values = roles.name(role), roles.numbers(role)[rows.paid_at]
    roles.columns.check(name, values, rows.paid_at)
    usual = values[values != 0][:1].sum() or 1.0
    rule = (
        "a discount must be 0 at a terminal state, and otherwise the same in every row and at most 1. If "
        f"it is no discount, add `ignore: [{name}]`"
    )
    roles.columns.require(
        name, (values == 0) | (np.isclose(values, usual) & (0 < usual <= 1)), rule, rows.paid_at
    )
    return float(usual)


def _facts(roles: Roles, rows: Rows, order: Order) -> dict[str, Any]:
    facts: dict[str, Any] = {}
    for name, spelled in zip(roles.columns.names, roles.columns.table.column_names, strict=True):
        if name:
            unused = "ignored, as asked" if name in roles.ignored else "ignored"
            facts[f"column {spelled}"] = " and ".join(roles.uses.get(name, [unused]))
    lengths = np.diff(np.flatnonzero(rows.ends), prepend=-1)
    return facts | {
        "order": "the log's" if (np.diff(order.rows) > 0).all() else "regrouped into episodes",
        "next_observations": "the next_ columns" if roles.next else "the following row",
        "rows_in_log": roles.columns.count,
        "rows": len(rows.at),
        "episodes": len(lengths),
        "terminated_episodes": int(rows.terminated.sum()),
        "truncated_episodes": len(lengths) - int(rows.terminated.sum()),
        "shortest_episode": int(lengths.min()),
        "median_episode": float(np.median(lengths)),
        "longest_episode": int(lengths.max()),
    }
