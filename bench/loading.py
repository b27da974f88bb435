"""Reports what csv_load.py measures."""

from bench import csv_load
from bench.harness import BUILD, Run, duration, heading


def csv_loading(run: Run) -> None:
    rows = run.size(1_000_000)
    heading(f"Loading a CSV file of {rows:,} rows, against pyarrow's reader and a LanceDB write")
    seconds = csv_load.run(BUILD / "release" / "upwell", run.scratch, rows)
    theirs = seconds["lancedb_seconds"]
    for name, side in (("without a key", "upwell"), ("with a key", "upwell_keyed")):
        ours = seconds[f"{side}_seconds"]
        figures = f"Upwell {duration(ours)}, pyarrow and LanceDB {duration(theirs)}"
        run.judge(f"CSV load {name}", figures, theirs / ours, at_least=1)
