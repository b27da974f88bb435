#include "commit/upgrade.h"

#include "arrow/extension.h"
#include "commit/column_files.h"
#include "commit/compact.h"

/* Zeroed is safe to free. All but `files` is for one attempt. */
typedef struct upgrade {
    schema *schema;
    bool *retyped; /* For each column. */
    column_files files;

    /* The columns of the fragment in hand that need a new file. `fields` borrows from `schema`. */
    VEC(size_t) positions;
    VEC(field) fields;
} upgrade;

static void upgrade_reset(upgrade *u) {
    schema_unref(u->schema);
    mem_free(u->retyped);

    mem_free(u->positions.at);
    mem_free(u->fields.at);
    *u = (upgrade){.files = u->files};
}

static bool is_due(const snapshot *s) {
    const field *root = &s->catalog->schema->root;
    if (!field_has_form(root, FORM_STORED)) return true;
    if (!field_holds_jsonb(root)) return false;
    for (size_t i = 0; i < s->base_count; i++)
        if (fragment_has_unchecked_json(s->views.at[i].segment->data, root)) return true;
    return false;
}

static bool is_found_by_its_bytes(const catalog *c, size_t position) {
    for (size_t i = 0; i < c->indexes.count; i++)
        if (c->indexes.at[i].column == position && !c->indexes.at[i].path.depth) return true;
    return catalog_column(c, position)->key_position || c->shard_column == (ptrdiff_t)position;
}

static upw_status drop_json_labels(field *f, upw_error *err) {
    for (size_t i = 0; i < f->child_count; i++) TRY(drop_json_labels(&f->children[i], err));
    if (!field_is_json(f) || field_is_jsonb(f)) return UPW_OK;
    return field_set_extension(f, EXTENSION_NONE, err);
}

static upw_status upgrade_schema(upgrade *u, const catalog *c, upw_error *err) {
    TRY(schema_copy(c->schema, &u->schema, err));
    TRY(NEW(u->retyped, catalog_column_count(c), err));
    for (size_t i = 0; i < catalog_column_count(c); i++) {
        field *f = &u->schema->root.children[i];
        u->retyped[i] = !field_has_form(f, FORM_STORED);
        if (is_found_by_its_bytes(c, i)) TRY(drop_json_labels(f, err));
        TRY(field_take_form(f, FORM_STORED, err));
    }
    return UPW_OK;
}

static upw_status upgrade_fragment(upgrade *u, const view *v, upw_error *err) {
    const field *root = &u->schema->root;
    u->positions.count = u->fields.count = 0;
    for (size_t i = 0; i < root->child_count; i++) {
        const field *f = &root->children[i];
        if (u->retyped[i] ? !segment_file_of(v->segment, f)
                          : !fragment_has_unchecked_json(v->segment->data, f))
            continue;
        TRY(VEC_PUSH(u->positions, i, err));
        TRY(VEC_PUSH(u->fields, *f, err));
    }
    if (!u->fields.count) return UPW_OK;
    return column_files_rewrite(&u->files, v, u->positions.at, u->fields.at, u->fields.count, err);
}

static upw_status plan_upgrade(upgrade *u, transaction *tx, upw_error *err) {
    const snapshot *s = tx->snapshot;

    upgrade_reset(u);
    TRY(column_files_begin(&u->files, tx, NULL, err));
    if ((tx->skip = !is_due(s))) return UPW_OK;
    TRY(upgrade_schema(u, s->catalog, err));
    for (size_t i = 0; i < s->base_count; i++) TRY(upgrade_fragment(u, &s->views.at[i], err));
    tx->change = (change){.kind = CHANGE_ADD_COLUMNS,
                          .schema = u->schema,
                          .updated = u->files.fragments.at,
                          .updated_count = u->files.fragments.count};
    return UPW_OK;
}

upw_status upgrade_columns(committer *cm, upw_error *err) {
    snapshot *s = current_get(cm->current);
    bool due = !is_scoped(cm->res) && is_due(s);
    snapshot_unref(s);
    if (!due) return UPW_OK;
    upgrade u = {0};
    transaction tx = {cm, COMMIT_WITHOUT_MEMTABLES | COMMIT_UPKEEP};
    upw_status rc = UPW_OK;
    while (transaction_next(&tx, &rc, err)) rc = plan_upgrade(&u, &tx, err);
    column_files_free(&u.files, tx.may_be_published);
    upgrade_reset(&u);
    if (rc != UPW_OK && rc != UPW_NO_MEMORY) error_prefix(err, "upgrading the table's columns");
    return rc;
}

/* Compaction upgrades first, and then leaves no SSTable with the narrow indices. */
upw_status upgrade_for_write(committer *cm, catalog **c, upw_error *err) {
    if (LIKELY(!field_holds_narrow_dictionary(&(*c)->schema->root)) || is_scoped(cm->res))
        return UPW_OK;
    catalog *upgraded;
    TRY(error_as_not_done(compact(cm, err), err));
    TRY(follower_catalog(cm->follower, &upgraded, err));
    catalog_unref(*c);
    *c = upgraded;
    return UPW_OK;
}
