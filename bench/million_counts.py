"""Counting a million rows under filters that no index helps with, against DuckDB in memory."""

import duckdb

from bench.harness import Run, alternate, check, heading, latencies, median, timed
from bench.large_load import loaded
from bench.large_sets import MILLION, text_set
from bench.large_tables import reopened, rows_of
from bench.library import Table

FILTERS = ("n*2 < 300", "body LIKE '%water%'", "lower(body) LIKE '%water%'")


def compare(run: Run, table: Table, database: duckdb.DuckDBPyConnection, where: str) -> None:
    def theirs() -> object:
        return database.execute(f"SELECT count(*) FROM entries WHERE {where}").fetchall()[0][0]

    check(table.count(where) == theirs(), f"the counts where {where} differ")
    sides = {
        "Upwell": lambda: [timed(lambda: table.count(where))],
        "DuckDB": lambda: [timed(theirs)],
    }
    seconds = alternate(11, sides)
    ratio = median(seconds["DuckDB"]) / median(seconds["Upwell"])
    run.judge(where, latencies(seconds), ratio, at_least=1)


def filtered_counts(run: Run) -> None:
    data = text_set(run.size(MILLION))
    heading(f"Counting {len(data.vectors):,} rows on every core (both called from Python)")
    with reopened(loaded(run, data), data) as table, duckdb.connect() as database:
        database.from_arrow(rows_of(data).drop_columns("emb")).create("entries")
        for where in FILTERS:
            compare(run, table, database, where)
