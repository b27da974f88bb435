// LanceDB's structured text queries, put in the terms of docs/text-search.md.
import { choice, count, invalid, refuseOthers, unsupported } from "./errors.js";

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

interface Words {
  words?: string;
  matchAll?: boolean;
  literal?: boolean;
  fuzziness?: number;
  clauses?: TextClause[];
}

/** The fields of `upw_text_clause`. */
interface TextClause extends Words {
  occur?: number;
  column?: string;
  boost?: number;
}

/** The fields of `upw_text_search`. */
export interface TextSearch extends Words {
  columns?: string[];
  boosts?: number[];
  inferred?: boolean;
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
    if (fuzziness === null) unsupported("a fuzziness that goes by each word's length");
    count("fuzziness", fuzziness, 2);
    // The engine would take 0 for 1.
    if (boosts?.some((boost) => !(boost > 0))) invalid("a boost must be a number above 0");
    const matchAll = choice("operator", operator, ["or", "and"], 0) === 1;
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

function clause(occur: number, search: TextSearch): TextClause {
  const { columns, boosts, clauses, ...words } = search;
  const inColumns = columns?.map((column, i) => ({ ...words, column, boost: boosts?.[i] }));
  return { occur, clauses: clauses ?? inColumns };
}

export class BooleanQuery implements FullTextQuery {
  readonly search: TextSearch;

  constructor(queries: [Occur, FullTextQuery][]) {
    const place = (occur: Occur) => choice("occur", occur, ["should", "must", "must_not"], 0);
    this.search = { clauses: queries.map(([occur, query]) => clause(place(occur), query.search)) };
  }

  queryType(): FullTextQueryType {
    return FullTextQueryType.Boolean;
  }
}
