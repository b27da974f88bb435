/* Runs terms over one chunk of rows, a term at a time.
 *
 * E1. Every step is given the rows that matter, and raises no error for any other. In `x != 0 AND
 *     10 / x > 1` the division gets only the rows where x is not 0. OR, CASE and COALESCE guard
 *     their later arguments in the same way.
 * E2. Whatever takes time reports it to eval_stops, which now and then asks whether the caller has
 *     been interrupted. Once that is so, a function may return at once with any result: whoever
 *     called it checks, and fails with UPW_CANCELLED. */
#ifndef UPW_EXPR_EVAL_H
#define UPW_EXPR_EVAL_H

#include "base/interrupt.h"
#include "expr/term.h"

/* Small enough that a term's datums stay in the first-level cache. */
enum { CHUNK_ROWS = 1024, CHUNK_WORDS = CHUNK_ROWS / 64 };

/* Some of a chunk's rows. No bit is set past its end. */
typedef struct chunk_rows {
    uint64_t words[CHUNK_WORDS];
} chunk_rows;

/* `break` does not leave this loop. */
#define FOR_EACH_ROW(row, rows)                                                                    \
    for (size_t word_ = 0; word_ < CHUNK_WORDS; word_++)                                           \
        for (uint64_t bits_ = (rows)->words[word_], row; /* NOLINT(bugprone-macro-parentheses) */  \
             bits_ && ((row) = word_ * 64 + (size_t)__builtin_ctzll(bits_), true);                 \
             bits_ &= bits_ - 1)

static inline bool rows_any(const chunk_rows *rows) {
    uint64_t any = 0;
    for (size_t i = 0; i < CHUNK_WORDS; i++) any |= rows->words[i];
    return any != 0;
}

static inline void rows_keep(chunk_rows *rows, const chunk_rows *kept) {
    for (size_t i = 0; i < CHUNK_WORDS; i++) rows->words[i] &= kept->words[i];
}

static inline void rows_drop(chunk_rows *rows, const chunk_rows *dropped) {
    for (size_t i = 0; i < CHUNK_WORDS; i++) rows->words[i] &= ~dropped->words[i];
}

typedef struct evaluation {
    array *const *columns;
    size_t start, count;   /* The chunk. `start` is a multiple of 64. */
    size_t capacity;       /* The rows of the largest chunk. */
    scratch *run_memory;   /* Lasts for every chunk. */
    scratch *chunk_memory; /* Holds the text and lists that the chunk's datums point to. */
    void *spare_datums;    /* A list, linked through each array's first bytes. */
    void *matcher;         /* For regular expressions; made on first use. */
    void *json;            /* Likewise for JSON. */
    size_t work;           /* Since the interrupt was last asked. */
    bool stopped;
    uint32_t failed_at; /* The position of the term that raised the error. */
    upw_error *err;
} evaluation;

/* Work is counted in bytes or items that are looked at, each a matter of nanoseconds. */
enum { WORK_BETWEEN_CHECKS = 1 << 16, CALL_WORK = 16 };

static inline bool eval_stops(evaluation *run, size_t work) {
    run->work += work;
    if (UNLIKELY(run->work >= WORK_BETWEEN_CHECKS)) {
        run->work = 0;
        run->stopped = run->stopped || interrupt_requested();
    }
    return run->stopped;
}

/* The same, as a status. */
static inline STATUS eval_spend(evaluation *run, size_t work) {
    if (LIKELY(!eval_stops(run, work))) return UPW_OK;
    return FAIL(run->err, UPW_CANCELLED, "the call was interrupted");
}

/* Room for a datum for each row. Giving it back is optional. */
STATUS eval_borrow(evaluation *run, datum **out);
void eval_give_back(evaluation *run, datum *values);

/* Narrows `rows` to those in which the term is not NULL, and writes their values. It may write
 * anything for the chunk's other rows. */
STATUS eval_values(evaluation *run, const term *t, chunk_rows *rows, datum *values);
/* Narrows `rows` to those in which a condition has that truth value. */
STATUS eval_select(evaluation *run, const term *t, bool truth, chunk_rows *rows);

/* Between eval.c, eval_condition.c and arithmetic.c: eval_values for their operators. */
STATUS eval_condition(evaluation *run, const term *t, chunk_rows *rows, datum *values);
STATUS eval_arithmetic(evaluation *run, const term *t, chunk_rows *rows, datum *values);
/* The array of a stored term. Narrows `rows` to those that are not NULL. */
const array *eval_stored(const evaluation *run, const term *t, chunk_rows *rows);

/* Room for text that a call gives. */
static inline STATUS call_room(call *c, size_t size, uint8_t **out) {
    return scratch_take(c->run->chunk_memory, size, 1, out, c->err);
}

/* Finishes the builder into an array that lasts as long as the chunk's datums. */
STATUS eval_keep_array(evaluation *run, builder *b, const array **out);

#endif
