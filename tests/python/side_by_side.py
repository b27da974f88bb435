"""One table, as the upwell command, LanceDB and pylance each see it."""

import contextlib
import json
import shutil
import subprocess

import lance
import lancedb
import pyarrow as pa
from paths import UPWELL
from peer import RTEWriteSpec

KEY = pa.field("id", pa.int64(), nullable=False)
SCHEMA = pa.schema([KEY, ("word", pa.string())])


def rows(ids, word):
    return pa.table([pa.array(ids, pa.int64()), [word] * len(ids)], schema=SCHEMA)


def words(table, column="word"):
    """The rows as a dictionary, having checked that no key repeats."""
    found = dict(zip(table["id"].to_pylist(), table[column].to_pylist(), strict=True))
    assert len(found) == len(table)
    return found


def merge(handle, batch, on="id"):
    """An upsert by LanceDB. With a write spec the rows stay in its WAL until its writers close."""
    handle.merge_insert(on).when_matched_update_all().when_not_matched_insert_all().execute(batch)


class Table:
    def __init__(self, directory, maintained=False):
        """Unless it is `maintained`, the rows that a command writes stay in the WAL."""
        self.maintained = maintained
        self.directory = directory
        self.path = directory / "t.lance"

    def copied_to(self, directory):
        copy = Table(directory)
        shutil.copytree(self.path, copy.path)
        return copy

    def attempt(self, verb, *arguments):
        if verb in ("upsert", "update", "delete") and not self.maintained:
            arguments = ("--no-maintenance", *arguments)
        command = [UPWELL, verb, self.path, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, timeout=60)

    def run(self, verb, *arguments):
        done = self.attempt(verb, *arguments)
        assert done.returncode == 0, done.stderr.decode()
        warnings = [line for line in done.stderr.splitlines() if b"warning" in line]
        assert all(b"key of an earlier row" in line for line in warnings), done.stderr.decode()
        return done.stdout

    def refusal(self, verb, *arguments):
        """The message of a command that must fail and leave every file as it was."""
        before = self.files()
        done = self.attempt(verb, *arguments)
        assert done.returncode == 1, done.stderr.decode()
        assert b"Sanitizer" not in done.stderr, done.stderr.decode()
        assert self.files() == before, set(self.files()) ^ set(before)
        return done.stderr.decode()

    def json(self, verb, *arguments):
        return json.loads(self.run(verb, *arguments))

    def arrow(self, verb, *arguments):
        table = pa.ipc.open_stream(self.run(verb, "--output", "arrow", *arguments)).read_all()
        table.validate(full=True)
        return table

    def input(self, batch):
        path = self.directory / "input.arrow"
        with pa.ipc.new_stream(path, batch.schema) as stream:
            stream.write_table(batch)
        return path

    def create(self, batch, *arguments, key="id"):
        self.run("create", "--key", key, "--from", self.input(batch), *arguments)

    def upsert(self, batch, *arguments):
        self.run("upsert", self.input(batch), *arguments)

    def query(self, *arguments):
        return self.arrow("query", *arguments)

    def gc(self, *arguments):
        return self.json("gc", "--retention", 0, *arguments)

    def tiers(self):
        """How many rows, dead ones included, lie in memtables, SSTables and the base table."""
        stats = self.json("stats")
        shards = stats["buckets"] or []
        memtables = sum(tier["rows"] for shard in shards for tier in shard["memtables"])
        sstables = sum(tier["rows"] for shard in shards for tier in shard["generations"])
        return memtables, sstables, stats["base"]["rows"]

    def files(self, pattern="**/*"):
        found = {str(p.relative_to(self.path)) for p in self.path.glob(pattern) if p.is_file()}
        return sorted(found - {"_upwell/lock", "_upwell/board"})  # Those two store nothing.

    def generations(self):
        return sorted(
            int(path.name.split("_")[-1]) for path in self.path.glob("*_mem_wal/*/*_gen_*")
        )

    @contextlib.contextmanager
    def stream(self, *arguments):
        """A running writer, as a function that gives whether one more row was acknowledged."""
        command = [UPWELL, "upsert", self.path, "-", "--format", "jsonl", "--ack", *arguments]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as process:

            def send(**row):
                process.stdin.write(json.dumps(row) + "\n")
                process.stdin.flush()
                return process.stdout.readline() != ""

            send.process = process
            try:
                yield send
            finally:
                process.kill()

    def lance(self, **options):
        return lance.dataset(self.path, **options)

    def lancedb(self):
        return lancedb.connect(self.directory).open_table("t")

    def lancedb_create(self, batch, spec=None, key="id"):
        handle = lancedb.connect(self.directory).create_table("t", batch)
        handle.set_unenforced_primary_key(key)
        handle.enable_rte(spec or RTEWriteSpec.unsharded())
        return handle

    def lancedb_flush(self, batch, on="id"):
        """LanceDB takes the shards, replays their WAL, adds the rows and flushes."""
        handle = self.lancedb()
        merge(handle, batch, on)
        handle.close_rte_writers()

    def lancedb_rows(self):
        """The base table and the SSTables. LanceDB's readers never look at the WAL."""
        return self.lancedb().search().limit(None).to_arrow()

    def expect(self, model, column="word"):
        """Both sides read the model."""
        assert words(self.query(), column) == model
        assert words(self.lancedb_rows(), column) == model
