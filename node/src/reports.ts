// The engine's JSON reports, which upwell.h describes, with their names in camel case.
import type { WithCurrentFields } from "./names.js";

export interface TierStats {
  rows: number;
  deadRows: number;
  bytes: number;
  /** By index name. */
  indexedRows: Record<string, number>;
}

export interface GenerationStats extends TierStats {
  generation: number;
}

export interface MemtableStats extends GenerationStats {
  batches: number;
  indexes: string[];
}

export interface BucketStats {
  shardId: string;
  status: string;
  owned: boolean;
  writerEpoch: number;
  manifestVersion: number;
  currentGeneration: number;
  replayAfterWalEntryPosition: number;
  walEntryPositionLastSeen: number;
  compacting: boolean;
  generations: GenerationStats[];
  memtables: MemtableStats[];
}

export interface LsmStats {
  buckets: BucketStats[];
}

export type SsTableStats = GenerationStats;
export type TableShardStats = WithCurrentFields<BucketStats>;
export type RTEStats = WithCurrentFields<LsmStats>;

export interface EngineStats {
  version: number;
  rows: number;
  memoryBytes: number;
  spilledBytes: number;
  backgroundError: string | null;
  total: TierStats;
  base: TierStats & { fragments: number; fragmentRows: number[] };
  /** null without a write spec. */
  buckets: BucketStats[] | null;
}

export interface TableStatistics extends EngineStats {
  totalBytes: number;
  numRows: number;
  numIndices: number;
  fragmentStats: { numFragments: number };
}

export interface GcReport {
  files: number;
  bytes: number;
  removed: { path: string; kind: string; bytes: number }[];
}

export interface PrewarmReport {
  /** The size of what was asked for. */
  bytes: number;
  /** What was read from S3 meanwhile. */
  fetchedBytes: number;
}

export interface VerifyReport {
  files: number;
  bytes: number;
  damage: { path: string; problem: string; rebuildable: boolean }[];
}

/** One damaged file, and what a repair did about it. docs/recovery.md explains each member. */
export interface Repair {
  path: string;
  problem: string;
  action: "restored" | "rebuilt" | "rolled_back" | "salvaged" | "dropped";
  outcome: string;
  lossless: boolean;
  kept: string | null;
  savedRows: number;
  lostRows: number | null;
  oldRowsMayReturn: boolean;
  lostKeys: { key: Record<string, string | number>; olderRowReturns: boolean }[];
  lostRowsFile: string | null;
}

export interface RepairReport {
  lossless: boolean;
  directory: string | null;
  repairs: Repair[];
}

export function camelCase(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(camelCase);
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(
    Object.entries(value).map(([name, member]) => [
      name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase()),
      name === "indexed_rows" || name === "key" ? member : camelCase(member),
    ]),
  );
}
