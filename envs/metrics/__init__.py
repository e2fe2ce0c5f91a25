"""The built-in metrics. Every `Metric` that a module here defines is one, so one file adds a metric."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.metric import Metric
from gtdsweep.core.values import Choice


@cache
def all_metrics() -> dict[str, Metric]:
    found: dict[str, Metric] = {}
    for module in (import_module(f"{__name__}.{each.name}") for each in iter_modules(__path__)):
        for metric in (each for each in vars(module).values() if isinstance(each, Metric)):
            if not (metric.name.isidentifier() and metric.name.islower()):
                raise InputError(f"{module.__file__}: Write {metric} in small letters, digits and _.")
            if not (metric.function or metric.needs == (metric.name,)):
                raise InputError(f"{module.__file__}: Give the metric {metric} a function.")
            if found.setdefault(metric.name, metric) is not metric:
                raise InputError(f"{module.__file__}: There is another metric {metric}. Rename one of them.")
    return found


def find_metric(name: object) -> Metric:
    return all_metrics()[Choice(tuple(all_metrics())).checked("The metric", name)]
