/* Adding null columns, and dropping and altering columns. These change only the schema, except as
 * restate.h describes. */
#include "write/columns.h"

#include "arrow/column_path.h"
#include "arrow/extension.h"
#include "arrow/type_text.h"
#include "lance/fields.h"
#include "lance/file/encoding_hints.h"
#include "lance/file/writer.h"
#include "write/create.h"
#include "write/history.h"
#include "write/restate.h"
#include "write/spec.h"

typedef struct alteration alteration;
/* Edits `a->schema`, a copy of the catalog's, and gives the commit its kind. */
typedef upw_status schema_editor(alteration *a, const catalog *c, change *out, upw_error *err);

struct alteration {
    schema_editor *edit;
    const char *path;
    const schema *added;
    const upw_column_change *wanted;
    /* For several changes, from which `path` and `wanted` are taken in turn. */
    const char *const *paths;
    const upw_column_change *changes;
    size_t count;

    bool prepared; /* A preparatory commit has been made. */

    column_files restated;

    /* Of the current attempt. */
    schema *schema;
    bool unchanged;
    VEC(setting) config; /* Owns its keys. */
    bytes maintained;

    bool preparatory; /* This commit only clears the way for the change. */
    bool needs_several_commits;
};

static void alteration_reset(alteration *a) {
    schema_unref(a->schema);
    for (size_t i = 0; i < a->config.count; i++) mem_free((char *)a->config.at[i].key);
    mem_free(a->config.at);
    bytes_free(&a->maintained);

    *a = (alteration){a->edit,   a->path,     a->added,
                      a->wanted, a->paths,    a->changes,
                      a->count,  a->prepared, .restated = a->restated};
}

static upw_status plan_alteration(alteration *a, transaction *tx, upw_error *err) {
    const snapshot *s = tx->snapshot;
    alteration_reset(a);
    TRY(schema_copy(s->catalog->schema, &a->schema, err));
    TRY(column_files_begin(&a->restated, tx, NULL, err));
    a->unchanged = a->changes != NULL;
    for (size_t i = 0; i < MAX(a->count, 1); i++) {
        if (a->paths) a->path = a->paths[i];
        if (a->changes) a->wanted = &a->changes[i];
        TRY(a->edit(a, s->catalog, &tx->change, err));
    }
    tx->change.schema = a->schema;
    tx->change.config = a->config.at;
    tx->change.config_count = a->config.count;
    tx->change.updated = a->restated.fragments.at;
    tx->change.updated_count = a->restated.fragments.count;
    tx->skip = a->unchanged || a->needs_several_commits;
    return UPW_OK;
}

static upw_status commit_once(table *t, alteration *a, upw_error *err) {
    transaction tx = {&t->committer};
    upw_status rc = UPW_OK;
    while (transaction_next(&tx, &rc, err)) rc = plan_alteration(a, &tx, err);
    column_files_free(&a->restated, tx.may_be_published);
    return rc;
}

static upw_status commit_alteration(table *t, alteration a, upw_error *err) {
    upw_status rc = commit_once(t, &a, err);
    a.prepared = a.preparatory;
    if (rc == UPW_OK && a.prepared) rc = commit_once(t, &a, err);
    for (size_t i = 0; rc == UPW_OK && a.needs_several_commits && i < a.count; i++)
        rc = table_drop_columns(t, &a.paths[i], 1, err);
    alteration_reset(&a);
    return rc;
}

static upw_status check_new_name(const field *root, const field *parent, const char *name,
                                 upw_error *err) {
    if (parent == root || !*name) TRY(check_column_name(name, err));
    if (field_child_named(parent, name) < 0) return UPW_OK;
    return FAIL(err, UPW_INVALID, "there is already a column named '%s'", name);
}

/* Where the catalog has the top-level column. Earlier drops of the same call may have moved it. */
static size_t stored_position(const alteration *a, const catalog *c, column_place place) {
    return (size_t)field_child_with_id(&c->schema->root, a->schema->root.children[place.top].id);
}

/* For a top-level column. */
static upw_status check_embeddings(const catalog *c, column_place place, const char *verb,
                                   upw_error *err) {
    ptrdiff_t position = field_child_with_id(&c->schema->root, column_at(place)->id);
    return embeddings_check_column_change(&c->embeddings, c->schema, (size_t)position, verb, err);
}

/* ---- Adding ---- */

/* A field that was copied from another table's key is an ordinary one here. */
static void forget_identity(field *f) {
    f->id = NO_FIELD_ID;
    f->key_position = 0;
    metadata_remove(&f->meta, KEY_FLAG_METADATA);
    metadata_remove(&f->meta, KEY_POSITION_METADATA);
    for (size_t i = 0; i < f->child_count; i++) forget_identity(&f->children[i]);
}

upw_status columns_add(const field *root, field *parent, const char *name, const field *model,
                       int32_t *next_id, upw_error *err) {
    TRY(check_new_name(root, parent, name, err));
    if (!model->nullable)
        return FAIL(err, UPW_INVALID,
                    "the new column '%s' must be nullable, since older rows have no value for it",
                    name);
    field renamed = *model, copy;
    renamed.name = (char *)name;
    TRY(field_copy(&renamed, &copy, err));
    forget_identity(&copy);
    fields_assign_ids(&(field){.type = TYPE_STRUCT, .children = &copy, .child_count = 1}, next_id);
    TRY(field_add_child(parent, &copy, err));
    return field_take_form(&parent->children[parent->child_count - 1], FORM_STORED, err);
}

/* Compaction will have to store the nulls that older rows get. */
static upw_status check_nulls_storable(file_version version, const schema *added, upw_error *err) {
    array *row;
    TRY(array_new_struct(added->root.child_count, 1, &row, err));
    upw_status rc = UPW_OK;
    for (size_t i = 0; i < row->child_count && rc == UPW_OK; i++)
        rc = array_nulls(&added->root.children[i], 1, &row->children[i], err);
    if (rc == UPW_OK) rc = file_version_holds_rows(version, added, row, err);
    array_unref(row);
    return rc;
}

static upw_status edit_add(alteration *a, const catalog *c, change *out, upw_error *err) {
    field *root = &a->schema->root;
    column_holder holder = {root, false};
    column_place place = {0};
    if (a->path) {
        TRY(column_path_find(root, a->path, &place, err));
        TRY(column_path_enter(column_at(place), &holder, err));
    }
    if (holder.map_entries)
        return FAIL(err, UPW_INVALID,
                    "'%s' is a map; add fields to the struct of its values, '%s.%s'", a->path,
                    a->path, holder.fields->children[1].name);
    int32_t next_id = c->manifest->next_field_id;
    for (size_t i = 0; i < a->added->root.child_count; i++) {
        const field *f = &a->added->root.children[i];
        TRY(columns_add(root, holder.fields, f->name, f, &next_id, err));
    }
    out->kind = CHANGE_ADD_COLUMNS;
    TRY(file_version_holds(c->manifest->file_version, a->schema, err));
    TRY(encoding_hints_check(&a->added->root, err));
    TRY(check_nulls_storable(c->manifest->file_version, a->added, err));
    if (!a->path) return UPW_OK;
    return restate_for_added(&a->restated, place.top, &root->children[place.top], err);
}

upw_status table_add_columns(table *t, const char *parent, const schema *columns, upw_error *err) {
    if (!columns->root.child_count) return FAIL(err, UPW_INVALID, "there is no column to add");
    return commit_alteration(t, (alteration){edit_add, parent, .added = columns}, err);
}

/* ---- Dropping ---- */

static upw_status check_droppable(const catalog *c, column_place place, const char *path,
                                  upw_error *err) {
    const field *f = column_at(place);
    const char *reason = NULL;
    if (f->key_position)
        reason = "it is in the primary key; copy the rows to a table with another key";
    else if (c->shard_column >= 0 && catalog_column(c, (size_t)c->shard_column)->id == f->id)
        reason = "the table is sharded on it; unset the write spec first";
    else if (place.holder.map_entries)
        reason = "a map needs its key and value; drop the map";
    else if (place.holder.fields->child_count == 1)
        reason = "it is the only one left; drop what holds it";
    return reason ? FAIL(err, UPW_INVALID, "column '%s' cannot be dropped: %s", path, reason)
                  : UPW_OK;
}

static upw_status set_config(alteration *a, const char *prefix, const char *name, const char *value,
                             upw_error *err) {
    TRY(VEC_RESERVE(a->config, 1, err));
    char *key = mem_format("%s%s", prefix, name);
    if (!key) return FAIL_MEMORY(err);
    a->config.at[a->config.count++] = (setting){key, value};
    return UPW_OK;
}

static upw_status drop_indexes(alteration *a, const catalog *c, int32_t field_id, upw_error *err) {
    const field *dropped = field_find_id(&c->schema->root, field_id);
    for (size_t i = 0; i < c->indexes.count; i++)
        if (c->indexes.at[i].field_id == field_id ||
            field_find_id(dropped, c->indexes.at[i].field_id))
            TRY(set_config(a, INDEX_CONFIG_PREFIX, c->indexes.at[i].name, NULL, err));
    bool is_last = a->path == a->paths[a->count - 1];
    if (!is_last || !a->config.count || !manifest_config(c->manifest, MAINTAINED_CONFIG_KEY))
        return UPW_OK;
    TRY(spec_maintained_among(c, &a->schema->root, &a->maintained, err));
    return set_config(a, MAINTAINED_CONFIG_KEY, "", (const char *)a->maintained.data, err);
}

static upw_status edit_drop(alteration *a, const catalog *c, change *out, upw_error *err) {
    column_place place;
    TRY(column_path_find(&a->schema->root, a->path, &place, err));
    TRY(check_droppable(c, place, a->path, err));
    if (place.holder.fields == &a->schema->root) TRY(check_embeddings(c, place, "dropped", err));
    if (place.holder.fields != &a->schema->root && !a->prepared && !a->needs_several_commits)
        TRY(restate_for_dropped(&a->restated, stored_position(a, c, place), place.holder.fields,
                                place.index, err));
    /* Each such drop has a preparatory commit. They are made one by one, once all are checked. */
    a->needs_several_commits = a->restated.fragments.count && a->count > 1;
    if (a->restated.fragments.count && a->count == 1) {
        a->preparatory = true;
        out->kind = CHANGE_ADD_COLUMNS;
        return UPW_OK;
    }
    int32_t id = column_at(place)->id;
    field_remove_child(place.holder.fields, place.index);
    out->kind = CHANGE_PROJECT;
    return drop_indexes(a, c, id, err);
}

/* So that bad input is refused before it can cost a checkpoint. */
static upw_status check_drops(table *t, const char *const *paths, size_t count, upw_error *err) {
    catalog *c;
    schema *columns = NULL;
    TRY(table_catalog(t, &c, err));
    upw_status rc;
    CHECK(schema_copy(c->schema, &columns, err));
    for (size_t i = 0; i < count; i++) {
        column_place place;
        CHECK(column_path_find(&columns->root, paths[i], &place, err));
        CHECK(check_droppable(c, place, paths[i], err));
    }
done:
    schema_unref(columns);
    catalog_unref(c);
    return rc;
}

upw_status table_drop_columns(table *t, const char *const *paths, size_t count, upw_error *err) {
    if (!count) return UPW_OK;
    TRY(check_drops(t, paths, count, err));
    TRY(table_complete_history(t, err));
    return commit_alteration(t, (alteration){edit_drop, .paths = paths, .count = count}, err);
}

/* ---- Altering ---- */

/* Whether a table would store the field and a column of that type alike. */
static upw_status has_type(const field *f, const char *type, bool *out, upw_error *err) {
    field own = {0}, wanted = {0};
    upw_status rc;
    CHECK(field_parse(f->name, type, &wanted, err));
    CHECK(field_take_form(&wanted, FORM_STORED, err));
    CHECK(field_copy(f, &own, err));
    CHECK(field_take_form(&own, FORM_STORED, err));
    *out = field_same_type(&own, &wanted) && own.dictionary_index == wanted.dictionary_index;
done:
    field_free(&own);
    field_free(&wanted);
    return rc;
}

static upw_status refuse_other_type(const field *f, const char *type, const char *path,
                                    upw_error *err) {
    bool same;
    TRY(has_type(f, type, &same, err));
    if (same) return UPW_OK;
    return FAIL(err, UPW_UNSUPPORTED,
                "the type of column '%s' cannot change from %s to %s; add a computed column that "
                "casts it, drop the old one and rename the new one",
                path, field_type_name(f).text, type);
}

static upw_status change_nullability(alteration *a, column_place place, upw_error *err) {
    field *f = column_at(place);
    if (a->wanted->make_non_nullable && (f->nullable || a->wanted->make_nullable))
        return FAIL(err, UPW_UNSUPPORTED,
                    "column '%s' cannot become non-nullable, since a writer may be logging nulls; "
                    "copy the rows to a table that declares it so",
                    a->path);
    if (!a->wanted->make_nullable || f->nullable) return UPW_OK;
    if (f->key_position || (place.holder.map_entries && place.index == 0))
        return FAIL(err, UPW_INVALID, "column '%s' cannot become nullable, as it is a key",
                    a->path);
    f->nullable = true;
    a->unchanged = false;
    return UPW_OK;
}

static upw_status change_name(alteration *a, column_place place, upw_error *err) {
    field *f = column_at(place);
    const char *name = a->wanted->rename;
    if (!name || strcmp(name, f->name) == 0) return UPW_OK;
    if (place.holder.map_entries)
        return FAIL(err, UPW_INVALID, "'%s' is a map's key or value, whose name is fixed", a->path);
    TRY(check_new_name(&a->schema->root, place.holder.fields, name, err));
    a->unchanged = false;
    return field_rename_child(place.holder.fields, place.index, name, err);
}

static upw_status edit_alter(alteration *a, const catalog *c, change *out, upw_error *err) {
    column_place place;
    TRY(column_path_find(&a->schema->root, a->path, &place, err));
    if (a->wanted->type) TRY(refuse_other_type(column_at(place), a->wanted->type, a->path, err));
    const char *name = a->wanted->rename;
    if (place.holder.fields == &a->schema->root && name &&
        strcmp(name, column_at(place)->name) != 0)
        TRY(check_embeddings(c, place, "renamed", err));
    out->kind = CHANGE_PROJECT;
    TRY(change_nullability(a, place, err));
    return change_name(a, place, err);
}

upw_status table_alter_columns(table *t, const char *const *paths, const upw_column_change *changes,
                               size_t count, upw_error *err) {
    if (!count) return UPW_OK;
    return commit_alteration(
        t, (alteration){edit_alter, .paths = paths, .changes = changes, .count = count}, err);
}
