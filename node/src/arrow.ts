// Between apache-arrow or plain objects and the addon.
import * as arrow from "apache-arrow";
import { isDecimal, knownScale, noteDecimals, scaleOf } from "./decimals.js";
import { invalid, refuseOthers } from "./errors.js";
import type { Reply } from "./native.js";
import { entriesOf, isArrowVector, isList } from "./wire.js";

/** A row that was read. Its columns are known only at run time. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any
export type Row = any;
export type Data = readonly object[] | arrow.Table | arrow.RecordBatch;
/** An Arrow schema, or text such as "id int64, title string, emb vector(384)". */
export type SchemaLike = arrow.Schema | string;

type Columns = Record<string, unknown>;

/** Gives an object from another copy of apache-arrow (its other module format, say) the classes
 * of ours, which its writer insists on. Buffers are shared. */
function adopt<T>(value: T): T {
  if (Array.isArray(value)) return value.map(adopt) as T;
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value)) return value;
  if (isArrowVector(value)) return new arrow.Vector(adopt((value as T & arrow.Vector).data)) as T;
  const name = value.constructor.name.replace(/_$/, "");
  const own = (arrow as unknown as Record<string, { prototype: object } | undefined>)[name];
  if (!own || Object.prototype.isPrototypeOf.call(own.prototype, value)) return value;
  const members = Object.entries(value).map(([key, member]) => [key, { value: adopt(member) }]);
  for (const [, member] of members) Object.assign(member, { writable: true, enumerable: true });
  return Object.create(own.prototype, Object.fromEntries(members));
}

export function isRows(data: Data): data is readonly object[] {
  return Array.isArray(data);
}

export function encodeSchema(schema: SchemaLike): string | Uint8Array {
  if (typeof schema === "string") return schema;
  if (!Array.isArray(schema?.fields)) invalid("expected an Arrow schema or its text");
  const own = new arrow.Schema(adopt(schema.fields), schema.metadata);
  const writer = new arrow.RecordBatchStreamWriter().reset(undefined, own);
  return writer.finish().toUint8Array(true);
}

function encodeObjects(objects: readonly object[]): object {
  const names = new Set<string>();
  const rows = objects.map((row) => {
    if (typeof row !== "object" || row === null) invalid("each row must be an object");
    const columns = Symbol.iterator in row ? Object.fromEntries(entriesOf(row as Columns)) : row;
    for (const [name, value] of Object.entries(columns)) if (value !== undefined) names.add(name);
    return columns as Columns;
  });
  const columns = [...names];
  // A row that has every column goes as their values. Any other keeps its names, so that the engine
  // can tell what it leaves out from what it makes null.
  const values = (row: Columns) => {
    const cells = columns.map((c) => (Object.hasOwn(row, c) ? row[c] : undefined));
    return cells.includes(undefined) ? { ...row } : cells;
  };
  return { columns: rows.length > 0 ? columns : [], rows: rows.map(values) };
}

/** The arguments that carry rows. The addon joins Arrow batches, so a write stays atomic. */
export function encodeData(data: Data): object {
  if (isRows(data)) return encodeObjects(data);
  if (!data?.schema) invalid("expected an array of objects, or an Arrow table or record batch");
  const batches = adopt("batches" in data ? data.batches : [data]);
  if (data.numRows === 0) return { ipc: encodeSchema(data.schema) };
  const ipc = arrow.RecordBatchStreamWriter.writeAll(batches).toUint8Array(true);
  return { ipc, batches: batches.length };
}

export function decodeTable(reply: Reply): arrow.Table {
  return noteDecimals(arrow.tableFromIPC(reply.ipc!));
}

function inferType(name: string, samples: unknown[], depth = 0): arrow.DataType {
  const values = samples.filter((value) => value != null);
  const first = values[0];
  if (typeof first === "number") return new arrow.Float64();
  if (typeof first === "bigint") {
    const fits = values.every((v) => typeof v !== "bigint" || BigInt.asIntN(64, v) === v);
    return fits ? new arrow.Int64() : new arrow.Decimal(0, 38, 128);
  }
  if (isDecimal(first)) {
    const scale = values.filter(isDecimal).reduce((most, v) => Math.max(most, scaleOf(v)), 0);
    return new arrow.Decimal(scale, first.length > 4 ? 76 : 38, 32 * first.length);
  }
  if (typeof first === "string") return new arrow.Utf8();
  if (typeof first === "boolean") return new arrow.Bool();
  if (first instanceof Date) return new arrow.TimestampMillisecond();
  if (first instanceof Uint8Array) return new arrow.Binary();
  if (typeof first !== "object" || first === null || depth > 32) {
    invalid(`cannot infer the type of column '${name}'; give a schema`);
  }
  if (first instanceof Float32Array) return vectorType(first.length, new arrow.Float32());
  if (first instanceof Float64Array) return vectorType(first.length, new arrow.Float64());
  if (!isList(first)) {
    return new arrow.Struct(inferFields(values as object[], depth + 1));
  }
  const items = [...first];
  if (/vector|embedding/i.test(name) && typeof items[0] === "number") {
    return vectorType(items.length, new arrow.Float32());
  }
  const all = values.flatMap((list) => Array.from(list as Iterable<unknown>));
  return new arrow.List(new arrow.Field("item", inferType(name, all, depth + 1), true));
}

function vectorType(dimension: number, item: arrow.DataType): arrow.DataType {
  return new arrow.FixedSizeList(dimension, new arrow.Field("item", item, true));
}

function inferFields(rows: readonly object[], depth: number): arrow.Field[] {
  const columns = new Map<string, unknown[]>();
  for (const row of rows) {
    for (const [name, value] of entriesOf(row as Columns)) {
      if (!columns.has(name)) columns.set(name, []);
      columns.get(name)!.push(value);
    }
  }
  return [...columns].map(
    ([name, values]) => new arrow.Field(name, inferType(name, values, depth), true),
  );
}

/** Infers types as LanceDB does, except that numbers in a key column are int64. */
export function inferSchema(rows: readonly object[], key: string[] = []): arrow.Schema {
  if (rows.length === 0) invalid("at least one row or a schema is needed");
  const asKey = ({ name, type }: arrow.Field) =>
    new arrow.Field(name, arrow.DataType.isFloat(type) ? new arrow.Int64() : type, false);
  return new arrow.Schema(inferFields(rows, 0).map((f) => (key.includes(f.name) ? asKey(f) : f)));
}

/** apache-arrow copies a decimal's words whatever their scale, and takes a number for no words. */
function checkDecimals(name: string, type: arrow.DataType, value: unknown): void {
  if (value == null) return;
  if (arrow.DataType.isDecimal(type)) {
    const isWords = value instanceof Uint32Array;
    if (isWords && (knownScale(value) ?? type.scale) === type.scale) return;
    invalid(`makeArrowTable cannot convert this value of '${name}'; write the objects themselves`);
  }
  if (typeof value !== "object" || ArrayBuffer.isView(value)) return;
  if (arrow.DataType.isStruct(type)) {
    for (const field of type.children) {
      checkDecimals(name, field.type, (value as Columns)[field.name]);
    }
  } else if (type.children?.length && isList(value)) {
    for (const item of value) checkDecimals(name, type.children[0].type, item);
  }
}

export interface MakeArrowTableOptions {
  schema?: arrow.Schema;
}

/** Builds an Arrow table from plain objects. */
export function makeArrowTable(
  rows: readonly Columns[],
  { schema = inferSchema(rows), ...others }: MakeArrowTableOptions = {},
): arrow.Table {
  refuseOthers(others);
  const own = new arrow.Schema(adopt(schema.fields), schema.metadata);
  const children = own.fields.map(({ name, type }) => {
    const wide = arrow.DataType.isInt(type) && type.bitWidth === 64;
    const builder = arrow.makeBuilder({ type, nullValues: [null, undefined] });
    for (const { [name]: value } of rows) {
      checkDecimals(name, type, value);
      builder.append(wide && typeof value === "number" ? BigInt(value) : value);
    }
    // apache-arrow leaves out the items of null vectors at the end, which makes the array invalid.
    const items = arrow.DataType.isFixedSizeList(type) ? rows.length * type.listSize : 0;
    if (items > 0 && builder.children[0].length < items) builder.children[0].set(items - 1, null);
    return builder.finish().flush();
  });
  const type = new arrow.Struct(own.fields);
  const data = arrow.makeData({ type, length: rows.length, children });
  return new arrow.Table(new arrow.RecordBatch(own, data));
}
