"""Saved views for MLflow's UI, whose table shows neither metrics nor parameters until asked."""

import json
from itertools import chain
from typing import Any

from gtdsweep.sweep.model import Sweep
from gtdsweep.sweep.pools import pools_of
from gtdsweep.tracking.content import names

_FIRST = "gtdsweep"  # the key of the view that a link opens
_COLUMN_PIXELS, _NAME_PIXELS = 110, 340
_IS_CONFIG = f"tags.`{names.LEVEL}` = 'config'"


def view_tags(sweep: Sweep) -> dict[str, str]:
    """Return the experiment's tags that hold the views.

    Configurations that diverged have a view of their own, since a comparison draws the score that they lack
    just past the worst one.
    """
    axes = [[name for name, axis in pool.axes.items() if len(axis) > 1] for pool in pools_of(sweep)]
    varied = list(dict.fromkeys(chain(*axes)))
    held_out = ["holdout", "holdout_low", "holdout_high"] if sweep.holdout_count else []
    chart = {
        "type": "PARALLEL",
        "uuid": "parallel",
        "metricSectionId": "scores",
        "deleted": False,
        "selectedParams": max(axes, key=len),
        "selectedMetrics": ["score"],
        "showAllRuns": True,
        "isGenerated": False,
    }
    charts = {
        "compareRunCharts": [chart],
        "compareRunSections": [
            {"uuid": "scores", "name": "Model metrics", "display": True, "isReordered": True}
        ],
    }
    by_score = {"orderByKey": "metrics.`score`", "orderByAsc": sweep.select.metric.sign > 0}
    views = {
        _FIRST: _view("Winners", f"tags.`{names.WINNER}` = 'true'", [*held_out, "score"], varied, by_score),
        f"{_FIRST}-configurations": _view(
            "Configurations",
            f"{_IS_CONFIG} and metrics.diverged = 0",
            ["score", "stderr", *held_out[:1]],
            varied,
            charts,
        ),
        f"{_FIRST}-diverged": _view(
            "Diverged", f"{_IS_CONFIG} and metrics.diverged > 0", ["diverged", "seeds"], varied, {}
        ),
    }
    return {f"mlflow.sharedViewState.{key}": view for key, view in views.items()}


def view_path(experiment_id: str) -> str:
    return f"/#/experiments/{experiment_id}/runs?workflowType=machine_learning&viewStateShareKey={_FIRST}"


def _view(name: str, condition: str, metrics: list[str], parameters: list[str], more: dict[str, Any]) -> str:
    columns = [*(f"metrics.`{each}`" for each in metrics), *(f"params.`{each}`" for each in parameters)]
    state = {
        "searchFilter": condition,
        "selectedColumns": columns,
        "columnOrder": columns,
        "columnWidths": dict.fromkeys(columns, _COLUMN_PIXELS) | {"attributes.`Run Name`": _NAME_PIXELS},
    }
    return json.dumps({"name": name, "createdAt": 0, "state": json.dumps(state | more)})
