#include "write/create.h"

#include "arrow/extension.h"
#include "lance/fields.h"
#include "lance/file/writer.h"
#include "write/spec.h"

upw_status check_column_name(const char *name, upw_error *err) {
    /* Columns that the fresh tier, our queries or Lance's add to a table's own. */
    static const char *const reserved[] = {TOMBSTONE_COLUMN,
                                           "_distance",
                                           "_score",
                                           "_relevance_score",
                                           "_rowid",
                                           "_rowaddr",
                                           "_rowoffset",
                                           "_row_created_at_version",
                                           "_row_last_updated_at_version"};
    if (!*name) return FAIL(err, UPW_INVALID, "a column needs a name");
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (strcmp(name, reserved[i]) == 0)
            return FAIL(err, UPW_INVALID, "the column name '%s' is reserved; choose another", name);
    return UPW_OK;
}

/* Takes the key out of the schema, as the names of its columns in order. */
static upw_status take_declared_key(field *root, const char **names, size_t *count,
                                    upw_error *err) {
    TRY(fields_adopt_declared_key(root, err));
    for (size_t i = 0; i < root->child_count; i++) {
        field *f = &root->children[i];
        if (!f->key_position) continue;
        if (f->key_position > UPW_MAX_KEY_COLUMNS)
            return FAIL(err, UPW_LIMIT, "a primary key has at most %d columns",
                        UPW_MAX_KEY_COLUMNS);
        names[f->key_position - 1] = f->name;
        *count = MAX(*count, (size_t)f->key_position);
        f->key_position = 0;
    }
    for (size_t i = 0; i < *count; i++)
        if (!names[i]) return FAIL(err, UPW_INVALID, "a key's columns must be top-level");
    return UPW_OK;
}

static upw_status settle_key(schema *s, const upw_create_options *options, bool *keyed,
                             upw_error *err) {
    const char *declared[UPW_MAX_KEY_COLUMNS] = {0};
    size_t count = 0;
    TRY(take_declared_key(&s->root, declared, &count, err));
    *keyed = count || options->key_count;
    if (!options->key_count) return count ? schema_declare_key(s, declared, count, err) : UPW_OK;
    TRY(schema_declare_key(s, options->key, options->key_count, err));
    for (size_t i = 0; i < count; i++) {
        const field *f = &s->root.children[field_child_named(&s->root, declared[i])];
        if (count != options->key_count || (size_t)f->key_position != i + 1)
            return FAIL(err, UPW_INVALID,
                        "the schema declares a primary key, with '%s', that differs from the one "
                        "given; give just one of them",
                        declared[i]);
    }
    return UPW_OK;
}

/* A new table would replay whatever log it found. */
static upw_status refuse_leftover_shards(store *st, upw_error *err) {
    shard_list shards = {0};
    TRY(shards_list_all(st, &shards, err));
    mem_free(shards.at);
    if (!shards.count) return UPW_OK;
    return FAIL(err, UPW_EXISTS, "there is already a table, or the _mem_wal of one, at %s",
                st->uri);
}

upw_status table_create(store *st, env *e, const schema *columns, const upw_create_options *options,
                        upw_error *err) {
    static const upw_write_spec unsharded = {.struct_size = sizeof unsharded};
    for (size_t i = 0; i < columns->root.child_count; i++)
        TRY(check_column_name(columns->root.children[i].name, err));
    schema *s;
    TRY(schema_copy(columns, &s, err));
    int32_t next_id = 0;
    fields_assign_ids(&s->root, &next_id);
    change c = {.kind = CHANGE_CREATE, .schema = s, .file_version = FILE_V2_2};
    stored_spec spec = {0};
    bool keyed;
    upw_status rc;
    CHECK(field_take_form(&s->root, FORM_STORED, err));
    CHECK(file_version_holds(c.file_version, s, err));
    CHECK(settle_key(s, options, &keyed, err));
    if (keyed || options->spec)
        CHECK(spec_prepare(options->spec ? options->spec : &unsharded, s, NULL, &spec, &c, err));
    if (keyed && !options->key_count && !options->spec) spec.config[1].value = "true";
    CHECK(refuse_leftover_shards(st, err));
    rc = commit_change(st, e, "", NULL, &c, true, NULL, err);
done:
    stored_spec_free(&spec);
    schema_unref(s);
    return rc;
}

static upw_status require_table(store *st, upw_error *err) {
    number_list versions = {0};
    TRY(manifest_versions(st, "", &versions, err));
    mem_free(versions.at);
    return versions.count ? UPW_OK : FAIL(err, UPW_NOT_FOUND, "there is no table at %s", st->uri);
}

/* The log goes first and the versions last, so that a drop that is cut short can be repeated. */
static upw_status remove_files(store *st, upw_error *err) {
    static const char *const directories[] = {"data",    "_deletions",    "_indices", "_refs",
                                              "_upwell", "_transactions", "_versions"};
    mem_wal_directories logs;
    upw_status rc = mem_wals_list(st, &logs, err);
    for (size_t i = 0; rc == UPW_OK && i < logs.count; i++)
        rc = store_remove_tree(st, logs.at[i].name, err);
    mem_free(logs.at);
    TRY(rc);
    for (size_t i = 0; i < COUNT_OF(directories); i++)
        TRY(store_remove_tree(st, directories[i], err));
    TRY(store_remove(st, "_latest.manifest", err));
    return store_remove(st, "", err);
}

upw_status table_drop(store *st, upw_error *err) {
    TRY(require_table(st, err));
    shard_list shards = {0};
    TRY(shards_list_all(st, &shards, err));
    upw_status rc;
    size_t locked = 0;
    for (; locked < shards.count; locked++) {
        bool acquired;
        CHECK(store_lock(st, shard_lock_name(shards.at[locked].id), &acquired, err));
        if (!acquired)
            CHECK(FAIL(err, UPW_BUSY, "a writer holds shard %s of %s; close it first",
                       lance_uuid_text(shards.at[locked].id).text, st->uri));
    }
    CHECK(store_retire(st, shards.count > 0, err));
    rc = remove_files(st, err);
done:
    while (locked) store_unlock(st, shard_lock_name(shards.at[--locked].id));
    mem_free(shards.at);
    return rc;
}
