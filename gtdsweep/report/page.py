"""The report on stored sweeps."""

import shlex
from collections.abc import Callable, Sequence
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any

import pandas as pd

from gtdsweep.analysis.query import Query
from gtdsweep.analysis.status import status as status_of
from gtdsweep.analysis.stored import StoredSweep
from gtdsweep.core.exceptions import InputError
from gtdsweep.core.files.paths import checked_output, file_stem
from gtdsweep.export.redaction import masked_override, public_sweep, sweep_text
from gtdsweep.figures.drawing import draw
from gtdsweep.figures.plotting import make_chart, reported_figures
from gtdsweep.figures.view import View
from gtdsweep.report.document import SUFFIXES, Content, Listing, Picture, Section, Table, Warnings, write_page
from gtdsweep.report.summary import all_warnings, progress, tuning_notes, untested_verdicts, verdicts
from gtdsweep.sweep.model import Sweep
from gtdsweep.sweep.pools import pools_of

if TYPE_CHECKING:
    from gtdsweep.results import Results

MARK = "The first ran the sweep, and the others give the parts above."  # in every report


def write_report(sweeps: Sequence[StoredSweep], output: str | PathLike[str]) -> None:
    checked_output(output, SUFFIXES)  # before the slow part
    sections = [_section(stored) for stored in sweeps]
    if len(sections) == 1:
        write_page(sections[0].heading, sections[0].contents, output)
    else:
        write_page(f"{len(sections)} sweeps", sections, output)


def sweep_section(results: "Results") -> Section:
    """Return everything that the report says about one sweep, as a section for `write_page`."""
    return _section(results._stored)


def _section(stored: StoredSweep) -> Section:
    """The answer comes before the parts."""
    if (public := public_sweep(stored.sweep, {})) != stored.sweep:
        stored = stored.described_as(public)
    sweep, status, best = stored.sweep, status_of(stored.record), Query(stored).best()
    score, winner = (
        View(stored, sweep.select).score_name,
        f"each {'pool' if sweep.across or sweep.tune else 'group'}'s winner",
    )
    parts = [Section("Tuning", [progress(status), *tuning_notes(stored)])]
    parts.append(Section("Winners", [Table(f"{score}, for {winner}.", best, with_legend=True)]))
    tables = _telling_tables(sweep)
    for verb, heading, caption in tables:
        parts.append(Section(heading, _or_why_not(partial(_table, caption, getattr(Query(stored), verb)))))
    figures = reported_figures(sweep)
    pictures = [each for figure in figures for each in _or_why_not(partial(_picture, stored, *figure))]
    verbs = ["leaderboard", "best"] if sweep.holdout_count > 1 else ["best"]
    verbs += [verb for verb, _, _ in tables]
    commands = [submit_command(sweep), *(command(verb, sweep.name) for verb in verbs)]
    commands += [_plot_command(sweep, *figure) for figure in figures]
    parts += [
        Section("Figures", pictures),
        Section("Commands", [MARK, Listing("\n".join(commands))]),
        Section(
            "Sweep file",
            ["This is the sweep as it ran, with each --set applied.", Listing(sweep_text(sweep))],
        ),
        versions_section(stored),
    ]
    answer = _or_why_not(partial(_answer, stored))
    return Section(sweep.name, [*answer, Warnings(all_warnings(sweep, status, best)), *parts])


def versions_section(stored: StoredSweep) -> Section:
    sets = [", ".join(map(" ".join, each.items())) for each in stored.record.versions()]
    if len(sets) > 1:
        sets.insert(0, "The results come from more than one set of versions. The earliest is first.")
    return Section("Versions", sets)


def _answer(stored: StoredSweep) -> list[Content]:
    if stored.sweep.holdout_count < 2:
        return [*untested_verdicts(stored)]
    leaderboard = Query(stored).leaderboard()
    return [Table("Leaderboard", leaderboard), *verdicts(leaderboard, stored.sweep.select.metric)]


def _telling_tables(sweep: Sweep) -> list[tuple[str, str, str]]:
    """Return the command, heading and caption of each table that has something to show."""
    tables = []
    if len({group.label for group in sweep.groups}) > 1:
        tables.append(
            ("compare", "Comparison", "Each winner against the baseline's, paired by held-out seed.")
        )
    if sweep.transfers:
        tables.append(("transfer", "Transfer", "The winners, run unchanged on other problems."))
    if any(pool.size > 1 for pool in pools_of(sweep)):
        caption = "How much each parameter matters, and the range of it that scores near the winner."
        if sweep.halving:
            caption += " Configurations that halving stopped count with the seeds that they have."
        tables.append(("sensitivity", "Sensitivity", caption))
    return tables


def _table(caption: str, make: Callable[[], pd.DataFrame]) -> list[Content]:
    return [Table(caption, make(), with_legend=True)]


def _picture(stored: StoredSweep, kind: str, options: dict[str, Any]) -> list[Content]:
    chart = make_chart(stored, kind, keep_first=True, **options)
    return [Picture(chart.caption, draw(chart))]


def _plot_command(sweep: Sweep, kind: str, options: dict[str, Any]) -> str:
    stem = "-".join([kind, *(str(value) for name, value in options.items() if name != "by")])
    flags = {name.replace("_", "-"): str(value) for name, value in options.items()}
    return command("plot", sweep.name, kind, **flags, output=f"{file_stem(stem)}.pdf")


def command(verb: str, *arguments: str, **options: str | None) -> str:
    flags = [word for name, value in options.items() if value for word in (f"--{name}", value)]
    looks_like_a_flag = any(each.startswith("-") for each in arguments)
    return shlex.join(
        ["gtdsweep", verb, *([*flags, "--", *arguments] if looks_like_a_flag else [*arguments, *flags])]
    )


def submit_command(sweep: Sweep) -> str:
    """A sweep with no file of its own is submitted as the text that the report shows."""
    submission = sweep.submission
    if submission.file is None:
        return command("submit", "sweep.yaml")
    words = [
        "gtdsweep",
        "submit",
        f"./{submission.file}" if submission.file.startswith("-") else submission.file,
    ]
    return shlex.join(words + [word for each in submission.sets for word in ("--set", masked_override(each))])


def _or_why_not(make: Callable[[], list[Content]]) -> list[Content]:
    try:
        return make()
    except InputError as error:
        return [str(error)]
