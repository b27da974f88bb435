"""A new handle's round trips, and the kill lists and key indexes that keep them few."""

import itertools
import time
from datetime import timedelta

import pytest
from s3_proxy import always, error
from s3_rows import create, rows, words

from upwell import LsmWriteSpec
from upwell.errors import UpwellError

ROWS = 70_000  # Enough for a key index whose filter is not fetched on opening.
HOUR = timedelta(hours=1)
KEY_INDEX = r"^GET .*\.key-"


def round_trips(proxy, work):
    """The longest chain of requests, each of which began after the one before it had ended."""
    spans = []

    def held(request):
        began = time.monotonic()
        time.sleep(0.04)
        reply = request.forward()
        spans.append((began, time.monotonic()))
        return reply

    proxy.rule = lambda request: held
    try:
        work()
    finally:
        proxy.rule = None
    chains = []
    for began, ended in sorted(spans):
        chains.append((1 + max((n for n, end in chains if end <= began), default=0), ended))
    return max(chains)[0]


def expect_round_trips(proxy, most, work):
    """A busy machine can start a request late, which only ever lengthens a chain."""
    counts = []
    while len(counts) < 8 and min(counts, default=most + 1) > most:
        proxy.requests.clear()
        counts.append(round_trips(proxy, work))
    assert min(counts) <= most, [request.target for request in proxy.requests]


class Writer:
    """A table, and what it should hold. Its requests do not go through the proxy."""

    def __init__(self, connect, minio, **options):
        db = connect(minio.storage_options(), manual_maintenance=True)
        self.table = create(db, **options)
        self.words = {}
        self.upsert(range(ROWS), "base")
        self.table.checkpoint_lsm()

    def upsert(self, keys, word):
        self.table.upsert(rows(keys, word))
        self.words |= dict.fromkeys(keys, word)

    def delete(self, key):
        self.table.delete(f"id = {key}")
        del self.words[key]

    def add_fresh_rows(self, sstables, entries):
        for n in range(sstables):
            self.upsert(range(n, ROWS, 997), f"flushed {n}")
            self.upsert([7, 8], f"twice {n}")
            self.table.flush_lsm()
        for n in range(entries):
            self.upsert([n, 5000 + 811 * n, ROWS + n], f"logged {n}")
        self.delete(997)


@pytest.fixture
def writer(connect, minio):
    return Writer(connect, minio)


def cold(connect, **options):
    return connect(**options).open_table("items")


def test_opening_takes_two_round_trips_and_a_first_lookup_four_more(connect, proxy, writer):
    def look_up():
        assert cold(connect).get(4321) == {"id": 4321, "word": "base"}

    def look_up_many():
        assert words(cold(connect).get_many([9, 54321])) == {9: "base", 54321: "base"}

    expect_round_trips(proxy, 6, look_up_many)
    expect_round_trips(proxy, 2, lambda: cold(connect))
    assert not proxy.seen(KEY_INDEX)
    expect_round_trips(proxy, 6, look_up)
    assert len(proxy.seen(KEY_INDEX)) <= 3  # The head, the slots and their checksum.


def test_sstables_and_a_log_add_two_round_trips_and_no_key_index(connect, proxy, writer):
    writer.add_fresh_rows(sstables=3, entries=40)
    expect_round_trips(proxy, 4, lambda: cold(connect))
    assert not proxy.seen(KEY_INDEX)
    entries = [request.path for request in proxy.seen(r"^GET .*/wal/.*\.arrow")]
    assert len(entries) == len(set(entries)) >= 41
    assert words(cold(connect)) == writer.words


def test_buckets_add_one_round_trip_and_share_those_of_a_batch_of_keys(connect, minio, proxy):
    writer = Writer(connect, minio, write_spec=LsmWriteSpec.bucket("id", 3))
    expect_round_trips(proxy, 3, lambda: cold(connect))
    writer.add_fresh_rows(sstables=1, entries=2)
    keys = list(range(1, ROWS, 9973))

    def look_up():
        found = cold(connect, read_consistency_interval=HOUR).get_many(keys)
        assert words(found) == {key: writer.words[key] for key in keys}

    expect_round_trips(proxy, 5 + 6, look_up)


def test_the_first_read_sees_what_was_written_since_the_opening(connect, writer):
    reader = cold(connect)
    writer.upsert([5], "later")
    assert reader.get(5)["word"] == "later"
    writer.upsert([6], "compacted")
    writer.table.checkpoint_lsm()
    assert reader.get(6)["word"] == "compacted"


def test_keys_are_read_in_the_terms_of_columns_that_changed_since_the_opening(connect):
    db = connect(manual_maintenance=True)
    db.create_table("items", [{"a": 1, "b": 2}], primary_key=["a", "b"])
    reader = cold(connect)
    db.create_table("items", [{"a": 1, "b": 2}], primary_key=["b", "a"], mode="overwrite")
    assert reader.get_many([(2, 1)]).to_pylist() == [{"a": 1, "b": 2}]
    db.create_table("items", [{"c": "x"}], primary_key="c", mode="overwrite")
    assert reader.get_many(["x"]).to_pylist() == [{"c": "x"}]


def test_a_flush_and_a_clean_up_in_the_middle_of_an_opening_lose_nothing(connect, proxy, writer):
    writer.add_fresh_rows(sstables=1, entries=1)
    once = itertools.count()

    def overtake(request):
        if not next(once):
            writer.table.optimize(cleanup_older_than=timedelta(0))
        return request.forward()

    proxy.rule = always(r"^GET .*/manifest/version_hint", overtake)
    assert words(cold(connect, read_consistency_interval=HOUR)) == writer.words


def flip_a_bit(request):
    reply = request.forward()
    middle = len(reply.body) // 2
    reply.body = reply.body[:middle] + bytes([reply.body[middle] ^ 1]) + reply.body[middle + 1 :]
    return reply


def test_rows_die_all_the_same_without_a_kill_list(connect, proxy, writer):
    writer.add_fresh_rows(sstables=2, entries=3)
    for fault in (error(404, "NoSuchKey"), flip_a_bit):
        proxy.rule, proxy.faults = always(r"^GET .*\.kills-", fault), 0
        assert words(cold(connect)) == writer.words
        assert proxy.faults == 2


def test_rows_die_in_a_fragment_that_is_newer_than_the_kill_lists(connect, proxy, writer):
    writer.upsert(range(0, ROWS, 50), "compacted later")
    writer.table.flush_lsm()
    writer.add_fresh_rows(sstables=0, entries=10)
    writer.table.compact_lsm()
    expect_round_trips(proxy, 3 + 4, lambda: cold(connect))  # For all the entries' keys at once.
    assert proxy.seen(KEY_INDEX)
    assert words(cold(connect)) == writer.words


def past_the_head(fault):
    def rule(request):
        is_head = request.headers.get("range", "").startswith("bytes=0-")
        return fault if request.matches(KEY_INDEX) and not is_head else None

    return rule


def test_a_key_index_is_built_again_only_if_it_is_lost(connect, proxy, writer):
    def zeros(request):
        reply = request.forward()
        reply.body = bytes(len(reply.body))
        return reply

    for rule in (always(KEY_INDEX, error(503, "SlowDown")), past_the_head(error(503, "SlowDown"))):
        reader = connect({"client_max_retries": 1}).open_table("items")
        proxy.rule = rule
        with pytest.raises(UpwellError, match=r"\.key-.*503"):
            reader.get(77)
        proxy.rule = None
        assert reader.get(77)["word"] == "base"
        assert not proxy.seen("^PUT")

    gone = error(404, "NoSuchKey")
    for rule in (always(KEY_INDEX, gone), past_the_head(gone), past_the_head(zeros)):
        proxy.rule = rule
        proxy.requests.clear()
        reader = cold(connect)
        assert [reader.get(key) for key in (77, -1)] == [{"id": 77, "word": "base"}, None]
        assert len(proxy.seen(r"^PUT .*\.key-")) == 1
