// Options that several calls share, and their form for the addon.
import { choice, count, invalid, largeCount, refuseOthers } from "./errors.js";
import type { StopOptions } from "./native.js";

/** "sync" survives power loss, "os" the death of the process, and "async" may lose a suffix. */
export type Durability = "sync" | "os" | "async";
export type DistanceType = "l2" | "cosine" | "dot" | "hamming";
/** A value for a ? or $1 in an expression, or for a key column. */
export type Scalar = string | number | bigint | boolean | Date | Uint8Array | null;

export interface StorageOptions {
  /** How to reach s3:// tables: endpoint, region, accessKeyId and so on (docs/s3.md). */
  storageOptions?: Record<string, string>;
}

/** The fields of `upw_open_options`. */
export interface EngineOptions extends StorageOptions {
  durability?: Durability;
  readOnly?: boolean;
  /** Claim a shard even though another process holds it. That process is fenced. */
  takeover?: boolean;
  /** Start no background thread; call `maintain()` instead. */
  manualMaintenance?: boolean;
  /** Never open the base table's data. Read with `freshOnly`. */
  freshOnly?: boolean;
  /** For building indexes. Default: every core. */
  threads?: number;
  /** How long a write waits for a shard that another process holds. Default 5,000. */
  busyTimeoutMs?: number;
  /** Seconds that a read may go without looking for other processes' writes. */
  readConsistencyInterval?: number;
  /** How long superseded files are kept for other processes' reads. Default 300. */
  retentionSeconds?: number;
  /** For memtables, caches and builds together. Default 512 MiB. */
  memoryBytes?: number;
  /** A memtable is flushed at this size. Default 32 MiB. */
  memtableBytes?: number;
  /** Told of warnings and background failures. */
  log?: (level: "info" | "warning" | "error", message: string) => void;
}

export interface WriteOptions extends StopOptions {
  durability?: Durability;
  /** true: fail without a write spec. false: checkpoint, then commit to the base table. */
  useLsm?: boolean;
  /** LanceDB's current name for `useLsm`. */
  useRte?: boolean;
  /** Columns that the rows lack keep their values. Otherwise they become null. */
  partial?: boolean;
  /** Resolve once the rows are visible. `table.wait(result.ticket)` tells when they are durable. */
  noWait?: boolean;
  /** Check the rows and write nothing. */
  checkOnly?: boolean;
  /** A hint that the rows all belong to one shard. */
  assumePreSharded?: boolean;
  params?: Scalar[];
}

export interface WriteResult {
  /** The base version committed; 0 on the LSM path. */
  version: number;
  numRows: number;
  /** These three are 0 after a plain upsert or deletion by key on the LSM path. */
  numInsertedRows: number;
  numUpdatedRows: number;
  numDeletedRows: number;
  ticket: bigint;
}

export interface TierOptions {
  /** true: fail without a write spec. false: read the base table alone. */
  useLsm?: boolean;
  /** LanceDB's current name for `useLsm`. */
  useRte?: boolean;
  /** Read only rows that are not yet compacted. */
  freshOnly?: boolean;
}

export const toArray = <T>(value: T | T[]): T[] => (Array.isArray(value) ? value : [value]);

export const encodeMetric = (name?: string) =>
  choice("distanceType", name, ["l2", "cosine", "dot", "hamming"]);

const encodeDurability = (name?: string) => choice("durability", name, ["async", "os", "sync"]);

function encodeLsmUse({ useLsm, useRte }: TierOptions): number {
  if (useLsm !== undefined && useRte !== undefined) {
    invalid("useLsm and useRte are the same option; give one");
  }
  const use = useLsm ?? useRte;
  return use === undefined ? 0 : use ? 1 : 2;
}

export function encodeTiers(options: TierOptions): number {
  const use = encodeLsmUse(options);
  if (options.freshOnly && use === 2) invalid("freshOnly and useLsm(false) leave nothing to read");
  return options.freshOnly ? 3 : use;
}

export const encodeParams = (params?: Scalar[]) =>
  params?.map((value) => (value instanceof Date ? value.toISOString() : value));

/** To the engine 0 means the default, and -1 means none. */
export const encodeDuration = (name: string, value?: number) =>
  value === 0 ? -1 : count(name, value);

export const encodeStorage = ({ storageOptions = {} }: StorageOptions) => ({
  storageOptions: Object.entries(storageOptions).flat().map(String),
});

/** As in LanceDB, a table's storage options add to its connection's. */
export function withDefaults<T extends EngineOptions>(defaults: EngineOptions, given: T): T {
  const storageOptions = { ...defaults.storageOptions, ...given.storageOptions };
  return { ...defaults, ...given, storageOptions };
}

export function encodeEngineOptions(options: EngineOptions & { version?: number }): object {
  const { readOnly, takeover, manualMaintenance, freshOnly } = options;
  const seconds = options.readConsistencyInterval;
  const encoded = {
    ...{ readOnly, takeover, manualMaintenance, freshOnly },
    ...encodeStorage(options),
    durability: encodeDurability(options.durability),
    threads: count("threads", options.threads),
    busyTimeoutMs: encodeDuration("busyTimeoutMs", options.busyTimeoutMs),
    retentionSeconds: encodeDuration("retentionSeconds", options.retentionSeconds),
    memoryBytes: largeCount("memoryBytes", options.memoryBytes),
    memtableBytes: largeCount("memtableBytes", options.memtableBytes),
    version: largeCount("version", options.version),
  };
  // LanceDB takes a new table's format from these, where the engine would look only for S3's.
  const storage = Object.entries(options.storageOptions ?? {});
  refuseOthers(Object.fromEntries(storage.filter(([key]) => /^new_?table/i.test(key))));
  refuseOthers(options, [...Object.keys(encoded), "readConsistencyInterval", "log"]);
  const readConsistencyMs = seconds === undefined ? undefined : Math.floor(seconds * 1000);
  return { ...encoded, readConsistencyMs: count("readConsistencyInterval", readConsistencyMs) };
}

export function encodeWriteOptions(options: WriteOptions): object {
  const { durability, params } = options;
  const flags = ["partial", "noWait", "checkOnly", "assumePreSharded"];
  refuseOthers(options, [...flags, "durability", "useLsm", "useRte", "params"]);
  return {
    ...options,
    durability: encodeDurability(durability),
    useLsm: encodeLsmUse(options),
    params: encodeParams(params),
  };
}
