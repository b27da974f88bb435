/* JSONPath, in the dialect that LanceDB's json_* functions take.
 *
 *   whole     := path | condition | operand ("+" | "-" | "*" | "/" | "%") operand
 *              | ("+" | "-") operand
 *   path      := ["$" | name] step*
 *   step      := ("." | ":") (name | "string") | ["string"]     a member
 *              | ".*" | "[*]"                                   all members; all items
 *              | "[" range ("," range)* "]"                     some items
 *              | ".**" ["{" n ["to" (n | "last")] "}"]          everything at those depths, from 0
 *              | "?(" condition ")"                             the values for which it holds
 *   range     := index ["to" index]
 *   index     := n | "last" [("+" | "-") n]
 *   condition := condition ("&&" | "||") condition | "(" condition ")" | "exists(" operand ")"
 *              | operand ("==" | "!=" | "<>" | "<" | "<=" | ">" | ">=" | "starts with") operand
 *   operand   := ("$" | "@") step* | a JSON scalar */
#ifndef UPW_EXPR_JSON_PATH_H
#define UPW_EXPR_JSON_PATH_H

#include "arrow/jsonb.h"
#include "expr/scratch.h"

enum { JSON_PATH_MOST_NESTING = 32 };

typedef struct json_path json_path;

typedef struct path_index {
    int64_t offset;
    bool from_last;
} path_index;

typedef struct path_range {
    path_index first, last;
    struct path_range *next;
} path_range;

typedef struct path_step {
    enum { TO_MEMBER, TO_ALL_MEMBERS, TO_ALL_ITEMS, TO_ITEMS, TO_DEPTHS, TO_MATCHES } kind;
    slice name;
    path_range *ranges;
    int64_t min_depth, greatest_depth;
    json_path *condition;
    struct path_step *next;
} path_step;

typedef enum {
    PATH_FROM_ROOT,
    PATH_FROM_CURRENT,
    PATH_LITERAL,
    PATH_SIGN,       /* `symbol` and one operand. */
    PATH_ARITHMETIC, /* `symbol` and two operands. */
    PATH_COMPARE,    /* `when` and two operands. */
    PATH_STARTS_WITH,
    PATH_EXISTS,
    PATH_ALL,
    PATH_ANY,
} path_kind;

/* A path, or an expression over paths. Immutable once parsed. */
struct json_path {
    path_kind kind;
    char symbol;
    unsigned when; /* The WHEN_ outcomes of term.h that make it true. */
    jsonb_value literal;
    path_step *steps;
    json_path *operands, *next; /* The first of its own, and the one after it in its parent's. */
};

/* The result lies in `memory`, and borrows from the text. A mistake is UPW_INVALID. */
STATUS json_path_parse(slice text, scratch *memory, const json_path **out, upw_error *err);

typedef VEC(jsonb_value) json_matches;

/* Replaces `matches` with what the path selects from the document, in order. A condition gives one
 * boolean, or null if it compares what cannot be compared. Numbers that it computes go in `memory`.
 * UPW_LIMIT if the work is out of all proportion to the document. */
STATUS json_path_select(const json_path *path, jsonb_value document, scratch *memory,
                        json_matches *matches, upw_error *err);

#endif
