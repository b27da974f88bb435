"""Write specs, shard ids and shard manifests, against the lancedb package."""

import uuid

import lance
import lancedb
import numpy as np
import pyarrow as pa
import pytest
from manifest_tool import BUCKET, IDENTITY, UNSHARDED, Refused, commit, fragments, run, show
from peer import RTEWriteSpec

INTEGERS = [pa.type_for_alias(f"{u}int{n}") for u in ["", "u"] for n in [8, 16, 32, 64]]
IDENTITY_TYPES = [pa.bool_(), *INTEGERS, pa.string(), pa.large_string()]
TIMES = [pa.date32(), pa.time32("ms"), pa.time64("ns"), pa.timestamp("us", "UTC")]
BUCKET_TYPES = [*IDENTITY_TYPES, pa.float32(), pa.float64(), *TIMES]
KEY = pa.field("id", pa.int64(), nullable=False)


def open_table(directory):
    return lancedb.connect(directory).open_table("t")


def upsert(table, rows):
    table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all().execute(rows)


def samples(kind, count):
    """Values whose first is negative or not ASCII, where the type allows."""
    chance = np.random.default_rng(7)
    if kind == pa.bool_():
        return pa.array([True, False])
    if kind in (pa.string(), pa.large_string()):
        words = ["".join(chance.choice(list("aé€😀z"), i % 9)) for i in range(count)]
        return pa.array(["é", *words], kind)
    raw = b"\xfe" * kind.byte_width + chance.bytes(count * kind.byte_width)
    values = pa.Array.from_buffers(kind, count + 1, [None, pa.py_buffer(raw)])
    if pa.types.is_floating(kind):
        return pa.concat_arrays([values, pa.array([0.0, -0.0, np.nan, -np.nan, np.inf], kind)])
    return values


def route(directory, values, buckets):
    rows = pa.table({"part": values})
    with pa.ipc.new_file(directory / "rows.arrow", rows.schema) as writer:
        writer.write_table(rows)
    return run("route", directory, "rows.arrow", buckets)


@pytest.mark.parametrize("kind", BUCKET_TYPES, ids=str)
def test_buckets_match_lance(tmp_path, kind):
    values = pa.concat_arrays([samples(kind, 200), pa.nulls(1, kind)])
    batch = pa.record_batch({"part": values})
    field = lance.ShardingField("bucket", [0], "bucket", None, "int32", {"num_buckets": "1000"})
    schema = lance.schema.LanceSchema.from_pyarrow(batch.schema)
    buckets = lance.evaluate_sharding_spec(batch, lance.ShardingSpec(1, [field]), schema)[0]
    namespace = uuid.UUID(bytes=b"LSMWRITE_SHARD01")
    expected = [str(uuid.uuid5(namespace, f"bucket-{n}")) for n in buckets.to_pylist()]
    assert route(tmp_path, values, 1000) == expected


@pytest.mark.parametrize(
    ("kind", "buckets"),
    [(kind, 1000) for kind in BUCKET_TYPES] + [(kind, 0) for kind in IDENTITY_TYPES],
    ids=str,
)
def test_lancedb_writes_to_the_shard_that_we_name(tmp_path, kind, buckets):
    rows = pa.table({"id": [1], "part": samples(kind, 0)[:1]})
    lance.write_dataset(rows.schema.empty_table(), tmp_path / "t.lance")
    spec = {"sharding": [BUCKET if buckets else IDENTITY, 1, buckets]}
    commit(tmp_path / "t.lance", "set_key", key=[0])
    commit(tmp_path / "t.lance", "set_mem_wal", mem_wal=spec)
    table = open_table(tmp_path)
    upsert(table, rows)
    table.close_rte_writers()
    written = [path.name for path in (tmp_path / "t.lance" / "_mem_wal").iterdir()]
    assert written == route(tmp_path, rows["part"], buckets)


@pytest.mark.parametrize(
    ("kind", "buckets"),
    [
        (pa.binary(), 4),
        (pa.date64(), 4),
        (pa.duration("s"), 4),
        (pa.float64(), 0),
        (pa.date32(), 0),
    ],
    ids=str,
)
def test_types_that_lancedb_cannot_shard_by_are_refused(tmp_path, kind, buckets):
    rows = pa.table({"id": [1], "part": pa.nulls(1, kind)})
    table = lancedb.connect(tmp_path).create_table("t", rows.cast(rows.schema.set(0, KEY)))
    table.set_unenforced_primary_key("id")
    spec = RTEWriteSpec.bucket("part", buckets) if buckets else RTEWriteSpec.identity("part")
    with pytest.raises((ValueError, RuntimeError), match="shard"):
        table.enable_rte(spec)
    with pytest.raises(Refused, match='column "part" is'):
        route(tmp_path, rows["part"], buckets)


SPECS = [
    (RTEWriteSpec.unsharded(), [UNSHARDED, -1, 0]),
    (RTEWriteSpec.bucket("id", 16), [BUCKET, 0, 16]),
    *[(RTEWriteSpec.identity(f"c{i}"), [IDENTITY, i + 1, 0]) for i in range(len(IDENTITY_TYPES))],
]


@pytest.mark.parametrize(("spec", "sharding"), SPECS, ids=[str(s) for _, s in SPECS])
def test_our_spec_and_key_are_the_ones_that_lancedb_writes(tmp_path, spec, sharding):
    schema = pa.schema([KEY, *((f"c{i}", t) for i, t in enumerate(IDENTITY_TYPES))])
    defaults = {"durable_write": "false"}
    database = lancedb.connect(tmp_path)
    theirs = database.create_table("theirs", schema=schema)
    theirs.set_unenforced_primary_key("id")
    theirs.enable_rte(spec.with_writer_config_defaults(defaults))
    seen = show(tmp_path / "theirs.lance")
    assert (seen["mem_wal"]["sharding"], seen["fields"][0]["key"]) == (sharding, 1)

    database.create_table("t", schema=schema)
    commit(tmp_path / "t.lance", "set_key", key=[0])
    commit(tmp_path / "t.lance", "set_mem_wal", mem_wal=seen["mem_wal"])
    ours, theirs = lance.dataset(tmp_path / "t.lance"), lance.dataset(tmp_path / "theirs.lance")
    no_directory = {"dir_id": ""}  # Every release can find the shards of a spec without one.
    assert ours.mem_wal_index_details().get("dir_id", "") == ""
    details = [dataset.mem_wal_index_details() | no_directory for dataset in (ours, theirs)]
    assert details[0] == details[1]
    assert ours.schema.equals(theirs.schema, check_metadata=True)
    assert open_table(tmp_path).get_rte_spec().writer_config_defaults == defaults


def test_a_shard_passes_from_lancedb_to_us_and_back(tmp_path):
    path = tmp_path / "t.lance"
    spec = {"sharding": [UNSHARDED, -1, 0]}
    commit(path, "create", schema="id int64 primary key, n int64", file_version=2, mem_wal=spec)
    table = open_table(tmp_path)
    upsert(table, pa.table({"id": [1, 2], "n": [0, 0]}))
    table.close_rte_writers()
    (shard,) = run("shards", path)
    assert (shard["epoch"], shard["sstables"], shard["ours"]) == (1, [[1, 2]], False)
    assert shard["wal"] == list(range(1, shard["replay_after"] + 1)) != []

    claimed = run("claim", path, shard["id"])
    assert claimed == {**shard, "version": shard["version"] + 1, "epoch": 2, "ours": True}
    upsert(table, pa.table({"id": [3], "n": [0]}))
    table.close_rte_writers()
    (shard,) = run("shards", path)
    assert (shard["epoch"], shard["sstables"]) == (3, [[1, 2], [2, 1]])

    # Other values in the base table show that LanceDB skips the generation marked as compacted.
    added = fragments(path, pa.table({"id": [1, 2], "n": [9, 9]}, table.schema))
    commit(path, "update", added=added, shard=shard["id"], generation=1)
    found = open_table(tmp_path).search().to_arrow().sort_by("id")
    assert found["n"].to_pylist() == [9, 9, 0]

    commit(path, "unset_mem_wal")
    assert open_table(tmp_path).get_rte_spec() is None


def test_generations_are_kept_until_maintained_indexes_catch_up(tmp_path):
    def rows(ids):
        vectors = np.random.default_rng(len(ids)).random(len(ids) * 4, dtype=np.float32)
        column = pa.FixedSizeListArray.from_arrays(vectors, 4)
        return pa.table([ids, column], schema=pa.schema([KEY, ("v", column.type)]))

    path, shard = tmp_path / "t.lance", "aa48498d-ac91-59e2-8452-69f46010ace2"
    dataset = lance.write_dataset(rows(list(range(300))), path)
    dataset.create_index("v", "IVF_FLAT", num_partitions=1)
    table = open_table(tmp_path)
    table.set_unenforced_primary_key("id")
    commit(path, "set_mem_wal", mem_wal={"sharding": [UNSHARDED, -1, 0], "maintained": ["v_idx"]})

    def compact(generation):
        added = fragments(path, rows([300 + generation]))
        return commit(path, "update", added=added, shard=shard, generation=generation)

    seen = compact(1)
    assert [f["pinned"] for f in seen["fragments"]] == [True, False]
    assert (seen["mem_wal"]["catchup"], seen["mem_wal"]["removable"]) == (
        {"v_idx": {shard: 0}},
        [0],
    )
    open_table(tmp_path).optimize()
    seen = compact(2)["mem_wal"]
    assert (seen["catchup"], seen["removable"]) == ({"v_idx": {shard: 1}}, [1])
    lance.dataset(path).drop_index("v_idx")
    assert show(path)["mem_wal"]["removable"] == [2]
