/* The tables of named functions. Each ends with an entry that has no name. */
#ifndef UPW_EXPR_FUNCTIONS_H
#define UPW_EXPR_FUNCTIONS_H

#include "expr/bind.h"
#include "expr/text.h"

typedef struct sql_function sql_function;

typedef upw_status function_binder(binder *b, const sql_function *f, term **args, size_t count,
                                   term **out);

struct sql_function {
    const char *name;
    /* A letter for each parameter. Those after "|" are optional, and "*" repeats the last.
     *   t text   b text or bytes   i integer   n number   f number, given as a double
     *   d date or timestamp   w that, a time or a duration   l list   m map   a anything
     *   j JSON, or its text or bytes   s text, or a number or boolean given as its text */
    const char *params;
    type_id result;
    row_function *row;
    int64_t option;
    /* Without one, the function is a call of `row` that gives `result`. */
    function_binder *bind;
};

extern const sql_function text_functions[], regex_functions[], number_functions[], time_functions[],
    list_functions[], json_functions[], split_functions[], encoding_functions[], time_conversions[],
    list_edit_functions[], struct_functions[], arrow_functions[];

/* An 'i' argument, or `fallback` if it was left out. Values far beyond any size are clamped, so
 * that sums of a few cannot overflow. */
static inline int64_t call_integer(const call *c, size_t arg, int64_t fallback) {
    const int64_t most = INT64_MAX / 4;
    if (arg >= c->term->arg_count) return fallback;
    return (int64_t)MAX(-most, MIN(most, c->args[arg].exact));
}

/* Gives a list, map or struct, whose contents `fill` appends to the builder's children. */
STATUS call_build(call *c, upw_status (*fill)(call *c, builder *to));
/* Defines the row_function that does so. */
#define BUILT_BY(name, fill)                                                                       \
    static upw_status name(call *c) {                                                              \
        return call_build(c, fill);                                                                \
    }
STATUS append_span(call *c, builder *to, item_span span);

/* time_functions.c */

/* A call whose state is the time_zone of its first argument. */
STATUS bind_in_zone(binder *b, row_function *function, int64_t option, const field *type,
                    term *const *args, size_t count, term **out);
/* Sets the result, if its type can hold it. */
STATUS give_instant(call *c, int128 instant);

#endif
