"""Versions that we commit and versions that pylance commits, each read by the other."""

import datetime
import shutil
from unittest.mock import ANY

import lance
import numpy as np
import pyarrow as pa
import pytest
from manifest_tool import Refused, commit, deleting, fragments, show

SHARD = "aa48498d-ac91-59e2-8452-69f46010ace2"
SCHEMA = pa.schema([pa.field("id", pa.int64(), nullable=False), ("text", pa.string())])


def rows(ids, word="old"):
    ids = list(ids)
    return pa.table({"id": ids, "text": [f"{word} n{i}" for i in ids]}, SCHEMA)


def ids_in(table, **scan):
    dataset = lance.dataset(table)
    dataset.validate()
    return sorted(dataset.to_table(**scan)["id"].to_pylist())


@pytest.fixture
def table(tmp_path):
    """Rows 0 to 29, in three fragments."""
    path = tmp_path / "t.lance"
    lance.write_dataset(rows(range(30)), path, max_rows_per_file=10)
    return path


POINT = pa.struct([("x", pa.int32()), pa.field("y", pa.list_(pa.string()), nullable=False)])
TYPES = {
    **{name: pa.type_for_alias(name) for name in ["null", "bool", "float16", "float32", "float64"]},
    **{f"{u}int{n}": pa.type_for_alias(f"{u}int{n}") for u in ["", "u"] for n in [8, 16, 32, 64]},
    **{t: pa.type_for_alias(t) for t in ["string", "large_string", "binary", "large_binary"]},
    "date32": pa.date32(),
    "date64": pa.date64(),
    "decimal(12, 2)": pa.decimal128(12, 2),
    "decimal256(50, -3)": pa.decimal256(50, -3),
    "time32(s)": pa.time32("s"),
    "time64(ns)": pa.time64("ns"),
    "duration(ms)": pa.duration("ms"),
    "timestamp(us)": pa.timestamp("us"),
    "timestamp(ns, +08:00)": pa.timestamp("ns", "+08:00"),
    "fixed_binary(16)": pa.binary(16),
    "vector(4)": pa.list_(pa.float32(), 4),
    "fixed_list<vector(2, float16), 3>": pa.list_(pa.list_(pa.float16(), 2), 3),
    "fixed_list<timestamp(us, UTC), 2>": pa.list_(pa.timestamp("us", "UTC"), 2),
    "dictionary<int8, string>": pa.dictionary(pa.int8(), pa.string()),
    "struct<x: int32, y: list<string> not null>": POINT,
    "list<struct<x: int32, y: list<string> not null>>": pa.list_(POINT),
    "large_list<struct<x: int32, y: list<string> not null>>": pa.large_list(POINT),
    "fixed_list<struct<x: int32, y: list<string> not null>, 2>": pa.list_(POINT, 2),
    "map<string, list<int8>>": pa.map_(pa.string(), pa.list_(pa.int8())),
}


def test_every_type_is_spelt_and_numbered_as_lance_does(tmp_path):
    arrow = pa.schema([(f"c{i}", t) for i, t in enumerate(TYPES.values())])
    text = ", ".join(f"c{i} {t}" for i, t in enumerate(TYPES))
    ours = commit(tmp_path / "ours", "create", schema=text, file_version=2)
    lance.write_dataset(arrow.empty_table(), tmp_path / "theirs", data_storage_version="2.2")
    assert lance.dataset(tmp_path / "ours").schema == arrow
    theirs = show(tmp_path / "theirs")
    assert (theirs["fields"], theirs["next_field_id"]) == (ours["fields"], ours["next_field_id"])
    assert ours["ours"] and not theirs["ours"]


def test_metadata_and_extension_types_survive_a_schema_change(tmp_path):
    brain = pa.field("item", pa.binary(2), metadata={"ARROW:extension:name": "lance.bfloat16"})
    fields = [
        pa.field("id", pa.int64(), False, {"lance-schema:unenforced-primary-key": "true"}),
        pa.field("j", pa.json_()),
        pa.field("b", pa.list_(brain, 4), metadata={"unit": "é"}),
    ]
    before = lance.write_dataset(pa.schema(fields, {"owner": "x"}).empty_table(), tmp_path)
    before.update_metadata({"table": "level"})
    assert [f["key"] for f in commit(tmp_path, "merge", add="n int8")["fields"]] == [1, 0, 0, 0]
    after = lance.dataset(tmp_path)
    assert after.schema.remove(3) == before.schema
    assert after.schema.field("b").metadata == {b"unit": "é".encode()}
    assert (after.schema.metadata, after.metadata) == ({b"owner": b"x"}, {"table": "level"})


@pytest.mark.parametrize("version", ["2.0", "2.1", "2.2"])
def test_pylance_continues_a_table_that_we_create(tmp_path, version):
    added = fragments(tmp_path, rows(range(10)), mode="create", data_storage_version=version)
    added[0]["deleted"] = [1, 8]
    schema = "id int64 not null, text string"
    commit(tmp_path, "create", schema=schema, file_version=int(version[2]), added=added)
    dataset = lance.write_dataset(rows([10]), tmp_path, mode="append")
    dataset.delete("id = 2")
    assert dataset.data_storage_version == version
    assert ids_in(tmp_path) == [0, 3, 4, 5, 6, 7, 9, 10]
    seen = show(tmp_path)
    assert [(f["id"], f["deleted"]) for f in seen["fragments"]] == [(0, [1, 2, 8]), (1, [])]
    assert seen["file_version"] == version
    with pytest.raises(Refused, match="already a table"):
        commit(tmp_path, "create", schema=schema)


def test_a_file_of_another_version_sets_the_flag_for_mixing(tmp_path):
    lance.write_dataset(rows([0]), tmp_path / "t", data_storage_version="2.1")
    added = fragments(tmp_path / "other", rows([1]), mode="create", data_storage_version="2.2")
    shutil.copytree(tmp_path / "other" / "data", tmp_path / "t" / "data", dirs_exist_ok=True)
    commit(tmp_path / "t", "append", added=added)
    assert ids_in(tmp_path / "t") == [0, 1]


@pytest.mark.parametrize("predicate", ["id % 1000 = 7", "id % 3 = 0", "id > 9 and id < 70000"])
def test_deletion_files_both_ways(tmp_path, predicate):
    numbers = pa.table({"id": pa.array(np.arange(80_000))})
    dataset = lance.write_dataset(numbers, tmp_path)
    doomed = dataset.to_table(filter=predicate)["id"].to_pylist()
    dataset.delete(predicate)
    assert show(tmp_path)["fragments"][0]["deleted"] == doomed
    ours = set(range(0, 60_000, 7)) | {79_999}
    lance.write_dataset(numbers, tmp_path, mode="overwrite")
    fragment = show(tmp_path)["fragments"][0]["id"]
    commit(tmp_path, "delete", updated=[deleting(fragment, 80_000, ours)])
    assert ids_in(tmp_path) == sorted(set(range(80_000)) - ours)


@pytest.mark.parametrize("inverted", [True, False])
def test_history_tags_and_references(tmp_path, inverted):
    dataset = lance.write_dataset(rows(range(10)), tmp_path, enable_v2_manifest_paths=inverted)
    dataset.create_scalar_index("id", "BTREE")
    dataset.tags.create("indexed", 2)
    dataset.delete("id = 3")
    commit(tmp_path, "append", added=fragments(tmp_path, rows([10])))
    latest = commit(tmp_path, "config", config={"a": "b"})
    assert (tmp_path / "_versions" / "5.manifest").exists() != inverted

    dataset = lance.dataset(tmp_path)
    stamp = dataset.versions()[-1]["timestamp"].timestamp()
    assert latest["timestamp_ns"] / 1e9 == pytest.approx(stamp, abs=1e-3)
    dataset.cleanup_old_versions(
        datetime.timedelta(0), delete_unverified=True, error_if_tagged_old_versions=False
    )
    tagged, latest = show(tmp_path, "indexed"), show(tmp_path)
    assert (latest["versions"], latest["pinned_versions"], tagged["version"]) == ([2, 5], [2], 2)
    kept = {str(p.relative_to(tmp_path)) for p in tmp_path.glob("[_d]*/*")}
    kept -= {"_refs/tags", "_versions/latest_version_hint.json"}
    kept -= {"_upwell/board", "_upwell/spare.manifest"}
    assert kept == {*tagged["references"], *latest["references"]}
    with pytest.raises(Refused, match="no version 3"):
        show(tmp_path, 3)
    with pytest.raises(Refused, match='no tag "other"'):
        show(tmp_path, "other")


def test_a_branch_pins_the_version_that_it_starts_from(table):
    commit(table, "config", config={"a": "b"})
    branch = lance.dataset(table).create_branch("side", 1)
    lance.write_dataset(rows([99]), branch, mode="append").tags.create("far", ("side", 2))
    assert show(table)["pinned_versions"] == [1]
    with pytest.raises(Refused, match="on a branch"):
        show(table, "far")


def test_lance_can_restore_one_of_our_versions(table):
    commit(table, "delete", removed=[0])
    commit(table, "delete", removed=[2])
    lance.dataset(table, version=2).restore()
    seen = commit(table, "append", added=fragments(table, rows([50])))
    assert [f["id"] for f in seen["fragments"]] == [1, 2, 3]
    assert not show(table, 4)["ours"]


def test_a_nullable_column_made_the_key_admits_no_late_null(tmp_path):
    stale = lance.write_dataset(pa.table({"a": [1], "b": ["x"]}), tmp_path)
    late = pa.table({"a": [None], "b": ["y"]}, stale.schema)
    operation = lance.LanceOperation.Append(lance.fragment.write_fragments(late, stale))
    assert [f["key"] for f in commit(tmp_path, "set_key", key=[1, 0])["fields"]] == [2, 1]
    with pytest.raises(OSError, match="conflict"):
        lance.LanceDataset.commit(stale, operation, read_version=1)
    dataset = lance.write_dataset(pa.table({"a": [2], "b": ["z"]}), tmp_path, mode="append")
    assert [f.nullable for f in dataset.schema] == [False, False]
    assert dataset.to_table()["a"].to_pylist() == [1, 2]


def traces_of_lance(table):
    """What our next commit records of the latest version, which is Lance's."""
    return {
        "upwell.foreign_version": str(lance.dataset(table).version),
        "upwell.lance_release": lance.__version__.split(".")[0],
        "upwell.lineage": ANY,
        "upwell.parent_lineage": ANY,
    }


def test_config_is_edited_and_kept(table):
    lance.dataset(table).update_config({"theirs": "1", "doomed": "2"})
    foreign = traces_of_lance(table)
    commit(table, "config", config={"ours": "", "doomed": None})
    commit(table, "delete", removed=[0], config={"upwell.x": "y"})
    lance.dataset(table).delete("id = 11")
    expected = {"theirs": "1", "ours": "", "upwell.x": "y", **foreign}
    assert lance.dataset(table).config() == show(table)["config"] == expected


def test_an_overwrite_drops_indexes_and_keeps_config(table):
    lance.dataset(table).create_scalar_index("id", "BTREE")
    foreign = traces_of_lance(table)
    commit(table, "config", config={"a": "b"})
    commit(table, "overwrite", schema="id int64, other float64")
    dataset = lance.write_dataset(pa.table({"id": [7], "other": [0.5]}), table, mode="append")
    assert dataset.to_table().to_pylist() == [{"id": 7, "other": 0.5}]
    history = dict.fromkeys(["upwell.replaced_version", "upwell.barrier_version"], "4")
    assert (dataset.describe_indices(), dataset.config()) == ([], {"a": "b", **foreign, **history})


def test_columns_are_added_renamed_and_dropped(tmp_path):
    nested = rows(range(3)).append_column("s", pa.array([{"a": 1, "b": 2}] * 3))
    dataset = lance.write_dataset(nested, tmp_path, data_storage_version="2.2")
    dataset.create_scalar_index("text", "BTREE")
    dataset.create_scalar_index("id", "BTREE")
    commit(tmp_path, "merge", add="extra list<int8>")
    commit(tmp_path, "merge", at=["s"], add="c string")
    commit(tmp_path, "project", at=["s"], drop="a")
    commit(tmp_path, "project", at=["id"], rename="key")
    commit(tmp_path, "project", drop="text")
    dataset = lance.dataset(tmp_path)
    found = dataset.to_table(filter="key = 1").to_pylist()
    assert found == [{"key": 1, "s": {"b": 2, "c": None}, "extra": None}]
    assert [index.name for index in dataset.describe_indices()] == ["id_idx"]


def test_a_filled_column_joins_the_fragments_and_its_id_is_not_reused(table):
    updated = []
    for fragment in lance.dataset(table).get_fragments():
        described = fragment.merge_columns({"twice": "id * 2"})[0].to_json()
        updated.append({**described, "files": described["files"][1:]})
    commit(table, "merge", add="twice int64 not null", updated=updated)
    assert ids_in(table, filter="twice = 42") == [21]
    dropped = commit(table, "project", drop="twice")
    assert [f["files"] for f in dropped["fragments"]] == [1, 1, 1]
    lance.dataset(table).delete("id = 0")
    assert commit(table, "merge", add="next int8")["fields"][2]["id"] == 3


def test_lance_indexes_stay_right_through_our_commits(tmp_path):
    vectors = np.random.default_rng(1).random((400, 8), dtype=np.float32)

    def with_vectors(ids, word="old"):
        column = pa.FixedSizeListArray.from_arrays(vectors[list(ids)].ravel(), 8)
        return rows(ids, word).append_column("v", column)

    dataset = lance.write_dataset(with_vectors(range(400)), tmp_path, max_rows_per_file=100)
    dataset.create_scalar_index("id", "BTREE")
    dataset.create_scalar_index("text", "INVERTED")
    dataset.create_index("v", "IVF_FLAT", num_partitions=1)
    replaced = fragments(tmp_path, with_vectors([5], "new"))
    commit(tmp_path, "update", updated=[deleting(0, 100, [5, 6])], removed=[3], added=replaced)
    merged = fragments(tmp_path, with_vectors([i for i in range(200) if i not in (5, 6)]))
    seen = commit(tmp_path, "rewrite", removed=[0, 1], added=merged)
    assert [(f["id"], len(f["indexes"])) for f in seen["fragments"]] == [(2, 3), (4, 0), (5, 0)]

    live = [i for i in range(300) if i != 6]
    for _ in range(2):
        assert ids_in(tmp_path, filter="id >= 0") == live
        assert ids_in(tmp_path, full_text_query="old") == [i for i in live if i != 5]
        for probe in [5, 6, 150, 250, 350]:
            nearest = np.argsort(((vectors[live] - vectors[probe]) ** 2).sum(axis=1))[:5]
            found = ids_in(tmp_path, nearest={"column": "v", "q": vectors[probe], "k": 5})
            assert found == sorted(live[i] for i in nearest)
        lance.dataset(tmp_path).optimize.optimize_indices()
        lance.dataset(tmp_path).optimize.compact_files()


def test_lance_uses_an_index_that_we_list_at_creation(tmp_path):
    vectors = np.random.default_rng(2).random((300, 4), dtype=np.float32)
    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), 4)
    built = lance.write_dataset(pa.table({"id": range(300), "v": column}), tmp_path / "built")
    built.create_index("v", "IVF_FLAT", num_partitions=1)
    ours = tmp_path / "ours"
    for folder in ["data", "_indices"]:
        shutil.copytree(tmp_path / "built" / folder, ours / folder)
    (index,) = (ours / "_indices").iterdir()
    members = {"added": [built.get_fragment(0).metadata.to_json()], "file_version": 2}
    schema = "id int64, v vector(4)"
    commit(ours, "create", schema=schema, index=index.name, indexed_field=1, **members)
    nearest = {"column": "v", "q": vectors[17], "k": 1}
    assert ids_in(ours, nearest=nearest, fast_search=True) == [17]


def compact(table):
    added = fragments(table, rows([3, 30], "new"))
    commit(
        table, "update", updated=[deleting(0, 10, [3, 4])], added=added, shard=SHARD, generation=2
    )
    return {30}, {4}


def append(table):
    commit(table, "append", added=fragments(table, rows([30])))
    return {30}, set()


def delete(table):
    commit(table, "delete", updated=[deleting(0, 10, [4])], removed=[2])
    return set(), {4, *range(20, 30)}


def rewrite(table):
    commit(table, "rewrite", removed=[0, 1], added=fragments(table, rows(range(20))))
    return set(), set()


def metadata_only(kind, **members):
    def change(table):
        commit(table, kind, **members)
        return set(), set()

    return pytest.param(change, id=kind)


def stale_append(dataset):
    operation = lance.LanceOperation.Append(lance.fragment.write_fragments(rows([40]), dataset))
    lance.LanceDataset.commit(dataset, operation, read_version=dataset.version)
    return {40}, set()


def stale_delete(dataset):
    dataset.delete("id in (1, 11)")
    return set(), {1, 11}


def stale_upsert(dataset):
    builder = dataset.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
    builder.execute(rows([3, 40], "theirs"))
    return {40}, set()


def stale_index(dataset):
    dataset.create_scalar_index("id", "BTREE")
    return set(), set()


def stale_compaction(dataset):
    dataset.optimize.compact_files()
    return set(), set()


@pytest.mark.parametrize(
    "theirs", [stale_append, stale_delete, stale_upsert, stale_index, stale_compaction]
)
@pytest.mark.parametrize(
    "ours",
    [
        compact,
        append,
        delete,
        rewrite,
        metadata_only("merge", add="extra int8"),
        metadata_only("project", at=["text"], rename="text"),
        metadata_only("config", config={"a": "b"}),
        metadata_only("set_key", key=[0]),
    ],
)
def test_work_begun_before_our_commit_is_kept_or_retried(table, ours, theirs):
    lance.dataset(table).initialize_mem_wal(unsharded=True)
    stale = lance.dataset(table)
    our_added, our_removed = ours(table)
    try:
        their_added, their_removed = theirs(stale)
    except (OSError, RuntimeError) as conflict:
        assert "Retryable" in str(conflict) and theirs in (stale_index, stale_compaction)
        their_added, their_removed = theirs(lance.dataset(table))
    expected = ({*range(30)} | our_added | their_added) - our_removed - their_removed
    assert ids_in(table, filter="id >= 0") == sorted(expected)
    assert show(table)["mem_wal"]["compacted"] == ({SHARD: 2} if ours is compact else {})


@pytest.mark.parametrize(
    ("options", "metadata", "words"),
    [
        ({"enable_stable_row_ids": True}, None, "stable row ids"),
        ({"data_storage_version": "legacy"}, None, "legacy format"),
        ({"data_storage_version": "2.1"}, {"lance-encoding:blob": "true"}, '"b" is a Lance blob'),
    ],
)
def test_what_we_cannot_read_is_refused_by_name(tmp_path, options, metadata, words):
    schema = pa.schema([pa.field("b", pa.large_binary(), metadata=metadata)])
    lance.write_dataset(pa.table({"b": [b"x"]}, schema), tmp_path, **options)
    with pytest.raises(Refused, match=words):
        show(tmp_path)


def test_a_shallow_clone_is_refused_by_name(table, tmp_path):
    lance.dataset(table).shallow_clone(tmp_path / "clone", 1)
    with pytest.raises(Refused, match="base paths"):
        show(tmp_path / "clone")
