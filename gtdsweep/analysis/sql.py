"""A user's SQL, which can read the views it is given and nothing else."""

import re
from collections.abc import Callable, Mapping

import duckdb
import pyarrow as pa

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.processes.interrupts import interruptible, run_cancellable


def names_areas(query: str) -> bool:
    return bool(re.search(r"_area(_stderr)?\b", query.lower()))


def may_read_areas(query: str) -> bool:
    """Areas may need a replay, which a query that only names other columns is spared."""
    text = re.sub(r"count\s*\(\s*\*", "", query.lower())
    return "select" not in text or bool(re.search(r"\*|columns", text))


@interruptible
def run_query(query: str, views: Mapping[str, Callable[[], pa.Table]]) -> pa.Table:
    settings = {"enable_external_access": False, "autoinstall_known_extensions": False}
    with duckdb.connect(config=settings) as connection:  # type: ignore[arg-type]
        for name, build in views.items():
            if name in query.lower():
                table = build()
                connection.register(name, table.append_column("lambda_", table["lambda"]))
        try:
            if (relation := run_cancellable(lambda: connection.sql(query), connection.interrupt)) is None:
                raise InputError("The query gives no table. Write a SELECT.")
            return run_cancellable(relation.to_arrow_table, connection.interrupt)
        except duckdb.Error as error:
            raise InputError(
                f"The query failed: {error}\nThe views are {' and '.join(views)}. Write lambda_ for lambda."
            ) from None
