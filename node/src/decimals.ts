// apache-arrow reads a decimal as its unscaled words, so 1.50 and 150 look alike. The words are a
// view of the result's buffer, though. This notes where each result keeps its decimals, and so can
// tell the scale of one that is written back.
import { type Data, DataType, type Table } from "apache-arrow";
import { invalid } from "./errors.js";

interface Stretch {
  start: number;
  end: number;
  scale: number;
}

const stretches = new WeakMap<ArrayBufferLike, Stretch[]>();
const IS_BIG_NUMBER = Symbol.for("isArrowBigNum");

function noteColumn(data: Data | undefined): void {
  if (!data?.length) return;
  const { type, values, children, dictionary } = data;
  if (DataType.isDecimal(type)) {
    const { buffer, byteOffset: start, byteLength } = values as Uint32Array;
    if (!stretches.has(buffer)) stretches.set(buffer, []);
    stretches.get(buffer)!.push({ start, end: start + byteLength, scale: type.scale });
  }
  children.forEach(noteColumn);
  dictionary?.data.forEach(noteColumn);
}

export function noteDecimals(table: Table): Table {
  table.data.forEach(noteColumn);
  return table;
}

export function isDecimal(value: unknown): value is Uint32Array {
  return value instanceof Uint32Array && IS_BIG_NUMBER in value;
}

export function knownScale({ buffer, byteOffset: at }: Uint32Array): number | undefined {
  return stretches.get(buffer)?.find(({ start, end }) => start <= at && at < end)?.scale;
}

export function scaleOf(words: Uint32Array): number {
  const advice = "give it as text, or in an Arrow table";
  return knownScale(words) ?? invalid(`a decimal that Upwell did not read has no scale; ${advice}`);
}

/** Exact text, such as "1.50". */
export function decimalText(words: Uint32Array): string {
  let unscaled = 0n;
  for (let i = words.length - 1; i >= 0; i--) unscaled = (unscaled << 32n) | BigInt(words[i]);
  unscaled = BigInt.asIntN(32 * words.length, unscaled);
  const scale = scaleOf(words);
  if (scale <= 0) return String(unscaled * 10n ** BigInt(-scale));
  const digits = String(unscaled < 0n ? -unscaled : unscaled).padStart(scale + 1, "0");
  return `${unscaled < 0n ? "-" : ""}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
}
