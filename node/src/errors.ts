/** The names of `upw_status`; upwell.h says what to do about each. */
export type ErrorCode =
  | "invalid"
  | "not_found"
  | "exists"
  | "unsupported"
  | "limit"
  | "no_memory"
  | "io"
  | "corrupt"
  | "busy"
  | "fenced"
  | "conflict"
  | "outcome_unknown"
  | "expired"
  | "cancelled"
  | "closed";

export class UpwellError extends Error {
  override readonly name = "UpwellError";

  constructor(
    readonly code: ErrorCode,
    message: string,
  ) {
    super(message);
  }
}

export function invalid(message: string): never {
  throw new UpwellError("invalid", message);
}

export function unsupported(what: string): never {
  throw new UpwellError("unsupported", `${what} is not supported`);
}

/** Refuses the options that remain once the known ones have been taken out. */
export function refuseOthers(others: object, ignored: readonly string[] = []): void {
  for (const [name, value] of Object.entries(others)) {
    if (value !== undefined && !ignored.includes(name)) unsupported(`the option '${name}'`);
  }
}

export const MAX_INT32 = 2 ** 31 - 1;

/** Checks a whole number that the engine takes in a fixed width. */
export function count<T extends number | undefined>(name: string, value: T, max = MAX_INT32): T {
  if (value !== undefined && !(Number.isInteger(value) && value >= 0 && value <= max)) {
    invalid(`${name} must be a whole number from 0 to ${max}, not ${value}`);
  }
  return value;
}

export function largeCount<T extends number | undefined>(name: string, value: T): T {
  return count(name, value, Number.MAX_SAFE_INTEGER);
}
