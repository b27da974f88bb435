/* The options for opening, creating and maintaining a table. */
#include <math.h>
#include <strings.h>

#include "options/tables.h"

/* In the structs 0 asks for the default, and -1 for no time at all. */
static upw_status read_duration(const given_option *o, double scale, int32_t none) {
    double given;
    TRY(option_real(o, &given));
    if (given < 0) return OPTION_MUST_BE(o, "a length of time, from 0");
    *(int32_t *)option_member(o) = given > 0 ? (int32_t)MIN(ceil(given * scale), INT32_MAX) : none;
    return UPW_OK;
}

static upw_status read_time(const given_option *o) {
    return read_duration(o, 1, -1);
}

static upw_status read_seconds_as_ms(const given_option *o) {
    return read_duration(o, 1000, -1);
}

static upw_status read_interval(const given_option *o) {
    return read_duration(o, 1000, 0);
}

static upw_status read_history(const given_option *o) {
    double given;
    TRY(option_real(o, &given));
    if (given < 0) return OPTION_MUST_BE(o, "a length of time, from 0");
    *(int64_t *)option_member(o) = given > 0 ? (int64_t)MIN(ceil(given), INT32_MAX) : -1;
    return UPW_OK;
}

static upw_status read_version(const given_option *o) {
    uint64_t *version = option_member(o);
    if (o->value->kind != UPW_TEXT && option_number(o, INT64_MAX, version) == UPW_OK && *version)
        return UPW_OK;
    return OPTION_MUST_BE(o, "a number from 1");
}

static upw_status read_buckets(const given_option *o) {
    uint32_t *buckets;
    TRY(option_list(o, option_count(o)));
    TRY(OPTIONS_NEW(o->reader, buckets, *option_count(o)));
    for (size_t i = 0; i < *option_count(o); i++) {
        given_option item = option_item(o, i);
        uint64_t bucket;
        if (option_number(&item, UINT32_MAX, &bucket) != UPW_OK)
            return OPTION_MUST_BE(o, "a list of integers from 0");
        buckets[i] = (uint32_t)bucket;
    }
    *(uint32_t **)option_member(o) = buckets;
    return UPW_OK;
}

/* A LanceDB program chooses a new table's format by storage options named new_table_*. A local
 * table ignores storage options, so the choice would be dropped silently. It is refused instead. */
static upw_status check_storage(option_reader *r, void *target) {
    const upw_open_options *o = target;
    for (size_t i = 0; i < o->storage_count; i++) {
        const char *key = o->storage[i].key;
        if (strncasecmp(key, "new_table_", 10) == 0 || strncasecmp(key, "newTable", 8) == 0)
            return FAIL(r->err, UPW_UNSUPPORTED, "the option '%s' is not supported", key);
    }
    return UPW_OK;
}

#define TARGET upw_open_options
static const option open_rows[] = {
    CHOICE("durability", durability, DURABILITIES),
    FLAG("read_only", read_only),
    FLAG("takeover", takeover),
    FLAG("manual_maintenance", manual_maintenance),
    FLAG("fresh_only", fresh_only),
    NUMBER("threads", threads),
    READ_BY("busy_timeout", read_seconds_as_ms, busy_timeout_ms),
    READ_BY("busy_timeout_ms", read_time, busy_timeout_ms),
    READ_BY("read_consistency_interval", read_interval, read_consistency_ms),
    READ_BY("retention|retention_seconds", read_time, retention_seconds),
    READ_BY("history|history_seconds", read_history, history_seconds),
    NUMBER("memory_bytes", memory_bytes),
    FLAG("share_memory", share_memory),
    NUMBER("memtable_bytes", memtable_bytes),
    READ_BY("version", read_version, version),
    PAIR("primary_key", read_texts, key, key_count),
    PAIR("storage_options", read_settings, storage, storage_count),
    PAIR("buckets", read_buckets, buckets, bucket_count),
    IGNORED("index_cache_size|session|request_thread_pool"),
    ONLY("allow_external_blob_outside_bases|managed_versioning|manifest_enabled", "false"),
    ONLY("api_key|host_override", ""),
    ONLY("region", "|us-east-1"),
    ONLY("client_config|embedding_functions|initial_bases|namespace_client_properties|"
         "namespace_client_pushdown_operations|namespace_path",
         "[]"),
    ONLY("branch|data_storage_version|enable_v2_manifest_paths|location|namespace_client|"
         "namespace_client_impl|oauth_config|sql_host_override",
         NULL),
    {0},
};
const option_table open_options = {"upw_open_options", open_rows, sizeof(TARGET),
                                   &(const TARGET){sizeof(TARGET), .share_memory = true},
                                   check_storage};
#undef TARGET

#define TARGET upw_write_spec
#define SHARDINGS "unsharded|bucket|identity"
#define NO_SHARDING ((upw_sharding)3)
static const option sharding_rows[] = {
    CHOICE("mode", sharding, SHARDINGS),
    TEXT("column", column),
    NUMBER("num_buckets", buckets),
    {0},
};

/* LanceDB's clients send the first three options as one object. */
static upw_status read_sharding(const given_option *o) {
    return option_read_map(o, sharding_rows, o->target);
}

static upw_status check_spec(option_reader *r, void *target) {
    if (((const upw_write_spec *)target)->sharding != NO_SHARDING) return UPW_OK;
    return FAIL(r->err, UPW_INVALID, "a write spec needs its type: unsharded, bucket or identity");
}

static const option spec_rows[] = {
    CHOICE("spec_type", sharding, SHARDINGS),
    TEXT("column", column),
    NUMBER("num_buckets", buckets),
    READ_BY("sharding", read_sharding, sharding),
    PAIR("maintained_indexes", read_texts, maintained_indexes, maintained_index_count),
    PAIR("writer_config_defaults", read_settings, defaults, default_count),
    {0},
};
const option_table spec_options = {"upw_write_spec", spec_rows, sizeof(TARGET),
                                   &(const TARGET){sizeof(TARGET), NO_SHARDING}, check_spec};
#undef TARGET

static upw_status read_spec(const given_option *o) {
    return option_read_struct(o, &spec_options, option_member(o));
}

static upw_status read_mode(const given_option *o) {
    enum { CREATE, OVERWRITE, EXIST_OK };
    upw_create_options *create = o->target;
    const char *text;
    TRY(option_text(o, &text));
    int mode = option_word_index(slice_of_text(text), "create|overwrite|exist_ok");
    if (mode < CREATE) return OPTION_MUST_BE(o, "create, overwrite or exist_ok");
    create->overwrite = mode == OVERWRITE;
    create->exist_ok |= mode == EXIST_OK;
    return UPW_OK;
}

/* A caller may give the mode "exist_ok", and LanceDB's packages then still send exist_ok as false,
 * its default. So false changes nothing. */
static upw_status read_exist_ok(const given_option *o) {
    bool given;
    TRY(option_flag(o, &given));
    *(bool *)option_member(o) |= given;
    return UPW_OK;
}

#define TARGET upw_create_options
static const option create_rows[] = {
    PAIR("primary_key", read_texts, key, key_count),
    READ_BY("write_spec|lsm_write_spec", read_spec, spec),
    READ_BY("mode", read_mode, overwrite),
    READ_BY("exist_ok", read_exist_ok, exist_ok),
    ONLY("on_bad_vectors", "error"),
    IGNORED("fill_value"),
    {0},
};
const option_table create_options = {"upw_create_options", create_rows, sizeof(TARGET),
                                     &(const TARGET){sizeof(TARGET)}};
#undef TARGET

#define TARGET upw_gc_options
static const option gc_rows[] = {
    READ_BY("older_than|retention_seconds", read_time, retention_seconds),
    FLAG("dry_run", dry_run),
    FLAG("foreign_versions", foreign_versions),
    {0},
};
const option_table gc_options = {"upw_gc_options", gc_rows, sizeof(TARGET),
                                 &(const TARGET){sizeof(TARGET)}};
#undef TARGET

#define TARGET upw_repair_options
static const option repair_rows[] = {FLAG("dry_run", dry_run), {0}};
const option_table repair_options = {"upw_repair_options", repair_rows, sizeof(TARGET),
                                     &(const TARGET){sizeof(TARGET)}};
