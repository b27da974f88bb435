/* What a test (value_test.h) says of each entry of a page's dictionary. A scan tests a page a run
 * of rows at a time, and perhaps on several threads, so it remembers the last few pages'. */
#ifndef UPW_LANCE_FILE_VERDICTS_H
#define UPW_LANCE_FILE_VERDICTS_H

#include "base/thread.h"
#include "lance/file/number_select.h"

typedef struct verdicts {
    refcount refs;
    const void *page, *filter; /* Whose they are. */
    bool is_known;             /* False if the test raised an error for some entry. */
    bool null_passes;
    number_test indices;
    uint8_t table[];
} verdicts;

/* `entries` is the dictionary of `page`. */
STATUS verdicts_new(const void *page, array *entries, const field *type, bool has_nulls,
                    const value_test *t, verdicts **out, upw_error *err);
/* Accepts NULL. */
void verdicts_unref(verdicts *v);

/* Thread-safe. The pages and the filters must outlive it. */
typedef struct verdict_memo {
    mutex lock;
    verdicts *recent[32];
    size_t kept; /* Ever. */
} verdict_memo;

void verdict_memo_init(verdict_memo *m);
void verdict_memo_free(verdict_memo *m);
/* A new reference, or NULL. */
verdicts *verdict_memo_find(verdict_memo *m, const void *page, const value_test *t);
/* Takes its own reference. */
void verdict_memo_keep(verdict_memo *m, verdicts *v);

#endif
