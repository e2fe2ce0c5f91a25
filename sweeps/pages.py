"""A paper's page in the manual, and its report with every figure and table."""

import os
import signal
from collections.abc import Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context, parent_process
from pathlib import Path
from threading import Thread
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import StrictUndefined, Template
from matplotlib.figure import Figure

from gtdsweep.report.document import Listing, Picture, Section, Table, write_page
from gtdsweep.results import Results
from sweeps.verdicts import Claim, Study, interval


def write_pages(claims: ModuleType, study: Study, docs: Path) -> tuple[Path, Path]:
    """Two other processes work out the tables while this one draws."""
    with ProcessPoolExecutor(2, get_context("spawn"), _end_with_parent) as helpers:
        findings = helpers.submit(claims.findings, study)
        winners = helpers.map(Results.best, study.values())
        figures = {
            name: study[sweep].plot(kind, **options)
            for name, (_, sweep, kind, options) in claims.FIGURES.items()
        }
        page = _write_verdicts(claims, findings.result(), figures, docs)
        return page, _write_report(claims, study, figures, findings.result()["tables"], winners)


def _end_with_parent() -> None:
    """A helper ends at once, and in silence, on Ctrl-C or when its parent is killed."""

    def watch() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    Thread(target=watch, daemon=True).start()


def _write_verdicts(
    claims: ModuleType, findings: dict[str, Any], figures: dict[str, Figure], docs: Path
) -> Path:
    source, page = Path(str(claims.__file__)).with_name("page.md.jinja"), docs / claims.PAGE
    (docs / "images").mkdir(parents=True, exist_ok=True)

    def figure(name: str) -> str:
        figures[name].savefig(docs / (image := f"images/{page.stem}-{name}.png"), dpi=100)
        return f"![{claims.FIGURES[name][0]}]({image})"

    template = Template(source.read_text(encoding="utf-8"), undefined=StrictUndefined, trim_blocks=True)
    helpers = {"figure": figure, "tests": _tests}
    origin = (
        f"<!-- Written by `make study` from sweeps/{source.parent.name}/{source.name}. Edit that file. -->"
    )
    page.write_text(f"{template.render(findings | helpers)}\n\n{origin}\n", encoding="utf-8")
    return page


def _write_report(
    claims: ModuleType,
    study: Study,
    figures: dict[str, Figure],
    tables: dict[str, pd.DataFrame],
    winners: Iterable[pd.DataFrame],
) -> Path:
    sections = [
        Section("Tables", [Table(caption, table) for caption, table in tables.items()]),
        Section("Figures", [Picture(claims.FIGURES[name][0], each) for name, each in figures.items()]),
    ]
    for (name, results), best in zip(study.items(), winners, strict=True):
        sections.append(Section(name, [Table("The winners", best), Listing(results.sweep_text())]))
    paper = Path(str(claims.__file__)).parent.name
    write_page(f"{paper}, rerun", sections, report := results.store / f"{paper}.html")
    return report


def spread(table: pd.DataFrame, rows: dict[str, str], across: str) -> pd.DataFrame:
    """Give each value of `across` a column of `text`. `rows` names the other columns and their headings."""
    wide = table.pivot_table("text", list(rows), across, aggfunc="first", sort=False).rename(columns=str)
    return wide.reset_index().rename(columns=rows).rename_axis(columns=None).fillna("")


def number(value: float) -> str:
    return np.format_float_positional(value, 3, fractional=False, trim="-").replace("-", "−")


def plus_minus(mean: float, margin: float) -> str:
    if not np.isfinite(mean):
        return "diverged"
    if margin == 0:
        return number(mean)
    decimals = max(0, 1 - int(np.floor(np.log10(margin))))
    return f"{mean:.{decimals}f} ± {margin:.{decimals}f}".replace("-", "−")


def held_out(row: Mapping[Any, Any]) -> str:
    return plus_minus(row["holdout"], row["holdout_high"] - row["holdout"])


def over_seeds(values: pd.Series) -> str:
    return plus_minus(*interval(values))


def _tests(**claims: Claim) -> str:
    """Return a table of one claim's tests, with a column for each way in which it was judged."""
    first, *_ = claims.values()
    counts = {
        name.replace("_", " "): [f"{sum(test.cases)} of {len(test.cases)}" for test in claim.tests]
        for name, claim in claims.items()
    }
    columns = {"Test": [test.words for test in first.tests]} | counts
    heading, *rows = (f"| {' | '.join(row)} |" for row in (columns, *zip(*columns.values(), strict=True)))
    return "\n".join([heading, "|---" * len(columns) + "|", *rows])
