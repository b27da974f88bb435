// Writing and reading a table's rows.
import { DataType, type Table as ArrowTable } from "apache-arrow";
import { type Data, encodeData, type Row } from "./arrow.js";
import { decimalText, isDecimal } from "./decimals.js";
import { invalid, unsupported } from "./errors.js";
import type { FullTextQuery } from "./fulltext.js";
import { MergeInsertBuilder } from "./merge.js";
import { encodeParams, toArray } from "./options.js";
import type { Parameter, Scalar, TierOptions, WriteOptions, WriteResult } from "./options.js";
import { Query, readAll, TakeQuery } from "./query.js";
import type { Caller, IntoVector, MultiVector, VectorQuery } from "./query.js";
import { TableBase } from "./table-base.js";
import { entriesOf, rawBytes } from "./wire.js";

/** One value, or an array with a value for each column of a compound key. */
export type Key = Scalar | Scalar[];
/** "absent" is also the state of a key that was deleted and since compacted. */
export type KeyState = "absent" | "live" | "deleted";
/** A plain object is a value for a JSON column, and so is an array that holds one. */
export type IntoSql = Scalar | IntoSql[] | { [key: string]: unknown };
type Assignments<T> = Map<string, T> | Record<string, T>;

export interface AddDataOptions extends WriteOptions {
  /** "overwrite" replaces every row, in one new version. */
  mode?: "append" | "overwrite";
}

export interface UpdateOptions extends WriteOptions {
  where?: string;
}

export interface UpdateResult extends WriteResult {
  rowsUpdated: number;
}

export interface GetOptions extends TierOptions {
  select?: string[];
}

const KEY_STATES: KeyState[] = ["absent", "live", "deleted"];

function encodeKeys(keys: readonly Key[] | ArrowTable): object {
  return Array.isArray(keys) ? { rows: keys.map(toArray) } : encodeData(keys as ArrowTable);
}

function holdsObject(value: unknown): boolean {
  if (Array.isArray(value)) return value.some(holdsObject);
  return value instanceof Object && Object.getPrototypeOf(value) === Object.prototype;
}

function toSql(value: IntoSql): string {
  if (value === null) return "NULL";
  if (isDecimal(value)) return `'${decimalText(value)}'`;
  if (holdsObject(value)) return `CAST(${toSql(JSON.stringify(value))} AS json)`;
  if (Array.isArray(value)) return `[${value.map(toSql).join(", ")}]`;
  if (value instanceof Date) return `'${value.toISOString()}'`;
  if (value instanceof Uint8Array) return `X'${Buffer.from(value).toString("hex")}'`;
  if (typeof value === "string") return `'${value.replaceAll("'", "''")}'`;
  if (typeof value === "number" && !Number.isFinite(value)) return `CAST('${value}' AS DOUBLE)`;
  if (["number", "bigint", "boolean"].includes(typeof value)) return String(value);
  return invalid(`a value of type ${typeof value} cannot be assigned`);
}

/** As in a row, a number for a date or a timestamp is milliseconds. */
function timeText(ms: number): string {
  const whole = new Date(Math.floor(ms));
  if (Number.isNaN(whole.getTime())) invalid("the date is invalid");
  const micros = Math.min(Math.round((ms - Math.floor(ms)) * 1000), 999);
  return whole.toISOString().replace("Z", `${String(micros).padStart(3, "0")}Z`);
}

/** As in a row, a number for a float column is a float, and is rounded even if it is whole. */
function numberToSql(value: number, type?: DataType): string {
  if (DataType.isFloat(type) && Number.isFinite(value)) return value.toExponential();
  const isTime = DataType.isTimestamp(type) || DataType.isDate(type);
  return toSql(isTime && !Number.isNaN(value) ? timeText(value) : value);
}

export class Table extends TableBase {
  readonly #call: Caller = async (operation, args, stop) => this.handle.call(operation, args, stop);

  async #write(operation: string, args: object, options: WriteOptions = {}): Promise<WriteResult> {
    const { signal, timeoutMs, params, ...others } = options;
    const all = { ...args, options: { ...others, params: encodeParams(params) } };
    const result = await this.handle.json<WriteResult>(operation, all, { signal, timeoutMs });
    return { ...result, ticket: BigInt(result.ticket) };
  }

  /** Appends rows. On the LSM path of a table with a key, that is an upsert. */
  async add(data: Data, { mode = "append", ...options }: AddDataOptions = {}) {
    if (mode !== "append" && mode !== "overwrite") invalid("mode must be append or overwrite");
    return this.#write(mode === "append" ? "add" : "overwrite", encodeData(data), options);
  }

  /** Inserts or replaces rows by key. Of two rows with the same key the later wins. */
  async upsert(data: Data, options?: WriteOptions): Promise<WriteResult> {
    return this.#write("upsert", encodeData(data), options);
  }

  /** An absent key is no error. */
  async deleteKeys(keys: readonly Key[] | ArrowTable, options?: WriteOptions) {
    return this.#write("deleteKeys", encodeKeys(keys), options);
  }

  /** A change stream: in order, deletes the key of each row marked in `deletes`, and upserts the
   * other rows. */
  async apply(data: Data, deletes: readonly boolean[], options?: WriteOptions) {
    const marks = Uint8Array.from(deletes, (mark) => (mark ? 1 : 0));
    return this.#write("apply", { ...encodeData(data), deletes: marks }, options);
  }

  /** Matches rows on these columns, by default the key. */
  mergeInsert(on?: string | string[]): MergeInsertBuilder {
    return new MergeInsertBuilder(
      (data, merge, options) => this.#write("mergeInsert", { merge, ...encodeData(data) }, options),
      { on },
    );
  }

  /** Sets columns to values, or to SQL expressions, in the rows where `where` holds. */
  update(options: { values: Assignments<IntoSql> } & UpdateOptions): Promise<UpdateResult>;
  update(options: { valuesSql: Assignments<string> } & UpdateOptions): Promise<UpdateResult>;
  update(valuesSql: Assignments<string>, options?: UpdateOptions): Promise<UpdateResult>;
  async update(first: object, second?: UpdateOptions): Promise<UpdateResult> {
    type Full = UpdateOptions & { values?: Assignments<IntoSql>; valuesSql?: Assignments<string> };
    const given = first as Full;
    const isFull = typeof (given.values ?? given.valuesSql) === "object";
    const full = { ...second, ...(isFull ? given : { valuesSql: first }) } as Full;
    const { values = {}, valuesSql = {}, where, ...options } = full;
    const settings = entriesOf(values);
    const hasNumber = settings.some(([, value]) => typeof value === "number");
    const fields = hasNumber ? (await this.schema()).fields : [];
    const literals = settings.map(([column, value]) => {
      const field =
        fields.find(({ name }) => name === column) ??
        fields.find(({ name }) => name.toLowerCase() === column.toLowerCase());
      return [column, typeof value === "number" ? numberToSql(value, field?.type) : toSql(value)];
    });
    const assignments = [...literals, ...entriesOf(valuesSql)].flat();
    const result = await this.#write("changeWhere", { where, assignments }, options);
    return { ...result, rowsUpdated: result.numUpdatedRows };
  }

  async delete(predicate: string, options?: WriteOptions): Promise<WriteResult> {
    if (typeof predicate !== "string") invalid("delete needs a filter");
    return this.#write("changeWhere", { where: predicate }, options);
  }

  /** Waits until a `noWait` write, and each earlier one, is as durable as it asked to be. */
  async wait(ticket: bigint): Promise<void> {
    await this.handle.call("wait", { ticket });
  }

  /** The row with this key, or undefined. */
  async get(key: Key, options?: GetOptions): Promise<Row | undefined> {
    return (await this.getMany([key], options)).get(0) ?? undefined;
  }

  /** A row for each live key, in the order asked. */
  async getMany(keys: readonly Key[] | ArrowTable, options?: GetOptions): Promise<ArrowTable> {
    return (await this.lookup(keys, options)).rows;
  }

  /** The same with each key's state, which tells a tombstone from an absent key. */
  async lookup(
    keys: readonly Key[] | ArrowTable,
    options?: GetOptions,
  ): Promise<{ rows: ArrowTable; states: KeyState[] }> {
    const reply = await this.handle.call("getMany", { options, ...encodeKeys(keys) });
    const states = [...reply.text].map((digit) => KEY_STATES[Number(digit)]);
    return { rows: await readAll(reply), states };
  }

  query(): Query {
    return new Query(this.#call);
  }

  async countRows(filter?: string, params?: Parameter[]): Promise<number> {
    return (filter === undefined ? this.query() : this.query().where(filter, params)).count();
  }

  toArrow(): Promise<ArrowTable> {
    return this.query().toArrow();
  }

  vectorSearch(vector: IntoVector | MultiVector): VectorQuery {
    const several = Array.isArray(vector) && typeof vector[0] === "object";
    const [first, ...rest] = several ? (vector as MultiVector) : [vector as IntoVector];
    return rest.reduce((query, v) => query.addQueryVector(v), this.query().nearestTo(first));
  }

  /** Text makes a text search, and numbers a vector search. Neither needs an index. On a table
   * with an embedding function a string needs the type "fts", since LanceDB would embed it. */
  search(query: string | FullTextQuery, queryType?: string, ftsColumns?: string | string[]): Query;
  search(query: IntoVector | MultiVector, queryType?: string): VectorQuery;
  search(
    query: string | FullTextQuery | IntoVector | MultiVector,
    queryType = "auto",
    columns?: string | string[],
  ): Query | VectorQuery {
    if (typeof query === "string" || "queryType" in query) {
      if (queryType !== "auto" && queryType !== "fts") unsupported(`a ${queryType} search by text`);
      if (queryType === "auto" && typeof query === "string") {
        return this.query().inferredTextSearch(query, columns);
      }
      return this.query().fullTextSearch(query, { columns });
    }
    if (queryType !== "auto" && queryType !== "vector") invalid(`a ${queryType} search needs text`);
    return this.vectorSearch(query);
  }

  takeOffsets(offsets: readonly number[]): TakeQuery {
    return this.#take(offsets, true);
  }

  takeRowIds(rowIds: readonly (bigint | number)[]): TakeQuery {
    return this.#take(rowIds, false);
  }

  #take(places: readonly (bigint | number)[], byOffset: boolean): TakeQuery {
    const wide = BigUint64Array.from(places, (place) => {
      const exact = typeof place === "bigint" || Number.isSafeInteger(place);
      return exact && place >= 0 && place < 2n ** 64n
        ? BigInt(place)
        : invalid(`${place} is no row id or offset`);
    });
    return new TakeQuery((operation, args, stop) =>
      this.#call(operation, { ...args, places: rawBytes(wide), byOffset }, stop),
    );
  }
}
