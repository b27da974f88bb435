/* Operations on a table as a whole: opening, the write spec, indexes, columns and maintenance. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "addon.h"

static upw_open_options read_open_options(job *j) {
    wire a = wire_member(j->arguments, "options");
    size_t count;
    const upw_setting *storage = get_settings(j, a, "storageOptions", &count);
    return (upw_open_options){
        .struct_size = sizeof(upw_open_options),
        .durability = (upw_durability)get_integer(a, "durability"),
        .read_only = get_flag(a, "readOnly"),
        .takeover = get_flag(a, "takeover"),
        .manual_maintenance = get_flag(a, "manualMaintenance"),
        .fresh_only = get_flag(a, "freshOnly"),
        .threads = (uint32_t)get_integer(a, "threads"),
        .busy_timeout_ms = (int32_t)get_integer(a, "busyTimeoutMs"),
        .read_consistency_ms = (uint32_t)get_integer(a, "readConsistencyMs"),
        .retention_seconds = (int32_t)get_integer(a, "retentionSeconds"),
        .memory_bytes = (uint64_t)get_integer(a, "memoryBytes"),
        .memtable_bytes = (uint64_t)get_integer(a, "memtableBytes"),
        .version = (uint64_t)get_integer(a, "version"),
        .log = j->log ? log_to_sink : NULL,
        .log_context = j->log,
        .storage = storage,
        .storage_count = count,
    };
}

static const upw_write_spec *read_spec(job *j) {
    wire a = wire_member(j->arguments, "spec");
    upw_write_spec *spec = a.tag == WIRE_OBJECT ? job_allocate(j, 1, sizeof *spec) : NULL;
    if (!spec) return NULL;
    spec->struct_size = sizeof *spec;
    spec->sharding = (upw_sharding)get_integer(a, "sharding");
    spec->column = get_text(j, a, "column");
    spec->buckets = (uint32_t)get_integer(a, "buckets");
    spec->maintained_indexes = get_names(j, a, "indexes", &spec->maintained_index_count);
    spec->defaults = get_settings(j, a, "defaults", &spec->default_count);
    return spec;
}

static upw_status create_table(job *j) {
    upw_open_options options = read_open_options(j);
    upw_create_options create = {.struct_size = sizeof create, .spec = read_spec(j)};
    create.key = get_names(j, j->arguments, "key", &create.key_count);
    const char *uri = get_text(j, j->arguments, "uri");
    upw_table *table;
    TRY(j->failure);
    TRY(read_schema(j));
    TRY(upw_create(uri, j->schema, &create, &options, &table, &j->err));
    j->made = table;
    return UPW_OK;
}

static upw_status open_table(job *j) {
    upw_open_options options = read_open_options(j);
    options.key = get_names(j, j->arguments, "key", &options.key_count);
    const char *uri = get_text(j, j->arguments, "uri");
    upw_table *table;
    TRY(j->failure);
    TRY(read_schema(j));
    options.schema = j->schema;
    TRY(upw_open(uri, &options, &table, &j->err));
    j->made = table;
    return UPW_OK;
}

static upw_status drop_table(job *j) {
    upw_open_options options = read_open_options(j);
    const char *uri = get_text(j, j->arguments, "uri");
    TRY(j->failure);
    return upw_drop_table(uri, &options, &j->err);
}

static upw_status list_tables(job *j) {
    upw_open_options options = read_open_options(j);
    const char *uri = get_text(j, j->arguments, "uri");
    TRY(j->failure);
    return upw_list_tables(uri, &options, &j->engine_text, &j->err);
}

static upw_status verify(job *j) {
    upw_open_options options = read_open_options(j);
    upw_progress progress = job_progress(j);
    const char *uri = get_text(j, j->arguments, "uri");
    TRY(j->failure);
    return upw_verify(uri, &options, j->progress ? &progress : NULL, &j->engine_text, &j->err);
}

static upw_status repair(job *j) {
    upw_open_options options = read_open_options(j);
    upw_repair_options asked = {sizeof asked, get_flag(j->arguments, "dryRun")};
    if (j->progress) asked.progress = job_progress(j);
    const char *uri = get_text(j, j->arguments, "uri");
    TRY(j->failure);
    return upw_repair(uri, &options, &asked, &j->engine_text, &j->err);
}

static upw_status inspect(job *j) {
    upw_open_options options = read_open_options(j);
    const char *path = get_text(j, j->arguments, "path");
    TRY(j->failure);
    return upw_inspect(path, &options, &j->engine_text, &j->err);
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

static upw_status versions(job *j) {
    return upw_list_versions(j->target, &j->engine_text, &j->err);
}

static upw_status tags(job *j) {
    return upw_list_tags(j->target, &j->engine_text, &j->err);
}

static upw_status set_tag(job *j) {
    const char *name = get_text(j, j->arguments, "name");
    uint64_t number = (uint64_t)get_integer(j->arguments, "version");
    TRY(j->failure);
    return get_flag(j->arguments, "move") ? upw_move_tag(j->target, name, number, &j->err)
                                          : upw_create_tag(j->target, name, number, &j->err);
}

static upw_status drop_tag(job *j) {
    const char *name = get_text(j, j->arguments, "name");
    TRY(j->failure);
    return upw_drop_tag(j->target, name, &j->err);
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
    const upw_write_spec *spec = read_spec(j);
    TRY(j->failure);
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
    wire a = j->arguments;
    upw_index index = {
        .struct_size = sizeof index,
        .type = (upw_index_type)get_integer(a, "type"),
        .column = get_text(j, a, "column"),
        .name = get_text(j, a, "name"),
        .replace = get_flag(a, "replace"),
        .metric = (upw_metric)get_integer(a, "metric"),
        .m = (uint32_t)get_integer(a, "m"),
        .ef_construction = (uint32_t)get_integer(a, "efConstruction"),
        .language = get_text(j, a, "language"),
        .remove_stop_words = get_flag(a, "removeStopWords"),
        .keep_case = get_flag(a, "keepCase"),
        .keep_accents = get_flag(a, "keepAccents"),
        .keep_suffixes = get_flag(a, "keepSuffixes"),
        .progress = job_progress(j),
    };
    TRY(j->failure);
    return upw_create_index(j->target, &index, &j->err);
}

static upw_status drop_index(job *j) {
    const char *name = get_text(j, j->arguments, "name");
    TRY(j->failure);
    return upw_drop_index(j->target, name, &j->err);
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

static upw_status drop_column(job *j) {
    const char *path = get_text(j, j->arguments, "path");
    TRY(j->failure);
    return upw_drop_column(j->target, path, &j->err);
}

static upw_status alter_column(job *j) {
    wire a = j->arguments;
    const char *path = get_text(j, a, "path");
    upw_column_change change = {
        .struct_size = sizeof change,
        .rename = get_text(j, a, "rename"),
        .make_nullable = get_flag(a, "makeNullable"),
        .make_non_nullable = get_flag(a, "makeNonNullable"),
        .type = get_text(j, a, "type"),
    };
    TRY(j->failure);
    return upw_alter_column(j->target, path, &change, &j->err);
}

static upw_status gc(job *j) {
    upw_gc_options options = {
        .struct_size = sizeof options,
        .retention_seconds = (int32_t)get_integer(j->arguments, "retentionSeconds"),
        .dry_run = get_flag(j->arguments, "dryRun"),
        .foreign_versions = get_flag(j->arguments, "foreignVersions"),
    };
    return upw_gc(j->target, &options, &j->engine_text, &j->err);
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
    {"drop", drop_table, HANDLE_NONE},
    {"listTables", list_tables, HANDLE_NONE},
    {"verify", verify, HANDLE_NONE},
    {"repair", repair, HANDLE_NONE},
    {"inspect", inspect, HANDLE_NONE},
    {"typeText", type_text, HANDLE_NONE},
    {"schema", schema, HANDLE_TABLE},
    {"version", version, HANDLE_TABLE},
    {"versions", versions, HANDLE_TABLE},
    {"tags", tags, HANDLE_TABLE},
    {"setTag", set_tag, HANDLE_TABLE},
    {"dropTag", drop_tag, HANDLE_TABLE},
    {"setKey", set_key, HANDLE_TABLE},
    {"setSpec", set_spec, HANDLE_TABLE},
    {"getSpec", get_spec, HANDLE_TABLE},
    {"unsetSpec", unset_spec, HANDLE_TABLE},
    {"createIndex", create_index, HANDLE_TABLE},
    {"dropIndex", drop_index, HANDLE_TABLE},
    {"indexes", indexes, HANDLE_TABLE},
    {"addColumns", add_columns, HANDLE_TABLE},
    {"dropColumn", drop_column, HANDLE_TABLE},
    {"alterColumn", alter_column, HANDLE_TABLE},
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
