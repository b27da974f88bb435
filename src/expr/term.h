/* A compiled expression: a tree of typed terms.
 *
 * The parser (parser.c) hands each construct to a binder (bind.h), which checks its types, converts
 * its constants and rewrites it into the few operators below. eval.h runs the terms, and ranges.h
 * reasons about them.
 *
 * EX1. A term never changes once it has a parent, and may have several.
 * EX2. `height` and `weight` are bounded, and with them the stack and time that a walk takes. */
#ifndef UPW_EXPR_TERM_H
#define UPW_EXPR_TERM_H

#include "expr/expr.h"
#include "expr/key_set.h"

typedef enum {
    OP_CONSTANT,
    OP_COLUMN,
    OP_FIELD, /* A child of a struct. */
    OP_AND,
    OP_OR,
    OP_NOT,
    OP_IS_TRUE,
    OP_IS_NULL,
    OP_RANGE, /* Its argument is stored, and its type has keys. */
    OP_IN,
    OP_COMPARE,
    OP_ARITHMETIC, /* Unless the result is real, the arguments are already scaled to suit. */
    OP_CASE,       /* Condition, value, condition, value, ..., value. */
    OP_COALESCE,
    OP_EXTREME,   /* The argument that compares with the others as `compare` says. */
    OP_CONTAINER, /* A list of its arguments, or a struct of them. */
    OP_CALL,      /* NULL if any argument is. */
} term_op;

/* Outcomes of a comparison: the bit for datum_compare's result is 1 << (result + 1). */
enum { WHEN_LESS = 1, WHEN_EQUAL = 2, WHEN_GREATER = 4 };

enum { MAX_CALL_ARGS = 4 };

typedef struct term term;

/* One row of an OP_CALL. */
typedef struct call {
    const term *term;
    datum args[MAX_CALL_ARGS];
    datum *result;
    bool is_null; /* Starts false. */
    struct evaluation *run;
    upw_error *err;
} call;

typedef upw_status row_function(call *c);

struct term {
    term_op op;
    uint32_t position; /* In the text, from 1. */
    const field *type;
    term **args;
    uint32_t arg_count;
    uint16_t height;
    bool stored;    /* A column, or a field of one: its values lie in an array of the input. */
    bool is_narrow; /* Arithmetic that expr/narrow_numbers.h may run. */
    size_t weight;  /* The terms that a walk from here visits. */
    term *as_list;  /* Of regexp_match, which is a condition unless it is used as its groups. */
    const struct text_screen *screen; /* Of a condition on text; may be NULL (text_screen.h). */
    union {
        struct {
            datum value;
            bool is_null;
            /* A float literal or parameter, which takes the precision of what it meets. */
            bool adapts;
            int32_t days;   /* The part of an interval's value that was written as days or weeks. */
            slice spelling; /* Of a float literal. */
            int32_t months; /* Of an interval, besides its value. Only + and - take any. */
        } constant;
        uint32_t index; /* OP_COLUMN, OP_FIELD. */
        key_range range;
        key_set set;
        struct {
            ordering order;
            unsigned when;
        } compare;
        char arithmetic; /* + - * / % & |, and < and > for the shifts */
        struct {
            row_function *function;
            int64_t option;
            const void *state;
        } call;
    };
};

struct expr {
    scratch memory; /* Holds the terms, and this struct. */
    const schema *schemas[2];
    const term *root;
    field result;
    uint32_t *columns;
    size_t column_count;
    /* Of a filter (conjuncts.h). */
    bool is_volatile;       /* It may answer differently for equal rows. */
    struct expr *conjuncts; /* None if it is its own only one. */
    size_t conjunct_count;
};

#endif
