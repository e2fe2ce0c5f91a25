"""A copy of a user's function or object, which later edits cannot reach and which needs no files."""

import os
import pickle
import re
import secrets
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gtdsweep.core.notices import notify_once
from gtdsweep.core.user_code.blame import blame_user
from gtdsweep.core.user_code.inspection.libraries import TRUSTED
from gtdsweep.core.user_code.inspection.reach import Reach, Route
from gtdsweep.core.user_code.inspection.watching import followed, watching
from gtdsweep.core.user_code.pickling import ByValue
from gtdsweep.core.user_code.reads import Reads


class WatchedReach(Reach):
    """Of code that is watched as it runs, which shows the modules that it imports then."""

    def _add_own_import(self, package: str) -> None:
        """It is no gap."""

    def _add_instance(self, route: Route, value: Any) -> None:
        if type(value) is np.random.Generator:  # its pickle also has the entropy that it was made from
            self._add(route, value.bit_generator.state)
        else:
            super()._add_instance(route, value)


@dataclass(frozen=True)
class Snapshot:
    name: str = field(compare=False)
    digest: str  # of its code and the values that it reaches, which a comment or a move does not change
    pickled: bytes = field(compare=False, repr=False)
    packages: frozenset[str] = field(compare=False, repr=False)  # the installed ones that it reaches
    named_files: tuple[str, ...] | None = field(compare=False, repr=False)  # if it can open them unheard
    reads: Reads = field(compare=False, repr=False, default_factory=dict)  # so far, while it was `watched`

    @classmethod
    def of(cls, name: str, thing: object, reach: Reach | None = None) -> "Snapshot":
        """If its digest cannot be established, it is random, so that no stored cell matches it."""
        with blame_user(f"Each run needs its own copy of {name}. Pickling it"):
            pickled = ByValue().dumps(thing)
        reach = reach or WatchedReach(thing, thing)
        if reach.gaps:
            notify_once(
                f"{name} runs afresh, since it cannot be matched with stored cells: it {reach.gaps[0]}."
            )
        digest = secrets.token_hex() if reach.gaps else reach.digest
        return cls(str(name), digest, pickled, frozenset({*reach.packages, reach.package}), _named(reach))

    def load(self) -> Any:
        """Return a new copy."""
        followed.update(self.packages - TRUSTED)
        with blame_user(f"Copying {self.name}"):
            return pickle.loads(self.pickled)

    def watched(self, *others: "Snapshot | None") -> AbstractContextManager[None]:
        """Run its copies in this block, with those of `others`, so that `reads` has all that they read."""
        lists = [each.named_files for each in (self, *others) if each and each.named_files is not None]
        return watching(self.reads, [file for files in lists for file in files] if lists else None)


def _named(reach: Reach) -> tuple[str, ...] | None:
    """A package may open files in C, unheard. If the code uses any, return the files that its texts name."""
    if not ("ctypes" in reach.packages or reach.packages - TRUSTED - {"gymnasium"}):
        return None
    quoted = (part for text in reach.texts for part in re.split("['\"]", text))  # as in SQL
    texts = {text for text in {*reach.texts, *quoted} if text.strip("./")}
    folders = {"", *map(os.path.dirname, reach.files & texts), *filter(os.path.isdir, texts)}
    paths = texts | {str(Path(folder, text.lstrip("/"))) for folder in folders for text in texts}
    # Listing a file under both its names would make the list depend on the working folder.
    paths -= {path for path in paths if (whole := str(Path(path).absolute())) != path and whole in paths}
    return tuple(sorted(path for path in filter(os.path.isfile, paths) if not path.endswith(".py")))
