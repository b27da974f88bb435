"""upwell.ray on a real Ray cluster. test_ray.py runs this file in a network namespace."""

import fcntl
import os
import pickle
import random
import signal
import socket
import struct
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from decimal import Decimal

import lance
import numpy as np
import pyarrow as pa
import pytest
import ray
from doc_examples import run_examples
from paths import ROOT
from ray_model import SCHEMA, distances, product, scores

import upwell
import upwell.ray
from upwell import errors
from upwell.query import ColumnOrdering, MultiMatchQuery, PhraseQuery
from upwell.rerankers import LinearCombinationReranker

BUCKETS = upwell.LsmWriteSpec.bucket("id", 8)
POINT = [0.5, 0.25, 0.75, 0.5]
SEED = int(os.environ.get("UPWELL_SEED", 1))
NEWER = "target.version < source.version"


def use_only_loopback():
    if os.environ.get("UPWELL_RAY_ON_HOST_NETWORK"):
        return
    with open("/proc/net/route") as routes:
        assert len(routes.readlines()) <= 1, "there is a network; run test_ray.py instead"
    set_flags, up = 0x8914, 1
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_flags, struct.pack("16sH22x", b"lo", up))


@pytest.fixture(scope="module", autouse=True)
def cluster(no_cloud_account):
    use_only_loopback()
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        homes = [os.path.dirname(upwell.__path__[0]), os.path.dirname(__file__)]
        patch.setenv("PYTHONPATH", os.pathsep.join(homes))
        ray.init(
            "local",
            num_cpus=2,
            object_store_memory=200 << 20,
            include_dashboard=False,
            _node_ip_address="127.0.0.1",
            _temp_dir=folder,
        )
        ray.data.DataContext.get_current().enable_progress_bars = False
        yield
        ray.shutdown()


def create(folder, schema=SCHEMA, key="id", spec=BUCKETS, storage=None):
    db = upwell.connect(folder, durability="os", storage_options=storage)
    db.create_table("items", schema=schema, primary_key=key, write_spec=spec).close()
    return db


def one_process(table):
    return upwell.connect(os.path.dirname(table.uri), read_only=True).open_table("items")


def by_key(rows):
    return {row["id"]: row for row in rows}


def in_order(model):
    return [model[key] for key in sorted(model)]


def eventually(holds):
    deadline = time.monotonic() + 300
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def pid_of(actor):
    return ray.get(actor.__ray_call__.remote(lambda _: os.getpid()))


def expect_model(table, model):
    assert table.query().order_by("id").to_list() == in_order(model)
    assert len(table) == len(model)
    for query, column, wanted, best_first in [
        (table.search(POINT).bypass_vector_index(), "_distance", distances(model, POINT), False),
        (table.search("shoe wool"), "_score", scores(model, "shoe wool"), True),
    ]:
        hits = query.limit(25).to_list()
        got = [hit[column] for hit in hits]
        assert got == pytest.approx([wanted[hit["id"]] for hit in hits], rel=1e-5)
        assert got == pytest.approx(sorted(wanted.values(), reverse=best_first)[:25], rel=1e-5)


@pytest.fixture(scope="module")
def shop(cluster, tmp_path_factory):
    """A table and its model, with rows in shared fragments, own fragments, SSTables and memtables.

    A test that writes to it keeps the model in step.
    """
    db = create(tmp_path_factory.mktemp("shop"))
    model = {key: product(key, 0) for key in range(600)}
    with db.open_table("items") as local:
        local.upsert(list(model.values()))
        local.checkpoint_lsm()
    with upwell.ray.open_table(db, "items", actors=3, manual_maintenance=True) as table:
        for version, settle in enumerate([table.checkpoint_lsm, table.flush_lsm, table.is_open], 1):
            rows = [product(key, version) for key in range(version * 150, version * 150 + 300)]
            gone = range(version * 140, version * 140 + 40)
            table.upsert(rows)
            table.delete_keys(gone)
            model = {key: row for key, row in (model | by_key(rows)).items() if key not in gone}
            settle()
        yield table, model


# ---- Reading ----

QUERIES = {
    "scan": lambda t: t.query(),
    "page": lambda t: t.query().where("price < ?", params=[9]).select("title").offset(70).limit(9),
    "order": lambda t: t.query().order_by([ColumnOrdering("price", False, True)]).limit(50),
    "computed": lambda t: t.query().select({"twice": "price * 2"}).order_by("twice").offset(600),
    "vector": lambda t: t.search(POINT).where("price > 3").limit(20).offset(2),
    "vectors": lambda t: t.search([POINT, [1, 0, 0, 1]]).distance_type("cosine").select("id"),
    "postfilter": lambda t: t.search(POINT).where("price > 9", prefilter=False).limit(30),
    "recall": lambda t: t.search(POINT).target_recall(1).limit(20),
    "range": lambda t: t.search(POINT).distance_range(0.05, 0.1).limit(1000),
    "text": lambda t: t.search("shoe +wool -si*").limit(60),
    "phrase": lambda t: t.search(PhraseQuery("long boot", "title", slop=1)).where("price < 15"),
    "fuzzy": lambda t: t.search(MultiMatchQuery("shoo hot", ["title"], fuzziness=1)),
    "hybrid": lambda t: t.search(query_type="hybrid").vector(POINT).text("belt hat").limit(40),
    "weighted": lambda t: t.search(POINT).text("warm").rerank(LinearCombinationReranker()),
    "fresh": lambda t: t.search("coat").fresh_only(),
    "base": lambda t: t.search("coat").use_lsm(False),
}


@pytest.mark.parametrize("name", QUERIES)
def test_a_query_has_the_answer_of_one_process(shop, name):
    table, query = shop[0], QUERIES[name]
    wanted = query(one_process(table)).to_arrow()
    assert len(wanted) > 0
    assert query(table).to_arrow().equals(wanted, check_metadata=True)
    assert query(table).count() == len(wanted)
    assert query(table).output_schema() == wanted.schema


def test_reads_match_the_model(shop):
    table, model = shop
    expect_model(table, model)
    keys = [*random.Random(1).choices(range(-5, 800), k=200), 300, 300]
    assert table.get_many(keys).to_pylist() == [model[key] for key in keys if key in model]
    assert table.get_many([], "title").column_names == ["title"]
    assert table.get(700, ["price"]) == {"price": model[700]["price"]}
    assert table.get(430) is None
    assert table.count_rows("price = ?", params=[4]) == sum(r["price"] == 4 for r in model.values())
    assert table.query().offset(10**6).count() == 0
    assert table.search("absent").to_list() == []
    assert [len(batch) for batch in table.query().limit(25).to_batches(10)] == [10, 10, 5]
    assert len(pa.table(table.query())) == len(model)
    assert table.search("hat").explain_plan().count('"segments"') == 3


def test_each_shard_has_one_owner(shop):
    table, model = shop
    stats = table.stats()
    shards = [shard for each in stats for shard in each["buckets"]]
    assert len({shard["shard_id"] for shard in shards}) == len(shards) == 8
    assert all(shard["owned"] for shard in shards)
    assert [buckets for buckets, _ in table.actors] == [range(2), range(2, 5), range(5, 8)]
    assert sum(each["rows"] for each in stats) == len(model)


def test_two_sets_of_actors_write_one_table(shop):
    table, model = shop
    db = upwell.connect(os.path.dirname(table.uri), busy_timeout=timedelta(0))
    with upwell.ray.open_table(db, "items", actors=1, manual_maintenance=True) as second:
        for version, (writer, reader) in enumerate([(second, table), (table, second)], 1):
            rows = [product(key, version) for key in range(100, 130)]
            writer.upsert(rows)
            model |= by_key(rows)
            expect_model(reader, model)


def test_ray_data_reads_the_fresh_table_in_parallel(shop):
    table, model = shop
    blocks = table.to_dataset(override_num_blocks=5).materialize()
    assert blocks.num_blocks() == 5
    rows = pa.concat_tables(ray.get(blocks.to_arrow_refs()))
    assert rows.sort_by("id").to_pylist() == in_order(model)
    db = upwell.connect(os.path.dirname(table.uri))
    some = upwell.ray.read_table(db, "items", ["id"], "price = ?", params=[4], concurrency=2)
    assert some.columns() == ["id"]
    wanted = [row["id"] for row in in_order(model) if row["price"] == 4]
    assert sorted(row["id"] for row in some.take_all()) == wanted
    with pytest.raises(errors.InvalidError, match="prise"):
        table.to_dataset(where="prise = 4")


def test_a_table_that_cannot_be_divided_is_read_whole(tmp_path):
    db = create(tmp_path, "id int64", spec=None)
    assert upwell.ray.read_table(db, "items").take_all() == []
    db.open_table("items").upsert([{"id": 1}, {"id": 2}])
    assert upwell.ray.read_table(db, "items").take_all() == [{"id": 1}, {"id": 2}]


def test_a_timeout_covers_an_actor_that_does_not_answer(shop):
    table, _ = shop
    pid = pid_of(table.actors[2][1])
    os.kill(pid, signal.SIGSTOP)
    try:
        with pytest.raises(errors.CancelledError, match="timeout"):
            table.search("hat").to_list(timeout=timedelta(milliseconds=100))
    finally:
        os.kill(pid, signal.SIGCONT)


# ---- Writing ----


def test_every_kind_of_write(shop):
    table, model = shop
    stream = [product(1, 5), product(2, 5), product(1, 6), product(2, 6), product(900, 5)]
    assert table.apply(stream, [False, False, True, False, False]).rows == 5
    model |= {2: stream[3], 900: stream[4]}
    del model[1]

    assert table.upsert([{"id": key, "price": 77} for key in range(3, 30)], True).updated == 27
    done = table.update("price = ?", values_sql={"price": "price + id"}, params=[77])
    assert done.rows_updated == 27
    assert table.delete("price >= ?", params=[100]).num_deleted_rows == 7
    for key in range(3, 30):
        model[key] = model[key] | {"price": 77 + key}
        if key >= 23:
            del model[key]

    rows = [product(key, 1) for key in range(590, 620)] + [product(40, 1), product(901, 1)]
    done = table.upsert(pa.Table.from_pylist(rows), update_if=NEWER, durability="sync")
    assert (done.updated, done.inserted) == (1, 1)
    model |= by_key(rows[-2:])
    assert table.upsert([]).rows == 0
    expect_model(table, model)


def test_a_bad_request_changes_nothing(shop):
    table, model = shop
    rows = pa.Table.from_pylist([product(key, 9) for key in range(40)] + [{"id": 41}])
    prices = [{"id": key, "price": 1} for key in [*range(50, 90), 5000]]
    invalid, unsupported = errors.InvalidError, errors.UnsupportedError
    for error, words, request in [
        (invalid, "'version', row 40", lambda: table.upsert(rows)),
        (invalid, "version", lambda: table.upsert(prices, partial=True)),
        (invalid, "version", lambda: table.update(values_sql={"version": "nullif(id, 700)"})),
        (invalid, "one flag", lambda: table.apply(rows, [True])),
        (invalid, "durability", lambda: table.delete_keys([60], durability="soon")),
        (invalid, "prise", lambda: table.delete("prise = 1")),
        (invalid, "dimension", lambda: table.search([1.0]).to_list()),
        (invalid, "Ray Dataset", lambda: table.write_dataset(rows)),
        (unsupported, "between actors", lambda: table.update("id = 60", {"ID": 61})),
        (unsupported, "row_id", lambda: table.query().use_lsm(False).with_row_id().to_list()),
    ]:
        with pytest.raises(error, match=words) as caught:
            request()
        assert type(caught.value) is error
    expect_model(table, model)


def test_tables_that_actors_cannot_own_are_refused(tmp_path):
    for words, db, options in [
        ("not sharded by bucket", create(tmp_path / "a", spec=None), {}),
        ("no primary key", create(tmp_path / "b", key=None), {}),
        ("outside the key", create(tmp_path / "c", key="version"), {}),
        ("to the 8 buckets", create(tmp_path / "d"), {"actors": 9}),
        ("read_table", create(tmp_path / "e"), {"read_only": True}),
        ("above 0", create(tmp_path / "f"), {"compaction_interval": timedelta(0)}),
        ("in memory", create("memory://"), {}),
    ]:
        with pytest.raises(errors.UpwellError, match=words):
            upwell.ray.open_table(db, "items", **{"actors": 1} | options)


def test_ray_data_writes_tensors_and_frames(shop):
    table, model = shop

    def products(batch):
        rows = [product(1000 + int(key), 1) | {"price": 1} for key in batch["id"]]
        return {name: np.array([row[name] for row in rows]) for name in rows[0]}

    tensors = ray.data.range(40, override_num_blocks=2).map_batches(products)
    table.write_dataset(tensors)
    prices = pa.table({"id": range(1000, 1040), "price": [2] * 40}).to_pandas()
    table.write_dataset(ray.data.from_pandas(prices), partial=True)
    model |= {key: product(key, 1) | {"price": 2} for key in range(1000, 1040)}
    expect_model(table, model)


def test_the_actors_follow_indexes_and_columns_at_once(shop):
    table, model = shop
    more = "at timestamp(ms), cost decimal(9, 2), tags list<string>, size struct<w int8, h int8>"
    values = {
        "at": datetime(2020, 1, 2),
        "cost": Decimal("1.25"),
        "tags": ["a", None],
        "size": {"w": 1, "h": None},
    }
    with table.open_local() as local:
        local.create_fts_index("title")
        local.create_index("emb", config=upwell.index.HnswSq("dot"))
        for query in (QUERIES["hybrid"], QUERIES["text"]):
            exact = [query(t).bypass_vector_index().to_arrow() for t in (table, one_process(table))]
            assert exact[0] == exact[1]
        local.drop_index("emb_idx")
        local.add_columns(more)
        table.upsert([{"id": key} | values for key in range(50, 70)], partial=True)
        assert table.get_many(range(50, 70), list(values)).to_pylist() == [values] * 20
        assert table.search("hat").limit(99).to_arrow() == (
            one_process(table).search("hat").limit(99).to_arrow()
        )
        local.drop_columns(list(values))
    expect_model(table, model)


def test_optimize_gives_each_actor_its_own_fragment(shop):
    table, model = shop
    table.optimize()
    expect_model(table, model)
    base = lance.dataset(table.uri)
    assert base.to_table().sort_by("id").to_pylist() == in_order(model)
    sizes = [fragment.count_rows() for fragment in base.get_fragments()]
    assert sorted(sizes) == sorted(each["rows"] for each in table.stats())


# ---- Failures ----


def die_after_the_next_commit(actor):
    def arm(owner):
        owner._written.set = lambda: os._exit(1)  # The last step of a write.

    ray.get(actor.__ray_call__.remote(arm))


def test_a_write_whose_answer_is_lost_is_sent_again(shop):
    table, model = shop
    _, actor = table.actors[1]
    pid = pid_of(actor)
    with table.open_local() as bystander:
        bystander.upsert([product(key, 19) for key in range(100)])
        die_after_the_next_commit(actor)
        rows = [product(key, 20) for key in range(100)]
        assert table.upsert(rows).rows == 100
        assert pid_of(actor) != pid
        later = [product(key, 21) for key in range(50)]
        bystander.upsert(later)  # The new actor has not evicted it.
    model |= by_key(rows) | by_key(later)
    expect_model(table, model)


def test_an_update_whose_answer_is_lost_is_not(shop):
    table, model = shop
    die_after_the_next_commit(table.actors[0][1])
    with pytest.raises(errors.OutcomeUnknownError, match=r"(?s)buckets 0-1 .*2-4, 5-7 committed"):
        table.update(values_sql={"version": "version + 1"})
    for row in model.values():
        row["version"] += 1
    expect_model(table, model)


def test_a_read_task_that_dies_is_not_resumed(shop, tmp_path, monkeypatch):
    died = tmp_path / "died"

    def die_once(place, scan):
        yield pa.table({"id": [1]})
        if not died.exists():
            died.touch()
            os._exit(1)

    monkeypatch.setattr("upwell.ray._datasets._blocks", die_once)
    dataset = shop[0].to_dataset(override_num_blocks=1).map(lambda row: row)
    with pytest.raises(ray.exceptions.WorkerCrashedError):
        dataset.materialize()


def stream_changes(table, model, stop):
    """Writes keys from 2,000 one acknowledged batch after another, and reads each batch back."""
    chance, version = random.Random(SEED), 0
    while not stop.wait(0.1):
        version += 1
        rows = [product(key, version) for key in chance.sample(range(2000, 2200), 12)]
        deletes = [chance.random() < 0.3 for _ in rows]
        table.apply(rows, deletes)
        for row, deleted in zip(rows, deletes, strict=True):
            model[row["id"]] = row
            if deleted:
                del model[row["id"]]
        assert table.query().where("id >= 2000").order_by("id").to_list() == in_order(model)


@pytest.mark.parametrize("on_s3", [False, True])
def test_a_job_whose_actors_are_killed_midway_equals_the_model(tmp_path, request, on_s3):
    storage = request.getfixturevalue("minio").storage_options() if on_s3 else None
    db = create(request.getfixturevalue("s3_folder") if on_s3 else tmp_path, storage=storage)
    db.open_table("items", manual_maintenance=True).create_fts_index("title")
    changes = [(key, version) for key in range(1500) for version in range(1 + key % 5)]
    random.Random(SEED).shuffle(changes)
    blocks = [pa.Table.from_pylist([product(*c) for c in changes[i::24]]) for i in range(24)]
    options = {"memtable_bytes": 16_000, "compaction_interval": timedelta(milliseconds=500)}
    with upwell.ray.open_table(db, "items", actors=3, **options) as table:
        victims = {changes[8]: pid_of(table.actors[0][1]), changes[16]: pid_of(table.actors[1][1])}

        def kill_midway(block):
            if pid := victims.get((block["id"][0].as_py(), block["version"][0].as_py())):
                os.kill(pid, signal.SIGKILL)
            return block

        dataset = ray.data.from_arrow(blocks)
        dataset = dataset.map_batches(kill_midway, batch_size=None, batch_format="pyarrow")
        model, stop = {}, threading.Event()
        with ThreadPoolExecutor() as pool:
            streaming = pool.submit(stream_changes, table, model, stop)
            try:
                table.write_dataset(dataset, update_if=NEWER)
            finally:
                stop.set()
            streaming.result()
        assert model
        model |= {key: product(key, key % 5) for key in range(1500)}
        expect_model(table, model)
        epochs = [{shard["writer_epoch"] for shard in each["buckets"]} for each in table.stats()]
        assert epochs == [{1}, {1}, {1}]
        assert not {pid_of(actor) for _, actor in table.actors} & set(victims.values())

        eventually(lambda: all(s["base"]["rows"] > s["base"]["dead_rows"] for s in table.stats()))
        rows = table.to_dataset(override_num_blocks=3).take_all()
        assert sorted(row["id"] for row in rows) == sorted(model)
        table.optimize()
        expect_model(table, model)
    base = lance.dataset(table.uri, storage_options=storage)
    assert base.to_table().sort_by("id").to_pylist() == in_order(model)
    assert upwell.verify(table.uri, storage_options=storage)["damage"] == []


def test_tasks_compact_and_clean_up_unasked(tmp_path):
    db = create(tmp_path)
    options = {"retention": timedelta(0), "compaction_interval": timedelta(milliseconds=50)}
    with upwell.ray.open_table(db, "items", actors=1, **options) as table:
        table.upsert([product(key, 0) for key in range(20)])
        table.flush_lsm()
        eventually(lambda: not list(tmp_path.glob("items.lance/_*mem_wal/*/*_gen_*")))
        assert lance.dataset(table.uri).count_rows() == len(table) == 20


def test_lancedbs_current_names(tmp_path):
    db = create(tmp_path)
    with upwell.ray.open_table(db, "items", actors=2, manual_maintenance=True) as table:
        table.upsert([product(key, 0) for key in range(20)])
        table.flush_rte()
        assert table.query().use_rte(False).count() == 0
        table.compact_rte()
        table.upsert(product(20, 0))
        assert table.query().use_rte(False).count() == 20
        table.checkpoint_rte()
        assert lance.dataset(table.uri).count_rows() == 21


def test_an_embedded_column_is_not_left_null_or_stale(tmp_path):
    function = '[{"name": "f", "model": {}, "source_column": "text", "vector_column": "vector"}]'
    columns = {"id": pa.int64(), "text": pa.string(), "vector": upwell.vector(1)}
    schema = pa.schema(columns, {"embedding_functions": function})
    rows = [{"id": key, "text": "a", "vector": [1]} for key in range(20)]
    db = upwell.connect(tmp_path)
    db.create_table("items", rows, schema, primary_key="id", write_spec=BUCKETS).close()
    assert lance.dataset(tmp_path / "items.lance").count_rows() == 20
    with upwell.ray.open_table(db, "items", actors=2) as table:
        for partial in False, True:
            with pytest.raises(errors.InvalidError, match="the function 'f'"):
                table.upsert([{"id": key, "text": "ab"[key // 19]} for key in range(20)], partial)
        with pytest.raises(errors.UnsupportedError, match="would embed"):
            table.search("a").to_list()
        assert table.search("a", query_type="fts").limit(99).count() == 20


def test_each_row_of_a_partial_write_changes_what_it_names(tmp_path):
    db = create(tmp_path, "id int64, a int64, s struct<x int64, y int64>")
    with upwell.ray.open_table(db, "items", actors=2) as table:
        rows = [{"id": key, "a": 0, "s": {"x": 0, "y": 0}} for key in range(20)]
        assert table.upsert(rows)[1:4] == (20, 0, 0)
        changes = [{"id": key} | ({"a": 1} if key % 2 else {"s": {"x": 1}}) for key in range(20)]
        assert table.upsert([changes[:7], changes[7:]], partial=True)[1:4] == (0, 20, 0)
        done = table.apply([{"id": 0}, {"id": 1, "a": None}], [True, False], partial=True)
        assert done[1:4] == (0, 1, 1)
        table.upsert(pa.table({"id": [2], "a": [5]}), update_if="target.a < source.a")
        table.upsert([], partial=True)
        assert table.get_many(range(5)).to_pylist() == [
            {"id": 1, "a": None, "s": {"x": 0, "y": 0}},
            {"id": 2, "a": 5, "s": None},
            {"id": 3, "a": 1, "s": {"x": 0, "y": 0}},
            {"id": 4, "a": 0, "s": {"x": 1, "y": 0}},
        ]


def test_a_takeover_fences_the_actors_and_closing_ends_them(tmp_path):
    db = create(tmp_path, "shop string, id int64", key=["shop", "id"])
    rows = [{"shop": "a", "id": key} for key in range(20)]
    table = upwell.ray.open_table(db, "items", actors=1, durability="async")
    actor = table.actors[0][1]

    @ray.remote
    def write_through(copy):
        with copy:
            return copy.upsert(rows, durability="os").rows

    assert ray.get(write_through.remote(table)) == 20
    assert table.get(("a", 7)) == rows[7]
    with db.open_table("items", takeover=True) as rival:
        rival.delete_keys([("a", 7)])
    with pytest.raises(errors.FencedError):
        table.upsert(rows[7], durability="os")
    table.upsert({"shop": "b", "id": 8})
    table.close()
    table.close()
    assert len(db.open_table("items")) == 20
    for request in (table.query, table.compact_lsm, lambda: pickle.dumps(table)):
        with pytest.raises(errors.ClosedError):
            request()
    with pytest.raises(ray.exceptions.RayActorError):
        pid_of(actor)


def test_the_docs_examples_run():
    assert run_examples(ROOT / "docs" / "ray.md") > 0
