import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";

import "./no-cloud.mjs";

const root = await mkdtemp(join(tmpdir(), "upwell-node-"));
after(() => rm(root, { recursive: true, force: true, maxRetries: 3 }));

export const folder = () => mkdtemp(join(root, "db-"));

/** Arrow's rows and vectors as plain objects and arrays. */
export function plain(value) {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value) || ArrayBuffer.isView(value) || value.constructor?.name === "Vector") {
    return Array.from(value, plain);
  }
  const entries = Symbol.iterator in value ? [...value] : Object.entries(value);
  return Object.fromEntries(entries.map(([name, member]) => [name, plain(member)]));
}

export const rows = async (query) => plain(await query.toArray());
export const ids = async (query) => (await query.toArray()).map((row) => Number(row.id));
export const sortedIds = async (query) => (await ids(query)).sort((a, b) => a - b);
export const sortedRows = async (query) =>
  (await rows(query)).sort((a, b) => Number(a.id) - Number(b.id));
