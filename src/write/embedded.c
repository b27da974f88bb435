#include "write/embedded.h"

#include "write/input.h"

/* `outcome` is "null" or "stale". */
static upw_status refuse(const catalog *c, const embedding *e, const char *outcome,
                         upw_error *err) {
    const char *source = catalog_column(c, e->source)->name;
    const char *vector = catalog_column(c, e->vector)->name;
    return FAIL(err, UPW_INVALID,
                "column '%s' holds the embedding of '%s' by the function '%s', and this write "
                "would leave it %s. Upwell does not run embedding functions: compute the vector, "
                "and write '%s' together with '%s'",
                vector, source, e->function, outcome, vector, source);
}

static upw_status require_readable(const catalog *c, upw_error *err) {
    if (!c->embeddings.unreadable) return UPW_OK;
    return FAIL(err, UPW_UNSUPPORTED,
                "the schema's metadata '%s' is not a list of the form that LanceDB writes, so a "
                "write might leave an embedding null or stale; copy the rows to a table without it",
                c->embeddings.unreadable);
}

static bool is_left_null(const embedding *e, const array *rows, size_t row) {
    return !array_is_null(rows->children[e->source], row) &&
           array_is_null(rows->children[e->vector], row);
}

upw_status embedded_check_absent(const catalog *c, size_t position, upw_error *err) {
    const embedding *e = embedding_of_column(&c->embeddings, position);
    return e && e->vector == position ? refuse(c, e, "null", err) : UPW_OK;
}

upw_status embedded_refuse_stale(const catalog *c, const embedding *e, upw_error *err) {
    return refuse(c, e, "stale", err);
}

static bool gives_column(const catalog *c, const given_rows *given, size_t position) {
    size_t place;
    const char *name = catalog_column(c, position)->name;
    return field_resolve_child(&given->schema->root, name, &place, NULL) == UPW_OK;
}

upw_status embedded_check_columns(const catalog *c, const given_rows *given, upw_error *err) {
    size_t row = 0;
    while (row < given->rows->length && input_deletes(given, row)) row++;
    if (row == given->rows->length) return UPW_OK;
    for (size_t i = 0; i < c->embeddings.list.count; i++) {
        const embedding *e = &c->embeddings.list.at[i];
        if (!catalog_column(c, e->vector)->nullable && !gives_column(c, given, e->vector))
            return refuse(c, e, "null", err);
    }
    return UPW_OK;
}

upw_status embedded_check_whole(const catalog *c, const given_rows *given, const array *rows,
                                upw_error *err) {
    for (size_t row = 0; row < rows->length; row++) {
        if (input_deletes(given, row)) continue;
        TRY(require_readable(c, err));
        for (size_t i = 0; i < c->embeddings.list.count; i++) {
            if (!is_left_null(&c->embeddings.list.at[i], rows, row)) continue;
            upw_status rc = refuse(c, &c->embeddings.list.at[i], "null", err);
            error_prefix(err, "row %zu", row);
            return rc;
        }
    }
    return UPW_OK;
}

static bool has_origin(row_ref origin) {
    return origin.view != NO_ORIGIN.view;
}

/* For a write that gives the source alone. A row may keep its vector if its source is the same as
 * before. It may also lose its source if it has no vector. */
static upw_status check_kept_vectors(const snapshot *s, const embedding *e, const array *rows,
                                     const row_ref *origins, upw_error *err) {
    const array *sources = rows->children[e->source];
    row_refs stored = {0};
    array *old = NULL;
    upw_status rc = UPW_OK;
    for (size_t row = 0; row < rows->length; row++)
        if (has_origin(origins[row])) CHECK(VEC_PUSH(stored, origins[row], err));
    if (!stored.count) goto done;
    CHECK(rows_gather(s, e->source, stored.at, stored.count, &old, err));
    for (size_t row = 0, next = 0; row < rows->length; row++) {
        if (!has_origin(origins[row]) || array_rows_equal(sources, row, old, next++)) continue;
        if (!array_is_null(rows->children[e->vector], row))
            CHECK(refuse(s->catalog, e, "stale", err));
        if (!array_is_null(sources, row)) CHECK(refuse(s->catalog, e, "null", err));
    }
done:
    array_unref(old);
    mem_free(stored.at);
    return rc;
}

upw_status embedded_check_changes(const snapshot *s, const array *rows, const bool *written,
                                  const row_ref *origins, upw_error *err) {
    const catalog *c = s->catalog;
    TRY(require_readable(c, err));
    for (size_t i = 0; i < c->embeddings.list.count; i++) {
        const embedding *e = &c->embeddings.list.at[i];
        for (size_t row = 0; row < rows->length; row++)
            if ((written[e->vector] || !has_origin(origins[row])) && is_left_null(e, rows, row))
                return refuse(c, e, "null", err);
        if (written[e->source] && !written[e->vector])
            TRY(check_kept_vectors(s, e, rows, origins, err));
    }
    return UPW_OK;
}
