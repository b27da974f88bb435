// LanceDB's index kinds. Each builds Upwell's index of that type: vector, text or scalar.
import type { ProgressOptions } from "./native.js";
import type { DistanceType } from "./options.js";

export interface VectorIndexOptions {
  distanceType?: DistanceType;
  m?: number;
  efConstruction?: number;
  /** This and the rest tune structures that Upwell does not build, and have no effect. */
  numPartitions?: number;
  numSubVectors?: number;
  numBits?: number;
  maxIterations?: number;
  sampleRate?: number;
}
export type IvfPqOptions = VectorIndexOptions;
export type IvfRqOptions = VectorIndexOptions;
export type IvfFlatOptions = VectorIndexOptions;
export type HnswPqOptions = VectorIndexOptions;
export type HnswSqOptions = VectorIndexOptions;

export interface FtsOptions {
  /** A Snowball language, which chooses the stemmer and the stop words. Default "English". */
  language?: string;
  /** These four default to true. */
  stem?: boolean;
  lowercase?: boolean;
  asciiFolding?: boolean;
  removeStopWords?: boolean;
  baseTokenizer?: "simple";
  /** No effect: positions are always kept. */
  withPosition?: boolean;
  /** No effect. */
  blockSize?: 128 | 256;
}

export interface BTreeOptions {
  /** The value to index in a JSON column, as "$.user.name". */
  path?: string;
}

export interface IndexOptions extends ProgressOptions {
  /** Default: a vector index for a vector column, else a scalar one. */
  config?: Index;
  /** Default true. */
  replace?: boolean;
  /** Do nothing if the index is there. */
  existOk?: boolean;
  name?: string;
  /** No effect: the call resolves when the index is built. */
  waitTimeoutSeconds?: number;
  /** No effect: an index needs no training. */
  train?: boolean;
}

export interface IndexConfig {
  name: string;
  /** "Hnsw", "FTS", "BTree" or "LabelList". */
  indexType: string;
  columns: string[];
  /** The index as `upw_list_indexes` gives it. */
  indexDetails: { type: "vector" | "text" | "scalar"; metric?: string; [option: string]: unknown };
}

export interface IndexStatistics {
  numIndexedRows: number;
  numUnindexedRows: number;
  indexType: string;
  distanceType?: string;
}

export class Index {
  private constructor(readonly settings: object) {}

  static hnswSq(options: VectorIndexOptions = {}): Index {
    return new Index({ ...options, indexType: "vector" });
  }

  static readonly hnswPq = Index.hnswSq;
  static readonly ivfPq = Index.hnswSq;
  static readonly ivfRq = Index.hnswSq;
  static readonly ivfFlat = Index.hnswSq;

  static fts(options: FtsOptions = {}): Index {
    return new Index({ ...options, indexType: "text" });
  }

  /** For equality and ranges on a column, a struct's field or a value in JSON. */
  static btree(options: BTreeOptions = {}): Index {
    return new Index({ ...options, indexType: "scalar" });
  }

  static readonly bitmap = Index.btree;

  /** For `array_has`, `array_has_any` and `array_has_all` on a list. */
  static labelList(): Index {
    return new Index({ indexType: "scalar" });
  }
}
