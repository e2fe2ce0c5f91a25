"""The rows of the tables in the thesis's report."""

import time
from collections.abc import Iterator
from typing import Any

import pandas as pd

import gtdsweep
from gtdsweep.results import Results
from sweeps.pages import held_out, number, over_seeds, plus_minus
from sweeps.verdicts import Study, is_lower

Rows = Iterator[dict[str, Any]]

_FORMS = {"-ist": "-ist", "a": "a", "a-ist": "a-ist", "-decay": "decay (control)"}
_OFF_POLICY = ("baird", "cart-pole-off-policy")


def samples(study: Study) -> Rows:
    """Each form of gtd2 and tdc against the plain learner."""
    for sweep in ("small-noisy", "instances", "small", "big", "cart-pole"):
        for base in ("gtd2", "tdc"):
            labels = [base + form for form in _FORMS]
            best = {
                (_problem(row), row["label"]): row for row in _rows(study[sweep].best(label=[base, *labels]))
            }
            for row in _rows(study[sweep].compare(base, label=labels)):
                plain, form = best[_problem(row), base], row["label"].removeprefix(base)
                saving = row["baseline_samples"] / row["samples"] if row["samples"] else 0
                yield {
                    "problem": _problem(row),
                    "base": base,
                    "plain": held_out(plain),
                    "zero": number(plain["zero_score"]),
                    "plain_learns": plain["holdout_high"] < plain["zero_score"],
                    "form": _FORMS[form],
                    "is_new": form != "-decay",
                    "saving": saving,
                    "text": f"{held_out(best[_problem(row), row['label']])}, "
                    + (f"{saving:.1f}×" if saving else "never"),
                }


def noise(study: Study) -> Rows:
    """Winners at 10 noise features, run at 50."""
    for sweep in ("small-noisy", "instances"):
        for row in _rows(study[sweep].transfer(noise_features=50).query("label != 'lstd'")):
            learns = row["holdout_high"] < row["zero_score"]
            yield row | {"learns": learns, "text": f"{held_out(row)}, learns" if learns else held_out(row)}


def gtd(study: Study) -> Rows:
    """Whether a winner's error rises again after its lowest point."""
    configs = study["gtd"].sql("select env, label, diverged > 0 as lost from configs")
    diverged = configs.groupby(["env", "label"])["lost"].mean()
    for row in _rows(study["gtd"].best()):
        where = {"env": row["env"], "label": row["label"]}
        errors = (
            study["gtd"].curves(holdout=True, **where).pivot(index="step", columns="seed", values="rmspbe")
        )
        step = errors.mean(axis=1).idxmin()
        yield {
            "Problem": _problem(row),
            "Learner": row["label"],
            "θ = 0": number(row["zero_score"]),
            "Final error": held_out(row),
            "Lowest at step": f"{step:,}",
            "Rise since then": over_seeds(errors.iloc[-1] - errors.loc[step]),
            "Grid diverged": f"{diverged[row['env'], row['label']]:.0%}",
            "is_unstable": is_lower(errors.loc[step], errors.iloc[-1])
            or not row["holdout_high"] < row["zero_score"],
        }


def ro_td(study: Study) -> Rows:
    """RO-TD minus tdc-ist, the thesis's learner that is closest to it."""
    for sweep in ("small", "small-noisy", "instances", "big", "cart-pole", *_OFF_POLICY):
        zeros = {_problem(row): row["zero_score"] for row in _rows(study[sweep].best(label="ro-td"))}
        for row in _rows(study[sweep].compare("tdc-ist", label=["ro-td", "ro-td-last"])):
            difference = plus_minus(row["difference"], row["difference_high"] - row["difference"])
            yield {
                "problem": _problem(row),
                "zero": number(zeros[_problem(row)]),
                "on_policy": sweep not in _OFF_POLICY,
                "baseline": number(row["baseline_holdout"]),
                "label": row["label"],
                "is_worse": row["verdict"] in ("worse", "diverged"),
                "is_better": row["verdict"] in ("better", "the baseline diverged"),
                "text": f"{difference}, {row['verdict']}",
            }


def weights(study: Study) -> Rows:
    """The thresholded learners at their best η above 0, beside the plain ones."""
    for sweep, theta0 in (("small-noisy", "zeros"), ("small-noisy", "ones"), ("small-40", "zeros")):
        query = f"select distinct eta from configs where label = 'tdc-ist' and theta0 = '{theta0}'"
        etas, noise_sizes = study[sweep].sql(query)["eta"].to_numpy(), {}
        for label in ("gtd2", "gtd2-ist", "tdc", "tdc-ist", "tdca", "tdca-ist"):
            positive = {"eta": etas[etas > 0]} if label.endswith("-ist") else {}
            table = study[sweep].weights(holdout=True, label=label, theta0=theta0, **positive)
            sizes = table.assign(size=table["weight"].abs(), zero=table["weight"] == 0)
            real, noisy = (
                part.groupby("seed")[["size", "zero"]].mean() for _, part in sizes.groupby("is_noise")
            )
            noise_sizes[label] = noisy["size"]
            yield {
                "Problem": _problem(table.iloc[0].to_dict()),
                "Learner": label,
                "η": f"{table['eta'][0]:g}" if positive else "",
                "Real weights' size": over_seeds(real["size"]),
                "Noise weights' size": over_seeds(noisy["size"]),
                "Noise weights at 0, %": over_seeds(100 * noisy["zero"]),
                "shrinks": is_lower(noisy["size"], noise_sizes[label.removesuffix("-ist")])
                if positive
                else None,
                "zeros": noisy["zero"].mean(),
            }


def eta(study: Study) -> Rows:
    """The held-out error at each η, with the other parameters tuned for it."""
    for theta0 in ("zeros", "ones"):
        for label in ("gtd2-ist", "tdc-ist", "tdca-ist"):
            for value in (0, 0.001, 0.006, 0.01, 0.04, 0.07, 0.1, 0.3):
                errors = _final_errors(study["small-noisy"], "rmspbe", eta=value, label=label, theta0=theta0)
                column = f"{label}, {theta0}"
                yield {
                    "eta": value,
                    "η": f"{value:g}",
                    "column": column,
                    "error": errors.mean(),
                    "text": over_seeds(errors),
                }


def lambdas(study: Study) -> Rows:
    """The best λ, and what the better of 0.1 and 0.2 loses against it."""
    for metric in ("rmspbe", "rmsve"):
        for row in _rows(study["walk"].best(metric)):
            where = {"features": row["features"], "label": row["label"]}
            best, claimed, none = (
                _final_errors(study["walk"], metric, lambda_=values, **where)
                for values in (row["lambda"], [0.1, 0.2], 0)
            )
            yield {
                "Error": metric.upper(),
                "Features": row["features"],
                "Learner": row["label"],
                "Best λ": f"{row['lambda']:g}",
                "Its error": over_seeds(best),
                "λ of 0.1 or 0.2, minus that": over_seeds(claimed - best),
                "λ of 0, minus that": over_seeds(none - best),
                "is_near_best": not is_lower(best, claimed),
            }


def batch(study: Study) -> Rows:
    """Each winner's error, how sparse it is, and how long `fit` takes over one run."""
    for row in _rows(study["batch"].leaderboard()):
        table = study["batch"].weights(holdout=True, label=row["label"], noise_features=row["noise_features"])
        zeros = (table.query("is_noise").set_index("seed")["weight"] == 0).groupby("seed").mean()
        names = ("alpha", "kappa", "eta", "nu", "decay", "max_rank")
        parameters = {name: row[name] for name in names if pd.notna(row[name])}
        data, seconds = (
            gtdsweep.make_problem(row["env"], noise_features=row["noise_features"]).sample(row["steps"]),
            [],
        )
        for _ in range(3):
            started = time.process_time()
            gtdsweep.fit(row["learner"], data, **parameters)
            seconds.append(time.process_time() - started)
        yield {
            "Noise features": row["noise_features"],
            "Learner": row["label"],
            "Final error": held_out(row),
            "Standing": row["standing"],
            "Noise weights at 0, %": over_seeds(100 * zeros),
            "Seconds a run": f"{min(seconds):.1g}",
        }


def _rows(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return table.to_dict("records")


def _final_errors(results: Results, metric: str, **where: Any) -> pd.Series:
    return results.curves(holdout=True, metric=metric, **where).groupby("seed")[metric].last()


def _problem(row: dict[str, Any]) -> str:
    parts = [row["env"].removeprefix("random-mdp-")]
    if row["env"] == "random-mdp-small":
        parts = [f"small {row['instance']}", row["theta0"]]
    if row["env"] == "cart-pole":
        parts += [row["features"], "off-policy"] if row["off_policy"] else [row["features"]]
    return ", ".join([*parts, f"{row['noise_features']} noise"])
