// Upserts a few products, changes them, and searches at once.
// Run it with: node --experimental-strip-types fresh-search.mts (Node 22), or compile it with tsc.
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { connect } from "upwell";

const folder = await mkdtemp(join(tmpdir(), "upwell-"));
const db = await connect(folder);
const schema = "id int64, title string, price float64, emb vector(3)";
const items = await db.createEmptyTable("items", schema, { primaryKey: "id" });

await items.upsert([
  { id: 1n, title: "red running shoes", price: 80, emb: [1, 0, 0] },
  { id: 2n, title: "blue suede shoes", price: 60, emb: [0.8, 0.2, 0] },
  { id: 3n, title: "red wool hat", price: 15, emb: [0, 1, 0] },
]);
await items.upsert([{ id: 1n, price: 18 }], { partial: true });
await items.deleteKeys([2n]);

const search = items.search([1, 0, 0]).fullTextSearch("red shoe").where("price < ?", [20]);
for (const hit of await search.toArray()) console.log(`${hit.id} ${hit.title} ${hit.price}`);

await items.checkpointLsm(); // Any Lance reader now sees these rows.
await items.close();
await rm(folder, { recursive: true });
