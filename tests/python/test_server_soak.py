"""64 stock clients write and search, the server is killed midway, and nothing acknowledged is lost.

Each client owns its keys and knows what they must hold. A write that was cut off may or may not
have happened, key by key, and the client's next read of all its rows settles which.
UPWELL_SOAK_SECONDS sets the length; `make soak-server` runs five minutes.
"""

import asyncio
import os
import random
from collections import Counter

import command
import lancedb
import pyarrow as pa
from lancedb.index import FTS, HnswSq
from peer import RTEWriteSpec
from serving import ID, Server

CLIENTS = 64
SECONDS = float(os.environ.get("UPWELL_SOAK_SECONDS", 2))
MEAN_PAUSE = min(0.8, SECONDS / 4)
KEYS_EACH = 1_000_000
SCHEMA = pa.schema(
    [ID, ("n", pa.int64()), ("text", pa.string()), ("vector", pa.list_(pa.float32(), 4))]
)


def row(key, n):
    vector = [random.Random(key * 4 + i).random() for i in range(4)]
    return {"id": key, "n": n, "text": f"row key{key}", "vector": vector}


class Soak:
    def __init__(self):
        self.counts = Counter()
        self.writing = 0
        self.rushing = self.killed = self.restarted = self.over = False


class Client:
    def __init__(self, number, table, soak):
        self.table, self.soak, self.random = table, soak, random.Random(number)
        self.next_key = number * KEYS_EACH
        self.mine = f"id >= {self.next_key} AND id < {self.next_key + KEYS_EACH}"
        self.rows = {}  # What was acknowledged: n by key.
        self.doubt = None  # After a failure: what the unanswered write would have left.

    def some_keys(self, most):
        return self.random.sample(list(self.rows), min(most, len(self.rows)))

    async def write(self, changes, call):
        self.doubt = changes
        self.soak.writing += 1
        try:
            await call
        finally:
            self.soak.writing -= 1
        self.doubt = None
        self.rows = {key: n for key, n in (self.rows | changes).items() if n is not None}
        self.soak.counts["writes"] += 1

    async def upsert(self):
        """Each has new keys, so that no later write can hide its loss."""
        keys = [*self.some_keys(3), self.next_key, self.next_key + 1]
        self.next_key += 2
        changes = {key: self.random.getrandbits(40) for key in keys}
        rows = pa.Table.from_pylist([row(*each) for each in changes.items()], SCHEMA)
        merge = self.table.merge_insert("id").when_matched_update_all()
        await self.write(changes, merge.when_not_matched_insert_all().execute(rows))

    async def increment(self):
        (key,) = self.some_keys(1)
        update = self.table.update(updates_sql={"n": "n + 1"}, where=f"id = {key}")
        await self.write({key: self.rows[key] + 1}, update)

    async def delete(self):
        (key,) = self.some_keys(1)
        await self.write({key: None}, self.table.delete(f"id = {key}"))

    async def search(self):
        (key,) = self.some_keys(1)
        if self.random.random() < 0.5:
            query = self.table.query().nearest_to(row(key, 0)["vector"]).where(self.mine)
        else:
            query = self.table.query().nearest_to_text(f"key{key}")
        (hit,) = await query.limit(1).to_list()
        assert (hit["id"], hit["n"]) == (key, self.rows[key])
        self.soak.counts["searches"] += 1

    async def audit(self):
        stored = await self.table.query().where(self.mine).select(["id", "n"]).to_list()
        found = {each["id"]: each["n"] for each in stored}
        assert len(found) == len(stored)
        for key in found.keys() | self.rows.keys():
            before = self.rows.get(key)
            assert found.get(key) in (before, (self.doubt or {}).get(key, before)), key
        self.soak.counts["audits"] += 1
        self.soak.counts["writes in doubt"] += bool(self.doubt)
        self.rows, self.doubt = found, None

    def choose(self):
        if self.doubt is not None:
            return self.audit
        if not self.rows or self.soak.rushing:
            return self.upsert
        steps = [self.upsert, self.increment, self.delete, self.search, self.audit]
        return self.random.choices(steps, [8, 2, 1, 8, 1])[0]

    async def run(self):
        """Its first call after the restart may still take a pooled connection to the old server."""
        calls_since_restart = 0
        while not self.soak.over:
            calls_since_restart += self.soak.restarted
            try:
                await self.choose()()
            except AssertionError:
                raise
            except Exception:
                if calls_since_restart > 1 or not self.soak.killed:
                    raise
                self.doubt = self.doubt or {}
            if not self.soak.rushing:
                await asyncio.sleep(self.random.uniform(0, 2 * MEAN_PAUSE))
        await self.audit()
        await self.upsert()


async def until(holds):
    while not holds():
        await asyncio.sleep(0.001)


async def soak_server(folder):
    soak, servers = Soak(), [Server(folder)]
    try:
        options = servers[0].client_options()
        dbs = [await lancedb.connect_async("db://test", **options) for _ in range(CLIENTS)]
        table = await dbs[0].create_table("soak", schema=SCHEMA)
        await table.create_index("vector", config=HnswSq())
        await table.create_index("text", config=FTS())
        # Small memtables, so that flushes and compactions run throughout.
        small = {"max_memtable_rows": str(int(100 + SECONDS))}
        await table.enable_rte(RTEWriteSpec.bucket("id", 4).with_writer_config_defaults(small))
        clients = [Client(i, await db.open_table("soak"), soak) for i, db in enumerate(dbs)]

        async def direct():
            await asyncio.sleep(SECONDS / 2)
            soak.rushing, enough = True, soak.counts["writes"] + CLIENTS
            await until(lambda: soak.counts["writes"] >= enough and soak.writing >= CLIENTS // 2)
            soak.killed, soak.rushing = True, False
            servers[0].kill()
            servers.append(await asyncio.to_thread(Server, folder, port=servers[0].port))
            soak.restarted = True
            await asyncio.sleep(SECONDS / 2)
            soak.over = True

        await asyncio.gather(direct(), *(client.run() for client in clients))
        servers[1].terminate()
        servers[1].wait()
        return soak.counts, {key: n for client in clients for key, n in client.rows.items()}
    finally:
        for server in servers:
            with server:
                server.kill()


def test_nothing_acknowledged_is_lost(tmp_path):
    counts, wanted = asyncio.run(soak_server(tmp_path))
    table = tmp_path / "soak.lance"
    stored = command.rows_of(table, "--select", "id,n")
    assert [(each["id"], each["n"]) for each in stored] == sorted(wanted.items())
    command.run("verify", table)
    assert counts["writes in doubt"] and counts["searches"]
    print(f"\n{len(wanted)} rows after {dict(counts)}")
