/* Update-where and delete-where. Both select rows with a filter; a delete has no assignments. */
#include "arrow/conform.h"
#include "base/interrupt.h"
#include "write/attempts.h"
#include "write/embedded.h"
#include "write/new_keys.h"
#include "write/read_modify_write.h"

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
    expr_input input = call_expr_input(call, c, &series);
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

/* The rows, in the columns that are kept or that an assignment reads. */
static upw_status gather_old_rows(const statement *st, const snapshot *s, const row_ref *rows,
                                  array *old, upw_error *err) {
    for (uint32_t i = 0; i < old->child_count; i++) {
        size_t count = 1;
        const uint32_t *needed = st->values[i] ? expr_columns(st->values[i], &count) : &i;
        for (size_t k = 0; k < count; k++)
            if (!old->children[needed[k]])
                TRY(rows_gather(s, needed[k], rows, old->length, &old->children[needed[k]], err));
    }
    return UPW_OK;
}

/* Every assignment reads the old values, so `a = b, b = a` exchanges two columns. */
static upw_status assign(const statement *st, const snapshot *s, const row_ref *rows, size_t count,
                         array **out, upw_error *err) {
    size_t width = catalog_column_count(st->catalog);
    array *old, *made = NULL;
    TRY(array_new_struct(width, count, &old, err));
    upw_status rc;
    CHECK(gather_old_rows(st, s, rows, old, err));
    CHECK(array_new_struct(width, count, &made, err));
    for (size_t i = 0; i < width; i++) {
        array **to = &made->children[i];
        if (!st->values[i]) {
            *to = array_ref(old->children[i]);
            continue;
        }
        CHECK(expr_evaluate(st->values[i], old->children, count, NULL, to, err));
        CHECK(conform_check(catalog_column(st->catalog, i), *to, err));
    }
done:
    array_unref(old);
    return array_conclude(made, rc, out);
}

/* `made` is what the statement made of `rows`, one for one. */
static upw_status check_embeddings(const statement *st, const snapshot *s, const row_ref *rows,
                                   const array *made, upw_error *err) {
    bool *assigned;
    TRY(ALLOC(assigned, made->child_count, err));
    for (size_t i = 0; i < made->child_count; i++) assigned[i] = st->values[i] != NULL;
    upw_status rc = embedded_check_changes(s, made, assigned, rows, err);
    mem_free(assigned);
    return rc;
}

static bool is_selected(const void *selected, row_ref row) {
    return selected_has(selected, row);
}

static upw_status update_rows(const statement *st, const selected_rows *selected, write_set *out,
                              upw_error *err) {
    const snapshot *s = out->snapshot;
    new_keys taken = {s, is_selected, selected};
    row_ref next = {0}, rows[MAX_PIECE_ROWS];
    array *made = NULL;
    upw_status rc = UPW_OK;
    for (size_t most = FIRST_PIECE_ROWS, count;
         (count = selected_list(selected, &next, rows, most));) {
        CHECK(interrupt_check(err));
        rc = assign(st, s, rows, count, &made, err);
        if (rc == UPW_LIMIT && count > 1) { /* Huge rows have followed small ones. */
            next = rows[0];
            most = 1;
            continue;
        }
        CHECK(rc);
        if (embeddings_declared(&st->catalog->embeddings))
            CHECK(check_embeddings(st, s, rows, made, err));
        if (st->changes_key) CHECK(new_keys_check(&taken, made, err));
        CHECK(write_set_remove(out, rows, count,
                               ROWS_FILTERED | (st->changes_key ? 0 : ROWS_REPLACED), err));
        CHECK(write_set_add(out, made, err));
        most = rows_of_next_piece(made);
        array_unref(made);
        made = NULL;
    }
done:
    array_unref(made);
    new_keys_free(&taken);
    return rc;
}

static upw_status run_statement(const statement *st, bool deleting, write_set *out,
                                upw_error *err) {
    selected_rows selected;
    upw_status rc = selected_find(out->snapshot, st->filter, &selected, err);
    *(deleting ? &out->deleted : &out->updated) = selected.count;
    if (rc == UPW_OK)
        rc = deleting
                 ? write_set_remove_selected(out, &selected, st->filter ? ROWS_FILTERED : 0, err)
                 : update_rows(st, &selected, out, err);
    selected_free(&selected);
    return rc;
}

typedef struct prepared_statement {
    const where_request *request;
    statement statement; /* For the catalog that the attempt began with. */
} prepared_statement;

static upw_status work_out_where(const write_call *call, const void *request, write_set *out,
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
static upw_status routing_rows_of(const statement *st, array **out, upw_error *err) {
    const catalog *c = st->catalog;
    if (c->shard_key < 0 || !st->filter || st->values[c->shard_column]) return UPW_OK;
    array *values;
    bool whole;
    TRY(expr_pinned_values(st->filter, (size_t)c->shard_column, &values, &whole, err));
    if (!values) return UPW_OK;
    upw_status rc = array_new_struct(catalog_column_count(c), values->length, out, err);
    if (rc == UPW_OK) {
        (*out)->children[c->shard_column] = array_ref(values);
        rc = array_fill_nulls(&c->fresh_schema->root, *out, values->length, err);
    }
    array_unref(values);
    return rc;
}

static upw_status attempt_where(write_call *call, const catalog *c, const where_request *request,
                                upw_error *err) {
    prepared_statement prepared = {request};
    array *routing_rows = NULL;
    upw_status rc;
    CHECK(statement_compile(&prepared.statement, call, c, request, err));
    CHECK(routing_rows_of(&prepared.statement, &routing_rows, err));
    bool sets_shard_column = c->shard_column >= 0 && prepared.statement.values[c->shard_column];
    read_modify_write w = {call, c, {routing_rows, .crosses_shards = sets_shard_column}};
    while (read_modify_write_next(&w, &rc, err))
        rc = work_out_where(call, &prepared, &w.write_set, err);
done:
    array_unref(routing_rows);
    statement_free(&prepared.statement);
    return rc;
}

static upw_status write_where(write_call *call, const where_request *request, upw_error *err) {
    write_attempt a = {call};
    upw_status rc = UPW_OK;
    while (attempt_next(&a, &rc, err)) rc = attempt_where(call, a.catalog, request, err);
    return rc;
}

upw_status write_update(write_call *call, const char *where, const upw_setting *assignments,
                        size_t count, upw_error *err) {
    if (!count) return FAIL(err, UPW_INVALID, "an update needs a column to set");
    return write_where(call, &(where_request){where, assignments, count}, err);
}

upw_status write_delete_where(write_call *call, const char *where, upw_error *err) {
    return write_where(call, &(where_request){.where = where}, err);
}
