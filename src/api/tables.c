/* Creating, opening and removing tables, their write specs, and maintenance on request. */
#include <stdlib.h>

#include "api/arguments.h"
#include "api/handles.h"
#include "api/json_output.h"
#include "api/options.h"
#include "arrow/utf8.h"
#include "commit/compact.h"
#include "commit/fragment_merge.h"
#include "write/create.h"
#include "write/history.h"
#include "write/spec.h"

static upw_status read_open_options(const upw_open_options *options, upw_open_options *out,
                                    upw_error *err) {
    TRY(OPTIONS_READ(options, *out, err));
    TRY(check_choice(out->durability, UPW_DURABILITY_SYNC, "durability", err));
    return check_texts(out->key, out->key_count, "key", err);
}

static upw_status read_spec(const upw_write_spec *spec, upw_write_spec *out, upw_error *err) {
    TRY(OPTIONS_READ(spec, *out, err));
    TRY(check_texts(out->maintained_indexes, out->maintained_index_count, "maintained_indexes",
                    err));
    return check_settings(out->defaults, out->default_count, "defaults", err);
}

upw_status upw_creation_begin(const char *uri, const upw_schema *schema_handle,
                              const upw_create_options *create, const upw_open_options *options,
                              upw_creation **out, upw_error *err) {
    REQUIRE(uri, err);
    REQUIRE(schema_handle, err);
    REQUIRE(out, err);
    upw_create_options creating;
    upw_write_spec spec;
    upw_open_options opening;
    TRY(OPTIONS_READ(create, creating, err));
    TRY(check_texts(creating.key, creating.key_count, "key", err));
    TRY(read_spec(creating.spec, &spec, err));
    if (creating.spec) creating.spec = &spec;
    TRY(read_open_options(options, &opening, err));
    if (opening.read_only || opening.fresh_only || opening.version || opening.schema ||
        opening.buckets)
        return FAIL(err, UPW_INVALID,
                    "read_only, fresh_only, version, schema and buckets are for opening a table "
                    "that exists");
    store *st;
    TRY(open_store(uri, options, &st, err));
    creation *cr = NULL;
    upw_status rc = creation_begin(st, env_system(), schema_inside(schema_handle), &creating,
                                   &opening, &cr, err);
    store_unref(st);
    if (rc == UPW_OK && creating.rows) rc = upw_creation_add(cr, creating.rows, NULL, err);
    if (rc == UPW_OK)
        *out = cr;
    else
        creation_free(cr);
    return rc;
}

bool upw_creation_takes_rows(const upw_creation *cr) {
    return cr && creation_takes_rows(cr);
}

static upw_status offer_rows(upw_creation *cr, const upw_batch *rows, const bool *deletes,
                             bool check_only, upw_error *err) {
    if (!cr || !rows) return FAIL(err, UPW_INVALID, "`%s` is NULL", cr ? "rows" : "creation");
    return creation_add(cr, &(given_rows){rows->schema, rows->rows, deletes}, check_only, err);
}

upw_status upw_creation_add(upw_creation *cr, const upw_batch *rows, const bool *deletes,
                            upw_error *err) {
    return offer_rows(cr, rows, deletes, false, err);
}

upw_status upw_creation_check(upw_creation *cr, const upw_batch *rows, const bool *deletes,
                              upw_error *err) {
    return offer_rows(cr, rows, deletes, true, err);
}

upw_status upw_creation_commit(upw_creation *cr, upw_table **out, upw_error *err) {
    REQUIRE(cr, err);
    REQUIRE(out, err);
    return creation_commit(cr, out, err);
}

void upw_creation_free(upw_creation *cr) {
    creation_free(cr);
}

upw_status upw_create(const char *uri, const upw_schema *schema_handle,
                      const upw_create_options *create, const upw_open_options *options,
                      upw_table **out, upw_error *err) {
    REQUIRE(out, err);
    upw_creation *cr;
    TRY(upw_creation_begin(uri, schema_handle, create, options, &cr, err));
    upw_status rc = creation_commit(cr, out, err);
    creation_free(cr);
    return rc;
}

upw_status upw_open(const char *uri, const upw_open_options *options, upw_table **out,
                    upw_error *err) {
    REQUIRE(uri, err);
    REQUIRE(out, err);
    upw_open_options opening;
    TRY(read_open_options(options, &opening, err));
    store *st;
    TRY(open_store(uri, options, &st, err));
    upw_status rc = table_open(st, env_system(), &opening, out, err);
    store_unref(st);
    return rc;
}

upw_status upw_close(upw_table *t, upw_error *err) {
    return t ? table_close(t, err) : UPW_OK;
}

upw_status upw_drop_table(const char *uri, const upw_open_options *options, upw_error *err) {
    REQUIRE(uri, err);
    store *st;
    TRY(open_store(uri, options, &st, err));
    upw_status rc = table_drop(st, err);
    store_unref(st);
    return rc;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const store_entry *)a)->name, ((const store_entry *)b)->name);
}

/* Cuts each table's entry to its name, and every other entry to nothing. */
static void keep_table_names(store_listing *entries) {
    for (size_t i = 0; i < entries->count; i++) {
        char *name = entries->at[i].name, *dot = strrchr(name, '.');
        bool is_table = dot && strcmp(dot, ".lance") == 0 && utf8_is_valid(slice_of_text(name));
        *(is_table ? dot : name) = '\0';
    }
    if (entries->count) qsort(entries->at, entries->count, sizeof *entries->at, compare_names);
}

upw_status upw_list_tables(const char *uri, const upw_open_options *options, char **json,
                           upw_error *err) {
    REQUIRE(uri, err);
    REQUIRE(json, err);
    store *st;
    TRY(open_store(uri, options, &st, err));
    store_listing entries;
    upw_status rc = store_list(st, "", 0, &entries, err);
    store_unref(st);
    TRY(rc);
    keep_table_names(&entries);
    json_t *names = json_array();
    for (size_t i = 0; rc == UPW_OK && i < entries.count; i++)
        if (*entries.at[i].name) rc = json_push(names, json_string(entries.at[i].name), err);
    if (rc == UPW_OK) rc = json_hand_out(json_incref(names), json, err);
    json_decref(names);
    store_listing_free(&entries);
    return rc;
}

static upw_status catalog_to_read(upw_table *t, catalog **out, upw_error *err) {
    TRY(check_table(t, FOR_READING, err));
    return follower_read_catalog(&t->follower, out, err);
}

/* Releases the catalog. */
static upw_status hand_out_schema(catalog *c, upw_schema **out, upw_error *err) {
    const schema *shown;
    upw_status rc = schema_shown(c->schema, &shown, err);
    if (rc == UPW_OK) *out = schema_outside(schema_ref(shown));
    catalog_unref(c);
    return rc;
}

upw_status upw_table_schema(upw_table *t, upw_schema **out, upw_error *err) {
    REQUIRE(out, err);
    catalog *c;
    TRY(catalog_to_read(t, &c, err));
    return hand_out_schema(c, out, err);
}

upw_status upw_table_known_schema(upw_table *t, upw_schema **out, upw_error *err) {
    REQUIRE(out, err);
    TRY(check_table(t, FOR_READING, err));
    return hand_out_schema(current_catalog(&t->current), out, err);
}

upw_status upw_table_version(upw_table *t, uint64_t *out, upw_error *err) {
    REQUIRE(out, err);
    TRY(check_table(t, FOR_READING, err));
    return table_report_version(t, out, err);
}

upw_status upw_set_write_spec(upw_table *t, const upw_write_spec *spec, upw_error *err) {
    TRY(check_table(t, FOR_WRITING, err));
    upw_write_spec whole;
    TRY(read_spec(spec, &whole, err));
    return table_set_spec(t, &whole, err);
}

upw_status upw_get_write_spec(upw_table *t, upw_write_spec **out, upw_error *err) {
    REQUIRE(out, err);
    catalog *c;
    TRY(catalog_to_read(t, &c, err));
    upw_status rc = spec_describe(c, out, err);
    catalog_unref(c);
    return rc;
}

upw_status upw_unset_write_spec(upw_table *t, upw_error *err) {
    TRY(check_table(t, FOR_WRITING, err));
    return table_unset_spec(t, err);
}

upw_status upw_flush(upw_table *t, upw_error *err) {
    TRY(check_table(t, FOR_WRITING, err));
    return flush_every_shard(&t->committer, err);
}

upw_status upw_compact(upw_table *t, upw_error *err) {
    TRY(check_table(t, FOR_WRITING, err));
    return compact(&t->committer, err);
}

upw_status upw_checkpoint(upw_table *t, upw_error *err) {
    TRY(upw_flush(t, err));
    return compact(&t->committer, err);
}

upw_status upw_optimize(upw_table *t, upw_error *err) {
    TRY(upw_checkpoint(t, err));
    TRY(merge_fragments(&t->committer, MERGE_EAGER, err));
    return upw_wait_for_indexes(t, err);
}

upw_status upw_wait_for_indexes(upw_table *t, upw_error *err) {
    TRY(check_table(t, FOR_READING, err));
    snapshot *s;
    TRY(follower_latest(&t->follower, &s, err));
    upw_status rc = indexer_finish(&t->indexer, s, err);
    snapshot_unref(s);
    return rc;
}

upw_status upw_maintain(upw_table *t, upw_error *err) {
    TRY(check_table(t, FOR_WRITING, err));
    return background_run_all(&t->background, err);
}
