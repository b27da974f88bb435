/* Update-where and delete-where. Both select rows with a filter; a delete has no assignments. */
#include "arrow/conform.h"
#include "write/embedded.h"
#include "write/match.h"
#include "write/route.h"

typedef struct where_request {
    const char *where;
    const upw_setting *assignments;
    size_t count;
} where_request;

/* A request compiled against one catalog. Zeroed is safe to free. */
typedef struct statement {
    const catalog *catalog;
    expr *filter;
    expr **values; /* For each column; NULL where it keeps its value. */
    bool changes_key;
} statement;

static void statement_free(statement *st) {
    for (size_t i = 0; st->values && i < catalog_column_count(st->catalog); i++)
        expr_free(st->values[i]);
    mem_free(st->values);
    expr_free(st->filter);
}

static upw_status compile_assignment(statement *st, const char *name, const expr_input *input,
                                     upw_error *err) {
    size_t position;
    TRY(field_resolve_child(&st->catalog->schema->root, name, &position, err));
    const field *f = catalog_column(st->catalog, position);
    if (st->values[position]) return FAIL(err, UPW_INVALID, "column '%s' is set twice", f->name);
    st->changes_key |= f->key_position != 0;
    upw_status rc = expr_compile_value(input, f, &st->values[position], err);
    if (rc != UPW_OK) error_prefix(err, "column '%s'", f->name);
    return rc;
}

static upw_status statement_compile(statement *st, const write_call *call, const catalog *c,
                                    const where_request *request, upw_error *err) {
    st->catalog = c;
    TRY(NEW(st->values, catalog_column_count(c), err));
    expr_series series = {0};
    expr_input input = route_expr_input(call, c, &series);
    upw_status rc = UPW_OK;
    input.text = request->where;
    if (input.text) CHECK(expr_compile_filter(&input, &st->filter, err));
    for (size_t i = 0; i < request->count; i++) {
        input.text = request->assignments[i].value;
        CHECK(compile_assignment(st, request->assignments[i].key, &input, err));
    }
done:
    return expr_series_conclude(&input, rc, err);
}

/* The selected rows, in the columns that are kept or that an assignment reads. */
static upw_status gather_old_rows(const statement *st, const snapshot *s, const row_refs *rows,
                                  array *old, upw_error *err) {
    for (uint32_t i = 0; i < old->child_count; i++) {
        size_t count = 1;
        const uint32_t *needed = st->values[i] ? expr_columns(st->values[i], &count) : &i;
        for (size_t k = 0; k < count; k++)
            if (!old->children[needed[k]])
                TRY(rows_gather(s, needed[k], rows->at, rows->count, &old->children[needed[k]],
                                err));
    }
    return UPW_OK;
}

/* Every assignment reads the old values, so `a = b, b = a` exchanges two columns. */
static upw_status assign(const statement *st, const row_refs *rows, resolution *out,
                         upw_error *err) {
    size_t width = catalog_column_count(st->catalog);
    array *old;
    TRY(array_new_struct(width, rows->count, &old, err));
    upw_status rc;
    CHECK(gather_old_rows(st, out->snapshot, rows, old, err));
    CHECK(array_new_struct(width, rows->count, &out->rows, err));
    for (size_t i = 0; i < width; i++) {
        array **to = &out->rows->children[i];
        if (!st->values[i]) {
            *to = array_ref(old->children[i]);
            continue;
        }
        CHECK(expr_evaluate(st->values[i], old->children, rows->count, NULL, to, err));
        CHECK(conform_check(catalog_column(st->catalog, i), *to, err));
    }
done:
    array_unref(old);
    return rc;
}

/* `r->rows` are what the statement made of `selected`, one for one. */
static upw_status check_embeddings(const statement *st, const row_refs *selected,
                                   const resolution *r, upw_error *err) {
    bool *assigned;
    TRY(ALLOC(assigned, r->rows->child_count, err));
    for (size_t i = 0; i < r->rows->child_count; i++) assigned[i] = st->values[i] != NULL;
    upw_status rc = embedded_check_changes(r->snapshot, r->rows, assigned, selected->at, err);
    mem_free(assigned);
    return rc;
}

/* A row that takes a key replaces any other with that key, on either path. */
static upw_status settle_new_keys(resolution *r, upw_error *err) {
    const catalog *c = r->snapshot->catalog;
    matching m = {0};
    VEC(uint32_t) last = {0};
    array *kept = NULL;
    upw_status rc;
    CHECK(matching_init(&m, c, NULL, 0, err));
    CHECK(matching_run(&m, r->snapshot, r->rows, err));
    for (size_t i = 0; i < m.found.count; i++) {
        row_ref holder = {m.found.at[i].view, m.found.at[i].row};
        CHECK(VEC_PUSH(r->replaced, holder, err));
    }
    if (m.groups.count == r->rows->length) goto done;
    for (uint32_t row = 0; row < r->rows->length; row++)
        if (m.groups.next[row] == NO_ROW) CHECK(VEC_PUSH(last, row, err));
    CHECK(array_take(&c->schema->root, r->rows, last.at, last.count, &kept, err));
    array_unref(r->rows);
    r->rows = kept;
done:
    mem_free(last.at);
    matching_free(&m);
    return rc;
}

static upw_status run_statement(const statement *st, bool deleting, resolution *out,
                                upw_error *err) {
    row_refs *selected = deleting || st->changes_key ? &out->removed : &out->replaced;
    TRY(select_rows(out->snapshot, st->filter, selected, err));
    *(deleting ? &out->deleted : &out->updated) = selected->count;
    if (deleting || !selected->count) return UPW_OK;
    TRY(assign(st, selected, out, err));
    if (embeddings_declared(&st->catalog->embeddings))
        TRY(check_embeddings(st, selected, out, err));
    return st->changes_key ? settle_new_keys(out, err) : UPW_OK;
}

typedef struct prepared_statement {
    const where_request *request;
    statement statement; /* For the catalog that the attempt began with. */
} prepared_statement;

static upw_status resolve_where(const write_call *call, const void *request, resolution *out,
                                upw_error *err) {
    const prepared_statement *prepared = request;
    const catalog *c = out->snapshot->catalog;
    bool deleting = prepared->request->count == 0;
    if (prepared->statement.catalog == c)
        return run_statement(&prepared->statement, deleting, out, err);
    statement newer = {0};
    upw_status rc = statement_compile(&newer, call, c, prepared->request, err);
    if (rc == UPW_OK) rc = run_statement(&newer, deleting, out, err);
    statement_free(&newer);
    return rc;
}

/* If the filter pins the sharding column, gives rows with its values, so that only their shards
 * need be claimed. Otherwise leaves `*out` NULL. */
static upw_status scope_of(const statement *st, array **out, upw_error *err) {
    const catalog *c = st->catalog;
    if (c->shard_key < 0 || !st->filter || st->values[c->shard_column]) return UPW_OK;
    array *values;
    bool whole;
    TRY(expr_pinned_values(st->filter, (size_t)c->shard_column, &values, &whole, err));
    if (!values) return UPW_OK;
    upw_status rc = array_new_struct(catalog_column_count(c), values->length, out, err);
    for (size_t i = 0; i < catalog_column_count(c) && rc == UPW_OK; i++) {
        if (i == (size_t)c->shard_column)
            (*out)->children[i] = array_ref(values);
        else
            rc = array_nulls(catalog_column(c, i), values->length, &(*out)->children[i], err);
    }
    array_unref(values);
    return rc;
}

static upw_status attempt_where(write_call *call, const catalog *c, const void *request,
                                upw_error *err) {
    prepared_statement prepared = {request};
    array *scope = NULL;
    upw_status rc;
    CHECK(statement_compile(&prepared.statement, call, c, request, err));
    CHECK(scope_of(&prepared.statement, &scope, err));
    rc = route_resolved(call, c, scope, resolve_where, &prepared, err);
done:
    array_unref(scope);
    statement_free(&prepared.statement);
    return rc;
}

upw_status write_update(write_call *call, const char *where, const upw_setting *assignments,
                        size_t count, upw_error *err) {
    if (!count) return FAIL(err, UPW_INVALID, "an update needs a column to set");
    return route_write(call, attempt_where, &(where_request){where, assignments, count}, err);
}

upw_status write_delete_where(write_call *call, const char *where, upw_error *err) {
    return route_write(call, attempt_where, &(where_request){.where = where}, err);
}
