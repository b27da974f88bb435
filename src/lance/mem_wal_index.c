#include "lance/mem_wal_index.h"

#include <inttypes.h>

#include "lance/publish.h"
#include "lance/shard_manifest.h"

static const char details_url[] = "/lance.table.MemWalIndexDetails";
static const char buckets_key[] = "num_buckets";
static const char *const transforms[] = {[SHARDING_UNSHARDED] = "unsharded",
                                         [SHARDING_BUCKET] = "bucket",
                                         [SHARDING_IDENTITY] = "identity"};

static sharding other_sharding(const char *description) {
    return (sharding){SHARDING_OTHER, NO_FIELD_ID, 0, description};
}

static uint32_t bucket_count(const Pb__ShardingField *f) {
    for (size_t i = 0; i < f->n_parameters; i++) {
        uint64_t count;
        if (strcmp(f->parameters[i]->key, buckets_key) == 0 &&
            is_decimal(f->parameters[i]->value, &count) && count <= MAX_BUCKETS)
            return (uint32_t)count;
    }
    return 0;
}

static sharding decode_sharding(const Pb__MemWalDetails *details) {
    if (details->n_specs == 0) return other_sharding("hand, with no sharding spec");
    if (details->n_specs > 1) return other_sharding("several specs");
    if (details->specs[0]->n_fields != 1) return other_sharding("a spec of no or several fields");
    const Pb__ShardingField *f = details->specs[0]->fields[0];
    if (strcmp(f->transform, transforms[SHARDING_UNSHARDED]) == 0)
        return (sharding){SHARDING_UNSHARDED, NO_FIELD_ID};
    if (!*f->transform) return other_sharding("an expression");
    if (f->n_source_ids != 1) return other_sharding("a transform of no or several columns");
    if (strcmp(f->transform, transforms[SHARDING_IDENTITY]) == 0)
        return (sharding){SHARDING_IDENTITY, f->source_ids[0]};
    if (strcmp(f->transform, transforms[SHARDING_BUCKET]) != 0) return other_sharding(f->transform);
    uint32_t buckets = bucket_count(f);
    return buckets ? (sharding){SHARDING_BUCKET, f->source_ids[0], buckets}
                   : other_sharding("a number of buckets outside 1 to 1024");
}

static upw_status decode_generations(pb_pool *pool, Pb__ShardGeneration *const *from, size_t count,
                                     const shard_generation **out, upw_error *err) {
    shard_generation *to;
    TRY(PB_NEW(pool, to, count, err));
    for (size_t i = 0; i < count; i++) {
        TRY(uuid_from_message(from[i]->shard, &to[i].shard, err));
        to[i].generation = from[i]->generation;
    }
    *out = to;
    return UPW_OK;
}

static upw_status unpack_details(pb_pool *pool, const Pb__Any *any, Pb__MemWalDetails **out,
                                 upw_error *err) {
    if (!any || !strstr(any->type_url, strrchr(details_url, '.')))
        return FAIL(err, UPW_UNSUPPORTED, "the MemWAL index has details of the unknown type \"%s\"",
                    any ? any->type_url : "");
    return pb_unpack(pool, &pb__mem_wal_details__descriptor, pb_slice(any->value), out, err);
}

upw_status mem_wal_decode(pb_pool *pool, const Pb__Index *entry, const mem_wal_info **out,
                          unknown_field *unknown, upw_error *err) {
    Pb__MemWalDetails *from;
    mem_wal_info *to;
    index_catchup *catchup;
    TRY(unpack_details(pool, entry->details, &from, err));
    TRY(PB_NEW(pool, to, 1, err));
    TRY(PB_NEW(pool, catchup, from->n_catchup, err));
    unknown_field_find(&from->base, unknown);
    *to = (mem_wal_info){.sharding = decode_sharding(from),
                         .dir_id = from->dir_id,
                         .version = entry->dataset_version,
                         .maintained_choice = !from->scope_case     ? MAINTAINS_UNSTATED
                                              : from->maintains_all ? MAINTAINS_ALL
                                                                    : MAINTAINS_LISTED,
                         .maintained = (const char *const *)from->maintained,
                         .maintained_count = from->n_maintained,
                         .writer_default_count = from->n_writer_defaults,
                         .compacted_count = from->n_compacted,
                         .catchup = catchup,
                         .catchup_count = from->n_catchup};
    if (!mem_wal_directory_of_id(from->dir_id, &to->directory))
        return FAIL(err, UPW_UNSUPPORTED,
                    "the MemWAL's dir_id, \"%.64s\", is not a short run of letters and digits",
                    from->dir_id);
    TRY(settings_from_message(pool, from->writer_defaults, from->n_writer_defaults,
                              &to->writer_defaults, err));
    TRY(decode_generations(pool, from->compacted, from->n_compacted, &to->compacted, err));
    for (size_t i = 0; i < from->n_catchup; i++) {
        const Pb__IndexCatchup *c = from->catchup[i];
        catchup[i] = (index_catchup){.index = c->index, .shard_count = c->n_shards};
        TRY(decode_generations(pool, c->shards, c->n_shards, &catchup[i].shards, err));
    }
    *out = to;
    return UPW_OK;
}

upw_status generations_to_message(pb_pool *pool, const shard_generation *generations, size_t count,
                                  Pb__ShardGeneration ***out, upw_error *err) {
    Pb__ShardGeneration **list;
    TRY(PB_NEW(pool, list, count, err));
    for (size_t i = 0; i < count; i++) {
        TRY(PB_MESSAGE(pool, list[i], &pb__shard_generation__descriptor, err));
        TRY(uuid_to_message(pool, generations[i].shard, &list[i]->shard, err));
        list[i]->generation = generations[i].generation;
    }
    *out = list;
    return UPW_OK;
}

/* Makes a copy of the list with room for `extra` more. */
static upw_status make_room(pb_pool *pool, Pb__ShardGeneration ***list, size_t count, size_t extra,
                            upw_error *err) {
    Pb__ShardGeneration **grown;
    TRY(PB_NEW(pool, grown, count + extra, err));
    if (count) memcpy(grown, *list, count * sizeof *grown);
    *list = grown;
    return UPW_OK;
}

/* The shard's entry, which is added at generation 0 if it has none. The list has room. */
static upw_status entry_of(pb_pool *pool, Pb__ShardGeneration **list, size_t *count,
                           Pb__Uuid *shard, Pb__ShardGeneration **out, upw_error *err) {
    for (size_t i = 0; i < *count; i++) {
        *out = list[i];
        if (slice_equal(pb_slice(list[i]->shard->value), pb_slice(shard->value))) return UPW_OK;
    }
    TRY(PB_MESSAGE(pool, *out, &pb__shard_generation__descriptor, err));
    (*out)->shard = shard;
    list[(*count)++] = *out;
    return UPW_OK;
}

/* Raises the index's catch-up records to index_required_catchup. Some readers take an index without
 * a record to have caught up, so even "not yet" is spelt out, as generation 0. */
static upw_status raise_catchup(pb_pool *pool, Pb__MemWalDetails *d, const manifest *base,
                                const index_info *index, const mem_wal_update *details_update,
                                bool *raised, upw_error *err) {
    Pb__IndexCatchup *c = NULL;
    for (size_t i = 0; i < d->n_catchup && !c; i++)
        if (strcmp(d->catchup[i]->index, index->name) == 0) c = d->catchup[i];
    if (!c) {
        TRY(PB_MESSAGE(pool, c, &pb__index_catchup__descriptor, err));
        c->index = (char *)index->name;
        TRY(pb_append(pool, &d->catchup, &d->n_catchup, c, err));
    }
    TRY(make_room(pool, &c->shards, c->n_shards, d->n_compacted, err));
    for (size_t i = 0; i < d->n_compacted; i++) {
        Pb__ShardGeneration *entry;
        lance_uuid shard;
        TRY(uuid_from_message(d->compacted[i]->shard, &shard, err));
        TRY(entry_of(pool, c->shards, &c->n_shards, d->compacted[i]->shard, &entry, err));
        uint64_t removed = details_update ? generation_of(details_update->removed,
                                                          details_update->removed_count, shard)
                                          : 0;
        uint64_t credit = index_required_catchup(base, index, d->compacted[i]->generation, removed);
        *raised |= credit > entry->generation;
        entry->generation = MAX(entry->generation, credit);
    }
    return UPW_OK;
}

/* With `must_rise`, a generation that is already recorded is an error. */
static upw_status record_compacted(pb_pool *pool, Pb__MemWalDetails *d,
                                   const shard_generation *generations, size_t count,
                                   bool must_rise, upw_error *err) {
    TRY(make_room(pool, &d->compacted, d->n_compacted, count, err));
    for (const shard_generation *g = generations; count--; g++) {
        Pb__Uuid *shard;
        Pb__ShardGeneration *entry;
        TRY(uuid_to_message(pool, g->shard, &shard, err));
        TRY(entry_of(pool, d->compacted, &d->n_compacted, shard, &entry, err));
        if (must_rise && g->generation <= entry->generation)
            return FAIL(err, UPW_INVALID, "generation %" PRIu64 " of a shard is already compacted",
                        g->generation);
        entry->generation = MAX(entry->generation, g->generation);
    }
    return UPW_OK;
}

static void set_maintains_all(Pb__MemWalDetails *d, bool all) {
    d->scope_case = PB__MEM_WAL_DETAILS__SCOPE_MAINTAINS_ALL;
    d->maintains_all = all;
}

static upw_status pack_details(pb_pool *pool, const Pb__MemWalDetails *d, Pb__Any *to,
                               upw_error *err) {
    TRY(PB_NEW(pool, to->value.data, protobuf_c_message_get_packed_size(&d->base), err));
    to->value.len = protobuf_c_message_pack(&d->base, to->value.data);
    return UPW_OK;
}

upw_status mem_wal_advance(pb_pool *pool, const manifest *base, const change *c, Pb__Any *details,
                           bool *raised_vectors, upw_error *err) {
    Pb__MemWalDetails *d;
    TRY(unpack_details(pool, details, &d, err));
    if (c->forgets_progress) d->n_compacted = d->n_catchup = 0;
    TRY(record_compacted(pool, d, c->compacted, c->compacted_count, true, err));
    if (c->details_update) {
        TRY(record_compacted(pool, d, c->details_update->removed, c->details_update->removed_count,
                             false, err));
        if (c->details_update->maintains_all || d->scope_case)
            set_maintains_all(d, c->details_update->maintains_all);
        d->maintained = (char **)c->details_update->listed.at;
        d->n_maintained = c->details_update->listed.count;
    }
    *raised_vectors = false;
    for (const index_info *x = base->indexes; x < END_OF(base->indexes, base->index_count); x++) {
        bool raised = false;
        if (d->n_compacted && index_is_maintained(base, x))
            TRY(raise_catchup(pool, d, base, x, c->details_update, &raised, err));
        *raised_vectors |= raised && x->is_vector;
    }
    return pack_details(pool, d, details, err);
}

static upw_status encode_sharding(pb_pool *pool, const sharding *from, const field *root,
                                  Pb__MemWalDetails *d, upw_error *err) {
    TRY(sharding_check(from, root, err));
    Pb__ShardingSpec *spec;
    Pb__ShardingField *f;
    TRY(PB_MESSAGE(pool, spec, &pb__sharding_spec__descriptor, err));
    TRY(PB_MESSAGE(pool, f, &pb__sharding_field__descriptor, err));
    TRY(pb_append(pool, &d->specs, &d->n_specs, spec, err));
    TRY(pb_append(pool, &spec->fields, &spec->n_fields, f, err));
    spec->id = SHARDING_SPEC_ID;
    f->name = "bucket"; /* Whatever the transform. */
    f->transform = (char *)transforms[from->kind];
    f->result_type = "int32";
    d->shard_count = from->kind == SHARDING_UNSHARDED;
    if (from->kind == SHARDING_UNSHARDED) return UPW_OK;
    f->source_ids = (int32_t *)&from->field_id;
    f->n_source_ids = 1;
    if (from->kind == SHARDING_IDENTITY) {
        f->result_type = (char *)sharding_identity_type(field_find_id(root, from->field_id)->type);
        return UPW_OK;
    }
    d->shard_count = from->buckets;
    setting buckets = {buckets_key, pb_decimal(pool, from->buckets)};
    if (!buckets.value) return FAIL_MEMORY(err);
    return entries_set(pool, &f->parameters, &f->n_parameters, buckets, err);
}

upw_status mem_wal_encode(pb_pool *pool, const mem_wal_info *info, const field *root, Pb__Any **out,
                          upw_error *err) {
    Pb__MemWalDetails *d;
    TRY(PB_MESSAGE(pool, d, &pb__mem_wal_details__descriptor, err));
    TRY(encode_sharding(pool, &info->sharding, root, d, err));
    d->maintained = (char **)info->maintained;
    d->n_maintained = info->maintained_count;
    if (info->maintained_choice != MAINTAINS_UNSTATED)
        set_maintains_all(d, info->maintained_choice == MAINTAINS_ALL);
    for (size_t i = 0; i < info->writer_default_count; i++)
        TRY(entries_set(pool, &d->writer_defaults, &d->n_writer_defaults, info->writer_defaults[i],
                        err));
    d->n_compacted = info->compacted_count;
    TRY(generations_to_message(pool, info->compacted, d->n_compacted, &d->compacted, err));
    TRY(PB_MESSAGE(pool, *out, &pb__any__descriptor, err));
    (*out)->type_url = (char *)details_url;
    return pack_details(pool, d, *out, err);
}
