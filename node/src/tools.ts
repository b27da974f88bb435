import { refuseOthers } from "./errors.js";
import { call, type ProgressOptions, withProgress } from "./native.js";
import type { StorageOptions } from "./options.js";
import { camelCase, type RepairReport, type VerifyReport } from "./reports.js";

/** Reads and checks every file of a table, even one that no longer opens. Damage is reported, not
 * thrown. `uri` is the path of a NAME.lance folder. */
export async function verify(
  uri: string,
  options: ProgressOptions & StorageOptions = {},
): Promise<VerifyReport> {
  const { storageOptions, ...progress } = options;
  const args = { uri, options: { storageOptions } };
  const { text } = await withProgress(progress, (extras) => call("verify", args, extras));
  return JSON.parse(text);
}

export interface RepairOptions extends ProgressOptions, StorageOptions {
  /** Give the same report, but change nothing. */
  dryRun?: boolean;
  /** Go ahead although a writer has the table open. */
  takeover?: boolean;
  /** How long to wait for such a writer. Default 5,000. */
  busyTimeoutMs?: number;
}

/** Makes a damaged table sound, with all of it that can still be read, and says what is lost. */
export async function repair(uri: string, options: RepairOptions = {}): Promise<RepairReport> {
  const { dryRun, takeover, busyTimeoutMs, storageOptions, ...progress } = options;
  const args = { uri, repair: { dryRun }, options: { takeover, busyTimeoutMs, storageOptions } };
  const { text } = await withProgress(progress, (extras) => call("repair", args, extras));
  return camelCase(JSON.parse(text)) as RepairReport;
}

/** Explains one WAL entry, manifest, shard manifest, data file or sidecar. */
export async function inspect(path: string, options: StorageOptions = {}): Promise<string> {
  refuseOthers(options, ["storageOptions"]);
  return (await call("inspect", { uri: path, options })).text;
}
