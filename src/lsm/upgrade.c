#include "lsm/upgrade.h"

#include "arrow/extension.h"
#include "lsm/column_files.h"
#include "lsm/state.h"

/* One attempt. Zeroed is safe to free. */
typedef struct upgrade {
    schema *schema;
    bool *retyped; /* For each column. */
    column_files files;

    /* The columns of the fragment in hand that need a new file. `fields` borrows from `schema`. */
    VEC(size_t) positions;
    VEC(field) fields;
} upgrade;

static void upgrade_free(upgrade *u) {
    schema_unref(u->schema);
    mem_free(u->retyped);
    column_files_free(&u->files);
    mem_free(u->positions.at);
    mem_free(u->fields.at);
    *u = (upgrade){0};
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
        if (c->indexes.at[i].column == position) return true;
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

/* A column that was added after the fragment was written is in none of its files. */
static bool stores_part_of(const segment *s, const field *f) {
    for (size_t file = 0; file < s->file_count; file++)
        for (size_t i = 0; i < s->files[file].field_count; i++)
            if (f->id != NO_FIELD_ID && s->files[file].field_ids[i] == f->id) return true;
    for (size_t i = 0; i < f->child_count; i++)
        if (stores_part_of(s, &f->children[i])) return true;
    return false;
}

static upw_status upgrade_fragment(upgrade *u, const view *v, upw_error *err) {
    const field *root = &u->schema->root;
    u->positions.count = u->fields.count = 0;
    for (size_t i = 0; i < root->child_count; i++) {
        const field *f = &root->children[i];
        if (u->retyped[i] ? !stores_part_of(v->segment, f)
                          : !fragment_has_unchecked_json(v->segment->data, f))
            continue;
        TRY(VEC_PUSH(u->positions, i, err));
        TRY(VEC_PUSH(u->fields, *f, err));
    }
    if (!u->fields.count) return UPW_OK;
    return column_files_rewrite(&u->files, v, u->positions.at, u->fields.at, u->fields.count, err);
}

static upw_status plan_upgrade(void *context, const snapshot *s, base_edit *edit, change *c,
                               bool *skip, upw_error *err) {
    upgrade *u = context;
    store *st = u->files.store;
    upgrade_free(u);
    TRY(column_files_init(&u->files, st, s, edit, err));
    if ((*skip = !is_due(s))) return UPW_OK;
    TRY(upgrade_schema(u, s->catalog, err));
    for (size_t i = 0; i < s->base_count; i++) TRY(upgrade_fragment(u, &s->views.at[i], err));
    *c = (change){.kind = CHANGE_MERGE,
                  .schema = u->schema,
                  .updated = u->files.fragments,
                  .updated_count = u->files.count};
    return UPW_OK;
}

upw_status table_upgrade_columns(table *t, upw_error *err) {
    snapshot *s = table_current(t);
    bool due = !table_is_scoped(t) && is_due(s);
    snapshot_unref(s);
    if (!due) return UPW_OK;
    upgrade u = {.files.store = t->store};
    upw_status rc =
        table_commit(t, COMMIT_WITHOUT_MEMTABLES | COMMIT_UPKEEP, plan_upgrade, &u, NULL, err);
    upgrade_free(&u);
    if (rc != UPW_OK && rc != UPW_NO_MEMORY) error_prefix(err, "upgrading the table's columns");
    return rc;
}

/* Compaction upgrades first, and then leaves no SSTable with the narrow indices. */
upw_status table_upgrade_for_write(table *t, catalog **c, upw_error *err) {
    if (LIKELY(!field_holds_narrow_dictionary(&(*c)->schema->root)) || table_is_scoped(t))
        return UPW_OK;
    catalog *upgraded;
    TRY(error_as_not_done(table_compact(t, err), err));
    TRY(table_catalog(t, &upgraded, err));
    catalog_unref(*c);
    *c = upgraded;
    return UPW_OK;
}
