import { randomUUID } from "node:crypto";
import { mkdir } from "node:fs/promises";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { type Data, encodeData, encodeSchema, inferSchema, isRows } from "./arrow.js";
import type { SchemaLike } from "./arrow.js";
import { count, invalid, refuseOthers, unsupported, UpwellError } from "./errors.js";
import { call } from "./native.js";
import { toArray, withDefaults, withoutLog } from "./options.js";
import type { EngineOptions } from "./options.js";
import { closeAll, create, open, type SharedTable } from "./pool.js";
import type { LsmWriteSpec } from "./spec.js";
import { Table } from "./table.js";

/** The defaults for each table of the connection. */
export type ConnectionOptions = EngineOptions;

export interface CreateTableOptions extends EngineOptions {
  /** "overwrite" replaces a table of that name in a new version. */
  mode?: "create" | "overwrite";
  /** Open the table if it exists, and leave its rows alone. */
  existOk?: boolean;
  schema?: SchemaLike;
  /** A key turns the LSM path on, unsharded unless `lsmWriteSpec` is given. */
  primaryKey?: string | string[];
  lsmWriteSpec?: LsmWriteSpec;
}

export interface OpenTableOptions extends EngineOptions {
  /** Read the base table as of this version. */
  version?: number;
  /** These two go with `freshOnly`, for a folder that holds just `_mem_wal`. */
  schema?: SchemaLike;
  primaryKey?: string | string[];
  /** No effect; see `memoryBytes`. */
  indexCacheSize?: number;
}

export interface TableNamesOptions {
  startAfter?: string;
  limit?: number;
}

export interface ListTablesOptions {
  pageToken?: string;
  limit?: number;
}

type CreateRequest = { name: string; data: Data } & CreateTableOptions;

const SUFFIX = ".lance";
const KEY_POSITION = "lance-schema:unenforced-primary-key:position";

/** LanceDB's calls may take a namespace before their options. Only the root exists here. */
function afterNamespace<T extends object>(first?: string[] | T, second?: T): Partial<T> {
  if (!Array.isArray(first)) return first ?? second ?? {};
  return first.length === 0 ? (second ?? {}) : unsupported("a namespace");
}

const hasCode = (error: unknown, code: string) => (error as { code?: string }).code === code;

/** A folder of NAME.lance tables. */
export class Connection {
  readonly #options: ConnectionOptions;
  /** A memory:// connection has no folder to list, and keeps its tables alive itself. */
  readonly #memory?: Map<string, SharedTable>;
  #open = true;

  /** @internal */
  constructor(
    readonly uri: string,
    options: ConnectionOptions,
  ) {
    this.#options = options;
    if (uri.startsWith("memory://")) this.#memory = new Map();
  }

  isOpen(): boolean {
    return this.#open;
  }

  /** Tables that were opened stay open. */
  close(): void {
    this.#open = false;
    for (const table of this.#memory?.values() ?? []) table.release().catch(process.emitWarning);
    this.#memory?.clear();
  }

  display(): string {
    return `Connection(uri=${this.uri})`;
  }

  #checkOpen(): void {
    if (!this.#open) throw new UpwellError("closed", "Connection is closed");
  }

  #locate(name: string): string {
    this.#checkOpen();
    if (typeof name !== "string" || !/^[\w.-]+$/.test(name)) {
      invalid(`the table name '${name}' must be letters, digits, '_', '-' and '.'`);
    }
    return `${this.uri}/${name}${SUFFIX}`;
  }

  tableNames(options?: TableNamesOptions): Promise<string[]>;
  tableNames(namespacePath?: string[], options?: TableNamesOptions): Promise<string[]>;
  async tableNames(first?: string[] | TableNamesOptions, second?: TableNamesOptions) {
    const { startAfter = "", limit, ...others } = afterNamespace(first, second);
    refuseOthers(others);
    this.#checkOpen();
    const args = { uri: this.uri, options: withoutLog(this.#options) };
    const names: string[] = this.#memory
      ? [...this.#memory.keys()]
      : JSON.parse((await call("listTables", args)).text);
    const later = names.filter((name) => name > startAfter).sort();
    return later.slice(0, count("limit", limit));
  }

  async listTables(
    first?: string[] | ListTablesOptions,
    second?: ListTablesOptions,
  ): Promise<{ tables: string[]; pageToken?: string }> {
    const { pageToken, limit, ...others } = afterNamespace(first, second);
    const names = await this.tableNames({ ...others, startAfter: pageToken });
    const tables = names.slice(0, count("limit", limit));
    return tables.length < names.length ? { tables, pageToken: tables.at(-1) } : { tables };
  }

  openTable(name: string, options?: OpenTableOptions): Promise<Table>;
  openTable(name: string, namespacePath?: string[], options?: OpenTableOptions): Promise<Table>;
  async openTable(name: string, first?: string[] | OpenTableOptions, second?: OpenTableOptions) {
    const { schema, ...options } = afterNamespace(first, second);
    delete options.indexCacheSize; // It must not keep this table from sharing a handle.
    const uri = this.#locate(name);
    const kept = this.#memory?.get(name);
    if (kept && Object.keys(options).length === 0) return new Table(name, kept.retain());
    const args = { schema: schema && encodeSchema(schema) };
    return new Table(name, await open(uri, withDefaults(this.#options, options), args));
  }

  createTable(options: CreateRequest): Promise<Table>;
  createTable(name: string, data: Data, options?: CreateTableOptions): Promise<Table>;
  createTable(name: string, data: Data, path?: string[], opts?: CreateTableOptions): Promise<Table>;
  async createTable(
    target: string | CreateRequest,
    data?: Data,
    first?: string[] | CreateTableOptions,
    second?: CreateTableOptions,
  ): Promise<Table> {
    if (typeof target !== "string") {
      afterNamespace(data as unknown as string[] | undefined); // In this form it comes second.
      return this.#create(target);
    }
    data ??= invalid("data is required");
    return this.#create({ ...afterNamespace(first, second), name: target, data });
  }

  async createEmptyTable(
    name: string,
    schema: SchemaLike,
    first?: string[] | CreateTableOptions,
    second?: CreateTableOptions,
  ): Promise<Table> {
    return this.#create({ ...afterNamespace(first, second), name, data: [], schema });
  }

  async #create(request: CreateRequest): Promise<Table> {
    const { name, data, mode, existOk, primaryKey, lsmWriteSpec, ...rest } = request;
    const { schema: given, ...overrides } = rest;
    const uri = this.#locate(name);
    let key = primaryKey === undefined ? undefined : toArray(primaryKey);
    // A number is inferred as an integer only in a key, so the table's own key must be known.
    if (existOk && !key && !given && mode !== "overwrite") key = await this.#keyOf(name, overrides);
    const args = {
      schema: encodeSchema(given ?? (isRows(data) ? inferSchema(data, key) : data.schema)),
      create: { primaryKey, lsmWriteSpec, mode, existOk },
      data: (isRows(data) ? data.length : data.numRows) ? encodeData(data) : undefined,
    };
    const options = withDefaults(this.#options, overrides);
    const shared = await create(uri, options, args, mode === "overwrite");
    if (this.#memory?.has(name) === false) this.#memory.set(name, shared.retain());
    return new Table(name, shared);
  }

  async #keyOf(name: string, options: EngineOptions): Promise<string[] | undefined> {
    const table = await this.openTable(name, options).catch((error) =>
      hasCode(error, "not_found") ? undefined : Promise.reject(error),
    );
    const schema = await table?.schema().finally(() => table.close());
    return schema?.fields.filter((f) => f.metadata.has(KEY_POSITION)).map((f) => f.name);
  }

  async #drop(uri: string): Promise<void> {
    await closeAll(uri);
    await call("drop", { uri, options: withoutLog(this.#options) }).catch((error) => {
      // A table in memory goes with its last handle.
      if (!(uri.startsWith("memory://") && hasCode(error, "not_found"))) throw error;
    });
  }

  /** Closes this thread's Table objects for it. Refused while another process writes to it. */
  async dropTable(name: string, namespacePath?: string[]): Promise<void> {
    afterNamespace(namespacePath);
    const uri = this.#locate(name);
    if (this.#memory?.delete(name) === false) {
      throw new UpwellError("not_found", `there is no table named ${name}`);
    }
    await this.#drop(uri);
  }

  async dropAllTables(namespacePath?: string[]): Promise<void> {
    for (const name of await this.tableNames(namespacePath)) await this.dropTable(name);
  }
}

const scratchUri = () => `memory://${randomUUID()}`;

/** Opens a folder of tables, and creates it if need be. "memory://" keeps them in memory. */
export function connect(uri: string, options?: ConnectionOptions): Promise<Connection>;
export function connect(options: ConnectionOptions & { uri: string }): Promise<Connection>;
export async function connect(
  target: string | (ConnectionOptions & { uri: string }),
  given: ConnectionOptions = {},
): Promise<Connection> {
  const { uri, ...options } = typeof target === "string" ? { ...given, uri: target } : target;
  if (typeof target !== "string") refuseOthers(given);
  if (!uri) invalid("uri is required");
  await call("checkOptions", { options: withoutLog(options) });
  const scheme = /^(\w+):\/\//.exec(uri)?.[1];
  if (scheme === "memory") return new Connection(scratchUri(), options);
  if (scheme === "s3") return new Connection(uri.replace(/\/+$/, ""), options);
  if (scheme && scheme !== "file") unsupported(`the scheme ${scheme}://`);
  const folder = resolve(scheme ? fileURLToPath(uri) : uri);
  if (!options.readOnly) await mkdir(folder, { recursive: true });
  return new Connection(folder, options);
}
