"""Rerun published studies: run what is missing of a paper's sweeps, then write its page and its report."""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from multiprocessing.pool import ThreadPool
from pathlib import Path
from types import ModuleType

import gtdsweep
from sweeps.pages import write_pages
from sweeps.verdicts import Study

HERE = Path(__file__).parent
PAPERS = [path.parent.name for path in sorted(HERE.glob("*/claims.py"))]


def run(claims: ModuleType, file: Path, store: str | None) -> Study:
    """A sweep in `NARROWED` is also there as `NAME-narrow`, with those changes. The two share cells."""
    submit, study = partial(gtdsweep.submit, file, store, track="none"), {}
    if changes := claims.NARROWED.get(file.stem):
        submit()  # first, as its cells can change the narrow one's winners
        study[f"{file.stem}-narrow"] = submit(set=changes)
    return study | {file.stem: submit()}


def rerun(paper: str, store: str | None, docs: Path, track: Callable[[str], object]) -> None:
    started, claims, study = time.monotonic(), import_module(f"sweeps.{paper}.claims"), Study()
    for file in sorted((HERE / paper).glob("*.yaml")):
        study |= run(claims, file, store)
        track(study[file.stem].status()["name"])
    page, report = write_pages(claims, study, docs)
    print(f"Wrote {page} and {report}, in {(time.monotonic() - started) / 60:.1f} minutes.")


@contextmanager
def background_tracking(store: str | None) -> Iterator[Callable[[str], object]]:
    """Yield a function that queues a sweep for MLflow, so that tracking one does not hold up the next."""

    def track(name: str) -> None:
        try:
            gtdsweep.track(name, store, level="best", if_changed=True)
        except Exception as error:  # the pool would lose it
            print(f"Warning: {name} is not tracked. {error} A later run tries again.", file=sys.stderr)

    with ThreadPool(1) as thread:  # unlike an executor, it does not make Ctrl-C wait
        yield lambda name: thread.apply_async(track, [name])
        thread.close()
        thread.join()


def main() -> None:
    parser = argparse.ArgumentParser("python -m sweeps", description=__doc__)
    parser.add_argument(
        "papers", nargs="*", metavar="PAPER", help=f"any of {', '.join(PAPERS)}; by default all"
    )
    parser.add_argument("--store", help="the results folder, which also gets each paper's report")
    parser.add_argument("--docs", type=Path, default=HERE.parent / "docs", help="where the pages go")
    arguments = parser.parse_args()
    for unknown in set(arguments.papers) - set(PAPERS):
        parser.error(f"There is no paper {unknown!r}. Choose from: {', '.join(PAPERS)}.")
    with background_tracking(arguments.store) as track:
        for paper in arguments.papers or PAPERS:
            rerun(paper, arguments.store, arguments.docs, track)


if __name__ == "__main__":
    try:
        with gtdsweep.one_ray():
            main()
    except (gtdsweep.InputError, gtdsweep.RunError) as error:
        raise SystemExit(str(error)) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None
