#include "repair/duplicates.h"

#include "base/interrupt.h"
#include "commit/transaction.h"
#include "segment/key_index.h"

/* `*out` is NULL if its keys cannot move. */
static upw_status open_if_keys_can_move(store *st, env *e, const upw_open_options *options,
                                        table **out, upw_error *err) {
    manifest *m;
    catalog *c;
    TRY(manifest_load_latest(st, "", &m, err));
    upw_status rc = catalog_new(st, m, &c, err);
    manifest_unref(m);
    TRY(rc);
    bool can_move = catalog_keys_can_move(c);
    catalog_unref(c);
    *out = NULL;
    return can_move ? table_open(st, e, options, out, err) : UPW_OK;
}

typedef struct duplicate_search {
    const snapshot *snapshot;
    uint32_t view;
    key_rows *found;
} duplicate_search;

static upw_status cell_at(const snapshot *s, key_row at, size_t position, array **out,
                          upw_error *err) {
    column *stored;
    TRY(view_column(&s->views.at[at.view], position, &stored, err));
    return column_gather(stored, &at.row, 1, out, err);
}

static upw_status shard_values_differ(const snapshot *s, key_row a, key_row b, bool *out,
                                      upw_error *err) {
    size_t position = (size_t)s->catalog->shard_column;
    array *of_a = NULL, *of_b = NULL;
    upw_status rc = cell_at(s, a, position, &of_a, err);
    if (rc == UPW_OK) rc = cell_at(s, b, position, &of_b, err);
    if (rc == UPW_OK) *out = !array_rows_equal(of_a, 0, of_b, 0);
    array_unref(of_a);
    array_unref(of_b);
    return rc;
}

static upw_status search_keys(void *context, const keys *k, uint32_t first_row, upw_error *err) {
    const duplicate_search *search = context;
    const snapshot *s = search->snapshot;
    found_row *last;
    TRY(interrupt_check(err));
    TRY(ALLOC(last, k->count, err));
    upw_status rc = snapshot_find(s, k, NULL, last, err);
    for (uint32_t i = 0; rc == UPW_OK && i < k->count; i++) {
        key_row own = {0, search->view, first_row + i}, found = {0, last[i].view, last[i].row};
        if (row_set_has(s->views.at[own.view].dead, own.row) || last[i].state == UPW_KEY_ABSENT ||
            (found.view == own.view && found.row == own.row))
            continue;
        bool is_duplicate = last[i].state == UPW_KEY_DELETED; /* It was deleted in another shard. */
        if (!is_duplicate) rc = shard_values_differ(s, own, found, &is_duplicate, err);
        if (is_duplicate) rc = VEC_PUSH(*search->found, own, err);
    }
    mem_free(last);
    return rc;
}

static upw_status find_duplicates(const snapshot *s, key_rows *out, upw_error *err) {
    duplicate_search search = {s, 0, out};
    for (; catalog_keys_can_move(s->catalog) && search.view < s->views.count; search.view++)
        TRY(view_each_key(&s->views.at[search.view], s->catalog, search_keys, &search, err));
    return UPW_OK;
}

static upw_status describe(const snapshot *s, const key_rows *duplicates, upw_error *problem,
                           upw_error *err) {
    const catalog *c = s->catalog;
    array *key[UPW_MAX_KEY_COLUMNS] = {0};
    upw_status rc = UPW_OK;
    for (size_t i = 0; i < c->key_count; i++)
        CHECK(cell_at(s, duplicates->at[0], c->key[i], &key[i], err));
    error_set(problem, UPW_CORRUPT,
              "the key %s is live twice, because it was written with two values of '%s' at once; "
              "the table has %zu such row%s too many",
              key_text_of(c, (const array *const *)key, 0).text,
              catalog_column(c, (size_t)c->shard_column)->name, duplicates->count,
              duplicates->count == 1 ? "" : "s");
done:
    for (size_t i = 0; i < c->key_count; i++) array_unref(key[i]);
    return rc;
}

upw_status duplicate_survey_take(store *st, env *e, upw_open_options options, duplicate_survey *out,
                                 upw_error *err) {
    *out = (duplicate_survey){0};
    options.manual_maintenance = true;
    TRY(open_if_keys_can_move(st, e, &options, &out->table, err));
    if (!out->table) return UPW_OK;
    TRY(table_snapshot(out->table, &out->snapshot, err));
    TRY(find_duplicates(out->snapshot, &out->rows, err));
    out->path = manifest_path(out->snapshot->catalog->manifest);
    return out->rows.count ? describe(out->snapshot, &out->rows, &out->problem, err) : UPW_OK;
}

void duplicate_survey_free(duplicate_survey *s) {
    mem_free(s->rows.at);
    snapshot_unref(s->snapshot);
    if (s->table) table_close(s->table, NULL); /* It has logged nothing that could be lost. */
    *s = (duplicate_survey){0};
}

static upw_status plan_deletion(transaction *tx, upw_error *err) {
    key_rows duplicates = {0};
    upw_status rc = find_duplicates(tx->snapshot, &duplicates, err);
    for (size_t i = 0; rc == UPW_OK && i < duplicates.count; i++)
        rc = duplicates.at[i].view < tx->snapshot->base_count
                 ? base_edit_delete(&tx->edit, duplicates.at[i].view, duplicates.at[i].row, err)
                 : FAIL(err, UPW_CONFLICT, "another writer logged rows after the checkpoint");
    tx->change.kind = CHANGE_DELETE;
    tx->skip = !duplicates.count;
    mem_free(duplicates.at);
    return rc;
}

upw_status table_delete_duplicates(table *t, upw_error *err) {
    transaction tx = {&t->committer, COMMIT_EXCLUSIVE};
    upw_status rc = UPW_OK;
    while (transaction_next(&tx, &rc, err)) rc = plan_deletion(&tx, err);
    return rc;
}
