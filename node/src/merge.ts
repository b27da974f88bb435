import type { Data } from "./arrow.js";
import { invalid, refuseOthers } from "./errors.js";
import type { WriteOptions, WriteResult } from "./options.js";

export interface MergeResult extends WriteResult {
  numAttempts: number;
}

type Writer = (data: Data, clauses: object, options: WriteOptions) => Promise<WriteResult>;

/** A condition that went unnoticed would update or delete every row. */
function condition(options?: { where: string }): string | undefined {
  if (typeof options === "string") invalid("give the condition as { where }");
  refuseOthers(options ?? {}, ["where"]);
  return options?.where;
}

/** Each step gives a new builder, so one can be kept and used again. */
export class MergeInsertBuilder {
  constructor(
    private readonly write: Writer,
    private readonly clauses: object,
    private readonly options: WriteOptions = {},
  ) {}

  private with(clauses: object, options?: WriteOptions): MergeInsertBuilder {
    const merged = { ...this.clauses, ...clauses };
    const all = options ? { ...this.options, ...options } : this.options;
    return new MergeInsertBuilder(this.write, merged, all);
  }

  /** `where` may compare the rows, as in "target.version < source.version". */
  whenMatchedUpdateAll(options?: { where: string }): MergeInsertBuilder {
    return this.with({ whenMatchedUpdateAll: true, whenMatchedUpdateAllFilt: condition(options) });
  }

  whenNotMatchedInsertAll(): MergeInsertBuilder {
    return this.with({ whenNotMatchedInsertAll: true });
  }

  whenNotMatchedBySourceDelete(options?: { where: string }): MergeInsertBuilder {
    return this.with({
      whenNotMatchedBySourceDelete: true,
      whenNotMatchedBySourceDeleteFilt: condition(options),
    });
  }

  useLsm(useLsm: boolean): MergeInsertBuilder {
    return this.with({}, { useLsm });
  }

  /** Another name for `useLsm`. */
  useLsmWrite(useLsm: boolean): MergeInsertBuilder {
    return this.useLsm(useLsm);
  }

  // names/generate.py: methods
  /** LanceDB's current name for `useLsm`. */
  useRte(...args: Parameters<MergeInsertBuilder["useLsm"]>) {
    return this.useLsm(...args);
  }
  // end of generated names

  /** false is a hint that the rows belong to one shard. They may span shards either way. */
  validateSingleShard(validate: boolean): MergeInsertBuilder {
    return this.with({}, { assumePreSharded: !validate });
  }

  /** No effect: the engine chooses how to match. */
  useIndex(useIndex: boolean): MergeInsertBuilder {
    return this.with({ useIndex });
  }

  /** Each row changes only the columns and struct fields that it names. */
  async execute(data: Data, options?: WriteOptions): Promise<MergeResult> {
    const all = options ? { ...this.options, ...options } : this.options;
    return Object.assign(await this.write(data, this.clauses, all), { numAttempts: 1 });
  }
}
