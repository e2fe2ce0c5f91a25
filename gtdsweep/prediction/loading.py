"""What MLflow imports to open a saved model. It runs from the model's own copy, under another name."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gtdsweep.prediction.function import ValueFunction


class Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        package, dot, rest = module.partition(".")
        here = __name__.partition(".")[0] if package == "gtdsweep" and rest else package
        return super().find_class(here + dot + rest, name)

    def persistent_load(self, stand_in: Any) -> Any:
        return stand_in


@dataclass(frozen=True)
class _Model:
    function: ValueFunction

    def predict(self, data: Any, params: Any = None) -> np.ndarray:
        """MLflow's server may also send columns in a dict, or a dict for each row."""
        is_named = isinstance(data, dict) or (isinstance(data, list) and data and isinstance(data[0], dict))
        if isinstance(data, dict):
            data = {name: list(column) if np.ndim(column) else [column] for name, column in data.items()}
        return self.function(pd.DataFrame(data) if is_named else data)


def _load_pyfunc(path: str) -> _Model:
    with Path(path).open("rb") as file:
        return _Model(Unpickler(file).load())
