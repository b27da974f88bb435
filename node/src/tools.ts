import { call, type ProgressOptions, withProgress } from "./native.js";
import type { VerifyReport } from "./reports.js";

/** Reads and checks every file of a table, even one that no longer opens. Damage is reported, not
 * thrown. `uri` is the path of a NAME.lance folder. */
export async function verify(uri: string, options: ProgressOptions = {}): Promise<VerifyReport> {
  const { text } = await withProgress(options, (extras) => call("verify", { uri }, extras));
  return JSON.parse(text);
}

/** Explains one WAL entry, manifest, shard manifest, data file or sidecar. */
export async function inspect(path: string): Promise<string> {
  return (await call("inspect", { path })).text;
}
