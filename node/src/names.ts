// LanceDB's current names for the fields of results.

// names/generate.py: table
export const CURRENT_FIELDS = {
  lsmWriteSpec: "rteSpec",
  lsmStats: "rteStats",
  buckets: "tableShards",
  generations: "sstables",
} as const;
// end of generated names

type Renamed = typeof CURRENT_FIELDS;

/** Goes only into renamed fields, since others may be keyed by the user's own names. */
export type WithCurrentFields<T> = T extends (infer Item)[]
  ? WithCurrentFields<Item>[]
  : {
      [K in keyof T as K extends keyof Renamed ? Renamed[K] : K]: K extends keyof Renamed
        ? WithCurrentFields<T[K]>
        : T[K];
    };

export function withCurrentFields<T extends object>(result: T): WithCurrentFields<T> {
  if (Array.isArray(result)) return result.map(withCurrentFields) as WithCurrentFields<T>;
  const entries = Object.entries(result).map(([name, value]) =>
    Object.hasOwn(CURRENT_FIELDS, name)
      ? [CURRENT_FIELDS[name as keyof Renamed], withCurrentFields(value)]
      : [name, value],
  );
  return Object.fromEntries(entries);
}
