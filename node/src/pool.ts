// A shard has one writer, yet programs open a table many times and seldom close it. So Table
// objects with the same folder and options share one engine handle, which the last one closes.
import { stat } from "node:fs/promises";
import { isDeepStrictEqual } from "node:util";
import { call, Handle } from "./native.js";
import { type EngineOptions, withoutLog } from "./options.js";

export interface OpenOptions extends EngineOptions {
  version?: number;
  primaryKey?: string | string[];
}

const shared = new Set<SharedTable>();
const opening = new Map<string, Promise<unknown>>();

/** The same for every path that leads to one folder. */
async function folderIdentity(uri: string): Promise<string | undefined> {
  if (uri.startsWith("s3://")) return uri;
  const found = await stat(uri, { bigint: true }).catch(() => undefined);
  return found && `${found.dev} ${found.ino} ${found.birthtimeNs}`;
}

export class SharedTable {
  #users = 1;

  constructor(
    readonly handle: Handle,
    readonly uri: string,
    readonly options: OpenOptions,
    readonly identity: string | undefined,
  ) {}

  retain(): this {
    this.#users++;
    return this;
  }

  async release(): Promise<void> {
    if (--this.#users === 0) await this.close();
  }

  close(): Promise<void> {
    shared.delete(this);
    return this.handle.close();
  }
}

/** Opens or creates a table with a new handle. */
export async function start(operation: string, uri: string, options: OpenOptions, args = {}) {
  const levels = ["info", "warning", "error"] as const;
  const { log } = options;
  const reply = await call(
    operation,
    { ...args, uri, options: withoutLog(options) },
    { log: log && ((line) => log(levels[Number(line[0]) - 1], line.slice(1))) },
  );
  const table = new SharedTable(new Handle(reply), uri, options, await folderIdentity(uri));
  shared.add(table);
  return table;
}

/** Not if its table has been dropped, moved or replaced, or a file of it was cut short. The engine
 * then frees its shards, and otherwise holds it to `uri` too from now on. */
async function isCurrent(table: SharedTable, uri?: string): Promise<boolean> {
  const [outcome] = await Promise.allSettled([table.handle.call("confirm", { uri })]);
  return outcome.status === "fulfilled";
}

/** Opens of one path take turns, so that the second finds the first one's handle. */
export function open(uri: string, options: OpenOptions, args = {}): Promise<SharedTable> {
  const opened = Promise.allSettled([opening.get(uri)]).then(async () => {
    const identity = await folderIdentity(uri);
    for (const table of identity && !options.freshOnly ? shared : []) {
      if (table.identity !== identity) continue;
      if (isDeepStrictEqual(table.options, options)) {
        if ((await isCurrent(table, uri)) && shared.has(table)) return table.retain();
      } else if (!uri.startsWith("s3://")) {
        await isCurrent(table);
      }
    }
    return start("open", uri, options, args);
  });
  opening.set(uri, opened);
  return opened.finally(() => opening.get(uri) === opened && opening.delete(uri));
}

/** Closes this thread's handles of a table that is about to be dropped. */
export async function closeAll(uri: string): Promise<void> {
  const identity = await folderIdentity(uri);
  const tables = [...shared].filter((t) => t.uri === uri || (identity && t.identity === identity));
  await Promise.allSettled(tables.map((table) => table.close()));
}
