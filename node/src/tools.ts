import { call, type ProgressOptions, withProgress } from "./native.js";
import { encodeStorage, type StorageOptions } from "./options.js";
import type { VerifyReport } from "./reports.js";

/** Reads and checks every file of a table, even one that no longer opens. Damage is reported, not
 * thrown. `uri` is the path of a NAME.lance folder. */
export async function verify(
  uri: string,
  options: ProgressOptions & StorageOptions = {},
): Promise<VerifyReport> {
  const args = { uri, options: encodeStorage(options) };
  const { text } = await withProgress(options, (extras) => call("verify", args, extras));
  return JSON.parse(text);
}

/** Explains one WAL entry, manifest, shard manifest, data file or sidecar. */
export async function inspect(path: string, options: StorageOptions = {}): Promise<string> {
  return (await call("inspect", { path, options: encodeStorage(options) })).text;
}
