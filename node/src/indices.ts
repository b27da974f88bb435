// LanceDB's index kinds. Each builds Upwell's index of that type: vector, text or scalar.
import { count, refuseOthers, unsupported } from "./errors.js";
import type { ProgressOptions } from "./native.js";
import { type DistanceType, encodeMetric } from "./options.js";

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

export interface IndexOptions extends ProgressOptions {
  /** Default: a vector index for a vector column, else a scalar one. */
  config?: Index;
  /** Default true. */
  replace?: boolean;
  name?: string;
  /** No effect: the call resolves when the index is built. */
  waitTimeoutSeconds?: number;
  /** No effect: an index needs no training. */
  train?: boolean;
}

export interface IndexConfig {
  name: string;
  /** "Hnsw", "FTS" or "BTree". */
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

const TUNING = ["numPartitions", "numSubVectors", "numBits", "maxIterations", "sampleRate"];

export class Index {
  /** The fields of `upw_index`. */
  private constructor(readonly settings: object) {}

  static hnswSq(options: VectorIndexOptions = {}): Index {
    const { distanceType, m, efConstruction, ...others } = options;
    refuseOthers(others, TUNING);
    return new Index({
      type: 1,
      metric: encodeMetric(distanceType),
      m: count("m", m),
      efConstruction: count("efConstruction", efConstruction),
    });
  }

  static readonly hnswPq = Index.hnswSq;
  static readonly ivfPq = Index.hnswSq;
  static readonly ivfRq = Index.hnswSq;
  static readonly ivfFlat = Index.hnswSq;

  static fts(options: FtsOptions = {}): Index {
    const { language, stem, lowercase, asciiFolding, removeStopWords, ...others } = options;
    refuseOthers(others, ["withPosition", "blockSize", "baseTokenizer"]);
    const { baseTokenizer = "simple" } = options;
    if (baseTokenizer !== "simple") unsupported(`the tokenizer ${baseTokenizer}`);
    return new Index({
      type: 2,
      language,
      removeStopWords: removeStopWords ?? true,
      keepSuffixes: stem === false,
      keepCase: lowercase === false,
      keepAccents: asciiFolding === false,
    });
  }

  static btree(): Index {
    return new Index({ type: 3 });
  }

  static readonly bitmap = Index.btree;
  static readonly labelList = Index.btree;
}
