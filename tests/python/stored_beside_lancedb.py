"""Writes the tables that Upwell 0.1.0 spoils when it shares them with LanceDB 0.42.

Run it with UPWELL_BUILD naming a build of 0.1.0. The archive keeps each file's time, which tells
the order of the two sides' writes.
"""

import tarfile
import tempfile
from pathlib import Path

import lancedb
from lancedb.index import BTree
from side_by_side import Table, merge, rows
from stored_tables import STORED, anonymous

ARCHIVE = STORED / "beside-lancedb" / "0.1.0.tar.gz"
BASE = dict.fromkeys(range(4), "base")


def unopenable(table):
    """Our commit copies a position in the manifest that no longer holds."""
    handle = lancedb.connect(table.directory).create_table("t", rows(BASE, "base"))
    handle.set_unenforced_primary_key("id")
    handle.create_index("id", config=BTree())
    table.run("enable")
    table.upsert(rows([1, 7], "ours"))


def two_logs(table):
    """Each side writes to a MemWAL that the other does not know of."""
    theirs = table.lancedb_create(rows(BASE, "base"))
    table.upsert(rows([1, 5, 6], "our sstable"))
    table.run("flush")
    table.lancedb_flush(rows([5, 7, 8], "their sstable"))
    table.upsert(rows([8, 9], "our wal"))
    table.run("delete", 2, 7)
    merge(theirs, rows([9, 10], "their wal"))


def hidden(table):
    """Our compaction of generation 1 hides LanceDB's generation 1."""
    table.lancedb_create(rows(BASE, "base"))
    table.lancedb_flush(rows([3, 7], "their sstable"))
    table.upsert(rows([1, 8], "compacted"))
    table.run("checkpoint")


MODELS = {
    unopenable: BASE | {1: "ours", 7: "ours"},
    two_logs: {0: "base", 1: "our sstable", 3: "base", 5: "their sstable", 6: "our sstable"}
    | {8: "our wal", 9: "their wal", 10: "their wal"},
    hidden: BASE | {1: "compacted", 3: "their sstable", 7: "their sstable", 8: "compacted"},
}


def main():
    ARCHIVE.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, tarfile.open(ARCHIVE, "x:gz") as archive:
        for story in MODELS:
            table = Table(Path(folder) / story.__name__)
            story(table)
            archive.add(table.path, table.path.relative_to(folder), filter=anonymous)


if __name__ == "__main__":
    main()
