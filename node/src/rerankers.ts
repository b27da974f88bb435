// How a hybrid search fuses its two rankings. The engine does the work.
import { invalid } from "./errors.js";

export interface Reranker {
  readonly fusion: { rankConstant?: number; vectorWeight?: number; textWeight?: number };
}

/** Sums 1 / (k + rank). This is the default, with k = 60. */
export class RRFReranker implements Reranker {
  private constructor(readonly fusion: Reranker["fusion"]) {}

  static async create(k = 60): Promise<RRFReranker> {
    return k > 0 ? new RRFReranker({ rankConstant: k }) : invalid("k must be positive");
  }
}

/** Sums both scores, each scaled to 0..1; the vector's counts for `weight`. */
export class LinearCombinationReranker implements Reranker {
  readonly fusion: Reranker["fusion"];

  constructor(weight = 0.7) {
    if (!(weight >= 0 && weight <= 1)) invalid("weight must be from 0 to 1");
    this.fusion = { vectorWeight: weight, textWeight: 1 - weight };
  }
}
