// Writes a call's arguments in the layout that addon/addon.h describes.
import { types } from "node:util";
import { decimalText, isDecimal } from "./decimals.js";
import { invalid } from "./errors.js";

enum Tag {
  Null,
  Bool,
  Number,
  Int,
  Uint,
  Date,
  Text,
  Bytes,
  List,
  Object,
}

const HEADER_BYTES = 5;
const MAX_DEPTH = 128;

/** The members of a plain object, a Map, or an Arrow struct or map row. */
export function entriesOf<T>(value: Map<string, T> | Record<string, T>): [string, T][] {
  return Symbol.iterator in value ? [...(value as Map<string, T>)] : Object.entries(value);
}

export function isList(value: object): value is Iterable<unknown> {
  return (
    Array.isArray(value) || ArrayBuffer.isView(value) || types.isSet(value) || isArrowVector(value)
  );
}

export function isArrowVector(value: object): boolean {
  return value.constructor?.name === "Vector" && Symbol.iterator in value;
}

class Writer {
  bytes = Buffer.allocUnsafe(512);
  view = new DataView(this.bytes.buffer, this.bytes.byteOffset);
  size = 0;

  /** Writes a header and returns where its payload goes. It may replace `bytes` and `view`. */
  begin(tag: Tag, payloadBytes: number): number {
    const payload = this.size + HEADER_BYTES;
    const end = payload + payloadBytes;
    if (end > this.bytes.length) {
      if (end >= 2 ** 31) invalid("one call takes at most 2 GiB; write the rows in parts");
      const grown = Buffer.allocUnsafe(Math.max(end + 512, 2 * this.bytes.length));
      this.bytes.copy(grown, 0, 0, this.size);
      this.bytes = grown;
      this.view = new DataView(grown.buffer, grown.byteOffset);
    }
    this.bytes[this.size] = tag;
    this.view.setUint32(this.size + 1, payloadBytes, true);
    this.size = end;
    return payload;
  }

  double(tag: Tag, value: number): void {
    const at = this.begin(tag, 8);
    this.view.setFloat64(at, value, true);
  }

  bigint(value: bigint): void {
    const signed = BigInt.asIntN(64, value) === value;
    // The engine parses text for a decimal column, and refuses it for an integer one.
    if (!signed && BigInt.asUintN(64, value) !== value) return this.text(String(value));
    const at = this.begin(signed ? Tag.Int : Tag.Uint, 8);
    this.view.setBigUint64(at, BigInt.asUintN(64, value), true);
  }

  text(value: string): void {
    const at = this.begin(Tag.Text, Buffer.byteLength(value) + 1);
    this.bytes[at + this.bytes.write(value, at)] = 0;
  }

  object(value: object, depth: number): void {
    if (types.isDate(value)) return this.double(Tag.Date, value.getTime());
    if (types.isUint8Array(value)) {
      const at = this.begin(Tag.Bytes, value.length);
      return this.bytes.set(value, at);
    }
    if (isDecimal(value)) return this.text(decimalText(value));
    if (depth > MAX_DEPTH) invalid("a value is circular or nested too deeply");
    const list = isList(value);
    const start = this.begin(list ? Tag.List : Tag.Object, 0);
    if (list) {
      for (const item of value) this.value(item, depth + 1);
    } else {
      for (const [name, member] of entriesOf(value as Record<string, unknown>)) {
        if (member === undefined) continue;
        this.value(name, depth + 1);
        this.value(member, depth + 1);
      }
    }
    this.view.setUint32(start - 4, this.size - start, true);
  }

  value(value: unknown, depth: number): void {
    if (typeof value === "number") this.double(Tag.Number, value);
    else if (typeof value === "string") this.text(value);
    else if (value == null) this.begin(Tag.Null, 0);
    else if (typeof value === "bigint") this.bigint(value);
    else if (typeof value === "object") this.object(value, depth);
    else if (typeof value === "boolean") {
      const at = this.begin(Tag.Bool, 1);
      this.bytes[at] = Number(value);
    } else invalid(`a ${typeof value} cannot be stored`);
  }
}

export function encode(value: object): Uint8Array {
  const writer = new Writer();
  writer.value(value, 0);
  return writer.bytes.subarray(0, writer.size);
}

/** A typed array as bytes, which the addon reads as a C array. */
export function rawBytes(array: ArrayBufferView): Uint8Array {
  return new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
}
