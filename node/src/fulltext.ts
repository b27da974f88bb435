// LanceDB's structured text queries, put in the terms of docs/text-search.md.
import { count, refuseOthers, unsupported } from "./errors.js";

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

/** The fields of `upw_text_search`. */
export interface TextSearch {
  words: string;
  columns?: string[];
  boosts?: number[];
  matchAll?: boolean;
  literal?: boolean;
  fuzziness?: number;
}

export interface FullTextQuery {
  readonly search: TextSearch;
  queryType(): FullTextQueryType;
}

const quote = (text: string) => `"${text.replaceAll('"', " ")}"`;

export class MatchQuery implements FullTextQuery {
  readonly search: TextSearch;

  constructor(
    query: string,
    column: string,
    options: { boost?: number; fuzziness?: number; operator?: Operator } = {},
  ) {
    const { boost = 1, ...others } = options;
    this.search = new MultiMatchQuery(query, [column], { ...others, boosts: [boost] }).search;
  }

  queryType(): FullTextQueryType {
    return FullTextQueryType.Match;
  }
}

export class MultiMatchQuery implements FullTextQuery {
  readonly search: TextSearch;

  constructor(
    words: string,
    columns: string[],
    options: { boosts?: number[]; fuzziness?: number; operator?: Operator } = {},
  ) {
    const { boosts, fuzziness, operator, ...others } = options;
    refuseOthers(others);
    count("fuzziness", fuzziness, 2);
    const matchAll = operator === Operator.And;
    this.search = { words, columns, boosts, fuzziness, matchAll, literal: true };
  }

  queryType(): FullTextQueryType {
    return FullTextQueryType.MultiMatch;
  }
}

export class PhraseQuery implements FullTextQuery {
  readonly search: TextSearch;

  constructor(query: string, column: string, { slop, ...others }: { slop?: number } = {}) {
    refuseOthers(others);
    const words = quote(query) + (slop ? `~${count("slop", slop)}` : "");
    this.search = { words, columns: [column] };
  }

  queryType(): FullTextQueryType {
    return FullTextQueryType.MatchPhrase;
  }
}

/** A search as a bracketed clause that names its own columns. */
function clause({ words, columns = [], boosts, matchAll, literal, fuzziness }: TextSearch): string {
  if (fuzziness) unsupported("fuzziness inside a BooleanQuery");
  const terms = words.match(/[\p{L}\p{N}\p{M}]+/gu) ?? [];
  const text = literal ? terms.map(quote).join(matchAll ? " AND " : " ") : words;
  const parts = columns.map((column, i) => {
    if (!/^\w+$/.test(column)) unsupported(`the column name '${column}' inside a BooleanQuery`);
    return `${column}:(${text})^${boosts?.[i] ?? 1}`;
  });
  return `(${parts.join(" ")})`;
}

export class BooleanQuery implements FullTextQuery {
  readonly search: TextSearch;

  constructor(queries: [Occur, FullTextQuery][]) {
    const signs = { [Occur.Should]: "", [Occur.Must]: "+", [Occur.MustNot]: "-" };
    const clauses = queries.map(
      ([occur, query]) =>
        signs[occur] +
        (query instanceof BooleanQuery ? `(${query.search.words})` : clause(query.search)),
    );
    const columns = new Set(queries.flatMap(([, query]) => query.search.columns ?? []));
    this.search = { words: clauses.join(" "), columns: [...columns] };
  }

  queryType(): FullTextQueryType {
    return FullTextQueryType.Boolean;
  }
}
