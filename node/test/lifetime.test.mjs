// Closing, exiting, threads and module formats.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { rm, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";
import { Worker } from "node:worker_threads";
import * as arrow from "apache-arrow";
import { connect } from "upwell";
import { folder } from "./support.mjs";

const require = createRequire(import.meta.url);
const range = (length) => Array.from({ length }, (_, id) => ({ id }));

async function keyed(rows = 1) {
  const db = await connect(await folder(), { durability: "os" });
  return { db, table: await db.createTable("t", range(rows), { primaryKey: "id" }) };
}

/** A CommonJS program whose `body` has the table open. */
const program = (db, body) => `(async () => {
  const db = await require(${JSON.stringify(require.resolve("upwell"))})
    .connect(${JSON.stringify(db.uri)}, { log() {} });
  const table = await db.openTable("t");
  ${body}
})()`;

/** Has another handle begin a change of every row that would take minutes, and so keep its turn.
 * Gives a handle whose writes now wait, and the function that stops the change. */
async function behindSlowChange(db) {
  const holder = await db.createTable("held", range(100_000), { primaryKey: "id" });
  await holder.upsert(range(1));
  const waiter = await db.openTable("held", { busyTimeoutMs: 0 });
  const stop = new AbortController();
  const slow = "regexp_like(repeat('a', 40 + CAST(id AS INT) % 2) || 'x', '^(.*a){3}.*x[yz]')";
  const change = holder.delete(slow, { signal: stop.signal });
  const stopped = assert.rejects(change, { code: "cancelled" });
  await assert.rejects(
    async () => {
      while (true) await waiter.upsert(range(1), { timeoutMs: 200 });
    },
    { code: "cancelled" },
  );
  const release = () => {
    stop.abort();
    return stopped;
  };
  return { waiter, release };
}

test("closing lets running calls finish and refuses later ones", async () => {
  const { db, table } = await keyed();
  const writes = range(100).map((row) => table.upsert([row]));
  const closed = table.close();
  await assert.rejects(table.get(1), { code: "closed" });
  await Promise.all([...writes, closed, table.close()]);
  assert.equal(await (await db.openTable("t")).countRows(), 100);
});

test("a stream keeps its snapshot, and outlives its table", async () => {
  const { table } = await keyed(100);
  const sizes = [];
  for await (const batch of table.query().batches(40)) {
    if (table.isOpen()) await table.delete("true").then(() => table.close());
    sizes.push(batch.numRows);
  }
  assert.deepEqual(sizes, [40, 40, 20]);
});

test("two objects for one table both write", async () => {
  const { db, table } = await keyed();
  const other = await db.openTable("t");
  await other.upsert([{ id: 5 }]);
  await other.close();
  await table.upsert([{ id: 6 }]);
  assert.equal(await table.countRows(), 3);
});

test("the event loop runs while a write waits for its turn", async () => {
  const { waiter, release } = await behindSlowChange((await keyed()).db);
  let waited = false;
  const write = waiter.upsert([{ id: -1 }]).then(() => waited);
  // If the write blocked the loop, the slow change would run to its end instead of being stopped.
  await setTimeout(50);
  waited = true;
  await release();
  assert.equal(await write, true);
  assert.equal(await waiter.countRows(), 100_001);
});

test("a signal or a timeout stops the engine's work", async () => {
  const db = await connect(await folder(), { durability: "os" });
  const ids = Int32Array.from({ length: 800_000 }, (_, id) => id);
  const table = await db.createTable("large", arrow.tableFromArrays({ id: ids }));
  // No row meets it, and finding that out takes seconds.
  const slow = range(3)
    .map(({ id }) => `regexp_like(CAST(id AS STRING), '^(.*[0-9]){2}.*[${id}x][yz]')`)
    .join(" OR ");
  const { waiter, release } = await behindSlowChange(db);
  const calls = [
    (stop) => table.query().where(slow).toArray(stop),
    (stop) => table.query().where(slow).count(stop),
    (stop) => table.query().where(slow).batches(10, stop).next(),
    (stop) => table.delete(`NOT (${slow})`, stop),
    (stop) => waiter.mergeInsert().whenNotMatchedInsertAll().execute([{ id: -1 }], stop),
    (stop) => waiter.delete("id < 5", stop),
  ];
  for (const call of calls) {
    await assert.rejects(call({ signal: AbortSignal.timeout(10) }), { code: "cancelled" });
  }
  await assert.rejects(calls[0]({ timeoutMs: 10 }), { code: "cancelled", message: /timeout/ });
  await assert.rejects(calls[4]({ timeoutMs: 10 }), { message: /timeout.*nothing was written/ });
  await release();
  assert.deepEqual([await table.countRows(), await waiter.countRows()], [ids.length, 100_000]);
  assert.equal((await calls[4]({ timeoutMs: 60_000 })).numInsertedRows, 1);
});

test("a process that ends with its table open logs its async writes", async () => {
  const { db, table } = await keyed();
  await table.close();
  const body = `await table.upsert([{ id: 1 }], { durability: "async" });`;
  await promisify(execFile)(process.execPath, ["-e", program(db, body)]);
  assert.equal(await (await db.openTable("t")).countRows(), 2);
});

test("a worker that is terminated in mid-write holds up neither a write nor a drop", async () => {
  const { db, table } = await keyed();
  await table.closeLsmWriters();
  const body = `for (let id = 0; ; id++) {
    await table.upsert([{ id }]);
    if (id === 3) require("node:worker_threads").parentPort.postMessage(id);
  }`;
  const worker = new Worker(program(db, body), { eval: true });
  await once(worker, "message");
  await worker.terminate();
  await table.upsert([{ id: -1 }]);
  assert.equal(await table.countRows("id <= 3"), 5);
  await db.dropTable("t");
});

test("each module format gives its own Arrow classes", async () => {
  const { db, table } = await keyed();
  assert.ok((await table.toArrow()) instanceof arrow.Table);
  const common = await (await require("upwell").connect(db.uri)).openTable("t");
  assert.ok((await common.toArrow()) instanceof require("apache-arrow").Table);
});

test("a lost write is logged, and fails its wait", async () => {
  const { db, table } = await keyed();
  await table.close();
  let log;
  const logged = new Promise((resolve) => (log = (...line) => resolve(line)));
  const doomed = await db.openTable("t", { log, manualMaintenance: true });
  await doomed.upsert([{ id: 1 }]);
  // The table still looks whole to a writer, but a file stands where its WAL should go.
  const shards = join(doomed.uri, "_mem_wal");
  await rm(shards, { recursive: true });
  await writeFile(shards, "");
  const { ticket } = await doomed.upsert([{ id: 2 }], { durability: "async" });
  await assert.rejects(doomed.wait(ticket), { name: "UpwellError" });
  // The log alone does not keep a process alive.
  const timer = setInterval(() => {}, 1000);
  assert.match((await logged.finally(() => clearInterval(timer))).join(" "), /^error .*lost/);
  await doomed.close().catch(() => {});
});
