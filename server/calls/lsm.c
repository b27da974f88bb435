/* The write spec, and maintenance on request. */
#include "calls/calls.h"
#include "names.h"
#include "reply.h"

static const char *const sharding_names[] = {[UPW_UNSHARDED] = "unsharded",
                                             [UPW_SHARD_BUCKET] = "bucket",
                                             [UPW_SHARD_IDENTITY] = "identity"};

/* A reply's member, by the names that the request used. */
static const char *field_name(const request *r, const char *old) {
    return r->current_names ? current_name(NAME_OF_FIELD, old) : old;
}

/* The lease is exclusive, so no write falls between an implied spec and the one that replaces it.
 */
upw_status call_set_spec(request *r, upw_error *err) {
    upw_write_spec *spec;
    TRY(TAKE_OPTIONS(&r->options, upw_write_spec, NULL, &spec));
    TRY(pooled_open(r->lease, err));
    TRY(upw_set_write_spec(r->lease->table, spec, err));
    return reply_done(r, err);
}

/* Null means every index, present or future. LanceDB 0.40 knows only lists, and so gets `all`. */
static json_t *describe_maintained(const upw_write_spec *spec, const json_t *all) {
    const char *const *listed = spec->maintained_indexes;
    if (!listed && !all) return json_null();
    json_t *names = json_array();
    for (size_t i = 0; listed && i < spec->maintained_index_count; i++)
        json_array_append_new(names, json_string(listed[i]));
    for (size_t i = 0; !listed && i < json_array_size(all); i++)
        json_array_append(names, json_object_get(json_array_get(all, i), "name"));
    return names;
}

static json_t *describe_spec(const upw_write_spec *spec, const json_t *indexes) {
    json_t *sharding = json_pack("{ss ss*}", "mode", sharding_names[spec->sharding], "column",
                                 spec->sharding == UPW_UNSHARDED ? NULL : spec->column);
    if (spec->sharding == UPW_SHARD_BUCKET)
        json_object_set_new(sharding, "num_buckets", json_integer(spec->buckets));
    json_t *maintained = describe_maintained(spec, indexes), *defaults = json_object();
    for (size_t i = 0; i < spec->default_count; i++)
        json_object_set_new(defaults, spec->defaults[i].key, json_string(spec->defaults[i].value));
    return json_pack("{so so so}", "sharding", sharding, "maintained_indexes", maintained,
                     "writer_config_defaults", defaults);
}

upw_status call_get_spec(request *r, upw_error *err) {
    json_t *indexes = NULL;
    upw_write_spec *spec;
    TRY(members_end(&r->options));
    if (!r->current_names) TRY(fetch_report(r, upw_list_indexes, &indexes, err));
    TRY(upw_get_write_spec(r->table, &spec, err));
    json_t *described = spec ? describe_spec(spec, indexes) : json_null();
    upw_free(spec);
    return reply_json(r, json_pack("{so}", field_name(r, "lsm_write_spec"), described), err);
}

static upw_status do_chore(request *r, upw_status (*chore)(upw_table *, upw_error *),
                           upw_error *err) {
    TRY(members_end(&r->options));
    TRY(chore(r->table, err));
    return reply_done(r, err);
}

upw_status call_unset_spec(request *r, upw_error *err) {
    return do_chore(r, upw_unset_write_spec, err);
}

upw_status call_flush(request *r, upw_error *err) {
    return do_chore(r, upw_flush, err);
}

upw_status call_compact(request *r, upw_error *err) {
    return do_chore(r, upw_compact, err);
}

upw_status call_checkpoint(request *r, upw_error *err) {
    return do_chore(r, upw_checkpoint, err);
}

static json_t *describe_shards(const request *r, json_t *shards) {
    for (size_t i = 0; r->current_names && i < json_array_size(shards); i++) {
        json_t *shard = json_array_get(shards, i);
        json_object_set(shard, field_name(r, "generations"), json_object_get(shard, "generations"));
        json_object_del(shard, "generations");
    }
    return json_pack("{sO}", field_name(r, "buckets"), shards);
}

upw_status call_lsm_stats(request *r, upw_error *err) {
    json_t *stats;
    /* The counts cost nothing, and are always given. */
    take_flag(&r->options, renamed_member(&r->options, "include_generation_rows"));
    TRY(members_end(&r->options));
    TRY(fetch_report(r, upw_stats, &stats, err));
    json_t *buckets = json_object_get(stats, "buckets");
    json_t *described = json_is_array(buckets) ? describe_shards(r, buckets) : json_null();
    return reply_json(r, json_pack("{so}", field_name(r, "lsm_stats"), described), err);
}
