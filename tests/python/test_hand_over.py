"""Shards pass between the upwell command and the lancedb package, in both directions."""

import datetime
import os
import random

import lance
import pyarrow as pa
import pytest
from peer import RTEWriteSpec
from side_by_side import KEY, SCHEMA, Table, merge, rows, words

SEED = int(os.environ.get("UPWELL_SEED", 1))
TURNS = 15 * int(os.environ.get("UPWELL_ROUNDS", 1))


@pytest.fixture(params=["upwell", "lancedb"])
def either(tmp_path, request):
    """Keys 0 to 3 in the base table, which either side has created."""
    table = Table(tmp_path)
    if request.param == "lancedb":
        table.lancedb_create(rows(range(4), "base"))
    else:
        table.create(rows(range(4), "base"))
        table.run("checkpoint")
    return table


@pytest.fixture
def table(tmp_path):
    table = Table(tmp_path)
    table.lancedb_create(rows(range(4), "base"))
    return table


BASE = dict.fromkeys(range(4), "base")


def test_we_replay_lancedbs_wal(either):
    writer = either.lancedb()
    merge(writer, rows([1, 7], "first"))
    merge(writer, rows([7, 8], "second"))
    model = BASE | {1: "first", 7: "second", 8: "second"}
    assert either.tiers() == (4, 0, 4)
    assert words(either.query()) == model
    either.run("flush")
    either.expect(model)
    either.run("compact")
    assert words(either.lance().to_table()) == model


def test_lancedb_replays_our_wal(either):
    either.upsert(rows([1, 7, 7, 9], "ours"))
    either.run("delete", 2, 9)
    assert either.tiers() == (6, 0, 4)
    either.lancedb_flush(rows([8], "theirs"))
    assert either.tiers()[0] == 0
    either.expect({0: "base", 1: "ours", 3: "base", 7: "ours", 8: "theirs"})


def test_sstables_of_both_sides_stack_up_and_we_compact_them(either):
    model = dict(BASE)
    for turn in range(2):
        either.lancedb_flush(rows([turn, 5, 6, 10 + turn], f"theirs {turn}"))
        model |= dict.fromkeys([turn, 5, 6, 10 + turn], f"theirs {turn}")
        either.upsert(rows([5, 20 + turn, 5], f"ours {turn}"))
        either.run("delete", 6, 3)
        either.run("flush")
        model |= dict.fromkeys([5, 20 + turn], f"ours {turn}")
        model = {key: word for key, word in model.items() if key not in (3, 6)}
        either.expect(model)
    either.run("compact")
    assert either.tiers()[:2] == (0, 0)
    assert either.lance().schema.names == ["id", "word"]
    assert words(either.lance().to_table()) == model
    either.gc()
    assert either.generations() == []
    either.expect(model)


@pytest.mark.parametrize(("flusher", "version"), [("upwell", "2.0"), ("lancedb", "2.2")])
def test_our_deletes_reach_lancedb_past_columns_that_cannot_be_null(tmp_path, flusher, version):
    pair = pa.struct([pa.field("a", pa.int32(), False)])
    schema = pa.schema([KEY, SCHEMA[1].with_nullable(False), pa.field("pair", pair, False)])

    def batch(ids, word):
        return pa.table([*rows(ids, word).columns, [{"a": 1}] * len(ids)], schema=schema)

    table = Table(tmp_path)
    lance.write_dataset(batch(range(4), "base"), table.path, data_storage_version=version)
    table.run("enable", "--key", "id")
    table.run("delete", 1)
    if flusher == "upwell":
        table.upsert(batch([2, 2], "new"))
        table.run("flush")
    else:
        table.lancedb_flush(batch([2, 2], "new"))
    model = {0: "base", 2: "new", 3: "base"}
    table.expect(model)
    assert table.query().schema == schema
    table.run("compact")
    assert table.lance().data_storage_version == version
    assert words(table.lance().to_table()) == model


def test_no_row_returns_when_either_side_sets_the_spec_again(table):
    table.upsert(rows([1, 5], "old"))
    table.run("spec", "unset")
    table.lancedb().delete("id = 5")
    table.lancedb().enable_rte(RTEWriteSpec.unsharded())
    table.expect(BASE | {1: "old"})
    table.lancedb_flush(rows([6], "theirs"))
    table.run("compact")
    table.lancedb().disable_rte()
    table.lancedb().delete("id = 6")
    table.run("spec", "set")
    table.lancedb_flush(rows([7], "theirs"))
    table.expect(BASE | {1: "old", 7: "theirs"})


def test_we_replay_entries_without_tombstones_or_field_ids(table):
    table.upsert(rows([5], "ours"))
    (shard,) = table.json("stats")["buckets"]
    position = shard["wal_entry_position_last_seen"] + 1
    name = next(table.path.glob("*_mem_wal/*/wal")) / f"{f'{position:064b}'[::-1]}.arrow"
    entry = rows([5, 6], "bare").replace_schema_metadata(
        {"writer_epoch": str(shard["writer_epoch"])}
    )
    with pa.ipc.new_stream(name, entry.schema) as stream:
        stream.write_table(entry)
    table.run("flush")
    table.expect(BASE | {5: "bare", 6: "bare"})


@pytest.mark.parametrize("clean_up", [False, True])
def test_we_fence_lancedbs_writer(table, clean_up):
    writer = table.lancedb()
    merge(writer, rows([5], "theirs"))
    for key in (6, 7):
        table.upsert(rows([key], "ours"))
    if clean_up:
        table.run("checkpoint")
        assert "wal" in {file["kind"] for file in table.gc()["removed"]}
    with pytest.raises(Exception, match=r"(?i)fenced"):
        merge(writer, rows([8], "late"))
    assert words(table.query()) == BASE | {5: "theirs", 6: "ours", 7: "ours"}


@pytest.mark.parametrize("clean_up", [None, "before", "after"])
def test_lancedb_fences_our_writer(table, clean_up):
    table.upsert(rows([4], "ours"))
    table.upsert(rows([4], "ours"))
    if clean_up == "before":
        table.run("checkpoint")
        table.gc()
    with table.stream() as send:
        assert send(id=5, word="ours")
        table.lancedb_flush(rows([6], "theirs"))
        table.lancedb_flush(rows([7], "theirs"))
        if clean_up == "after":
            table.run("compact")
            assert "wal" in {file["kind"] for file in table.gc()["removed"]}
        assert not send(id=8, word="late")
        assert send.process.wait() == 1
        assert "writer" in send.process.stderr.read()
    table.expect(BASE | {4: "ours", 5: "ours", 6: "theirs", 7: "theirs"})


def test_lancedb_finds_the_tail_among_the_sentinels_that_clean_up_leaves(table):
    model = dict(BASE)
    for key in range(10, 15):
        table.upsert(rows([key], "ours"))
        model[key] = "ours"
    table.run("checkpoint")
    table.gc()
    writer = table.lancedb()
    merge(writer, rows([10, 20], "theirs"))
    table.upsert(rows([20], "ours"))
    table.run("flush")
    table.expect(model | {10: "theirs", 20: "ours"})


def test_random_turns_of_both_sides_match_a_model(table):
    chance, model = random.Random(SEED), dict(BASE)
    for turn in range(TURNS):
        keys, word = chance.choices(range(12), k=4), f"turn {turn}"
        step = chance.choice(["upsert", "delete", "merge", "their flush", "tidy", "their tidy"])
        if step == "upsert":
            table.upsert(rows(keys, word))
        elif step == "merge":
            merge(table.lancedb(), rows(keys, word))
        elif step == "their flush":
            table.lancedb_flush(rows(keys, word))
        elif step == "delete":
            table.run("delete", *keys)
            model = {key: value for key, value in model.items() if key not in keys}
        elif step == "tidy":
            table.run(chance.choice(["flush", "compact", "checkpoint", "optimize"]))
            table.gc(*["--foreign-versions"] * chance.randrange(2))
        else:
            table.lance().optimize.compact_files()
            table.lance().cleanup_old_versions(datetime.timedelta(0))
        if step in ("upsert", "merge", "their flush"):
            model |= dict.fromkeys(keys, word)
        assert words(table.query()) == model, (turn, step)
        if step == "their flush":
            assert words(table.lancedb_rows()) == model, turn
    assert table.json("verify")["damage"] == []


SPECS = {
    "bucket:id:3": RTEWriteSpec.bucket("id", 3),
    "identity:id": RTEWriteSpec.identity("id"),
}


@pytest.mark.parametrize("maker", ["upwell", "lancedb"])
@pytest.mark.parametrize("shard", SPECS)
def test_sharded_tables_pass_both_ways(tmp_path, shard, maker):
    table = Table(tmp_path)
    if maker == "lancedb":
        table.lancedb_create(rows(range(4), "base"), SPECS[shard])
    else:
        table.create(rows(range(4), "base"), "--shard", shard)
    table.upsert(rows(range(2, 8), "ours"))
    shards = {path.name for path in table.path.glob("_mem_wal/*")}
    for key in (3, 6):  # LanceDB writes to one shard at a time.
        table.lancedb_flush(rows([key], "theirs"))
    writer = table.lancedb()
    merge(writer, rows([7], "unflushed"))
    assert {path.name for path in table.path.glob("_mem_wal/*")} == shards
    model = BASE | dict.fromkeys(range(2, 8), "ours") | {3: "theirs", 6: "theirs", 7: "unflushed"}
    assert words(table.arrow("get", *model)) == model
    table.run("flush")
    table.expect(model)
    table.run("compact")
    assert words(table.lance().to_table()) == model


def keys_of(kind, numbers):
    if pa.types.is_integer(kind):
        low = -100 if pa.types.is_signed_integer(kind) else 0
        return pa.array([low + n for n in numbers], kind)
    if pa.types.is_timestamp(kind):
        return pa.array([n - 100 for n in numbers], kind)
    if pa.types.is_date(kind):
        return pa.array([datetime.date(1969, 12, 1) + datetime.timedelta(n) for n in numbers], kind)
    if pa.types.is_fixed_size_binary(kind):
        return pa.array([n.to_bytes(kind.byte_width, "little") for n in numbers], kind)
    return pa.array([f"é\0{n}" if n % 2 else str(n) for n in numbers]).cast(kind)


KEY_TYPES = [[pa.int32()], [pa.uint8()], [pa.string()], [pa.large_binary()], [pa.binary(2)]]
KEY_TYPES += [
    [pa.timestamp("us", "UTC")],
    [pa.date32()],
    [pa.string(), pa.int16()],
    [pa.uint64(), pa.binary(), pa.date32()],
]


@pytest.mark.parametrize("kinds", KEY_TYPES, ids=lambda kinds: "+".join(map(str, kinds)))
def test_lancedb_hides_old_rows_by_our_key_index(tmp_path, kinds):
    names = [f"k{i}" for i in range(len(kinds))]
    schema = pa.schema(
        [*(pa.field(*f, False) for f in zip(names, kinds, strict=True)), KEY, SCHEMA[1]]
    )

    def batch(numbers, word):
        keys = [keys_of(kind, numbers) for kind in kinds]
        return pa.table([*keys, *rows(numbers, word).columns], schema=schema)

    table = Table(tmp_path)
    lance.write_dataset(batch(range(200), "base"), table.path)
    table.run("enable", "--key", ",".join(names))
    newer = [n * 37 % 211 for n in range(120)]
    table.upsert(batch(newer, "ours"))
    table.run("delete", "--where", "id % 10 = 3")
    table.run("flush")
    model = dict.fromkeys(range(200), "base") | dict.fromkeys(newer, "ours")
    table.expect({key: word for key, word in model.items() if key % 10 != 3})


def test_a_key_index_of_several_pages(tmp_path):
    table = Table(tmp_path)
    table.lancedb_create(rows(range(0, 30_000, 7), "base"))
    newer = [n * 7919 % 30_011 for n in range(20_000)]
    table.upsert(rows(newer, "ours"))
    table.run("flush")
    assert table.tiers()[1] == len(newer)
    table.expect(dict.fromkeys(range(0, 30_000, 7), "base") | dict.fromkeys(newer, "ours"))


# ---- Across schema changes ----


def spread_rows(table):
    """Puts a row in an SSTable and one in the WAL, of each side. The result is LanceDB's writer."""
    table.lancedb_flush(rows([4], "their sstable"))
    table.upsert(rows([5], "our sstable"))
    table.run("flush")
    table.upsert(rows([6], "our wal"))
    writer = table.lancedb()
    merge(writer, rows([7], "their wal"))
    assert table.tiers() == (2, 2, 4)
    return writer


SPREAD = BASE | {4: "their sstable", 5: "our sstable", 6: "our wal", 7: "their wal"}


@pytest.mark.parametrize("flusher", ["upwell", "lancedb"])
@pytest.mark.parametrize("changer", ["upwell", "lancedb"])
def test_a_rename_and_an_add_reach_the_rows_of_both_sides(table, changer, flusher):
    _writer = spread_rows(table)
    if changer == "upwell":
        table.run("alter", "rename", "word", "text")
        table.run("alter", "add", "word string")
    else:
        table.lancedb().alter_columns({"path": "word", "rename": "text"})
        table.lancedb().add_columns(pa.field("word", pa.string()))
    assert words(table.query(), "text") == SPREAD
    last = pa.table([[8], ["new"], ["added"]], schema=table.lance().schema)
    if flusher == "upwell":
        table.upsert(last)
        table.run("flush")
    else:
        table.lancedb_flush(last)
    table.expect(SPREAD | {8: "new"}, "text")
    table.expect(dict.fromkeys(SPREAD) | {8: "added"})
    table.run("compact")
    assert words(table.lance().to_table(), "text") == SPREAD | {8: "new"}


def test_our_drop_and_add_leave_no_old_value_for_either_side(table):
    _writer = spread_rows(table)
    table.run("alter", "drop", "word")
    table.run("alter", "add", "word string")
    assert words(table.query()) == dict.fromkeys(SPREAD)
    table.run("flush")
    table.expect(dict.fromkeys(SPREAD))


@pytest.mark.parametrize("name", ["extra", "other"])
@pytest.mark.parametrize("writer", ["upwell", "lancedb"])
def test_a_field_id_that_lancedb_reuses_brings_no_old_value_back(table, writer, name):
    def extra_id():
        return table.lance().lance_schema.fields()[2].id()

    table.lancedb().add_columns(pa.field("extra", pa.string()))
    first_id, handle = extra_id(), table.lancedb()
    for key in (4, 5):
        batch = rows([key], "fresh").append_column("extra", [["secret"]])
        if writer == "upwell":
            table.upsert(batch)
        else:
            merge(handle, batch)
        if key == 4:
            table.run("flush") if writer == "upwell" else handle.close_rte_writers()
    table.lancedb().drop_columns(["extra"])
    table.lancedb().add_columns(pa.field(name, pa.string()))
    assert extra_id() == first_id
    table.gc("--foreign-versions")
    assert words(table.query(), name) == dict.fromkeys(range(6))
    table.run("checkpoint")
    table.expect(dict.fromkeys(range(6)), name)
    table.expect(BASE | {4: "fresh", 5: "fresh"})
