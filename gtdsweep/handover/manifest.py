"""The list of what an export holds and what it lacks, for its maker and for whoever gets it."""

from dataclasses import dataclass, field
from pathlib import Path

from gtdsweep.core.notices import notify, warn

SWEEP, VERSIONS, README, TABLES = "sweep.yaml", "versions.txt", "README.txt", "tables"

_ADVICE = f"""\
To run this sweep again, install gtdsweep and run this in the folder that holds this file:

    gtdsweep submit {SWEEP}

{VERSIONS} has the versions that gave the results in {TABLES}/. With those, the same kind of processor gives
the same cells to the bit, and any other gives them to rounding.
"""


@dataclass
class Manifest:
    """Paths are within the export. The names of a log's other columns are shown only to the maker."""

    files: list[Path] = field(default_factory=lambda: [*map(Path, (SWEEP, README, VERSIONS))])
    columns: dict[Path, tuple[list[str], list[str]]] = field(default_factory=dict)  # kept, and left out
    left_out: dict[Path, Path] = field(default_factory=dict)  # the original of each
    variables: list[str] = field(default_factory=list)

    def readme(self) -> str:
        lists = {
            "This export holds:": self._lines(),
            "The code also read these files, which are left out. The results may depend on them, so ask "
            "for them, or supply your own:": [*map(str, self.left_out)],
            "The code also read these environment variables, whose values are left out:": self.variables,
        }
        return "\n".join(
            [_ADVICE, *(_listed(title, lines) + "\n" for title, lines in lists.items() if lines)]
        )

    def announce(self, archive: Path) -> None:
        notify(_listed(f"Wrote {archive}, which holds:", self._lines()))
        for place, (_, dropped) in self.columns.items():
            if dropped:
                notify(f"These columns of {place} are not used, so they are left out: {', '.join(dropped)}.")
        if self.left_out:
            title = (
                "Your code read these files, which the sweep does not name, so they are left out. Whoever "
                "runs the export needs them. To pack one, add --include PATH."
            )
            warn(_listed(title, [*map(str, dict.fromkeys(self.left_out.values()))]))
        if self.variables:
            warn(f"Your code read {', '.join(self.variables)} from the environment. No value is packed.")

    def _lines(self) -> list[str]:
        kept = {place: f" (columns {', '.join(names)})" for place, (names, _) in self.columns.items()}
        return [f"{place}{kept.get(place, '')}" for place in self.files]


def _listed(title: str, lines: list[str]) -> str:
    return "\n    ".join([title, *lines])
