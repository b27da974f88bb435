// The types of the options that several calls share. The engine reads and checks them, by name.
import type { StopOptions } from "./native.js";

/** "sync" survives power loss, "os" the death of the process, and "async" may lose a suffix. */
export type Durability = "sync" | "os" | "async";
export type DistanceType = "l2" | "cosine" | "dot" | "hamming";
/** A value for a ? or $1 in an expression, or for a key column. */
export type Scalar = string | number | bigint | boolean | Date | Uint8Array | null;

/** A list is for `IN (?)` and the list functions. */
export type Parameter = Scalar | readonly Parameter[];

export interface StorageOptions {
  /** How to reach s3:// tables: endpoint, region, accessKeyId and so on (docs/s3.md). */
  storageOptions?: Record<string, string>;
}

/** The fields of `upw_open_options`. */
export interface EngineOptions extends StorageOptions {
  durability?: Durability;
  readOnly?: boolean;
  /** Fence the other writers of each shard that this handle writes. Later ones may still join. */
  takeover?: boolean;
  /** Do no work in the background; call `maintain()` instead. */
  manualMaintenance?: boolean;
  /** Never open the base table's data. Read with `freshOnly`. */
  freshOnly?: boolean;
  /** For building indexes. Default: every core. */
  threads?: number;
  /** How long a call waits before it fails as `busy`. Default 5,000. */
  busyTimeoutMs?: number;
  /** Seconds that a read may go without looking for other processes' writes. */
  readConsistencyInterval?: number;
  /** How long superseded files are kept for other processes' reads. Default 300. */
  retentionSeconds?: number;
  /** How long versions that a call made or replaced stay once superseded. Default 7 days. */
  historySeconds?: number;
  /** For memtables, caches and builds together. Default 512 MiB. */
  memoryBytes?: number;
  /** Whether tables with the same `memoryBytes` have that one budget between them. Default true. */
  shareMemory?: boolean;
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
  /** What a row leaves out keeps its value, as it always does in a merge. Otherwise it is null. */
  partial?: boolean;
  /** Resolve once the rows are visible. `table.wait(result.ticket)` tells when they are durable. */
  noWait?: boolean;
  /** Check the rows and write nothing. */
  checkOnly?: boolean;
  /** A hint that the rows all belong to one shard. */
  assumePreSharded?: boolean;
  params?: Parameter[];
}

export interface WriteResult {
  /** The base version committed; 0 on the LSM path. */
  version: number;
  numRows: number;
  /** These three count as if the rows were written one at a time. */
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

function encodeParameter(value: Parameter): Parameter {
  if (Array.isArray(value)) return value.map(encodeParameter);
  return value instanceof Date ? value.toISOString() : value;
}

export const encodeParams = (params?: Parameter[]) => params?.map(encodeParameter);

/** As in LanceDB, a table's storage options add to its connection's. */
export function withDefaults<T extends EngineOptions>(defaults: EngineOptions, given: T): T {
  const storageOptions = { ...defaults.storageOptions, ...given.storageOptions };
  return { ...defaults, ...given, storageOptions };
}

/** The addon sets `log` itself. */
export const withoutLog = (options: EngineOptions) => ({ ...options, log: undefined });
