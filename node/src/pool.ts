// Each handle has its own memtables, yet programs open a table often and seldom close it. So Table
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
async function start(operation: string, uri: string, options: OpenOptions, args = {}) {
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

/** Not if its table has been dropped, moved or replaced, or a file of it was cut short. Otherwise
 * the engine holds it to `uri` too from now on. */
async function isCurrent(table: SharedTable, uri?: string): Promise<boolean> {
  const [outcome] = await Promise.allSettled([table.handle.call("confirm", { uri })]);
  return outcome.status === "fulfilled";
}

/** Retains a handle other than `except` that has these options, if there is one. */
async function share(uri: string, options: OpenOptions, except?: SharedTable) {
  const identity = await folderIdentity(uri);
  for (const table of identity && !options.freshOnly ? shared : []) {
    if (table.identity !== identity || table === except) continue;
    if (!isDeepStrictEqual(table.options, options)) continue;
    if ((await isCurrent(table, uri)) && shared.has(table)) return table.retain();
  }
  return undefined;
}

/** Opens of one path take turns, so that the second finds the first one's handle. */
function inTurn(uri: string, work: () => Promise<SharedTable>): Promise<SharedTable> {
  const opened = Promise.allSettled([opening.get(uri)]).then(work);
  opening.set(uri, opened);
  return opened.finally(() => opening.get(uri) === opened && opening.delete(uri));
}

export function open(uri: string, options: OpenOptions, args = {}): Promise<SharedTable> {
  return inTurn(uri, async () => (await share(uri, options)) ?? start("open", uri, options, args));
}

async function handlesOf(uri: string): Promise<SharedTable[]> {
  const identity = await folderIdentity(uri);
  return [...shared].filter((t) => t.uri === uri || (identity && t.identity === identity));
}

/** The table may exist and be open. A second handle would only cost memory, so the old stays. */
export function create(uri: string, options: OpenOptions, args: object, replaces: boolean) {
  return inTurn(uri, async () => {
    // Their queued writes are logged first, or the overwrite would report them as lost.
    for (const table of replaces ? await handlesOf(uri) : []) {
      if (await isCurrent(table)) await table.handle.call("closeWriters");
    }
    const made = await start("create", uri, options, args);
    const inMemory = uri.startsWith("memory://");
    const earlier = inMemory
      ? (await handlesOf(uri)).find((table) => table !== made)?.retain()
      : await share(uri, options, made);
    if (!earlier) return made;
    await made.close();
    await earlier.handle.call("refresh");
    return earlier;
  });
}

/** Closes this thread's handles of a table that is about to be dropped. */
export async function closeAll(uri: string): Promise<void> {
  await Promise.allSettled((await handlesOf(uri)).map((table) => table.close()));
}
