"""A value function as a pickle that needs none of the user's files, and tells nothing of their machine."""

import io
import os
import pickle
import sys
from contextlib import ExitStack, chdir
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from types import CodeType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.user_code import reads
from gtdsweep.core.user_code.blame import blame_user, is_users_file
from gtdsweep.core.user_code.inspection.libraries import is_installed
from gtdsweep.core.user_code.pickling import ByValue, cached_again
from gtdsweep.envs.features.columns import canonical
from gtdsweep.envs.features.maps import Normalised
from gtdsweep.envs.features.own import OwnFeatures
from gtdsweep.value_function.function import Computed, ValueFunction, remembering
from gtdsweep.value_function.loading import Unpickler

_ADVICE = (
    "A saved model has none of your files or variables, so read and import what you need at the top of the "
    "file, outside any function, and submit again."
)


def pack(function: ValueFunction) -> tuple[bytes, set[str]]:
    """Return the pickle, and the modules that it needs: ours and installed ones."""
    outer = function.features
    own = outer.inner if isinstance(outer, Normalised) else outer
    if not isinstance(own, OwnFeatures):
        return _pickled(function)
    expected, code = function(own.examples), own.code
    copy, unread = _loaded(own)
    bare = Computed(own.space, copy, own.width, own.active)  # it has no rows of the log
    with blame_user(f"Saving {code.name}"):
        data, modules = _pickled(
            replace(function, features=bare if outer is own else Normalised(own.space, bare)),
            own.sample_size if own.space.is_logged else None,
        )
    for source in unread:
        if _would_be_missed(source, data):
            raise InputError(f"{code.name} uses {reads.in_words(source)} as it runs. {_ADVICE}")
    try:
        with TemporaryDirectory() as empty, chdir(empty), blame_user(f"Running a saved {code.name}"):
            if not np.allclose(Unpickler(io.BytesIO(data)).load()(own.examples), expected, rtol=1e-9, atol=0):
                raise InputError("It gives other values.")
    except InputError as error:
        raise InputError(
            f"{error} {_ADVICE} Name each part of a module in full, as in `module.name`."
        ) from error
    late = {reads.name_of(source) for source in code.reads if reads.kind_of(source) == reads.PACKAGE}
    return data, modules | late | {name for name in code.packages if name in sys.modules}


def _loaded(own: OwnFeatures) -> tuple[Any, list[str]]:
    """Return a copy of the function that has read what it reads only once, and what it would still read."""
    if all(reads.kind_of(each) in (reads.PACKAGE, reads.MODULE) for each in own.code.reads):
        return own.code.load(), []
    copy = _Remembering(io.BytesIO(own.code.pickled)).load()
    first, second = replace(own.code, reads={}), replace(own.code, reads={})
    for call in (first, second):
        with blame_user(f"Computing features with {call.name}"), call.watched():
            copy(own.examples[:1].copy())
    return copy, [
        each for each in own.code.reads | second.reads if each in second.reads or each not in first.reads
    ]


class _Remembering(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return remembering if found is cached_again else found


def _would_be_missed(source: str, data: bytes) -> bool:
    kind, name = reads.kind_of(source), reads.name_of(source)
    if kind == reads.VARIABLE:  # libraries look for many that nobody sets
        return name in os.environ
    if kind == reads.NAMED:  # if it is needed, only a whole path could find it from an empty folder
        return PurePath(name).is_absolute() and os.fsencode(name) in data
    return kind not in (reads.PACKAGE, reads.MODULE)


def _pickled(function: ValueFunction, log_rows: int | None = None) -> tuple[bytes, set[str]]:
    """Each round takes in the parts of the user's modules that the code of the round before names."""
    names = set[str]()
    while True:
        with ExitStack() as registrations:
            pickler = _Sparing(file := io.BytesIO(), registrations, names, function, log_rows)
            pickler.dump(function)
        if pickler.named <= names:
            return file.getvalue(), pickler.modules
        names = names | pickler.named


class _Sparing(ByValue):
    """A user's module may also hold their data or their keys, so only `names` are taken from it."""

    def __init__(
        self,
        file: io.BytesIO,
        registrations: ExitStack,
        names: set[str],
        function: ValueFunction,
        log_rows: int | None,
    ) -> None:
        super().__init__(file, registrations)
        self._names, self.named, self.modules = names, set[str](), set[str]()
        self._columns, self._log_rows = set(map(canonical, function.columns)), log_rows
        fields = function.features.space.fields
        self._words = {word for each in fields for word in (each.name, *(each.categories or ()))}

    def persistent_id(self, obj: Any) -> Any:
        return None if type(obj) is str and obj in self._words else _without_folder(obj)

    def reducer_override(self, obj: Any) -> Any:
        is_long = isinstance(obj, pd.DataFrame) and self._log_rows and 2 * len(obj) >= self._log_rows
        if is_long and self._columns & {canonical(str(name)) for name in obj.columns}:
            raise InputError(
                f"Your features refer to a DataFrame that looks like the log, so the model would hold its "
                f"{len(obj):,} rows. Work out what they need from it, such as means, at the top of the file, "
                "refer only to that, and submit again."
            )
        if type(obj).__module__ == "numba.core.registry":  # it would pickle its function out of our sight
            return partial(sys.modules["numba"].jit, **obj.targetoptions), (obj.py_func,)
        name = obj.__name__ if isinstance(obj, ModuleType) else getattr(obj, "__module__", None)
        file = getattr(sys.modules.get(str(name)), "__file__", None) or ""
        if (is_users := bool(file) and is_users_file(file)) and file.endswith(".so"):
            raise InputError(
                f"Your module {name} is compiled, so a model cannot hold it. Install it with pip."
            )
        if isinstance(obj, ModuleType) and (is_users or sys.modules.get(obj.__name__) is not obj):
            return ModuleType, (name,), {key: each for key, each in vars(obj).items() if key in self._names}
        if is_installed(file) or str(name).startswith("gtdsweep."):
            self.modules.add(str(name))
        return super().reducer_override(self._scrubbed(obj) if isinstance(obj, CodeType) else obj)

    def _scrubbed(self, code: CodeType) -> CodeType:
        self.named |= {*code.co_names, *(each for each in code.co_consts if isinstance(each, str))}
        constants = (
            self._scrubbed(each) if isinstance(each, CodeType) else _without_folder(each) or each
            for each in code.co_consts
        )
        return code.replace(co_filename=PurePath(code.co_filename).name, co_consts=tuple(constants))


def _without_folder(value: Any) -> Any:
    """Return a stand-in for a path on this machine, and None for anything else."""
    if isinstance(value, PurePath) or (type(value) is str and value.startswith("/")):
        path = PurePath(value)
        if path.is_absolute() and path.parts[2:] and os.path.lexists(PurePath(*path.parts[:3])):
            return type(value)("." if Path(path).is_dir() else path.name)
    return None
