/* The tables of named functions. Each ends with an entry that has no name. */
#ifndef UPW_EXPR_FUNCTIONS_H
#define UPW_EXPR_FUNCTIONS_H

#include "expr/bind.h"
#include "expr/eval.h"

typedef struct sql_function sql_function;

typedef upw_status function_binder(binder *b, const sql_function *f, term **args, size_t count,
                                   term **out);

struct sql_function {
    const char *name;
    /* A letter for each parameter. Those after "|" are optional, and "*" repeats the last.
     *   t text   b text or bytes   i integer   n number   f number, given as a double
     *   d date or timestamp   w that, a time or a duration   l list   a anything
     *   j JSON, or its text or bytes   s text, or a number or boolean given as its text */
    const char *params;
    type_id result;
    row_function *row;
    int64_t option;
    /* Without one, the function is a call of `row` that gives `result`. */
    function_binder *bind;
};

extern const sql_function text_functions[], regex_functions[], number_functions[], time_functions[],
    list_functions[], json_functions[];

/* An 'i' argument, or `fallback` if it was left out. Values far beyond any size are clamped, so
 * that sums of a few cannot overflow. */
static inline int64_t call_integer(const call *c, size_t arg, int64_t fallback) {
    const int64_t most = INT64_MAX / 4;
    if (arg >= c->term->arg_count) return fallback;
    return (int64_t)MAX(-most, MIN(most, c->args[arg].exact));
}

/* Where the character at `at` ends. Safe on any bytes. */
static inline size_t character_end(slice text, size_t at) {
    do at++;
    while (at < text.size && (text.data[at] & 0xc0) == 0x80);
    return at;
}

/* The first place of `needle` from `from` on, or SIZE_MAX. */
static inline size_t find_bytes(slice text, size_t from, slice needle) {
    enum { SHORT_TEXT_BYTES = 32 }; /* Searched before memmem would have set up its table. */
    if (needle.size == 0) return from;
    if (needle.size > text.size - from) return SIZE_MAX;
    if (text.size - from <= SHORT_TEXT_BYTES) {
        for (size_t at = from; at <= text.size - needle.size; at++)
            if (text.data[at] == needle.data[0] &&
                text.data[at + needle.size - 1] == needle.data[needle.size - 1] &&
                memcmp(text.data + at, needle.data, needle.size) == 0)
                return at;
        return SIZE_MAX;
    }
    const uint8_t *found = memmem(text.data + from, text.size - from, needle.data, needle.size);
    return found ? (size_t)(found - text.data) : SIZE_MAX;
}

/* Text that a call builds piece by piece. Start it as {.call = c}. */
typedef struct text_writer {
    call *call;
    uint8_t *data;
    size_t size, capacity;
} text_writer;

/* Appends, and sets the call's result to all that was written. */
STATUS text_write(text_writer *w, slice piece);

#endif
