/* Declaring the primary key of a table that has rows already. */
#include "commit/transaction.h"
#include "write/columns.h"
#include "write/groups.h"
#include "write/write_set.h"

typedef struct key_setter {
    const char *const *names;
    size_t count;
    bool count_duplicates;
    uint64_t duplicates;
    size_t positions[UPW_MAX_KEY_COLUMNS];
    int32_t field_ids[UPW_MAX_KEY_COLUMNS];
} key_setter;

static upw_status find_columns(key_setter *setter, const catalog *c, upw_error *err) {
    if (c->key_count)
        return FAIL(err, UPW_INVALID, "the table already has a primary key, on '%s'",
                    catalog_column(c, c->key[0])->name);
    schema *keyed;
    TRY(schema_copy(c->schema, &keyed, err));
    upw_status rc = schema_declare_key(keyed, setter->names, setter->count, err);
    for (size_t i = 0; i < keyed->root.child_count && rc == UPW_OK; i++) {
        const field *f = &keyed->root.children[i];
        if (!f->key_position) continue;
        setter->positions[f->key_position - 1] = i;
        setter->field_ids[f->key_position - 1] = f->id;
    }
    schema_unref(keyed);
    return rc;
}

static upw_status list_live_rows(const snapshot *s, row_refs *out, upw_error *err) {
    selected_rows live;
    row_ref next = {0};
    upw_status rc = selected_find(s, NULL, &live, err);
    if (rc == UPW_OK) rc = VEC_RESERVE(*out, live.count, err);
    while (rc == UPW_OK && out->count < live.count)
        out->count += selected_list(&live, &next, out->at + out->count, live.count - out->count);
    selected_free(&live);
    return rc;
}

static upw_status survey_rows(key_setter *setter, const snapshot *s, upw_error *err) {
    row_refs live = {0};
    array *columns = NULL;
    groups distinct = {0};
    upw_status rc;
    CHECK(list_live_rows(s, &live, err));
    CHECK(array_new_struct(setter->count, live.count, &columns, err));
    for (size_t i = 0; i < setter->count; i++) {
        size_t position = setter->positions[i];
        CHECK(rows_gather(s, position, live.at, live.count, &columns->children[i], err));
        if (columns->children[i]->null_count)
            CHECK(FAIL(err, UPW_INVALID,
                       "column '%s' is null in %zu of the rows, and a key cannot be; update or "
                       "delete them first",
                       catalog_column(s->catalog, position)->name,
                       columns->children[i]->null_count));
    }
    if (setter->count_duplicates) {
        CHECK(groups_init(&distinct, columns->children, setter->count, err));
        setter->duplicates = live.count - distinct.count;
    }
done:
    groups_free(&distinct);
    array_unref(columns);
    mem_free(live.at);
    return rc;
}

static upw_status plan_key(key_setter *setter, transaction *tx, upw_error *err) {
    const snapshot *s = tx->snapshot;
    TRY(find_columns(setter, s->catalog, err));
    TRY(require_checkpointed(s, err));
    transaction_unlock(tx);
    TRY(survey_rows(setter, s, err));
    tx->change = (change){.kind = CHANGE_SET_KEY,
                          .key_field_ids = setter->field_ids,
                          .key_field_count = setter->count};
    return UPW_OK;
}

upw_status table_set_key(table *t, const char *const *names, size_t count, uint64_t *duplicates,
                         upw_error *err) {
    if (!count) return FAIL(err, UPW_INVALID, "a primary key needs a column");
    key_setter setter = {names, count, duplicates != NULL};
    /* Bad input is refused before it can cost a checkpoint. */
    catalog *c;
    TRY(table_catalog(t, &c, err));
    upw_status rc = find_columns(&setter, c, err);
    catalog_unref(c);
    TRY(rc);
    transaction tx = {&t->committer, COMMIT_EXCLUSIVE};
    while (transaction_next(&tx, &rc, err)) rc = plan_key(&setter, &tx, err);
    TRY(rc);
    if (duplicates) *duplicates = setter.duplicates;
    return UPW_OK;
}
