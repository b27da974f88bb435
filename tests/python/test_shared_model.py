"""Random histories of LanceDB and Upwell on one table, checked on both sides against a model.

UPWELL_SEED and UPWELL_ROUNDS choose the histories.
"""

import datetime
import os
import random

import pyarrow as pa
import pytest
from lancedb.index import BTree
from peer import RTEWriteSpec
from side_by_side import Table, merge, rows

import upwell

pytestmark = pytest.mark.filterwarnings("ignore:.*cleanup_older_than")

FIRST = int(os.environ.get("UPWELL_SEED", "1"))
SEEDS = range(FIRST, FIRST + int(os.environ.get("UPWELL_ROUNDS", "8")))
STEPS, KEYS = 80, 16


def by_key(table):
    found = {row.pop("id"): row for row in table.to_pylist()}
    assert len(found) == len(table)
    return found


class History:
    def __init__(self, directory, seed):
        self.chance, self.table, self.turn = random.Random(seed), Table(directory), 0
        first, buckets = rows(range(KEYS // 2), "base"), self.chance.choice([0, 3])
        if seed % 2:
            self.table.create(first, *["--shard", f"bucket:id:{buckets}"] * bool(buckets))
        else:
            self.table.lancedb_create(first, RTEWriteSpec.bucket("id", 3) if buckets else None)
        self.model, self.columns = by_key(first), ["word"]
        self.handle, self.manual = None, False
        # Until we checkpoint, only the versions tell LanceDB's rename from a drop and an add, and
        # which of two rows that it wrote itself is the later.
        self.needs_history = False
        self.erased = False  # Since the last checkpoint. A drop would then spoil the baseline.
        self.reader = upwell.connect(directory).open_table("t", read_only=True)

    @property
    def ours(self):
        if not self.handle:
            self.manual = self.chance.randrange(2) == 0  # Then closing leaves its rows in the WAL.
            self.handle = upwell.connect(self.table.directory).open_table(
                "t", manual_maintenance=self.manual
            )
        return self.handle

    def keys(self):
        return self.chance.sample(range(KEYS), self.chance.randint(1, 4))

    def batch(self, keys):
        """New rows for the keys, which the model then has."""
        made = [{name: f"{name} {self.turn} {key}" for name in self.columns} for key in keys]
        self.model |= dict(zip(keys, made, strict=True))
        keyed = [{"id": key, **row} for key, row in zip(keys, made, strict=True)]
        return pa.Table.from_pylist(keyed, self.table.lance().schema)

    def base_rows(self, version):
        """LanceDB's update and delete match only these, and we may compact at any time."""
        return self.table.lance(version=version).to_table().to_pylist()

    def forget(self, keys):
        self.model = {key: row for key, row in self.model.items() if key not in keys}

    # ---- Upwell ----

    def our_upsert(self):
        self.ours.upsert(self.batch(self.keys()))

    def our_delete(self):
        keys = self.keys()
        self.ours.delete(listed(keys))
        self.forget(keys)

    def our_update(self):
        keys, name = self.keys(), self.chance.choice(self.columns)
        self.ours.update(listed(keys), {name: f"set {self.turn}"})
        for key in set(keys) & set(self.model):
            self.model[key][name] = f"set {self.turn}"

    def our_close(self):
        if self.handle:
            self.handle.close()
        self.handle = None

    def our_flush(self):
        self.ours.flush_rte()

    def our_compaction(self):
        self.ours.compact_rte()

    def our_checkpoint(self):
        self.ours.checkpoint_rte() if self.chance.randrange(2) else self.ours.optimize()
        self.needs_history = self.erased = False
        assert by_key(self.table.lancedb_rows()) == self.model
        assert by_key(self.table.lance().to_table()) == self.model

    def our_clean_up(self):
        self.table.gc(*["--foreign-versions"] * self.chance.randrange(2))

    def our_column_change(self):
        self.change_columns(self.ours)

    # ---- LanceDB ----

    def their_logged_upsert(self):
        self.our_close()  # It would be fenced.
        handle = self.table.lancedb()
        # One call may write to one shard only.
        merge(handle, self.batch(self.keys()[:1]))
        if self.chance.randrange(2):
            handle.close_rte_writers()
        self.needs_history = True

    def their_add(self):
        self.table.lancedb().add(self.batch(self.keys()))
        self.needs_history = True

    def their_update(self):
        values = dict.fromkeys(self.columns, f"updated {self.turn}")
        done = self.table.lancedb().update(listed(self.keys()), values)
        for row in self.base_rows(done.version):
            if row[self.columns[0]] == f"updated {self.turn}":
                self.model[row["id"]] = dict(values)

    def their_delete(self):
        done = self.table.lancedb().delete(listed(self.keys()))
        if done.num_deleted_rows:
            before, after = (
                {row["id"] for row in self.base_rows(done.version - back)} for back in (1, 0)
            )
            self.forget(before - after)

    def their_optimize(self):
        erases = self.chance.randrange(2) and not self.needs_history
        self.erased |= bool(erases)
        if erases and self.manual:
            self.our_close()  # Only then does it store a baseline.
        age = datetime.timedelta(0) if erases else None
        self.retried(lambda handle: handle.optimize(cleanup_older_than=age))

    def their_index(self):
        self.retried(lambda handle: handle.create_index("id", config=BTree(), replace=True))

    def their_column_change(self):
        self.retried(self.change_columns)
        self.needs_history = True

    def retried(self, call):
        """LanceDB's upkeep and column changes give way to a commit of our background thread."""
        for _ in range(5):
            try:
                return call(self.table.lancedb())
            except RuntimeError as error:
                if "Retryable commit conflict" not in str(error):
                    raise
        raise AssertionError("LanceDB never got its turn")

    # ---- Either ----

    def change_columns(self, handle):
        old, new = self.chance.choice(self.columns), f"c{self.turn}"
        may_drop = len(self.columns) > 1 and not self.erased
        kind = self.chance.choice(["add", "rename", "drop"][: 2 + may_drop])
        if kind == "add":
            handle.add_columns(pa.field(new, pa.string()))
        elif kind == "rename":
            handle.alter_columns({"path": old, "rename": new})
        else:
            handle.drop_columns([old])
        self.columns = self.table.lance().schema.names[1:]
        source = {new: old} if kind == "rename" else {}
        self.model = {
            key: {name: row.get(source.get(name, name)) for name in self.columns}
            for key, row in self.model.items()
        }

    def check(self):
        handles = [self.reader]
        # A read makes the writer look for LanceDB's commits, which its writes must do too.
        if self.handle and self.chance.randrange(3) == 0:
            handles.append(self.handle)
        for handle in handles:
            assert by_key(handle.to_arrow()) == self.model, handle is self.reader
            key = self.chance.randrange(KEYS)
            assert handle.get(key) == (self.model.get(key) and {"id": key, **self.model[key]})
        if self.chance.randrange(4) == 0:
            assert by_key(self.table.query()) == self.model


def listed(keys):
    return f"id in ({', '.join(map(str, keys))})"


KINDS = [name for name in vars(History) if name.startswith(("our_", "their_"))]
KINDS += ["our_upsert"] * 4


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_history_matches_the_model(tmp_path, seed):
    history = History(tmp_path, seed)
    for history.turn in range(STEPS):
        step = history.chance.choice(KINDS)
        print(history.turn, step)  # Shown after a failure.
        getattr(history, step)()
        history.check()
    history.our_checkpoint()
    history.our_close()
    history.reader.close()
    assert history.table.json("verify")["damage"] == []
