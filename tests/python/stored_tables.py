"""Writes tests/stored/VERSION.tar.gz: a small table of each kind, as this release stores it.

Beside each NAME.lance are the rows that it must give (NAME.arrow), and queries with the ids that
they must give (NAME.json). Both come from the model here, not from the engine.
"""

import datetime
import decimal
import json
import math
import tarfile
import tempfile
from pathlib import Path

import pyarrow as pa
from command import run
from paths import ROOT

STORED = ROOT / "tests" / "stored"
WORDS = ["red", "green", "blue", "shoes", "hats", "running", "été"]

COLUMNS = {
    "id": (pa.int64(), lambda i, n: i),
    "region": (pa.string(), lambda i, n: ["north", "south"][i % 2]),
    "title": (pa.string(), lambda i, n: f"{WORDS[(i + n) % 7]} {WORDS[i % 3]} take{n}"),
    "price": (pa.float64(), lambda i, n: None if i % 11 == 5 else i + n / 8),
    "emb": (pa.list_(pa.float32(), 4), lambda i, n: [i, n, i % 5, 1]),
    "flag": (pa.bool_(), lambda i, n: [True, False, None][(i + n) % 3]),
    "cost": (pa.decimal128(9, 2), lambda i, n: decimal.Decimal(i * 100 + n) / 100),
    "day": (pa.date32(), lambda i, n: datetime.date(2024, 1, 1) + datetime.timedelta(i)),
    "at": (pa.timestamp("us", "UTC"), lambda i, n: i * 1_000_001 + n),
    "raw": (pa.large_binary(), lambda i, n: bytes([0, n]) * (i % 3)),
    "kind": (pa.dictionary(pa.int32(), pa.string()), lambda i, n: WORDS[i % 2]),
    "tags": (pa.list_(pa.string()), lambda i, n: None if i % 5 == 0 else WORDS[: i % 3]),
    "size": (
        pa.struct([("w", pa.int16()), ("marks", pa.list_(pa.struct([("x", pa.float32())])))]),
        lambda i, n: None if i % 4 == 0 else {"w": n, "marks": [{"x": i}, None][: i % 3]},
    ),
    "notes": (pa.map_(pa.string(), pa.uint8()), lambda i, n: [("n", n)][: i % 2]),
}
FEW = ["id", "region", "title", "price"]


class Story:
    """A table, and a model of it."""

    def __init__(self, folder, name, columns, key, *flags):
        self.path = folder / f"{name}.lance"
        self.columns = {column: COLUMNS[column] for column in columns}
        self.key, self.rows, self.writes, self.queries = key, {}, 0, []
        keyed = ["--key", ",".join(key)] if key else []
        self.run("create", "--from", "-", *keyed, *flags, stdin=self.stream([]))

    def run(self, verb, *arguments, **options):
        run(verb, self.path, *arguments, **options)

    def stream(self, rows):
        schema = pa.schema((name, kind) for name, (kind, _) in self.columns.items())
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, schema) as stream:
            stream.write_table(pa.Table.from_pylist(rows, schema))
        return sink.getvalue().to_pybytes()

    def put(self, ids):
        self.writes += 1
        rows = [
            {name: make(i, self.writes) for name, (_, make) in self.columns.items()} for i in ids
        ]
        self.run("upsert", "-", stdin=self.stream(rows))
        self.rows |= {row["id"]: row for row in rows}

    def delete(self, i):
        self.run("delete", "--where", f"id = {i}")
        del self.rows[i]

    def rename(self, old, new):
        self.run("alter", "rename", old, new)
        self.columns = {new if name == old else name: c for name, c in self.columns.items()}
        for row in self.rows.values():
            row[new] = row.pop(old)

    def drop_and_add(self, name):
        self.run("alter", "drop", name)
        self.run("alter", "add", f"{name} bool")
        self.columns[name] = self.columns.pop(name)
        for row in self.rows.values():
            row[name] = None

    def fill_every_tier(self, count):
        self.put(range(count))
        self.run("checkpoint")
        self.put([1, 2, count])
        self.delete(3)
        self.run("checkpoint")
        self.run("gc", "--retention", 0)
        self.put([2, 4, 5])
        self.put([5, count + 1])
        self.delete(6)
        self.run("flush")
        self.put([4, 7, count + 2])
        self.delete(8)

    def ask(self, flags, ids):
        self.queries.append({"flags": flags, "ids": sorted(ids)})

    def finish(self):
        rows = [self.rows[i] for i in sorted(self.rows)]
        cheap = [row["id"] for row in rows if row["price"] is not None and row["price"] < 9]
        self.ask(["--where", "price < 9"], cheap)
        self.path.with_suffix(".arrow").write_bytes(self.stream(rows))
        self.path.with_suffix(".json").write_text(json.dumps(self.queries))


def unsharded(folder):
    story = Story(folder, "unsharded", COLUMNS, ["id"])
    for column, kind in [("emb", "vector"), ("title", "text"), ("price", "scalar")]:
        story.run("index", column, "--type", kind)
    story.fill_every_tier(100)
    story.rename("title", "name")
    story.drop_and_add("flag")
    story.put([9, 10])
    rows = story.rows
    running = [i for i in rows if "running" in rows[i]["name"]]
    story.ask(["--text", "runs", "--limit", "1000"], running)
    nearest = sorted(rows, key=lambda i: math.dist(rows[i]["emb"], [4.2, 3, 2, 1]))
    story.ask(["--near", "[4.2, 3, 2, 1]", "--limit", "5"], nearest[:5])
    return story


def sharded(folder, name, key, how):
    story = Story(folder, name, FEW, key, "--shard", how)
    story.fill_every_tier(12)
    return story


def without_a_key(folder, name, *flags):
    story = Story(folder, name, FEW, [], *flags)
    story.put(range(6))
    story.run("checkpoint" if flags else "optimize")
    story.run("alter", "compute", "twice = id * 2")
    story.columns["twice"] = (pa.int64(), lambda i, n: i * 2)
    for i, row in story.rows.items():
        row["twice"] = i * 2
    if not flags:
        story.delete(2)
    story.put(range(6, 12))
    return story


def anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def main():
    version = run("--version").stdout.decode().split()[-1]
    STORED.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for story in [
            unsharded(folder),
            sharded(folder, "bucket", ["id", "region"], "bucket:id:3"),
            sharded(folder, "identity", ["id"], "identity:region"),
            without_a_key(folder, "plain"),
            without_a_key(folder, "log", "--shard", "identity:region"),
        ]:
            story.finish()
        with tarfile.open(STORED / f"{version}.tar.gz", "x:gz") as archive:
            for path in sorted(folder.iterdir()):
                archive.add(path, path.name, filter=anonymous)


if __name__ == "__main__":
    main()
