// Query builders. They gather a query's options by name, and nothing runs until rows are asked for.
import type { RecordBatch, Schema, Table as ArrowTable } from "apache-arrow";
import { decodeTable, type Row } from "./arrow.js";
import { count, invalid, unsupported } from "./errors.js";
import type { FullTextQuery } from "./fulltext.js";
import { Handle, type Reply, type StopOptions } from "./native.js";
import * as shared from "./options.js";
import type { Reranker } from "./rerankers.js";
import { entriesOf, rawBytes } from "./wire.js";

export type IntoVector = ArrayLike<number> | Promise<ArrayLike<number>>;
export type MultiVector = IntoVector[];

export interface QueryExecutionOptions extends StopOptions {
  maxBatchLength?: number;
}

export interface ColumnOrdering {
  columnName: string;
  ascending?: boolean;
  nullsFirst?: boolean;
}

export interface FullTextSearchOptions {
  columns?: string | string[];
  /** Read operators such as -word, AND and prefix* in a string (docs/text-search.md). */
  operators?: boolean;
}

/** Runs an operation on the query's table. */
export type Caller = (operation: string, args: object, stop?: StopOptions) => Promise<Reply>;

export interface QueryState extends shared.TierOptions {
  where?: string[];
  params?: shared.Parameter[];
  fullTextQuery?: object;
  [field: string]: unknown;
}

/** A reply's rows, and those of the cursor that a large one has. A timeout runs from `since`. */
export async function readAll(
  reply: Reply,
  stop: StopOptions = {},
  since = 0,
): Promise<ArrowTable> {
  let table = decodeTable(reply);
  if (!reply.handle) return table;
  const cursor = new Handle(reply);
  try {
    do {
      const spent = Math.floor(performance.now() - since);
      const timeoutMs = stop.timeoutMs && Math.max(stop.timeoutMs - spent, 0);
      reply = await cursor.call("more", {}, { ...stop, timeoutMs });
      const part = decodeTable(reply);
      if (part.numRows > 0) table = table.concat(part);
    } while (reply.text !== "end");
    return table;
  } finally {
    await cursor.close();
  }
}

export abstract class QueryBase implements AsyncIterable<RecordBatch> {
  constructor(
    protected readonly call: Caller,
    protected readonly state: QueryState = {},
  ) {}

  protected set(fields: QueryState): this {
    Object.assign(this.state, fields);
    return this;
  }

  protected async options(): Promise<object> {
    return { ...this.state, params: shared.encodeParams(this.state.params) };
  }

  protected async run(operation: string, stop?: StopOptions, more?: object): Promise<Reply> {
    return this.call(operation, { options: { ...(await this.options()), ...more } }, stop);
  }

  protected abstract collect(stop: StopOptions): Promise<Reply>;

  /** Column names, or a map from each result column's name to its SQL expression. */
  select(columns: string | string[] | Map<string, string> | Record<string, string>): this {
    const named = typeof columns === "string" || Array.isArray(columns);
    return this.set({ select: named ? columns : new Map(entriesOf(columns)) });
  }

  /** Adds `_rowid`. On a table with a write spec it needs `useLsm(false)`. */
  withRowId(): this {
    return this.set({ withRowId: true });
  }

  /** true: fail without a write spec. false: read the base table alone. */
  useLsm(enable: boolean): this {
    return this.set({ useLsm: enable });
  }

  // names/generate.py: methods
  /** LanceDB's current name for `useLsm`. */
  useRte(...args: Parameters<QueryBase["useLsm"]>) {
    return this.useLsm(...args);
  }
  // end of generated names

  async toArrow(options: QueryExecutionOptions = {}): Promise<ArrowTable> {
    const { maxBatchLength, ...stop } = options;
    const started = performance.now();
    const table = await readAll(await this.collect(stop), stop, started);
    const step = count("maxBatchLength", maxBatchLength);
    if (!step || table.numRows <= step) return table;
    const parts = [];
    for (let row = step; row < table.numRows; row += step) parts.push(table.slice(row, row + step));
    return table.slice(0, step).concat(...parts);
  }

  async toArray(options?: QueryExecutionOptions): Promise<Row[]> {
    return (await this.toArrow(options)).toArray();
  }

  async outputSchema(): Promise<Schema> {
    return (await this.toArrow()).schema;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<RecordBatch, void> {
    yield* (await this.toArrow()).batches;
  }
}

/** Rows of the base table by `_rowid` or by offset. */
export class TakeQuery extends QueryBase {
  protected async collect(stop: StopOptions): Promise<Reply> {
    if (this.state.select instanceof Map || this.state.withRowId) {
      unsupported("a computed column or withRowId() on a take");
    }
    return this.run("take", stop);
  }
}

export class StandardQueryBase extends QueryBase {
  protected async collect(stop: StopOptions): Promise<Reply> {
    return this.run("collect", stop);
  }

  /** An SQL filter, with values for its ? or $1. A further call narrows the result. */
  where(predicate: string, params: shared.Parameter[] = []): this {
    const { where = [], params: earlier = [] } = this.state;
    if (earlier.length > 0 && /\$\d/.test(predicate) && params.length > 0) {
      invalid("use ? rather than $1 when several where() calls have parameters");
    }
    return this.set({ where: [...where, predicate], params: [...earlier, ...params] });
  }

  filter(predicate: string, params?: shared.Parameter[]): this {
    return this.where(predicate, params);
  }

  /** Ranks by BM25, and adds `_score`. With a vector too, the search is hybrid. */
  fullTextSearch(query: string | FullTextQuery, options: FullTextSearchOptions = {}): this {
    const given = typeof query === "string" ? query : query?.query;
    return this.#text({ ...options, query: given ?? invalid("expected text or a FullTextQuery") });
  }

  /** Reads operators such as -word, AND and prefix* in the search's string. */
  operators(operators = true): this {
    return this.set({ fullTextQuery: { ...this.state.fullTextQuery, operators } });
  }

  #text(fullTextQuery: object): this {
    const { operators } = (this.state.fullTextQuery ?? {}) as FullTextSearchOptions;
    return this.set({ fullTextQuery: { operators, ...fullTextQuery } });
  }

  limit(limit: number): this {
    return this.set({ limit });
  }

  offset(offset: number): this {
    return this.set({ offset });
  }

  orderBy(ordering: ColumnOrdering | ColumnOrdering[]): this {
    return this.set({ orderBy: shared.toArray(ordering) });
  }

  /** No effect: fresh rows are always searched. */
  fastSearch(): this {
    return this;
  }

  /** Reads only rows that are not yet compacted. */
  freshOnly(): this {
    return this.set({ freshOnly: true });
  }

  /** Applies the filter to the top hits, rather than before they are chosen. */
  postfilter(): this {
    return this.set({ prefilter: false });
  }

  /** The number of rows that the query would give. */
  async count(stop?: StopOptions): Promise<number> {
    return Number((await this.run("count", stop)).text);
  }

  /** Runs the query and describes it as JSON: each segment, its method and its row counts. */
  async explainPlan(verbose = false): Promise<string> {
    const { text } = await this.run("explain");
    return verbose ? JSON.stringify(JSON.parse(text), null, 2) : text;
  }

  analyzePlan(): Promise<string> {
    return this.explainPlan(true);
  }

  override async outputSchema(): Promise<Schema> {
    const reply = await this.run("run", {}, { limit: 0 });
    await new Handle(reply).close();
    return decodeTable(reply).schema;
  }

  /** Streams the rows of one snapshot. It goes on even if the table is closed. A timeout applies to
   * each batch. */
  async *batches(maxBatchLength?: number, stop?: StopOptions): AsyncGenerator<RecordBatch, void> {
    const cursor = new Handle(await this.run("run", stop, { maxBatchLength }));
    const next = () => cursor.call("next", {}, stop);
    try {
      for (let reply; (reply = await next()).ipc; ) yield* decodeTable(reply).batches;
    } finally {
      await cursor.close();
    }
  }

  override [Symbol.asyncIterator](): AsyncGenerator<RecordBatch, void> {
    return this.batches();
  }
}

export class Query extends StandardQueryBase {
  nearestTo(vector: IntoVector): VectorQuery {
    return new VectorQuery(this.call, { ...this.state }).addQueryVector(vector);
  }

  nearestToText(query: string | FullTextQuery, columns?: string[]): this {
    return this.fullTextSearch(query, { columns });
  }

  /** @internal For a string that `search` takes for words without being told to. */
  inferredTextSearch(words: string, columns?: string | string[]): this {
    this.fullTextSearch(words, { columns });
    return this.set({ fullTextQuery: { ...this.state.fullTextQuery, inferred: true } });
  }
}

export class VectorQuery extends StandardQueryBase {
  readonly #vectors: IntoVector[] = [];

  protected override async options(): Promise<object> {
    const [options, ...vectors] = await Promise.all([super.options(), ...this.#vectors]);
    const packed = (vector: ArrayLike<number>) =>
      vector?.length ? rawBytes(Float32Array.from(vector)) : invalid("expected a vector");
    return { ...options, vector: vectors.map(packed) };
  }

  /** With several vectors the limit applies to each, and `query_index` is added. */
  addQueryVector(vector: IntoVector): this {
    this.#vectors.push(vector);
    return this;
  }

  column(column: string): this {
    return this.set({ vectorColumn: column });
  }

  distanceType(distanceType: shared.DistanceType): this {
    return this.set({ distanceType });
  }

  /** Keeps hits with lowerBound <= distance < upperBound. */
  distanceRange(lowerBound?: number, upperBound?: number): this {
    return this.set({ lowerBound, upperBound });
  }

  /** The share of the true nearest rows to find, on average. More is slower, and 1 is exact. */
  targetRecall(targetRecall: number): this {
    return this.set({ targetRecall });
  }

  ef(ef: number): this {
    return this.set({ ef });
  }

  refineFactor(refineFactor: number): this {
    return this.set({ refineFactor });
  }

  bypassVectorIndex(): this {
    return this.set({ bypassVectorIndex: true });
  }

  /** No effect: `targetRecall` trades speed for recall. */
  nprobes(nprobes: number): this {
    count("nprobes", nprobes);
    return this;
  }

  minimumNprobes(nprobes: number): this {
    return this.nprobes(nprobes);
  }

  maximumNprobes(nprobes: number): this {
    return this.nprobes(nprobes);
  }

  /** No effect, as for `nprobes`. */
  searchEffort(effort: number): this {
    return effort >= 0 && effort <= 1 ? this : invalid("the search effort must be from 0 to 1");
  }

  rerank(reranker: Reranker): this {
    return this.set({ reranker: reranker.fusion ?? unsupported("a custom reranker") });
  }
}
