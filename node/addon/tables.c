/* Operations on a table as a whole: opening, the write spec, indexes, columns and maintenance. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "addon.h"

/* Most operations here take a URI and the options for opening it. */
static upw_status read_place(job *j, const char **uri, upw_open_options **options) {
    *uri = get_text(j, j->arguments, "uri");
    TRY(READ_OPTIONS(j, upw_open_options, "options", options));
    (*options)->log = j->log ? log_to_sink : NULL;
    (*options)->log_context = j->log;
    return UPW_OK;
}

/* The rows are in "data", as a write has them, and are built as the new table's types. */
static upw_status add_first_rows(job *j, upw_creation *creation) {
    wire all = j->arguments, data = wire_member(all, "data");
    if (data.tag == WIRE_NULL || !upw_creation_takes_rows(creation)) return UPW_OK;
    upw_schema *as_table;
    TRY(upw_schema_as_table(j->schema, &as_table, &j->err));
    upw_schema_free(j->schema);
    j->schema = as_table;
    j->arguments = data;
    upw_status rc = read_rows(j);
    j->arguments = all;
    return rc == UPW_OK ? upw_creation_add(creation, j->input, NULL, &j->err) : rc;
}

static upw_status create_table(job *j) {
    const char *uri;
    upw_open_options *options;
    TRY(read_place(j, &uri, &options));
    upw_create_options *create;
    upw_creation *creation;
    upw_table *table = NULL;
    TRY(READ_OPTIONS(j, upw_create_options, "create", &create));
    TRY(read_schema(j));
    TRY(upw_creation_begin(uri, j->schema, create, options, &creation, &j->err));
    upw_status rc = add_first_rows(j, creation);
    if (rc == UPW_OK) rc = upw_creation_commit(creation, &table, &j->err);
    upw_creation_free(creation);
    j->made = table;
    return rc;
}

static upw_status open_table(job *j) {
    const char *uri;
    upw_open_options *options;
    TRY(read_place(j, &uri, &options));
    upw_table *table;
    TRY(read_schema(j));
    options->schema = j->schema;
    TRY(upw_open(uri, options, &table, &j->err));
    j->made = table;
    return UPW_OK;
}

/* So that a connection can refuse bad options before it has a table. */
static upw_status check_options(job *j) {
    upw_open_options *options;
    return READ_OPTIONS(j, upw_open_options, "options", &options);
}

static upw_status drop_table(job *j) {
    const char *uri;
    upw_open_options *options;
    TRY(read_place(j, &uri, &options));
    return upw_drop_table(uri, options, &j->err);
}

static upw_status list_tables(job *j) {
    const char *uri;
    upw_open_options *options;
    TRY(read_place(j, &uri, &options));
    return upw_list_tables(uri, options, &j->engine_text, &j->err);
}

static upw_status verify(job *j) {
    const char *uri;
    upw_open_options *options;
    TRY(read_place(j, &uri, &options));
    upw_progress progress = job_progress(j);
    return upw_verify(uri, options, j->progress ? &progress : NULL, &j->engine_text, &j->err);
}

static upw_status repair(job *j) {
    const char *uri;
    upw_open_options *options;
    TRY(read_place(j, &uri, &options));
    upw_repair_options *asked;
    TRY(READ_OPTIONS(j, upw_repair_options, "repair", &asked));
    asked->progress = job_progress(j);
    return upw_repair(uri, options, asked, &j->engine_text, &j->err);
}

static upw_status inspect(job *j) {
    const char *uri;
    upw_open_options *options;
    TRY(read_place(j, &uri, &options));
    return upw_inspect(uri, options, &j->engine_text, &j->err);
}

static upw_status schema(job *j) {
    TRY(upw_table_schema(j->target, &j->schema, &j->err));
    return reply_rows(j, j->schema);
}

/* The type of the schema's first column, as upw_alter_column takes it. */
static upw_status type_text(job *j) {
    TRY(read_schema(j));
    const upw_field *field = j->schema ? upw_field_child(upw_schema_root(j->schema), 0) : NULL;
    return upw_field_type_text(field, &j->engine_text, &j->err);
}

static upw_status version(job *j) {
    uint64_t number;
    TRY(upw_table_version(j->target, &number, &j->err));
    return reply_text(j, "%" PRIu64, number);
}

static upw_status confirm(job *j) {
    const char *uri = get_text(j, j->arguments, "uri");
    TRY(j->failure);
    return upw_confirm(j->target, uri, &j->err);
}

static upw_status versions(job *j) {
    return upw_list_versions(j->target, &j->engine_text, &j->err);
}

static upw_status tags(job *j) {
    return upw_list_tags(j->target, &j->engine_text, &j->err);
}

static upw_status set_tag(job *j) {
    const char *name = get_text(j, j->arguments, "name");
    uint64_t number = (uint64_t)get_integer(j->arguments, "version");
    uint64_t checked_out = (uint64_t)get_integer(j->arguments, "checkedOut");
    TRY(j->failure);
    return upw_set_tag(j->target, name, number, checked_out, get_flag(j->arguments, "move"),
                       &j->err);
}

static upw_status drop_tag(job *j) {
    const char *name = get_text(j, j->arguments, "name");
    TRY(j->failure);
    return upw_drop_tag(j->target, name, &j->err);
}

static upw_status restore(job *j) {
    const char *tag = get_text(j, j->arguments, "tag");
    uint64_t number = (uint64_t)get_integer(j->arguments, "version");
    uint64_t checked_out = (uint64_t)get_integer(j->arguments, "checkedOut");
    TRY(j->failure);
    return upw_restore(j->target, number, tag, checked_out, NULL, &j->err);
}

static upw_status set_key(job *j) {
    size_t count;
    const char *const *columns = get_names(j, j->arguments, "key", &count);
    uint64_t duplicates;
    TRY(j->failure);
    TRY(upw_set_key(j->target, columns, count, &duplicates, &j->err));
    return reply_text(j, "%" PRIu64, duplicates);
}

static upw_status set_spec(job *j) {
    upw_write_spec *spec;
    TRY(READ_OPTIONS(j, upw_write_spec, "options", &spec));
    return upw_set_write_spec(j->target, spec, &j->err);
}

/* Writes a comma and a JSON string, or only measures them if `out` is NULL. */
static size_t put_string(char *out, const char *text) {
    size_t size = 6 * strlen(text) + 3;
    if (!out) return size;
    char *end = stpcpy(out, ",\"");
    for (; *text; text++) {
        if ((uint8_t)*text < ' ' || *text == '"' || *text == '\\')
            end += snprintf(end, 7, "\\u%04x", *text);
        else
            *end++ = *text;
    }
    *end++ = '"';
    return (size_t)(end - out);
}

static size_t put_spec_strings(char *out, const upw_write_spec *spec) {
    size_t size = put_string(out, spec->column ? spec->column : "");
    for (size_t i = 0; i < spec->maintained_index_count; i++)
        size += put_string(out ? out + size : NULL, spec->maintained_indexes[i]);
    for (size_t i = 0; i < spec->default_count; i++) {
        size += put_string(out ? out + size : NULL, spec->defaults[i].key);
        size += put_string(out ? out + size : NULL, spec->defaults[i].value);
    }
    return size;
}

/* Replies null, or [sharding, buckets, index count or -1, column, indexes..., keys and values]. */
static upw_status get_spec(job *j) {
    enum { NUMBERS_BYTES = 64 };
    upw_write_spec *spec;
    TRY(upw_get_write_spec(j->target, &spec, &j->err));
    if (!spec) return reply_text(j, "null");
    char *json = job_allocate(j, NUMBERS_BYTES + put_spec_strings(NULL, spec), 1);
    if (json) {
        size_t size =
            (size_t)snprintf(json, NUMBERS_BYTES, "[%d,%u,%d", (int)spec->sharding, spec->buckets,
                             spec->maintained_indexes ? (int)spec->maintained_index_count : -1);
        json[size + put_spec_strings(json + size, spec)] = ']';
    }
    upw_free(spec);
    j->text = json;
    return j->failure;
}

static upw_status create_index(job *j) {
    upw_index *index;
    TRY(READ_OPTIONS(j, upw_index, "options", &index));
    index->progress = job_progress(j);
    return upw_create_index(j->target, index, &j->err);
}

static upw_status drop_index(job *j) {
    const char *name = get_text(j, j->arguments, "name");
    TRY(j->failure);
    return upw_drop_index(j->target, name, &j->err);
}

static upw_status prewarm(job *j) {
    upw_prewarm_options o = {sizeof o, .all_columns = get_flag(j->arguments, "allColumns"),
                             .progress = job_progress(j)};
    o.columns = get_names(j, j->arguments, "columns", &o.column_count);
    o.indexes = get_names(j, j->arguments, "indexes", &o.index_count);
    TRY(j->failure);
    return upw_prewarm(j->target, &o, &j->engine_text, &j->err);
}

static upw_status add_columns(job *j) {
    size_t count;
    const upw_setting *computed = get_settings(j, j->arguments, "computed", &count);
    const char *parent = get_text(j, j->arguments, "parent");
    TRY(j->failure);
    TRY(read_schema(j));
    return computed ? upw_add_computed_columns(j->target, computed, count, &j->err)
                    : upw_add_columns(j->target, parent, j->schema, &j->err);
}

static upw_status drop_columns(job *j) {
    size_t count;
    const char *const *paths = get_names(j, j->arguments, "paths", &count);
    TRY(j->failure);
    return upw_drop_columns(j->target, paths, count, &j->err);
}

/* Each of "changes" is an object with the "options" for its path. */
static upw_status alter_columns(job *j) {
    size_t count;
    const char *const *paths = get_names(j, j->arguments, "paths", &count);
    upw_column_change **changes = job_allocate(j, count + 1, sizeof *changes);
    TRY(j->failure);
    wire all = j->arguments, rest = wire_member(all, "changes");
    upw_status rc = UPW_OK;
    for (size_t i = 0; rc == UPW_OK && i < count && wire_next(&rest, &j->arguments); i++) {
        rc = READ_OPTIONS(j, upw_column_change, "options", &changes[i]);
        j->options[0] = NULL; /* A job has room for only two. */
    }
    j->arguments = all;
    if (rc == UPW_OK)
        rc = upw_alter_columns(j->target, paths, (const upw_column_change *const *)changes, count,
                               &j->err);
    for (size_t i = 0; i < count; i++) upw_options_free(changes[i]);
    return rc;
}

static upw_status gc(job *j) {
    upw_gc_options *options;
    TRY(READ_OPTIONS(j, upw_gc_options, "options", &options));
    return upw_gc(j->target, options, &j->engine_text, &j->err);
}

static upw_status indexes(job *j) {
    return upw_list_indexes(j->target, &j->engine_text, &j->err);
}
static upw_status stats(job *j) {
    return upw_stats(j->target, &j->engine_text, &j->err);
}
static upw_status unset_spec(job *j) {
    return upw_unset_write_spec(j->target, &j->err);
}
static upw_status close_writers(job *j) {
    return upw_close_writers(j->target, &j->err);
}
static upw_status flush(job *j) {
    return upw_flush(j->target, &j->err);
}

static upw_status refresh(job *j) {
    return upw_refresh(j->target, &j->err);
}
static upw_status compact(job *j) {
    return upw_compact(j->target, &j->err);
}
static upw_status checkpoint(job *j) {
    return upw_checkpoint(j->target, &j->err);
}
static upw_status optimize(job *j) {
    return upw_optimize(j->target, &j->err);
}
static upw_status wait_for_indexes(job *j) {
    return upw_wait_for_indexes(j->target, &j->err);
}
static upw_status maintain(job *j) {
    return upw_maintain(j->target, &j->err);
}

const operation table_operations[] = {
    {"create", create_table, HANDLE_NONE, HANDLE_TABLE},
    {"open", open_table, HANDLE_NONE, HANDLE_TABLE},
    {"checkOptions", check_options, HANDLE_NONE},
    {"drop", drop_table, HANDLE_NONE},
    {"listTables", list_tables, HANDLE_NONE},
    {"verify", verify, HANDLE_NONE},
    {"repair", repair, HANDLE_NONE},
    {"inspect", inspect, HANDLE_NONE},
    {"typeText", type_text, HANDLE_NONE},
    {"schema", schema, HANDLE_TABLE},
    {"version", version, HANDLE_TABLE},
    {"confirm", confirm, HANDLE_TABLE},
    {"versions", versions, HANDLE_TABLE},
    {"tags", tags, HANDLE_TABLE},
    {"setTag", set_tag, HANDLE_TABLE},
    {"dropTag", drop_tag, HANDLE_TABLE},
    {"restore", restore, HANDLE_TABLE},
    {"setKey", set_key, HANDLE_TABLE},
    {"setSpec", set_spec, HANDLE_TABLE},
    {"getSpec", get_spec, HANDLE_TABLE},
    {"unsetSpec", unset_spec, HANDLE_TABLE},
    {"createIndex", create_index, HANDLE_TABLE},
    {"dropIndex", drop_index, HANDLE_TABLE},
    {"prewarm", prewarm, HANDLE_TABLE},
    {"indexes", indexes, HANDLE_TABLE},
    {"addColumns", add_columns, HANDLE_TABLE},
    {"dropColumns", drop_columns, HANDLE_TABLE},
    {"alterColumns", alter_columns, HANDLE_TABLE},
    {"gc", gc, HANDLE_TABLE},
    {"stats", stats, HANDLE_TABLE},
    {"closeWriters", close_writers, HANDLE_TABLE},
    {"flush", flush, HANDLE_TABLE},
    {"refresh", refresh, HANDLE_TABLE},
    {"compact", compact, HANDLE_TABLE},
    {"checkpoint", checkpoint, HANDLE_TABLE},
    {"optimize", optimize, HANDLE_TABLE},
    {"maintain", maintain, HANDLE_TABLE},
    {"waitForIndexes", wait_for_indexes, HANDLE_TABLE},
    {0},
};
