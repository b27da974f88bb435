// The base table's versions, and the tags that keep some of them.
import { largeCount, UpwellError } from "./errors.js";
import type { Handle } from "./native.js";

export interface Version {
  version: number;
  timestamp: Date;
  /** `total_rows` and `total_fragments`. */
  metadata: Record<string, string>;
}

export interface TagContents {
  version: number;
}

/** Runs an operation on the latest version of a table, even while another is checked out. */
type OnLatest = (operation: string, args: object) => Promise<string>;

/** @internal */
export async function listVersions(handle: Handle): Promise<Version[]> {
  type Listed = Record<"version" | "timestamp_ms" | "rows" | "fragments", number>;
  return (await handle.json<Listed[]>("versions")).map((each) => ({
    version: each.version,
    timestamp: new Date(each.timestamp_ms),
    metadata: { total_rows: String(each.rows), total_fragments: String(each.fragments) },
  }));
}

/** Names for versions. Clean-up spares a tagged version, and `checkout` takes its name. */
export class Tags {
  readonly #call: OnLatest;

  /** @internal */
  constructor(call: OnLatest) {
    this.#call = call;
  }

  async list(): Promise<Record<string, TagContents>> {
    const tags: { name: string; version: number }[] = JSON.parse(await this.#call("tags", {}));
    return Object.fromEntries(tags.map(({ name, version }) => [name, { version }]));
  }

  async getVersion(tag: string): Promise<number> {
    const tags = await this.list();
    if (Object.hasOwn(tags, tag)) return tags[tag].version;
    throw new UpwellError("not_found", `the table has no tag "${tag}"`);
  }

  /** The name has ASCII letters, digits, '-', '_' and single inner dots. */
  async create(tag: string, version: number): Promise<void> {
    await this.#call("setTag", { name: tag, version: largeCount("version", version) });
  }

  /** Moves a tag to another version. */
  async update(tag: string, version: number): Promise<void> {
    await this.#call("setTag", { name: tag, version: largeCount("version", version), move: true });
  }

  async delete(tag: string): Promise<void> {
    await this.#call("dropTag", { name: tag });
  }
}
