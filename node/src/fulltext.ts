// LanceDB's structured text queries, in the form that the engine reads (docs/options.md).
import { invalid } from "./errors.js";

export enum Operator {
  And = "AND",
  Or = "OR",
}

export enum Occur {
  Should = "SHOULD",
  Must = "MUST",
  MustNot = "MUST_NOT",
}

export enum FullTextQueryType {
  Match = "match",
  MatchPhrase = "match_phrase",
  MultiMatch = "multi_match",
  Boolean = "boolean",
}

export interface FullTextQuery {
  readonly query: object;
  queryType(): FullTextQueryType;
}

export class MatchQuery implements FullTextQuery {
  readonly query: object;

  constructor(
    terms: string,
    column: string,
    options: { boost?: number; fuzziness?: number; operator?: Operator } = {},
  ) {
    this.query = { match: { ...options, terms, column } };
  }

  queryType(): FullTextQueryType {
    return FullTextQueryType.Match;
  }
}

export class MultiMatchQuery implements FullTextQuery {
  readonly query: object;

  constructor(
    query: string,
    columns: string[],
    options: { boosts?: number[]; fuzziness?: number; operator?: Operator } = {},
  ) {
    this.query = { multiMatch: { ...options, query, columns } };
  }

  queryType(): FullTextQueryType {
    return FullTextQueryType.MultiMatch;
  }
}

export class PhraseQuery implements FullTextQuery {
  readonly query: object;

  constructor(terms: string, column: string, options: { slop?: number } = {}) {
    this.query = { phrase: { ...options, terms, column } };
  }

  queryType(): FullTextQueryType {
    return FullTextQueryType.MatchPhrase;
  }
}

export class BooleanQuery implements FullTextQuery {
  readonly query: object;

  constructor(queries: [Occur, FullTextQuery][]) {
    const lists: Record<string, object[]> = { SHOULD: [], MUST: [], MUST_NOT: [] };
    for (const [occur, { query }] of queries) {
      const list = lists[String(occur).toUpperCase()];
      (list ?? invalid(`occur must be SHOULD, MUST or MUST_NOT, not ${occur}`)).push(query);
    }
    this.query = { boolean: lists };
  }

  queryType(): FullTextQueryType {
    return FullTextQueryType.Boolean;
  }
}
