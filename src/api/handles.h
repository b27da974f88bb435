/* What the public handles are inside. A schema, field and array are the engine's own. */
#ifndef UPW_API_HANDLES_H
#define UPW_API_HANDLES_H

#include "arrow/extension.h"

struct upw_batch {
    schema *schema;
    array *rows;  /* A struct of the schema's columns. */
    array *named; /* What its rows name (arrow/named.h); NULL if they leave nothing out. */
};

/* Takes ownership of `rows`, whatever the outcome, and its own reference to the schema. */
static inline STATUS batch_wrap(const schema *s, array *rows, upw_batch **out, upw_error *err) {
    upw_batch *batch = mem_alloc(1, sizeof *batch);
    if (!batch) {
        array_unref(rows);
        return FAIL_MEMORY(err);
    }
    *batch = (upw_batch){schema_ref(s), rows};
    *out = batch;
    return UPW_OK;
}

/* The end of filling in a batch: hands it over if `rc` is UPW_OK, and otherwise frees it. */
static inline STATUS batch_conclude(upw_batch *batch, upw_status rc, upw_batch **out) {
    if (rc == UPW_OK)
        *out = batch;
    else
        upw_batch_free(batch);
    return rc;
}

/* As batch_wrap for a table's rows, which it puts in the form that callers see. */
static inline STATUS batch_wrap_shown(const schema *s, array *rows, upw_batch **out,
                                      upw_error *err) {
    const schema *shown;
    upw_status rc = schema_shown(s, &shown, err);
    if (rc == UPW_OK && shown != s) rc = batch_show(s, &rows, err);
    if (rc == UPW_OK) return batch_wrap(shown, rows, out, err);
    array_unref(rows);
    return rc;
}

static inline const schema *schema_inside(const upw_schema *s) {
    return (const schema *)s;
}

static inline upw_schema *schema_outside(const schema *s) {
    return (upw_schema *)s;
}

/* Refuses a NULL argument by name. */
#define REQUIRE(argument, err)                                                                     \
    do {                                                                                           \
        if (UNLIKELY(!(argument)))                                                                 \
            return FAIL(err, UPW_INVALID, "%s: `%s` is NULL", __func__, #argument);                \
    } while (0)

#endif
