/* upw_stats. */
#include "api/handles.h"
#include "api/json_output.h"
#include "indexing/builds.h"
#include "lance/maintained.h"
#include "table/table.h"

/* Takes ownership of `value`, and releases `object` unless it succeeds. Either may be NULL. */
static json_t *with_member(json_t *object, const char *name, json_t *value) {
    if (json_object_set_new(object, name, value) == 0) return object;
    json_decref(object);
    return NULL;
}

static json_t *with_number(json_t *object, const char *name, uint64_t number) {
    return with_member(object, name, json_integer((json_int_t)number));
}

/* Likewise. */
static json_t *with_item(json_t *list, json_t *value) {
    if (json_array_append_new(list, value) == 0) return list;
    json_decref(list);
    return NULL;
}

static json_t *with_tier(json_t *object, const snapshot *s, view_range range) {
    uint64_t rows = 0, dead = 0, size = 0;
    for (uint32_t i = range.first; i < range.end; i++) {
        rows += s->views.at[i].rows;
        dead += row_set_count(s->views.at[i].dead);
        const segment *stored = s->views.at[i].segment;
        size += stored->kind == SEGMENT_MEMTABLE ? view_bytes(&s->views.at[i]) : stored->file_bytes;
    }
    json_t *indexed = json_object();
    for (size_t d = 0; d < s->catalog->indexes.count; d++) {
        const index_def *def = &s->catalog->indexes.at[d];
        uint64_t covered = 0;
        for (uint32_t i = range.first; i < range.end; i++)
            covered += indexes_coverage(&s->views.at[i], def);
        indexed = with_number(indexed, def->name, covered);
    }
    object = with_number(object, "rows", rows);
    object = with_number(object, "dead_rows", dead);
    object = with_number(object, "bytes", size);
    return with_member(object, "indexed_rows", indexed);
}

static json_t *maintained_names(const catalog *c) {
    json_t *names = json_array();
    for (size_t i = 0; i < c->indexes.count; i++)
        if (c->indexes.at[i].maintained)
            names = with_item(names, json_string(c->indexes.at[i].name));
    return names;
}

static json_t *describe_segments(const snapshot *s, view_range range, segment_kind kind) {
    json_t *list = json_array();
    for (uint32_t i = range.first; i < range.end; i++) {
        const view *v = &s->views.at[i];
        if (v->segment->kind != kind) continue;
        json_t *item = with_number(json_object(), "generation", v->segment->number);
        if (kind == SEGMENT_MEMTABLE) {
            item = with_number(item, "batches", v->batches);
            item = with_member(item, "indexes", maintained_names(s->catalog));
        }
        list = with_item(list, with_tier(item, s, (view_range){i, i + 1}));
    }
    return list;
}

static upw_status add_bucket(table *t, const snapshot *s, size_t position, bool compacting,
                             json_t *buckets, retained_sstables *retained, upw_error *err) {
    const shard_view *shard = &s->shards.at[position];
    shard_manifest m;
    TRY(shard_manifest_load_latest(table_store(t), snapshot_address(s, shard), &m, err));
    retained_sstables own = s->catalog->manifest ? shard_retained_sstables(s->catalog->manifest, &m)
                                                 : (retained_sstables){0};
    *retained = (retained_sstables){retained->count + own.count, retained->rows + own.rows,
                                    retained->bytes + own.bytes};
    uint64_t last_read = shard->log.next_position ? shard->log.next_position - 1 : 0;
    json_t *b =
        json_pack("{ss ss sb}", "shard_id", lance_uuid_text(shard->id).text, "status",
                  m.dropping ? "Sealed" : "Active", "owned", shards_own(&t->shards, s, position));
    b = with_number(b, "writer_epoch", m.writer_epoch);
    b = with_number(b, "manifest_version", m.version);
    b = with_number(b, "current_generation", m.next_generation);
    b = with_number(b, "replay_after_wal_entry_position", m.replay_after);
    b = with_number(b, "wal_entry_position_last_seen", MAX(last_read, m.last_seen_position));
    b = with_member(b, "compacting", json_boolean(compacting));
    b = with_member(b, "generations", describe_segments(s, shard->views, SEGMENT_SSTABLE));
    b = with_member(b, "memtables", describe_segments(s, shard->views, SEGMENT_MEMTABLE));
    shard_manifest_free(&m);
    return json_push(buckets, b, err);
}

static json_t *describe_traffic(const store_traffic *sent) {
    if (!sent) return json_null();
    json_t *all = with_number(json_object(), "get", sent->gets);
    all = with_number(all, "head", sent->heads);
    all = with_number(all, "put", sent->puts);
    all = with_number(all, "list", sent->lists);
    all = with_number(all, "delete", sent->deletes);
    all = with_number(all, "retries", sent->retries);
    all = with_number(all, "bytes_read", sent->bytes_read);
    return with_number(all, "bytes_written", sent->bytes_written);
}

static json_t *describe_fragments(const snapshot *s) {
    json_t *list = json_array();
    for (size_t i = 0; i < s->base_count; i++)
        list = with_item(list, json_integer(view_live_rows(&s->views.at[i])));
    return list;
}

/* Null unless a vector index of an older Lance holds something back (lance/maintained.h). */
static json_t *describe_retained(const snapshot *s, retained_sstables retained) {
    const manifest *m = s->catalog->manifest;
    if (!retained.count) return json_null();
    json_t *names = json_array();
    for (const index_info *x = m->indexes; x < END_OF(m->indexes, m->index_count); x++)
        if (index_is_strict(m, x) && x == manifest_index(m, x->name))
            names = with_item(names, json_string(x->name));
    json_t *all = with_member(json_object(), "indexes", names);
    all = with_number(all, "generations", retained.count);
    all = with_number(all, "rows", retained.rows);
    all = with_number(all, "bytes", retained.bytes);
    return with_member(
        all, "remedy",
        json_string(
            "These rows are compacted, but LanceDB 0.41 and earlier find them only in their "
            "SSTables. Run LanceDB's optimize, or drop its vector index, and they go."));
}

/* Takes ownership of `buckets`. */
static json_t *describe_table(const snapshot *s, const table_status *status, json_t *buckets) {
    uint64_t rows = 0;
    for (size_t i = 0; i < s->views.count; i++) rows += view_live_rows(&s->views.at[i]);
    const upw_error *failure = &status->background_error;
    json_t *base = with_number(json_object(), "fragments", s->base_count);
    base = with_member(base, "fragment_rows", describe_fragments(s));
    json_t *all = with_number(json_object(), "version", s->catalog->version);
    all = with_number(all, "rows", rows);
    all = with_number(all, "memory_bytes", status->memory_bytes);
    all = with_number(all, "spilled_bytes", status->spilled_bytes);
    all = with_member(all, "background_error",
                      failure->code == UPW_OK ? json_null() : json_of_text(failure->message));
    all = with_member(all, "total", with_tier(json_object(), s, (view_range){0, s->views.count}));
    all = with_member(all, "base", with_tier(base, s, (view_range){0, s->base_count}));
    return with_member(all, "buckets", buckets);
}

upw_status upw_stats(upw_table *t, char **json, upw_error *err) {
    REQUIRE(t, err);
    REQUIRE(json, err);
    TRY(table_check_usable(t, false, err));
    snapshot *s;
    TRY(table_snapshot(t, &s, err));
    table_status status;
    table_get_status(t, &status);
    json_t *buckets = s->catalog->has_spec ? json_array() : json_null();
    retained_sstables retained = {0};
    upw_status rc;
    CHECK(indexes_open_stored(s, err));
    for (size_t i = 0; s->catalog->has_spec && i < s->shards.count; i++)
        CHECK(add_bucket(t, s, i, status.compacting, buckets, &retained, err));
    json_t *all = describe_table(s, &status, json_incref(buckets));
    all = with_member(all, "requests", describe_traffic(table_store(t)->traffic));
    all = with_member(all, "retained", describe_retained(s, retained));
    rc = json_hand_out(all, json, err);
done:
    json_decref(buckets);
    snapshot_unref(s);
    return rc;
}
