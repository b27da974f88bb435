// What a table does apart from its rows: its lifetime, write spec, indexes, columns and upkeep.
import { type DataType, Field, Schema } from "apache-arrow";
import { decodeTable, encodeSchema, type SchemaLike } from "./arrow.js";
import { invalid, largeCount, refuseOthers, unsupported, UpwellError } from "./errors.js";
import { listVersions, Tags, type Version } from "./history.js";
import type { IndexConfig, IndexOptions, IndexStatistics } from "./indices.js";
import { withCurrentFields } from "./names.js";
import { call, type Handle, type ProgressOptions, type StopOptions } from "./native.js";
import { toArray } from "./options.js";
import { GenerationPlan } from "./plan.js";
import { open, type SharedTable } from "./pool.js";
import * as reports from "./reports.js";
import { decodeSpec, type FlatSpec, type LsmWriteSpec } from "./spec.js";

export interface AddColumnsSql {
  name: string;
  valueSql: string;
}

export interface ColumnAlteration {
  path: string;
  rename?: string;
  /** Refused, as is `nullable: false`, unless the column is so already. */
  dataType?: string | DataType;
  nullable?: boolean;
}

export interface VersionResult {
  version: number;
}

export interface GcOptions extends StopOptions {
  /** The age at which anything superseded goes, history included. Default: the table's ages. */
  retentionSeconds?: number;
  dryRun?: boolean;
  /** Also remove old versions that other tools made. Tagged versions always stay. */
  foreignVersions?: boolean;
}

/** If it names nothing, it stands for every column and every index. */
export interface PrewarmOptions extends ProgressOptions {
  columns?: string[];
  indexes?: string[];
}

export interface OptimizeOptions extends StopOptions {
  cleanupOlderThan?: Date;
  deleteUnverified?: false;
}

export interface OptimizeStats {
  /** The net change in the number of fragments. */
  compaction: { fragmentsRemoved: number; fragmentsAdded: number };
  prune: { bytesRemoved: number; oldVersionsRemoved: number };
}

const INDEX_TYPES = { vector: "Hnsw", text: "FTS", scalar: "BTree" };

const abandoned = new FinalizationRegistry((table: SharedTable) => {
  table.release().catch((error) => process.emitWarning(error));
});

export class TableBase {
  #shared: SharedTable;
  #closed?: Promise<void>;

  /** @internal */
  constructor(
    readonly name: string,
    shared: SharedTable,
  ) {
    this.#shared = shared;
    abandoned.register(this, shared, this);
  }

  /** The table's folder. */
  get uri(): string {
    return this.#shared.uri;
  }

  /** @internal */
  protected get handle(): Handle {
    if (!this.isOpen()) throw new UpwellError("closed", `Table ${this.name} is closed`);
    return this.#shared.handle;
  }

  isOpen(): boolean {
    return this.#closed === undefined && this.#shared.handle.isOpen;
  }

  /** Refuses new calls at once, and lets running ones end. Rejects if an async write was lost. */
  close(): Promise<void> {
    abandoned.unregister(this);
    return (this.#closed ??= this.#shared.release());
  }

  display(): string {
    return this.isOpen() ? `Table(${this.name}, uri=${this.uri})` : `ClosedTable(${this.name})`;
  }

  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return this.display();
  }

  async schema(): Promise<Schema> {
    return decodeTable(await this.handle.call("schema")).schema;
  }

  /** The base table's version. */
  async version(): Promise<number> {
    return this.handle.json("version");
  }

  /** The base table's versions that clean-up has left, oldest first. */
  async listVersions(): Promise<Version[]> {
    return listVersions(this.handle);
  }

  async tags(): Promise<Tags> {
    return new Tags(async (operation, args) => {
      if (!this.#shared.options.version) return (await this.handle.call(operation, args)).text;
      const all = { ...args, checkedOut: this.#shared.options.version };
      const latest = await this.#openAt();
      return (await latest.handle.call(operation, all).finally(() => latest.release())).text;
    });
  }

  async #openAt(version?: number): Promise<SharedTable> {
    await this.handle.call("schema"); // A closed table stays closed.
    const options = { ...this.#shared.options, version };
    if (version === this.#shared.options.version && this.uri.startsWith("memory://")) {
      return this.#shared.retain(); // The pool knows only folders.
    }
    if (version === undefined) delete options.version;
    return open(this.uri, options);
  }

  async #reopen(version?: number): Promise<void> {
    await this.#use(await this.#openAt(version));
  }

  async #use(opened: SharedTable): Promise<void> {
    if (this.#closed) return opened.release();
    const previous = this.#shared;
    this.#shared = opened;
    abandoned.unregister(this);
    abandoned.register(this, opened, this);
    await previous.release();
  }

  /** Reads the base table at a version or tag, and refuses writes until `checkoutLatest`. */
  async checkout(version: number | string): Promise<void> {
    if (typeof version === "string") version = await (await this.tags()).getVersion(version);
    await this.#reopen(version || invalid("versions start at 1"));
  }

  /** Follows the latest version again, and looks for other processes' writes at once. */
  async checkoutLatest(): Promise<void> {
    await this.#reopen();
    await this.handle.call("refresh");
  }

  /** Commits a version or tag anew, by default the one checked out, and follows the latest. */
  async restore(version?: number | string, stop?: StopOptions): Promise<void> {
    version ??= this.#shared.options.version ?? invalid("restore needs a checkout before it");
    const args =
      typeof version === "string" ? { tag: version } : { version: largeCount("version", version) };
    const latest = await this.#openAt();
    const all = { ...args, checkedOut: this.#shared.options.version };
    await latest.handle.call("restore", all, stop).catch(async (error) => {
      await latest.release();
      throw error;
    });
    await this.#use(latest);
  }

  /** Declares the key, and counts the rows that repeat one. They stay until it is written. */
  async setUnenforcedPrimaryKey(columns: string | string[], stop?: StopOptions): Promise<number> {
    return this.handle.json("setKey", { key: toArray(columns) }, stop);
  }

  /** Turns the LSM path on. */
  async setLsmWriteSpec(spec: LsmWriteSpec): Promise<void> {
    await this.handle.call("setSpec", { options: spec });
  }

  async getLsmWriteSpec(): Promise<LsmWriteSpec | undefined> {
    const flat = await this.handle.json<FlatSpec | null>("getSpec");
    return flat ? decodeSpec(flat) : undefined;
  }

  /** Checkpoints first, so that no row vanishes. */
  async unsetLsmWriteSpec(stop?: StopOptions): Promise<void> {
    await this.handle.call("unsetSpec", {}, stop);
  }

  /** Logs pending writes and gives up the shards. A later write claims them again. */
  async closeLsmWriters(): Promise<void> {
    await this.handle.call("closeWriters");
  }

  /** Writes each shard's memtable to an SSTable. */
  async flushLsm(stop?: StopOptions): Promise<void> {
    await this.handle.call("flush", {}, stop);
  }

  /** Merges the SSTables into the base table. */
  async compactLsm(stop?: StopOptions): Promise<void> {
    await this.handle.call("compact", {}, stop);
  }

  /** Flushes and compacts, after which a plain Lance reader sees every row. */
  async checkpointLsm(stop?: StopOptions): Promise<void> {
    await this.handle.call("checkpoint", {}, stop);
  }

  /** Does whatever the background would do now, index building included. */
  async maintain(stop?: StopOptions): Promise<void> {
    await this.handle.call("maintain", {}, stop);
  }

  /** Removes obsolete log entries, generations, versions and sidecars. */
  async gc(options: GcOptions = {}): Promise<reports.GcReport> {
    const { signal, timeoutMs, ...others } = options;
    return this.handle.json("gc", { options: others }, { signal, timeoutMs });
  }

  /** Checkpoints, merges small or mostly dead fragments, and cleans up. */
  async optimize(options: OptimizeOptions = {}): Promise<OptimizeStats> {
    const { cleanupOlderThan, deleteUnverified, signal, timeoutMs, ...others } = options;
    refuseOthers({ ...others, deleteUnverified: deleteUnverified || undefined });
    const age = cleanupOlderThan && Math.max(0, Date.now() - cleanupOlderThan.getTime());
    const before = (await this.#stats()).base.fragments;
    await this.handle.call("optimize", {}, { signal, timeoutMs });
    const change = (await this.#stats()).base.fragments - before;
    const { bytes, removed } = await this.gc({ retentionSeconds: age && Math.floor(age / 1000) });
    const versions = removed.filter(({ path }) => path.startsWith("_versions/"));
    return {
      compaction: { fragmentsRemoved: Math.max(0, -change), fragmentsAdded: Math.max(0, change) },
      prune: { bytesRemoved: bytes, oldVersionsRemoved: versions.length },
    };
  }

  async #stats(): Promise<reports.EngineStats> {
    return reports.camelCase(await this.handle.json("stats")) as reports.EngineStats;
  }

  async stats(): Promise<reports.TableStatistics> {
    const [stats, indexes] = await Promise.all([this.#stats(), this.listIndices()]);
    return {
      ...stats,
      totalBytes: stats.total.bytes,
      numRows: stats.rows,
      numIndices: indexes.length,
      fragmentStats: { numFragments: stats.base.fragments },
    };
  }

  /** Undefined without a write spec. Generations always have their row counts. */
  getLsmStats(includeGenerationRows?: boolean): Promise<reports.LsmStats | undefined>;
  async getLsmStats(): Promise<reports.LsmStats | undefined> {
    const { buckets } = await this.#stats();
    return buckets ? { buckets } : undefined;
  }

  /** The same under LanceDB's current names: `tableShards`, each with its `sstables`. */
  getRteStats(includeSstableRows?: boolean): Promise<reports.RTEStats | undefined>;
  async getRteStats(): Promise<reports.RTEStats | undefined> {
    const stats = await this.getLsmStats();
    return stats && withCurrentFields(stats);
  }

  // names/generate.py: methods
  /** LanceDB's current name for `setLsmWriteSpec`. */
  enableRte(...args: Parameters<TableBase["setLsmWriteSpec"]>) {
    return this.setLsmWriteSpec(...args);
  }
  /** LanceDB's current name for `unsetLsmWriteSpec`. */
  disableRte(...args: Parameters<TableBase["unsetLsmWriteSpec"]>) {
    return this.unsetLsmWriteSpec(...args);
  }
  /** LanceDB's current name for `getLsmWriteSpec`. */
  getRteSpec(...args: Parameters<TableBase["getLsmWriteSpec"]>) {
    return this.getLsmWriteSpec(...args);
  }
  /** LanceDB's current name for `flushLsm`. */
  flushRte(...args: Parameters<TableBase["flushLsm"]>) {
    return this.flushLsm(...args);
  }
  /** LanceDB's current name for `compactLsm`. */
  compactRte(...args: Parameters<TableBase["compactLsm"]>) {
    return this.compactLsm(...args);
  }
  /** LanceDB's current name for `checkpointLsm`. */
  checkpointRte(...args: Parameters<TableBase["checkpointLsm"]>) {
    return this.checkpointLsm(...args);
  }
  /** LanceDB's current name for `closeLsmWriters`. */
  closeRteWriters(...args: Parameters<TableBase["closeLsmWriters"]>) {
    return this.closeLsmWriters(...args);
  }
  // end of generated names

  /** Builds an index for the rows so far. Every later row is kept in it. */
  async createIndex(column: string, options: IndexOptions = {}): Promise<void> {
    const { config, onProgress, signal, timeoutMs, ...others } = options;
    const args = { options: { ...others, ...config?.settings, column } };
    await this.handle.call("createIndex", args, { onProgress, signal, timeoutMs });
  }

  async dropIndex(name: string): Promise<void> {
    await this.handle.call("dropIndex", { name });
  }

  async listIndices(): Promise<IndexConfig[]> {
    type Listed = IndexConfig["indexDetails"] & { name: string; column: string };
    return (await this.handle.json<Listed[]>("indexes")).map(({ name, column, ...details }) => ({
      name,
      indexType: details.items ? "LabelList" : INDEX_TYPES[details.type],
      columns: [column],
      indexDetails: details,
    }));
  }

  async indexStats(name: string): Promise<IndexStatistics | undefined> {
    const [stats, indexes] = await Promise.all([this.#stats(), this.listIndices()]);
    const index = indexes.find((each) => each.name === name);
    if (!index) return undefined;
    const numIndexedRows = stats.total.indexedRows[name] ?? 0;
    return {
      numIndexedRows,
      numUnindexedRows: stats.total.rows - numIndexedRows,
      indexType: index.indexType,
      distanceType: index.indexDetails.metric,
    };
  }

  /** Resolves once the indexes cover every row so far, which only makes searches faster. */
  waitForIndex(indexNames: string[], timeoutSeconds?: number): Promise<void>;
  async waitForIndex(indexNames: string[]): Promise<void> {
    const have = (await this.listIndices()).map((index) => index.name);
    const missing = indexNames.find((name) => !have.includes(name));
    if (missing !== undefined) throw new UpwellError("not_found", `no index is named ${missing}`);
    await this.handle.call("waitForIndexes");
  }

  async #prewarm(wanted: object, stop: ProgressOptions = {}): Promise<reports.PrewarmReport> {
    const report = await this.handle.json("prewarm", { ...wanted }, stop);
    return reports.camelCase(report) as reports.PrewarmReport;
  }

  /** Loads columns and indexes into the cache, ahead of the queries that will read them. */
  async prewarm(options: PrewarmOptions = {}): Promise<reports.PrewarmReport> {
    const { columns = [], indexes = [], onProgress, signal, timeoutMs, ...others } = options;
    refuseOthers(others);
    const wanted = { columns: toArray(columns), indexes: toArray(indexes) };
    return this.#prewarm(wanted, { onProgress, signal, timeoutMs });
  }

  async prewarmIndex(name: string): Promise<reports.PrewarmReport> {
    return this.#prewarm({ indexes: [name] });
  }

  /** Loads some columns, or all, and no index but the key's. */
  async prewarmData(columns: string[] = []): Promise<reports.PrewarmReport> {
    return this.#prewarm({ columns: toArray(columns), allColumns: columns.length === 0 });
  }

  /** Adds computed columns, or null ones. Those go into the struct at `parent`, if it is given. */
  async addColumns(
    columns: AddColumnsSql[] | Field | Field[] | SchemaLike,
    { parent, ...stop }: { parent?: string } & StopOptions = {},
  ): Promise<VersionResult> {
    if (typeof columns === "object" && "computed" in columns) unsupported("a refreshed column");
    if (Array.isArray(columns) && columns.some((column) => "valueSql" in column)) {
      refuseOthers({ parent });
      const computed = (columns as AddColumnsSql[]).flatMap(({ name, valueSql, ...others }) => {
        refuseOthers(others);
        return [name, valueSql];
      });
      await this.handle.call("addColumns", { computed }, stop);
    } else {
      const whole = typeof columns === "string" || "fields" in columns;
      const schema = whole ? columns : new Schema(toArray(columns as Field | Field[]));
      await this.handle.call("addColumns", { parent, schema: encodeSchema(schema) }, stop);
    }
    return { version: await this.version() };
  }

  /** One version. If an alteration is refused, none is made. */
  async alterColumns(alterations: ColumnAlteration[]): Promise<VersionResult> {
    const [paths, changes]: [string[], object[]] = [[], []];
    for (const { path, dataType: given, ...others } of alterations) {
      const dataType = typeof given === "object" ? await typeText(given) : given;
      paths.push(path);
      changes.push({ options: { ...others, dataType } });
    }
    await this.handle.call("alterColumns", { paths, changes });
    return { version: await this.version() };
  }

  /** One version. If a column is refused, none is dropped. */
  async dropColumns(paths: string[]): Promise<VersionResult> {
    await this.handle.call("dropColumns", { paths: toArray(paths) });
    return { version: await this.version() };
  }

  /** For a generation that `getLsmStats` lists. */
  async planGeneration(shardId: string, generation: number): Promise<GenerationPlan> {
    const args = { shardId, generation: largeCount("generation", generation) };
    return new GenerationPlan(await this.handle.call("plan", args));
  }

  /** For a WAL entry with this schema, its metadata included. */
  async planSource(schema: Schema): Promise<GenerationPlan> {
    return new GenerationPlan(await this.handle.call("plan", { schema: encodeSchema(schema) }));
  }
}

async function typeText(type: DataType): Promise<string> {
  const schema = encodeSchema(new Schema([new Field("column", type, true)]));
  return (await call("typeText", { schema })).text;
}
