// How a hybrid search fuses its two rankings. The engine does the work.

export interface Reranker {
  readonly fusion: { k?: number; weight?: number };
}

/** Sums 1 / (k + rank). This is the default, with k = 60. */
export class RRFReranker implements Reranker {
  private constructor(readonly fusion: Reranker["fusion"]) {}

  static async create(k?: number): Promise<RRFReranker> {
    return new RRFReranker({ k });
  }
}

/** Sums both scores, each scaled to 0..1; the vector's counts for `weight`. */
export class LinearCombinationReranker implements Reranker {
  readonly fusion: Reranker["fusion"];

  constructor(weight = 0.7) {
    this.fusion = { weight };
  }
}
