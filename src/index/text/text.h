/* Full-text search: BM25 over an inverted index. This is the folder's only public header;
 * docs/text-search.md describes the query syntax and the scoring.
 *
 * A *part* is the immutable index of a run of rows, like a Lucene segment (part.h). Text is cut
 * into words (words.h, tokenizer.h), those become terms (analyzer.h), and the terms are inverted
 * into posting lists (inverter.h). A query is parsed into clauses (query.h), looked up in every
 * part (plan.h), and scored with block-max MaxScore (scorer.h, disjunction.h).
 *
 * FT1. A row's score depends only on the query and on the live rows of the table: not on how rows
 *      are divided into segments and parts, on the dead rows around them, or on the filter.
 * FT2. No bytes crash opening, merging or searching. Damage that is noticed is UPW_CORRUPT; only a
 *      checksum, which the caller keeps, notices all of it.
 * FT3. Parts and queries are safe to share between threads.
 * FT4. No byte of a part's blob is read before the blob has made it ready. */
#ifndef UPW_INDEX_TEXT_TEXT_H
#define UPW_INDEX_TEXT_TEXT_H

#include "arrow/column.h"
#include "index/hits.h"
#include "store/blob.h"

/* Where text is cut. All but the first are Lance's, and with them each later step of the analysis
 * follows Lance's rules too (lance_filters.h). */
typedef enum {
    TOKENIZER_WORDS,      /* words.h */
    TOKENIZER_SIMPLE,     /* Runs of letters and digits. */
    TOKENIZER_WHITESPACE, /* At ASCII white space. */
    TOKENIZER_RAW,        /* Nowhere. */
    TOKENIZER_NGRAM,      /* Every run of some lengths, spaces included. */
    TOKENIZER_CODE,       /* Identifiers, and optionally their parts and operators. */
    TOKENIZER_COUNT
} text_tokenizer;

typedef enum {
    STOP_LIST_BUILT_IN, /* The language's. */
    STOP_LIST_LANCE_13, /* The language's, before Lance 14 revised the lists. */
    STOP_LIST_CUSTOM
} text_stop_list;

/* How text becomes terms. Zeroed is the default: Unicode words, folded case and accents, English
 * stems, no stop words. Chinese, Japanese and Korean need no option. */
typedef struct text_options {
    char language[16]; /* A Snowball name or ISO 639 code in any case, "none", or "" for English. */
    bool keep_suffixes; /* No stemming. */
    bool keep_case;
    bool keep_accents;
    bool drop_stop_words;
    text_stop_list stop_list;
    slice custom_stop_words; /* Borrowed. In byte order, each followed by a NUL. */

    text_tokenizer tokenizer;
    /* The rest is for Lance's tokenizers. */
    bool drop_long_tokens;
    uint32_t long_token_bytes; /* The least size that is dropped. */
    struct {
        uint32_t shortest, longest; /* In characters. */
        bool prefix_only;
    } ngram;
    struct {
        bool split_identifiers, split_on_numerics, preserve_original, index_operators;
    } code;
} text_options;

/* Of an n-gram that is not dropped for its size. The work of indexing grows with its square. */
enum { TEXT_MAX_NGRAM_LENGTH = 256 };

/* "words", or Lance's name. */
const char *text_tokenizer_name(text_tokenizer kind);
/* Copies the name into `language`; UPW_INVALID, with a list of the languages, if it is unknown. */
STATUS text_options_set_language(text_options *options, const char *name, upw_error *err);
/* UPW_UNSUPPORTED, naming the option, if the installed libraries cannot give such terms. */
STATUS text_options_check(const text_options *options, upw_error *err);
/* Equal for checked options that give the same terms. A sidecar is
 * named by it, so any change to the terms of some options must change their fingerprint. */
uint64_t text_options_fingerprint(const text_options *options);
/* Strings, large strings, and lists of either. */
bool text_can_index(const field *f);

/* The index of a run of rows of one column, numbered from 0. A part caches what it learns of dead
 * rows, so it is searched with the masks of one segment only, and always at the same first row. */
typedef struct text_part text_part;

/* Indexes `count` rows from `start`; `count` may be 0. A NULL `control` means one thread. */
STATUS text_part_build(const text_options *options, column *values, size_t start, size_t count,
                       const build_control *control, text_part **out, upw_error *err);

typedef struct text_merge_input {
    const text_part *part;
    const uint64_t *drop; /* NULL keeps every row. The part's row r is bit drop_start + r. */
    size_t drop_start;
} text_merge_input;

/* The kept rows of one or more parts with the same options, in order and numbered consecutively.
 * `control` may be NULL; its `advance` is told of 0 rows, and serves only to cancel. The bytes are
 * the same with any number of threads. */
STATUS text_part_merge(const text_merge_input *inputs, size_t count, const build_control *control,
                       text_part **out, upw_error *err);

/* The part's stored form, valid while it lives. If it lies in a blob, it may not be ready. */
slice text_part_bytes(const text_part *part);
/* How many of those, from the first, are worth fetching to open it, and a guess at that. */
size_t text_part_head_bytes(const text_part *part);
size_t text_part_expected_head_bytes(uint32_t rows);
/* Uses `stored` in place, at any alignment, and takes a reference to `owner`, which keeps those
 * bytes alive. */
STATUS text_part_open(buffer *owner, slice stored, text_part **out, upw_error *err);
/* The same for a blob's bytes from `offset` on. Searches, merges and checks make ready what they
 * read, and so may fail as the blob does. */
STATUS text_part_open_blob(blob *source, size_t offset, text_part **out, upw_error *err);
/* Whether release 0.1.0 wrote it. A merge, even of it alone, gives today's form. */
bool text_part_is_outdated(const text_part *part);
/* The same index with empty caches, for another segment or first row. Copies no bytes. */
STATUS text_part_share(const text_part *part, text_part **out, upw_error *err);
/* For tests: reads all of the part, and gives UPW_CORRUPT with the first broken invariant. */
STATUS text_part_check(const text_part *part, upw_error *err);
uint32_t text_part_rows(const text_part *part);
/* Both accept NULL. */
text_part *text_part_ref(const text_part *part);
void text_part_unref(const text_part *part);

typedef struct text_column {
    const char *name; /* For name:word. */
    text_options options;
    float boost; /* 0 means 1. */
} text_column;

typedef enum {
    SYNTAX_PLAIN,     /* Words and quoted phrases. */
    SYNTAX_LITERAL,   /* Words alone: quotes are punctuation. */
    SYNTAX_OPERATORS, /* Also signs, brackets, AND, OR, NOT, column: and suffixes. */
} text_syntax;

static inline text_syntax text_syntax_of(bool literal, bool operators) {
    return literal ? SYNTAX_LITERAL : operators ? SYNTAX_OPERATORS : SYNTAX_PLAIN;
}

typedef struct text_query_options {
    bool require_all; /* Words side by side are joined by AND rather than OR. */
    text_syntax syntax;
    unsigned fuzziness; /* Edits, up to 2, allowed in each plain word. */
} text_query_options;

/* The size of the quotation mark, straight or curly, that the text starts with, or 0. */
size_t text_quote_size(slice text);

enum {
    TEXT_MAX_QUERY_TERMS = 4096,     /* Over all columns; more is UPW_LIMIT. */
    TEXT_MAX_QUERY_EXPANSIONS = 512, /* Prefixes, and edits of fuzzy words; more is UPW_LIMIT. */
    TEXT_MAX_QUERY_NESTING = 32,     /* Deeper brackets are punctuation. */
    TEXT_MAX_SLOP = 99               /* Keeps a phrase within one item of a list. */
};
/* Boosts are held between this and its inverse. */
#define TEXT_MAX_BOOST 1e6

typedef struct text_query text_query;

/* Analyses `words` for each column, and keeps no pointer to its arguments. Any bytes are a query,
 * though perhaps one that matches nothing. `options` may be NULL. */
STATUS text_query_parse(slice words, const text_column *columns, size_t column_count,
                        const text_query_options *options, text_query **out, upw_error *err);
/* A caller's clause. A list's children follow it, each with its own descendants. */
typedef struct text_node {
    const upw_text_clause *clause;
    size_t column; /* Where the clause names one, its place among the query's. */
    text_syntax syntax;
} text_node;

/* The same for the list that the first node is. Words that name no column search the first
 * `default_count`. */
STATUS text_query_combine(const text_node *nodes, const text_column *columns, size_t column_count,
                          size_t default_count, text_query **out, upw_error *err);
void text_query_free(text_query *query);

/* The parts that cover one column of a segment: the first starts at row 0, and each other where the
 * one before it ends. Rows after the last part have no text, so there may be no parts at all. Rows
 * from mask.rows on do not exist. */
typedef struct text_part_list {
    text_part *const *parts;
    size_t count;
} text_part_list;

typedef struct text_segment {
    row_mask mask;
    const text_part_list *columns; /* One for each of the query's columns, in their order. */
} text_segment;

typedef enum { TEXT_PRUNED, TEXT_EXHAUSTIVE } text_method;

/* Offers the matches to `top`, unsorted, with cost = -score and segment = the position in
 * `segments`. Pass every segment of the table, even those in which no row passes the filter: they
 * count in the statistics. Both methods give the same hits. */
STATUS text_search(const text_query *query, const text_segment *segments, size_t segment_count,
                   text_method method, top_hits *top, upw_error *err);

/* The counts that a query's scores depend on. Those of disjoint sets of segments add up, provided
 * that the queries have the same fingerprint. */
size_t text_statistics_count(const text_query *query);
uint64_t text_query_fingerprint(const text_query *query);
STATUS text_statistics(const text_query *query, const text_segment *segments, size_t segment_count,
                       uint64_t *out, upw_error *err);
/* Makes searches score by such a sum, which is borrowed. Call it before the query is shared. */
void text_query_use_statistics(text_query *query, const uint64_t *statistics);

#endif
