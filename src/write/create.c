#include "write/create.h"

#include "arrow/extension.h"
#include "arrow/type_text.h"
#include "base/interrupt.h"
#include "catalog/tombstones.h"
#include "commit/fragment_stream.h"
#include "lance/change.h"
#include "lance/deletions.h"
#include "lance/fields.h"
#include "lance/file/encoding_hints.h"
#include "lance/file/writer.h"
#include "segment/key_index.h"
#include "write/embedded.h"
#include "write/history.h"
#include "write/input.h"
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
    TRY(fields_apply_declared_key(root, err));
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

static upw_status choose_key(schema *s, const upw_create_options *options, bool *keyed,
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

struct upw_creation {
    store *store;
    env *env;
    upw_open_options opening;
    bool overwrite, exist_ok;
    schema *schema;
    stored_spec spec;
    change change;
    catalog *catalog; /* Of the table as it will be, without its rows. */
    table_memory memory;
    fragment_stream rows;
    table *table; /* The one that was found, or has been made. */
    bool takes_rows, is_over, may_be_committed;

    /* Of one attempt to commit. */
    VEC(fragment_info) fragments;
};

/* Puts the first version through all that a commit would, short of publishing it. */
static upw_status try_first_version(creation *cr, upw_error *err) {
    buffer *file;
    manifest *m = NULL;
    TRY(change_apply(cr->store, NULL, &cr->change, cr->env, false, &file, err));
    upw_status rc = manifest_decode(file, "", false, &m, err);
    if (rc == UPW_CORRUPT) rc = FAIL(err, UPW_INVALID, "%s", err ? err->message : "");
    if (rc == UPW_OK) rc = catalog_new(NULL, m, &cr->catalog, err);
    manifest_unref(m);
    buffer_unref(file);
    return rc;
}

static upw_status describe_table(creation *cr, const schema *columns,
                                 const upw_create_options *options, upw_error *err) {
    static const upw_write_spec unsharded = {.struct_size = sizeof unsharded};
    for (size_t i = 0; i < columns->root.child_count; i++)
        TRY(check_column_name(columns->root.children[i].name, err));
    TRY(schema_copy(columns, &cr->schema, err));
    schema *s = cr->schema;
    fields_assign_ids(&s->root, &(int32_t){0});
    change *c = &cr->change;
    *c = (change){.kind = CHANGE_CREATE, .schema = s, .file_version = FILE_V2_2};
    bool keyed;
    TRY(field_take_form(&s->root, FORM_STORED, err));
    TRY(file_version_holds(c->file_version, s, err));
    TRY(encoding_hints_check(&s->root, err));
    TRY(choose_key(s, options, &keyed, err));
    if (keyed || options->spec)
        TRY(spec_prepare(options->spec ? options->spec : &unsharded, s, NULL, &cr->spec, c, err));
    if (keyed && !options->key_count && !options->spec) cr->spec.config[1].value = "true";
    TRY(try_first_version(cr, err));
    /* The caller's text lasts only for this call. */
    if (c->mem_wal) cr->spec.mem_wal = *cr->catalog->manifest->mem_wal;
    return UPW_OK;
}

/* ---- A table that exists ---- */

static upw_status have_same_type(const field *a, const field *b, bool *same, upw_error *err) {
    bytes types[2] = {0};
    upw_status rc = field_type_format(a, &types[0], err);
    if (rc == UPW_OK) rc = field_type_format(b, &types[1], err);
    *same = rc == UPW_OK && slice_equal(bytes_slice(&types[0]), bytes_slice(&types[1]));
    bytes_free(&types[0]);
    bytes_free(&types[1]);
    return rc;
}

/* Without the key that was asked for, later adds would append where they should upsert. A key that
 * the table has gained since it was created is no difference. */
static upw_status require_alike(const creation *cr, const catalog *found, upw_error *err) {
    const catalog *wanted = cr->catalog;
    const schema *ours, *theirs;
    TRY(schema_shown(wanted->schema, &ours, err));
    TRY(schema_shown(found->schema, &theirs, err));
    bool same = ours->root.child_count == theirs->root.child_count, same_key = true;
    for (size_t i = 0; i < ours->root.child_count && i < theirs->root.child_count; i++) {
        const field *a = &ours->root.children[i], *b = &theirs->root.children[i];
        bool same_name = strcmp(a->name, b->name) == 0, same_type;
        TRY(have_same_type(a, b, &same_type, err));
        same &= same_name && same_type;
        same_key &= !same_name || !wanted->key_count || a->key_position == b->key_position;
    }
    if (same && same_key) return UPW_OK;
    return FAIL(err, UPW_EXISTS, "there is already a table at %s, with another schema%s",
                cr->store->uri, same_key ? "" : ", without that primary key");
}

/* Sets `table` if there is one, and refuses unless the options allow for that. */
static upw_status find_table(creation *cr, upw_error *err) {
    uint64_t latest;
    TRY(manifest_latest_version(cr->store, "", &latest, err));
    if (!latest) return refuse_leftover_shards(cr->store, err);
    if (!cr->overwrite && !cr->exist_ok)
        return FAIL(err, UPW_EXISTS, "there is already a table at %s", cr->store->uri);
    TRY(table_open(cr->store, cr->env, &cr->opening, &cr->table, err));
    if (cr->overwrite) return UPW_OK;
    cr->takes_rows = false;
    catalog *found;
    TRY(table_catalog(cr->table, &found, err));
    upw_status rc = require_alike(cr, found, err);
    catalog_unref(found);
    return rc;
}

/* Shards may belong to a table that a rival has made since the versions were listed. */
static upw_status find_table_twice(creation *cr, upw_error *err) {
    upw_status rc = find_table(cr, err);
    return rc == UPW_EXISTS && !cr->table ? find_table(cr, err) : rc;
}

upw_status creation_begin(store *st, env *e, const schema *columns,
                          const upw_create_options *options, const upw_open_options *opening,
                          creation **out, upw_error *err) {
    creation *cr;
    TRY(NEW(cr, 1, err));
    *cr = (creation){store_ref(st),     e, *opening, options->overwrite, options->exist_ok,
                     .takes_rows = true};
    upw_status rc;
    CHECK(open_options_sanitize(&cr->opening, err));
    CHECK(describe_table(cr, columns, options, err));
    CHECK(find_table_twice(cr, err));
    CHECK(table_memory_init(&cr->memory, st, &cr->opening, err));
    cr->rows = (fragment_stream){st, e, cr->catalog, cr->change.file_version,
                                 .last_of_each_key = cr->catalog->key_count > 0};
    *out = cr;
    return UPW_OK;
done:
    creation_free(cr);
    return rc;
}

bool creation_takes_rows(const creation *cr) {
    return cr->takes_rows;
}

/* ---- The rows ---- */

static upw_status refuse_if_over(const creation *cr, upw_error *err) {
    if (!cr->is_over) return UPW_OK;
    return FAIL(err, UPW_INVALID, "this creation has been committed, or has failed");
}

static upw_status conform(const catalog *c, const given_rows *given, array **out, upw_error *err) {
    bool embeds = embeddings_declared(&c->embeddings);
    array *rows;
    if (given->deletes) TRY(catalog_require_key(c, err));
    if (embeds) TRY(embedded_check_columns(c, given, err));
    TRY(input_conform(c, given, NULL, &rows, err));
    return array_conclude(rows, embeds ? embedded_check_whole(c, given, rows, err) : UPW_OK, out);
}

static upw_status stream_rows(fragment_stream *to, const given_rows *given, const array *rows,
                              upw_error *err) {
    if (!given->deletes) return fragment_stream_append(to, rows, err);
    for (size_t start = 0, end; start < rows->length; start = end) {
        bool deletes = given->deletes[start];
        for (end = start + 1; end < rows->length && given->deletes[end] == deletes;) end++;
        array *run;
        TRY(array_slice(rows, start, end - start, &run, err));
        upw_status rc = (deletes ? fragment_stream_delete : fragment_stream_append)(to, run, err);
        array_unref(run);
        TRY(rc);
    }
    return UPW_OK;
}

upw_status creation_add(creation *cr, const given_rows *given, bool check_only, upw_error *err) {
    TRY(refuse_if_over(cr, err));
    if (!cr->takes_rows) return UPW_OK;
    array *rows;
    TRY(conform(cr->catalog, given, &rows, err));
    memory_budget *outer = budget_enter(cr->memory.budget);
    upw_status rc = check_only ? UPW_OK : stream_rows(&cr->rows, given, rows, err);
    rc = budget_leave(outer, rc, err);
    array_unref(rows);
    cr->is_over = rc != UPW_OK;
    return error_as_not_done(rc, err);
}

/* ---- The commit ---- */

/* A deletion file is named after its fragment's id, so each attempt has its own. */
static void forget_attempt(creation *cr) {
    for (size_t i = 0; !cr->may_be_committed && i < cr->fragments.count; i++) {
        const fragment_info *f = &cr->fragments.at[i];
        if (f->deletions.kind != DELETIONS_NONE) /* Clean-up takes one that stays. */
            (void)!store_remove(cr->store, deletions_path("", f->id, &f->deletions).text, NULL);
    }
    cr->fragments.count = 0;
}

static upw_status add_fragments(creation *cr, const manifest *base, change *c, upw_error *err) {
    forget_attempt(cr);
    TRY(VEC_RESERVE(cr->fragments, cr->rows.fragments.count, err));
    for (size_t i = 0; i < cr->rows.fragments.count; i++) {
        const streamed_fragment *from = &cr->rows.fragments.at[i];
        if (row_set_count(from->deleted) == from->rows) continue; /* Clean-up takes its file. */
        bool exists = true;
        if (base) TRY(store_exists(cr->store, from->path, &exists, err));
        if (!exists)
            return FAIL(err, UPW_EXPIRED, "the rows took so long to come that clean-up removed %s",
                        from->path);
        fragment_info f = {(base ? base->next_fragment_id : 0) + cr->fragments.count, from->rows,
                           &from->file, 1};
        if (row_set_count(from->deleted))
            TRY(write_deletions(cr->store, cr->env, "", base ? base->version : 0, from->deleted, &f,
                                err));
        cr->fragments.at[cr->fragments.count++] = f;
    }
    *c = cr->change;
    c->added = cr->fragments.at;
    c->added_count = cr->fragments.count;
    return UPW_OK;
}

static upw_status plan_overwrite(void *context, table *t, const manifest *base, change *c,
                                 upw_error *err) {
    creation *cr = context;
    TRY(add_fragments(cr, base, c, err));
    c->kind = CHANGE_OVERWRITE;
    return c->mem_wal ? spec_disown_past(t, base, MEM_WAL_DIRECTORY, &cr->spec, err) : UPW_OK;
}

static upw_status commit_first_version(creation *cr, upw_error *err) {
    change c;
    TRY(error_as_not_done(add_fragments(cr, NULL, &c, err), err));
    TRY(interrupt_check(err));
    upw_interrupt suspended = interrupt_swap((upw_interrupt){0}); /* It has begun to commit. */
    upw_status rc = commit_change(cr->store, cr->env, "", NULL, &c, true, NULL, err);
    interrupt_swap(suspended);
    cr->may_be_committed = rc == UPW_OK || rc == UPW_OUTCOME_UNKNOWN;
    return rc;
}

static upw_status commit(creation *cr, upw_error *err) {
    TRY(error_as_not_done(fragment_stream_finish(&cr->rows, err), err));
    seen_keys_free(&cr->rows.seen);
    cr->rows.seen = (seen_keys){0};
    if (!cr->table) {
        upw_status rc = commit_first_version(cr, err);
        if (rc != UPW_EXISTS) return rc;
        TRY(find_table(cr, err)); /* A rival was quicker. */
        if (!cr->table) return FAIL(err, UPW_CONFLICT, "others are making and dropping this table");
    }
    if (!cr->takes_rows) return UPW_OK;
    return table_replace(cr->table, plan_overwrite, cr, NULL, &cr->may_be_committed, err);
}

/* A read-only handle cannot store a key index, and would build it each time that it is opened. */
static void index_keys(table *t) {
    snapshot *s;
    if (table_snapshot(t, &s, NULL) != UPW_OK) return;
    memory_budget *outer = budget_enter(t->res.memory.budget);
    upw_status rc = UPW_OK;
    for (uint32_t i = 0; rc == UPW_OK && s->catalog->key_count && i < s->base_count; i++) {
        const key_index *built;
        rc = key_index_of(&s->views.at[i], s->catalog, NULL, &built, NULL);
    }
    budget_restore(outer, false, NULL);
    snapshot_unref(s);
}

upw_status creation_commit(creation *cr, table **out, upw_error *err) {
    TRY(refuse_if_over(cr, err));
    cr->is_over = true;
    TRY(commit(cr, err));
    if (!out) return UPW_OK;
    upw_interrupt suspended = interrupt_swap((upw_interrupt){0});
    upw_status rc =
        cr->table ? UPW_OK : table_open(cr->store, cr->env, &cr->opening, &cr->table, err);
    interrupt_swap(suspended);
    if (rc != UPW_OK) {
        error_prefix(err, "the table was created, but opening it failed");
        return rc;
    }
    if (cr->may_be_committed && cr->fragments.count) index_keys(cr->table);
    *out = cr->table;
    cr->table = NULL;
    return UPW_OK;
}

/* An empty NAME.lance would be listed as a table. Only a remote store's mark of identity is not
 * empty. */
static void remove_traces(store *st) {
    static const char *const directories[] = {"data", "_deletions", "_versions", ""};
    uint64_t latest;
    if (manifest_latest_version(st, "", &latest, NULL) != UPW_OK || latest) return;
    if (store_is_remote(st)) (void)!store_remove_tree(st, "_upwell", NULL);
    for (size_t i = 0; i < COUNT_OF(directories); i++)
        (void)!store_remove(st, directories[i], NULL);
}

void creation_free(creation *cr) {
    if (!cr) return;
    upw_interrupt suspended = interrupt_swap((upw_interrupt){0});
    bool leaves_traces = cr->rows.fragments.count && !cr->may_be_committed && !cr->table;
    forget_attempt(cr);
    fragment_stream_free(&cr->rows, !cr->may_be_committed);
    if (leaves_traces) remove_traces(cr->store);
    if (cr->table) table_close(cr->table, NULL);
    interrupt_swap(suspended);
    mem_free(cr->fragments.at);
    table_memory_free(&cr->memory);
    stored_spec_free(&cr->spec);
    catalog_unref(cr->catalog);
    schema_unref(cr->schema);
    store_unref(cr->store);
    mem_free(cr);
}
