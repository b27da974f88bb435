"""Each command does its job, from one process to the next."""

import json
import signal

import lance
import pyarrow as pa
import pytest
from command import (
    count_of,
    create,
    json_lines,
    refusal,
    rows_of,
    run,
    start_stream,
    types_of,
    upsert,
    write,
    writers_locked_out,
)

SCHEMA = "id int64, title string, price float64, emb vector(2)"
ROWS = [
    {"id": -7, "title": "red running shoes", "price": 50.0, "emb": [0.0, 1.0]},
    {"id": 1, "title": "blue shoes", "price": 20.0, "emb": [1.0, 0.0]},
    {"id": 2, "title": "red kettle", "price": None, "emb": [3.0, 4.0]},
]


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "items.lance"
    run("create", path, "--key", "id", "--schema", SCHEMA, "--from", "-", stdin=json.dumps(ROWS))
    return path


def ids(*arguments):
    return [row["id"] for row in json_lines(*arguments)]


def test_queries(table):
    assert ids("get", table, 2, 99, -7) == [2, -7]
    assert ids("query", table, "--where", "price < ?", "--param", 30) == [1]
    assert ids("query", table, "--order-by", "price desc nulls first", "--offset", 1) == [-7, 1]
    assert ids("query", table, "--limit", 0) == []
    assert ids("query", table, "--text", '"red kettle"') == [2]
    near = ["query", table, "--near", "[3, 3]", "--limit", 1, "--select", "id"]
    assert json_lines(*near) == [{"id": 2, "_distance": 1}]
    assert "_relevance_score" in json_lines(*near, "--text", "red")[0]
    assert json_lines(*near, "--explain")[0]
    doubled = rows_of(table, "--select", "id", "--compute", "twice = price * 2")
    assert [row["twice"] for row in doubled] == [100, 40, None]
    assert "title" in refusal("query", table, "--select", "titel")
    assert "key 'x'" in refusal("get", table, "x")


def test_kinds_of_write(table):
    upsert(table, [{"id": 1, "price": 1}, {"id": 2, "title": "pot"}], "--partial")
    upsert(table, [{"id": 1, "price": 2}, {"id": 3, "price": 3}], "--if-absent")
    upsert(table, [{"id": 3, "price": 4}, {"id": 4, "price": 4}], "--update-only")
    newer = ["--update-if", "target.price < source.price"]
    upsert(table, [{"id": -7, "price": 5}, {"id": 3, "price": 6}], *newer)
    run("update", table, "--set", "price = price + ?", "--where", "id = 1", "--param", 0.5)
    assert [(row["id"], row["title"], row["price"]) for row in rows_of(table)] == [
        (-7, "red running shoes", 50),
        (1, "blue shoes", 1.5),
        (2, "pot", None),
        (3, None, 6),
    ]


def test_kinds_of_deletion(tmp_path):
    table = create(tmp_path, "id int64, title string not null")
    upsert(table, [{"id": i, "title": "x"} for i in range(-1, 9)])
    run("delete", table, -1, 0, 99)
    run("delete", table, "--where", "id = 1")
    run("delete", table, "--file", write(tmp_path, "bare.txt", "2\n3\n"))
    run("delete", table, "--file", write(tmp_path, "rows.csv", "title,ID\nx,4\n"))
    run("delete", table, "--file", "-", stdin="[5, 6]")
    assert [row["id"] for row in rows_of(table)] == [7, 8]


def test_composite_keys_and_keys_like_flags(tmp_path):
    table = create(tmp_path, "day date32, region string", key="region,day")
    rows = [{"day": "2026-03-04", "region": region} for region in ["a,b", "--all"]]
    upsert(table, rows)
    assert json_lines("get", table, "--", '"a,b",2026-03-04', "--all,2026-03-04") == rows
    assert "region,day" in refusal("get", table, "eu")


@pytest.mark.parametrize("form", ["csv", "jsonl", "arrow"])
def test_a_change_stream_applies_in_order(tmp_path, form):
    table = create(tmp_path, "id int64, title string not null")
    changes = [("I", 1, "a"), ("insert", 2, "b"), ("D", 1, None), ("d", 2, None), ("U", 2, "c")]
    rows = [dict(zip(["op", "id", "title"], change, strict=True)) for change in changes]
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, pa.Table.from_pylist(rows).schema) as writer:
        writer.write_table(pa.Table.from_pylist(rows))
    content = {
        "csv": "op,id,title\n" + "".join(f"{o},{i},{t or ''}\n" for o, i, t in changes),
        "jsonl": "".join(json.dumps(row) + "\n" for row in rows),
        "arrow": sink.getvalue().to_pybytes(),
    }[form]
    run("upsert", table, write(tmp_path, "changes", content), "--op-column", "op")
    assert rows_of(table) == [{"id": 2, "title": "c"}]


def test_acks_count_the_batches(tmp_path):
    table = create(tmp_path, "id int64")
    path = write(tmp_path, "rows.csv", "id\n1\n\n2\n3\n4\n5\n")
    assert run("upsert", table, path, "--batch-rows", 2, "--ack").stdout == b"2\n4\n5\n"


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.parametrize(("header", "row"), [(b"", b'{"id": %d}\n'), (b"id\n", b"%d\n")])
def test_a_stream_commits_when_it_pauses(tmp_path, stop, header, row):
    table = create(tmp_path, "id int64")
    with start_stream("upsert", table, "-") as writer:
        writer.stdin.write(header)
        for count in (1, 2):
            writer.stdin.write(row % count)
            assert writer.stdout.readline() == b"%d\n" % count
        writer.stdin.write((row % 33)[:-2])
        writer.send_signal(stop)
        assert writer.wait() == -stop
        assert stop == signal.SIGKILL or b"interrupted; 2 rows" in writer.stderr.read()
    assert rows_of(table) == [{"id": 1}, {"id": 2}]


def test_a_second_writer_joins_or_takes_over(table):
    with start_stream("upsert", table, "-") as writer:
        writer.stdin.write(b'{"id": 5}\n')
        assert writer.stdout.readline() == b"1\n"
        run("delete", table, 2, "--wait", 0)
        writer.stdin.write(b'{"id": 4}\n')
        assert writer.stdout.readline() == b"2\n"
        run("delete", table, 1, "--takeover")
        writer.stdin.write(b'{"id": 6}\n')
        assert writer.wait() == 1
    assert [row["id"] for row in rows_of(table)] == [-7, 4, 5]


def test_a_write_waits_for_a_repair_or_takes_over(table):
    with writers_locked_out(table):
        assert "--takeover" in refusal("delete", table, 1, "--wait", 0)
        run("delete", table, 2, "--takeover")
    assert [row["id"] for row in rows_of(table)] == [-7, 1]


def test_indexes(table):
    run("index", table, "emb", "--type", "vector", "--metric", "cosine")
    run("index", table, "title", "--type", "text", "--language", "none")
    run("index", table, "title", "--type", "scalar", "--name", "by_title")
    assert ids("query", table, "--near", "30,40", "--limit", 1) == [2]
    assert ids("query", table, "--near", "30,40", "--limit", 1, "--target-recall", 0.99) == [2]
    assert "several" in refusal("index", table, "title", "--drop")
    run("index", table, "title", "--type", "text", "--drop")
    assert {index["name"] for index in json_lines("index", table)} == {"emb_idx", "by_title"}


def test_an_index_is_replaced_unless_told_not_to(table):
    index = ["index", table, "title", "--type", "text"]
    run(*index)
    (usual,) = json_lines("index", table)
    assert "already" in refusal(*index, "--keep-stop-words", "--no-replace")
    run(*index, "--keep-stop-words")
    assert json_lines("index", table) == [usual | {"remove_stop_words": False}]
    run(*index, "--remove-stop-words", "--replace")
    assert json_lines("index", table) == [usual]
    assert "together" in refusal(*index, "--remove-stop-words", "--keep-stop-words", status=2)


def test_alter(table):
    run("alter", table, "add", "stock int32")
    run("alter", table, "drop", "emb")
    run("alter", table, "rename", "title", "name")
    run("alter", table, "compute", "twice = price * 2")
    assert list(types_of(table)) == ["id", "name", "price", "stock", "twice"]
    assert json_lines("get", table, 1, "-s", "name,twice") == [{"name": "blue shoes", "twice": 40}]


def test_maintenance_moves_rows_to_the_base_table(table):
    run("flush", table)
    run("compact", table)
    version = json_lines("stats", table)[0]["version"]
    run("delete", table, 1)
    assert (count_of(table), count_of(table, "--base-only")) == (2, 3)
    run("optimize", table)
    assert count_of(table, "--version", version) == 3
    assert lance.dataset(table).count_rows() == 2
    planned = json_lines("gc", table, "--dry-run", "--retention", 0)[0]["removed"]
    assert planned
    assert all((table / file["path"]).exists() for file in planned)
    run("gc", table, "--retention", 0)
    assert not any((table / file["path"]).exists() for file in planned)
    assert count_of(table) == 2


def test_verify_and_inspect(table):
    run("checkpoint", table)
    assert json_lines("verify", table)[0]["damage"] == []
    data_file = next((table / "data").iterdir())
    assert b"title" in run("inspect", data_file).stdout
    data_file.write_bytes(data_file.read_bytes()[:-9])
    assert data_file.name in refusal("verify", table)


def test_enable_and_spec(tmp_path):
    table = tmp_path / "made.lance"
    lance.write_dataset(pa.table({"id": [1, 1, 2], "n": [1, 2, 3]}), table)
    assert json_lines("spec", table) == [None]
    assert "1 duplicate" in run("enable", table, "--key", "id", "--shard", "bucket:id:2").stderr
    assert json_lines("spec", table)[0]["buckets"] == 2
    upsert(table, [{"id": 1, "n": 9}])
    run("spec", table, "unset")
    assert sorted(lance.dataset(table).to_table()["n"].to_pylist()) == [3, 9]
    run("spec", table, "set", "--default", "durability=os")
    assert json_lines("spec", table)[0]["defaults"] == {"durability": "os"}


def test_paths_that_are_wrong(table):
    assert "did you mean" in refusal("query", table.with_suffix(""))
    assert "No such file" in refusal("upsert", table, "absent.csv")
    assert "already" in refusal("create", table, "--from", "-", stdin="id\n1\n")
    assert count_of(table) == len(ROWS)
