import { addon, type Reply } from "../load.cjs";
import { type ErrorCode, UpwellError } from "./errors.js";
import { encode } from "./wire.js";

export type { Reply };

/** The release of the engine. */
export const version: string = addon.version;

export interface ProgressOptions {
  /** Called about ten times a second. If it throws, the call is cancelled. */
  onProgress?: (done: number, total: number) => void;
  /** Stops the call with the code "cancelled". */
  signal?: AbortSignal;
}

interface Extras {
  progress?: BigUint64Array;
  log?: (line: string) => void;
}

/** Runs an operation of the addon on Node's thread pool. */
export async function call(name: string, args: object, extras: Extras = {}, target?: object) {
  const reply = await addon.call(name, target, encode(args), extras.progress, extras.log);
  if (reply.code) throw new UpwellError(reply.code as ErrorCode, reply.text);
  return reply;
}

/** Runs a call that shares the cells done, total and cancelled with the engine. */
export async function withProgress(
  { onProgress, signal }: ProgressOptions,
  start: (extras: Extras) => Promise<Reply>,
): Promise<Reply> {
  if (signal?.aborted) throw new UpwellError("cancelled", "the call was cancelled");
  const progress = new BigUint64Array(new SharedArrayBuffer(24));
  const cancel = () => Atomics.store(progress, 2, 1n);
  const thrown: unknown[] = [];
  const report = () => {
    const [done, total] = [0, 1].map((cell) => Number(Atomics.load(progress, cell)));
    try {
      if (total > 0 && thrown.length === 0) onProgress?.(Math.min(done, total), total);
    } catch (error) {
      thrown.push(error);
      cancel();
    }
  };
  const timer = setInterval(report, 100);
  signal?.addEventListener("abort", cancel);
  try {
    const reply = await start({ progress });
    report();
    if (thrown.length > 0) throw thrown[0];
    return reply;
  } catch (error) {
    throw thrown.length > 0 ? thrown[0] : error;
  } finally {
    clearInterval(timer);
    signal?.removeEventListener("abort", cancel);
  }
}

/** A table, cursor or plan of the engine. Closing waits for the calls that are running. */
export class Handle {
  readonly #pointer: object | undefined;
  readonly #running = new Set<Promise<unknown>>();
  #closed?: Promise<void>;

  constructor(reply: Reply) {
    this.#pointer = reply.handle;
  }

  get isOpen(): boolean {
    return this.#closed === undefined;
  }

  async call(name: string, args: object = {}, extras?: Extras): Promise<Reply> {
    if (this.#closed) throw new UpwellError("closed", "the handle is closed");
    const reply = call(name, args, extras, this.#pointer);
    this.#running.add(reply);
    try {
      return await reply;
    } finally {
      this.#running.delete(reply);
    }
  }

  async json<T>(name: string, args?: object): Promise<T> {
    return JSON.parse((await this.call(name, args)).text);
  }

  close(): Promise<void> {
    return (this.#closed ??= Promise.allSettled(this.#running).then(async () => {
      await call("close", {}, {}, this.#pointer);
    }));
  }
}
