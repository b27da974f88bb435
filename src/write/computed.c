/* Computed columns. After a checkpoint every row is in the base table, and each fragment gets one
 * more data file, with a value for each of its physical rows.
 *
 * No write can be let in between that checkpoint and the commit. So the files are first written for
 * the fragments that exist, while writes go on, and only those of the newest fragments are left for
 * then. */
#include "arrow/conform.h"
#include "commit/column_files.h"
#include "expr/expr.h"
#include "lance/file/writer.h"
#include "write/columns.h"
#include "write/write_set.h"

typedef struct computation {
    table *table;
    const upw_setting *columns;
    size_t count;

    column_files files;

    /* For the columns that the table had in the last attempt. */
    expr **values;
    schema *whole, *added; /* The table's new schema, and just the new columns. */
} computation;

static void computation_reset(computation *job) {
    for (size_t i = 0; job->values && i < job->count; i++) expr_free(job->values[i]);
    mem_free(job->values);
    schema_unref(job->whole);
    schema_unref(job->added);
    *job = (computation){job->table, job->columns, job->count, job->files};
}

/* The schemas are made anew for each attempt, as another tool may have changed their metadata. */
static upw_status prepare_columns(computation *job, const catalog *c, upw_error *err) {
    if (!job->values) TRY(NEW(job->values, job->count, err));
    schema_unref(job->whole);
    schema_unref(job->added);
    job->whole = job->added = NULL;
    TRY(schema_copy(c->schema, &job->whole, err));
    field *root = &job->whole->root;
    int32_t next_id = c->manifest->next_field_id;
    for (size_t i = 0; i < job->count; i++) {
        const upw_setting *wanted = &job->columns[i];
        expr_input input = {wanted->value, .schema = c->schema, .clock = table_env(job->table)};
        upw_status rc =
            job->values[i] ? UPW_OK : expr_compile_value(&input, NULL, &job->values[i], err);
        if (rc != UPW_OK) error_prefix(err, "column '%s'", wanted->key);
        TRY(rc);
        TRY(columns_add(root, root, wanted->key, expr_field(job->values[i]), &next_id, err));
    }
    field added = *root;
    added.children += catalog_column_count(c);
    added.child_count = job->count;
    TRY(schema_of_root(&added, &job->added, err));
    return file_version_holds(c->manifest->file_version, job->added, err);
}

static upw_status read_inputs(const expr *e, const view *v, uint32_t first, array *inputs,
                              upw_error *err) {
    size_t count;
    const uint32_t *read = expr_columns(e, &count);
    for (size_t i = 0; i < count; i++) {
        if (inputs->children[read[i]]) continue;
        column *stored;
        TRY(view_column(v, read[i], &stored, err));
        TRY(column_read_all(stored, first, inputs->length, &inputs->children[read[i]], err));
    }
    return UPW_OK;
}

static upw_status compute_chunk(const void *context, const view *v, uint32_t first, array *out,
                                upw_error *err) {
    const computation *job = context;
    /* A deleted row must not raise an error, such as a division by zero. */
    uint64_t live[COLUMN_CHUNK_ROWS / 64];
    for (size_t i = 0; i < bit_words(out->length); i++)
        live[i] = ~row_set_word(v->dead, first / 64 + i);
    array *inputs;
    TRY(array_new_struct(job->whole->root.child_count, out->length, &inputs, err));
    upw_status rc = UPW_OK;
    for (size_t i = 0; i < job->count; i++) {
        CHECK(read_inputs(job->values[i], v, first, inputs, err));
        CHECK(expr_evaluate(job->values[i], inputs->children, out->length, live, &out->children[i],
                            err));
        CHECK(conform_check(&job->added->root.children[i], out->children[i], err));
    }
done:
    array_unref(inputs);
    return rc;
}

static upw_status plan_computed(computation *job, transaction *tx, upw_error *err) {
    const snapshot *s = tx->snapshot;
    bool same_columns;
    TRY(column_files_begin(&job->files, tx, &same_columns, err));
    /* Otherwise the expressions stay, so that now() is one time for every row. */
    if (!same_columns) computation_reset(job);
    TRY(prepare_columns(job, s->catalog, err));
    column_source source = {job->added, compute_chunk, job};
    for (size_t i = 0; i < s->base_count; i++)
        TRY(column_files_write(&job->files, &s->views.at[i], source, err));
    tx->change = (change){.kind = CHANGE_ADD_COLUMNS,
                          .schema = job->whole,
                          .updated = job->files.fragments.at,
                          .updated_count = job->files.fragments.count};
    return UPW_OK;
}

/* This also refuses bad input before it can cost a checkpoint. */
static upw_status compute_ahead(computation *job, upw_error *err) {
    transaction tx = {&job->table->committer, COMMIT_WITHOUT_MEMTABLES};
    upw_status rc = UPW_OK;
    while (transaction_next(&tx, &rc, err)) {
        rc = plan_computed(job, &tx, err);
        tx.skip = true;
    }
    return rc;
}

upw_status table_add_computed(table *t, const upw_setting *columns, size_t count, upw_error *err) {
    if (!count) return FAIL(err, UPW_INVALID, "there is no column to add");
    computation job = {t, columns, count};
    transaction tx = {&t->committer, COMMIT_EXCLUSIVE, .files_since_ns = wall_now(&t->res)};
    upw_status rc;
    CHECK(compute_ahead(&job, err));
    while (transaction_next(&tx, &rc, err))
        if ((rc = require_checkpointed(tx.snapshot, err)) == UPW_OK)
            rc = plan_computed(&job, &tx, err);
done:
    column_files_free(&job.files, tx.may_be_published);
    computation_reset(&job);
    return rc;
}
