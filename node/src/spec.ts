const SPEC_TYPES = ["unsharded", "bucket", "identity"] as const;

export interface LsmWriteSpec {
  specType: (typeof SPEC_TYPES)[number];
  column?: string;
  numBuckets?: number;
  /** The indexes that fresh rows keep. Default: all, later ones included. */
  maintainedIndexes?: string[];
  /** docs/writing.md lists the keys, such as `durability`. */
  writerConfigDefaults?: Record<string, string>;
}

// names/generate.py: types
export type RTEWriteSpec = LsmWriteSpec;
// end of generated names

/** The addon's form: sharding, buckets, index count or -1, column, indexes, keys and values. */
export type FlatSpec = [number, number, number, string, ...string[]];

export function decodeSpec([sharding, numBuckets, indexCount, column, ...rest]: FlatSpec) {
  const spec: LsmWriteSpec = { specType: SPEC_TYPES[sharding] };
  if (spec.specType !== "unsharded") spec.column = column;
  if (spec.specType === "bucket") spec.numBuckets = numBuckets;
  if (indexCount >= 0) spec.maintainedIndexes = rest.splice(0, indexCount);
  spec.writerConfigDefaults = {};
  for (let i = 0; i < rest.length; i += 2) spec.writerConfigDefaults[rest[i]] = rest[i + 1];
  return spec;
}
