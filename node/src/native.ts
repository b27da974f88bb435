import { addon, type Reply } from "../load.cjs";
import { count, type ErrorCode, refuseOthers, UpwellError } from "./errors.js";
import { encode } from "./wire.js";

export type { Reply };

/** The release of the engine. */
export const version: string = addon.version;

/** Both stop the engine's work, and reject with the code "cancelled". A write that is stopped has
 * written nothing; one that has begun to commit finishes, and resolves. */
export interface StopOptions {
  signal?: AbortSignal;
  timeoutMs?: number;
}

export interface ProgressOptions extends StopOptions {
  /** Called about ten times a second. If it throws, the call is cancelled. */
  onProgress?: (done: number, total: number) => void;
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
  { onProgress, signal, timeoutMs, ...others }: ProgressOptions,
  start: (extras: Extras) => Promise<Reply>,
): Promise<Reply> {
  refuseOthers(others);
  if (count("timeoutMs", timeoutMs) === undefined && !signal && !onProgress) return start({});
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
  let late = false;
  const expire = () => {
    late = true;
    cancel();
  };
  const deadline = timeoutMs === undefined ? undefined : setTimeout(expire, timeoutMs);
  const timer = onProgress && setInterval(report, 100);
  signal?.addEventListener("abort", cancel);
  try {
    const reply = await start({ progress });
    report();
    if (thrown.length > 0) throw thrown[0];
    return reply;
  } catch (error) {
    if (thrown.length > 0) throw thrown[0];
    if (!late || !(error instanceof UpwellError) || error.code !== "cancelled") throw error;
    throw new UpwellError("cancelled", `the timeout of ${timeoutMs} ms passed: ${error.message}`);
  } finally {
    clearTimeout(deadline);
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

  async call(name: string, args: object = {}, options: ProgressOptions = {}): Promise<Reply> {
    if (this.#closed) throw new UpwellError("closed", "the handle is closed");
    const reply = withProgress(options, (extras) => call(name, args, extras, this.#pointer));
    this.#running.add(reply);
    try {
      return await reply;
    } finally {
      this.#running.delete(reply);
    }
  }

  async json<T>(name: string, args?: object, options?: StopOptions): Promise<T> {
    return JSON.parse((await this.call(name, args, options)).text);
  }

  close(): Promise<void> {
    return (this.#closed ??= Promise.allSettled(this.#running).then(async () => {
      await call("close", {}, {}, this.#pointer);
    }));
  }
}
