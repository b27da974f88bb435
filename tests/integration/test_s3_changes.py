"""Tables that are replaced and cache files that are cut short, and calls that a store holds up."""

import os
import threading
from datetime import timedelta

import lancedb
import pytest
from s3_proxy import always
from s3_rows import WIDE, create, rows, wide_rows, words

from upwell.errors import CancelledError, CorruptError, NotFoundError


def test_a_table_that_lancedb_replaced_is_noticed(connect, minio, s3_folder):
    """The new table has the old one's version, and neither has an id of Upwell's."""
    theirs = lancedb.connect(s3_folder, storage_options=minio.storage_options(minio.port))
    theirs.create_table("items", rows([1], "old"))
    db = connect()
    old = db.open_table("items")
    assert words(old) == {1: "old"}
    theirs.drop_table("items")
    theirs.create_table("items", rows([2], "new"))
    assert words(db.open_table("items")) == {2: "new"}
    with pytest.raises(NotFoundError, match="replaced"):
        old.add(rows([3], "late"))
    assert words(theirs.open_table("items").to_arrow()) == {2: "new"}


def test_a_cache_file_that_is_cut_short_is_fetched_again(connect, tmp_path):
    db, written = connect(), wide_rows(3000)
    table = create(db, WIDE)
    table.upsert(written)
    table.checkpoint_lsm()
    assert table.to_arrow().equals(written)
    for file in (tmp_path / "cache-0").rglob("*"):
        if file.is_file() and file.stat().st_size > 1 << 20:
            os.truncate(file, 5000)
    with pytest.raises(CorruptError, match="cut short"):
        table.to_arrow()
    assert db.open_table("items").to_arrow().equals(written)


def test_a_read_from_a_silent_server_can_be_stopped(connect, proxy):
    create(connect())
    reader, over = connect({"timeout": "1h"}).open_table("items"), threading.Event()
    answered = []

    def stall(request):
        over.wait(120)
        answered.append(request)

    proxy.rule = always("", stall)
    with pytest.raises(CancelledError, match="timeout"):
        reader.search().to_arrow(timeout=timedelta(seconds=0.2))
    assert not answered
    proxy.rule = None
    over.set()
    assert reader.count_rows() == 0
