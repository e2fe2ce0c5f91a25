"""Writing an MLflow model, with a copy of the few modules of ours that it runs."""

import hashlib
import re
import tempfile
from collections.abc import Iterable
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from platform import python_version
from uuid import uuid4

from ruamel.yaml import YAML

from gtdsweep.core.exceptions import InputError, RunError
from gtdsweep.core.files.paths import expanded
from gtdsweep.value_function import loading
from gtdsweep.value_function.function import ValueFunction
from gtdsweep.value_function.packing import pack
from gtdsweep.version import VERSION

_DATA = "function.pickle"
_LIBRARIES = {"cloudpickle", "mlflow", "numpy", "pandas", "pyarrow", "scipy"}
_IMPORT = re.compile(r"^ *from (gtdsweep\.[\w.]+) import", re.MULTILINE)
_MOST_LISTED_COLUMNS = 1000


def save_model(function: ValueFunction, folder: str | PathLike[str]) -> None:
    path = expanded(folder).resolve()
    if path == Path.cwd() or (path.exists() and (not path.is_dir() or any(path.iterdir()))):
        raise InputError(f"{folder} is already in use, and nothing is overwritten. Name a new folder.")
    data, modules = pack(function)
    try:
        with tempfile.TemporaryDirectory(dir=next(filter(Path.exists, path.parents)), prefix=".") as aside:
            (model := Path(aside, "model")).mkdir()
            (model / _DATA).write_bytes(data)
            package = _copy_code([loading.__name__, *modules], model / "code")
            _describe(model, loading.__name__.replace("gtdsweep", package), _requirements(modules), function)
            path.parent.mkdir(parents=True, exist_ok=True)
            model.rename(path)
    except OSError as error:
        raise RunError(f"Cannot write {folder}: {error.strerror or error}.") from error


def _describe(model: Path, loader: str, requirements: list[str], function: ValueFunction) -> None:
    """MLflow's own writer would start its telemetry, and pack any uv project in the working folder."""
    python, environments = python_version(), {"conda": "conda.yaml", "virtualenv": "python_env.yaml"}
    flavor = {"loader_module": loader, "code": "code", "data": _DATA, "python_version": python}
    documents = {
        "MLmodel": {
            "flavors": {"python_function": flavor | {"env": environments}},
            "mlflow_version": version("mlflow"),
            "model_uuid": uuid4().hex,
            # With a schema of inputs, MLflow would refuse integers, and either arrays or DataFrames.
            "signature": {"inputs": None, "outputs": '[{"type": "double", "name": "value"}]'},
            "metadata": {"columns": function.columns[:_MOST_LISTED_COLUMNS], "gtdsweep": VERSION},
        },
        "python_env.yaml": {
            "python": python,
            "build_dependencies": ["pip"],
            "dependencies": ["-r requirements.txt"],
        },
        "conda.yaml": {
            "channels": ["conda-forge"],
            "dependencies": [f"python={python}", "pip", {"pip": requirements}],
        },
    }
    for name, document in documents.items():
        YAML().dump(document, model / name)
    (model / "requirements.txt").write_text("\n".join([*requirements, ""]))


def _copy_code(modules: Iterable[str], folder: Path) -> str:
    """Return the copy's name. It follows from the text, so that models of two versions can load together."""
    names, sources = [name for name in modules if name.startswith("gtdsweep.")], dict[str, str]()
    for name in names:  # the list grows as imports are met
        if name not in sources and (spec := find_spec(name)) and not spec.submodule_search_locations:
            sources[name] = Path(str(spec.origin)).read_text(encoding="utf-8")
            names += _IMPORT.findall(sources[name])
    package = f"gtdsweep_{hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:12]}"
    for name, source in sources.items():
        path = folder.joinpath(package, *name.split(".")[1:]).with_suffix(".py")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source.replace("from gtdsweep.", f"from {package}."), encoding="utf-8")
    return package


def _requirements(modules: Iterable[str]) -> list[str]:
    others = {name.partition(".")[0] for name in modules if not name.startswith("gtdsweep.")} - _LIBRARIES
    providers = packages_distributions() if others else {}
    names = _LIBRARIES | {name for package in others for name in providers.get(package, ())}
    return [f"{name}=={version(name)}" for name in sorted(names)]
