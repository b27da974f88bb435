import type { RecordBatch, Schema, Table as ArrowTable } from "apache-arrow";
import { decodeTable, encodeData } from "./arrow.js";
import { Handle, type Reply } from "./native.js";
import { encodeParams, type Parameter } from "./options.js";

/** How to read an SSTable or a WAL entry, written with older columns, as the table is now. */
export class GenerationPlan {
  /** The generation's Lance dataset, within the table's folder; "" for any other source. */
  readonly path: string;
  /** The columns to read, as the source names them. `_tombstone` marks deletions. */
  readonly columns: Schema;
  readonly #handle: Handle;

  /** @internal */
  constructor(reply: Reply) {
    this.#handle = new Handle(reply);
    this.path = reply.text;
    this.columns = decodeTable(reply).schema;
  }

  /** Whether a filter on the table means the same on the source. If not, run it after `apply`. */
  canFilter(where: string, params?: Parameter[]): Promise<boolean> {
    const options = { where, params: encodeParams(params) };
    return this.#handle.json("planCanFilter", { options });
  }

  /** Rebuilds rows of `columns`, one for one, with the table's columns. */
  async apply(rows: ArrowTable | RecordBatch): Promise<ArrowTable> {
    return decodeTable(await this.#handle.call("planApply", encodeData(rows)));
  }

  close(): Promise<void> {
    return this.#handle.close();
  }
}
