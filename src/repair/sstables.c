/* A shard's SSTables. A damaged one leaves the shard's manifest, and its directory is kept whole.
 * Its rows come from the base table or the WAL if those have them, and else a new SSTable of the
 * same generation gets the readable ones. */
#include <inttypes.h>

#include "arrow/value.h"
#include "lance/publish.h"
#include "repair/run.h"
#include "repair/verify.h"
#include "segment/chunks.h"
#include "segment/sstable.h"

/* ---- The keys in _pk_index/, which segment/sstable_lance.c describes ---- */

/* Takes one column's value off the front of a composite key. */
static upw_status decode_key_part(slice *key, builder *to, bytes *room, upw_error *err) {
    type_id type = to->field->type;
    size_t at = 1;
    upw_value value = {UPW_BYTES};
    if (type_is_integer(type) || type_is_temporal(type)) {
        if ((at += sizeof(uint64_t)) > key->size) return FAIL(err, UPW_CORRUPT, "a key is short");
        value.kind = type_is_unsigned(type) ? UPW_UINT : UPW_INT;
        value.as.uinteger = __builtin_bswap64(load_u64(key->data + 1)) ^
                            (value.kind == UPW_INT ? UINT64_C(1) << 63 : 0);
    } else {
        room->size = 0;
        TRY(bytes_reserve(room, key->size + 1, err));
        while (at + 1 < key->size && (key->data[at] || key->data[at + 1])) {
            room->data[room->size++] = key->data[at];
            at += key->data[at] ? 1 : 2;
        }
        if ((at += 2) > key->size) return FAIL(err, UPW_CORRUPT, "a key is short");
        value.as.bytes.data = (const char *)room->data;
        value.as.bytes.size = room->size;
    }
    *key = slice_of(key->data + at, key->size - at);
    return value_append(to, &value, err);
}

/* `order` gives the place in `values` of each row. */
static upw_status decode_keys(source *s, const array *values, const uint32_t *order,
                              upw_error *err) {
    const catalog *c = s->catalog;
    if (c->key_count == 1)
        return array_take(catalog_column(c, c->key[0]), values, order, values->length, s->keys,
                          err);
    builder parts[UPW_MAX_KEY_COLUMNS] = {0};
    bytes room = {0};
    upw_status rc = UPW_OK;
    for (size_t i = 0; i < c->key_count; i++)
        CHECK(builder_init(&parts[i], catalog_column(c, c->key[i]), err));
    for (size_t row = 0; row < values->length; row++) {
        slice key = array_value(values, order[row]);
        for (size_t i = 0; i < c->key_count; i++)
            CHECK(decode_key_part(&key, &parts[i], &room, err));
    }
    for (size_t i = 0; i < c->key_count; i++) CHECK(builder_finish(&parts[i], &s->keys[i], err));
done:
    for (size_t i = 0; i < c->key_count; i++) builder_free(&parts[i]);
    bytes_free(&room);
    return rc;
}

static upw_status order_by_row(const array *ids, uint32_t *order, upw_error *err) {
    memset(order, 0xff, ids->length * sizeof *order);
    for (uint32_t i = 0; i < ids->length; i++) {
        uint64_t row = ((const uint64_t *)ids->values)[i];
        if (row >= ids->length || order[row] != UINT32_MAX)
            return FAIL(err, UPW_CORRUPT, "the key index does not give each row once");
        order[row] = i;
    }
    return UPW_OK;
}

/* Sets `keys`, and `rows` too if that is 0, unless the index is damaged itself. */
static upw_status read_key_index(repair_run *r, const char *root, source *s, upw_error *err) {
    const catalog *c = s->catalog;
    const field composite = {.type = TYPE_BINARY};
    fragment *file = NULL;
    schema *stored = NULL;
    column *both = NULL;
    array *index = NULL;
    uint32_t *order = NULL;
    upw_status rc;
    CHECK(fragment_open_file(r->store, store_join(root, "_pk_index/page_data.lance").text, r->cache,
                             &file, err));
    CHECK(fragment_file_schema(file, 0, &stored, err));
    const field *columns = stored->root.children;
    size_t rows = fragment_rows(file);
    if (stored->root.child_count != 2 || columns[1].type != TYPE_UINT64 ||
        !field_same_type(columns, c->key_count > 1 ? &composite : catalog_column(c, c->key[0])) ||
        (s->rows && s->rows != rows))
        goto done;
    CHECK(fragment_column(file, &stored->root, &both, err));
    CHECK(column_read_all(both, 0, rows, &index, err));
    CHECK(ALLOC(order, rows, err));
    CHECK(order_by_row(index->children[1], order, err));
    CHECK(decode_keys(s, index->children[0], order, err));
    s->rows = (uint32_t)rows;
done:
    mem_free(order);
    array_unref(index);
    column_free(both);
    schema_unref(stored);
    fragment_unref(file);
    return is_damage(rc) ? UPW_OK : rc;
}

/* ---- Opening ---- */

static upw_status plan_columns(repair_run *r, const row_source *columns, source *s,
                               upw_error *err) {
    read_plan plan;
    TRY(read_plan_make(&r->history, r->catalog, columns, &plan, err));
    s->read = schema_ref(plan.read);
    s->stored = schema_ref(columns->schema);
    read_plan_free(&plan);
    return UPW_OK;
}

/* Without its manifest: the one data file has the schema too. */
static upw_status open_bare(repair_run *r, const char *root, source *s, upw_error *err) {
    store_path directory = store_join(root, "data");
    store_listing files;
    TRY(store_list(r->store, directory.text, LIST_DETAILS, &files, err));
    fragment *data = NULL;
    schema *stored = NULL;
    upw_status rc = UPW_OK;
    if (files.count != 1) goto done;
    CHECK(fragment_open_file(r->store, store_join(directory.text, "%s", files.at->name).text,
                             r->cache, &data, err));
    CHECK(fragment_file_schema(data, 0, &stored, err));
    s->rows = (uint32_t)fragment_rows(data);
    CHECK(plan_columns(r, &(row_source){stored, 0, files.at->modified_ns}, s, err));
    s->data = fragment_ref(data);
done:
    schema_unref(stored);
    fragment_unref(data);
    store_listing_free(&files);
    return rc;
}

/* `*knows_deleted` says whether `deleted` is right. */
static upw_status open_sstable(repair_run *r, const char *root, source *s, bool *knows_deleted,
                               uint64_t *last_position, upw_error *err) {
    manifest *m = NULL;
    upw_status rc = manifest_load_latest(r->store, root, &m, err);
    if (is_damage(rc)) {
        rc = open_bare(r, root, s, err);
    } else if (rc == UPW_OK && m->fragment_count == 1) {
        row_source columns = source_of_sstable(m);
        if (!is_decimal(manifest_config(m, LAST_POSITION_KEY), last_position)) *last_position = 0;
        s->rows = (uint32_t)m->fragments->physical_rows;
        CHECK(read_deletions_if_intact(r->store, root, m->fragments, &s->deleted, knows_deleted,
                                       err));
        CHECK(plan_columns(r, &columns, s, err));
        CHECK(source_open_files(s, r->store, root, m->fragments, r->cache, err));
    }
done:
    manifest_unref(m);
    return is_damage(rc) ? UPW_OK : rc;
}

/* ---- Writing anew ---- */

static upw_status gather_readable(void *context, source *s, const piece *p, upw_error *err) {
    view *v = context;
    uint32_t kept[PIECE_ROWS];
    size_t count;
    TRY(piece_sift(s, p, kept, &count, err));
    if (!count) return UPW_OK;
    TRY(row_set_edit(&v->tombstones, v->rows + count, err));
    for (uint32_t i = 0; i < count; i++)
        if (piece_is_tombstone(p, kept[i])) row_set_add(v->tombstones, v->rows + i);
    array *rows;
    chunks *longer = NULL;
    TRY(array_take(&s->catalog->fresh_schema->root, p->rows, kept, count, &rows, err));
    upw_status rc = chunks_append(view_chunks(v), rows, &longer, err);
    if (rc == UPW_OK) rc = view_bind_chunks(v, longer, err);
    chunks_unref(longer);
    array_unref(rows);
    return rc;
}

/* Updates `info`, whose generation becomes 0 if no row is left. */
static upw_status rewrite(repair_run *r, shard_address where, source *s, uint64_t last_position,
                          sstable_info *info, upw_error *err) {
    view v = {.last_position = last_position};
    chunks *none = NULL;
    upw_status rc;
    CHECK(segment_of_memtable(NULL, info->generation, &v.segment, err));
    CHECK(chunks_new(r->catalog->fresh_schema, &none, err));
    CHECK(view_bind_chunks(&v, none, err));
    CHECK(source_each_piece(s, READ_ALL, NULL, gather_readable, &v, err));
    s->finding->saved_rows = v.rows;
    *info = (sstable_info){0};
    if (v.rows) rc = sstable_write(r->store, r->env, r->catalog, where, &v, info, err);
done:
    chunks_unref(none);
    view_free(&v);
    return rc;
}

/* Adds the SSTable to the sources, and salvages it if it is damaged. */
static upw_status salvage(repair_run *r, shard_address where, sstable_info *info, upw_error *err) {
    store_path root = sstable_root(where, &info->directory);
    size_t which = r->sources.count;
    source *s;
    bool knows_deleted = false;
    uint64_t last_position = 0;
    TRY(run_add_source(r, &s, err));
    s->fresh = true;
    TRY(open_sstable(r, root.text, s, &knows_deleted, &last_position, err));
    finding *f = open_finding(r, store_join(root.text, "data").text);
    if (r->catalog->key_count && (f || !s->data)) TRY(read_key_index(r, root.text, s, err));
    if (!(s->finding = f ? f : open_finding(r, root.text))) return UPW_OK;
    if (!s->rows && info->rows <= UINT32_MAX) s->rows = (uint32_t)info->rows;
    if (!s->rows) {
        s->finding->lossy = s->finding->old_rows_may_return = true;
        s->finding->lost_rows = UNKNOWN_ROWS;
    }
    /* Its deletion file hid just the rows that a later one of its own replaced. */
    if (!knows_deleted) TRY(find_superseded(r, which, which, which + 1, &s->deleted, err));
    TRY(finding_close(r, s->finding, "salvaged", err,
                      "The readable rows of generation %" PRIu64 " were written anew.",
                      info->generation));
    return rewrite(r, where, s, last_position, info, err);
}

/* ---- Doing without ---- */

/* Where replay began before that generation was flushed, if the WAL still has all from there on. */
static upw_status find_replay(store *st, const shard_manifest *m, uint64_t generation, bool *found,
                              uint64_t *after, upw_error *err) {
    *found = false;
    *after = 0;
    for (uint64_t version = m->version; version > 1;) {
        shard_manifest earlier;
        upw_status rc = shard_manifest_load_before(st, m->shard, version, &earlier, err);
        if (rc != UPW_OK) return rc == UPW_NOT_FOUND ? UPW_OK : rc;
        version = earlier.version;
        uint64_t next_generation = earlier.next_generation;
        *after = earlier.replay_after;
        shard_manifest_free(&earlier);
        if (next_generation < generation) return UPW_OK;
        if (next_generation == generation)
            return log_is_whole(st, m->shard, *after, m->replay_after, found, err);
    }
    return UPW_OK;
}

static upw_status close_all_in(repair_run *r, const char *root, const char *outcome,
                               upw_error *err) {
    for (finding *f; (f = open_finding(r, root));)
        TRY(finding_close(r, f, "dropped", err, "%s", outcome));
    return keep_directory(r, root, err);
}

/* Works through a copy of the list, and leaves in `m` those that stay. */
static upw_status choose_sstables(repair_run *r, const shard_manifest *before, shard_manifest *m,
                                  upw_error *err) {
    const catalog *c = r->catalog;
    uint64_t compacted = shard_compacted_generation(c->manifest, m), after;
    bool replays = false;
    m->sstables.count = 0;
    for (size_t i = 0; i < before->sstables.count; i++) {
        sstable_info info = before->sstables.at[i];
        store_path root = sstable_root(m->shard, &info.directory);
        bool damaged = open_finding(r, root.text),
             fresh = shard_is_in_use(r, &m->shard) && info.generation > compacted;
        if (damaged && fresh && !replays) {
            TRY(find_replay(r->store, before, info.generation, &replays, &after, err));
            if (replays) m->replay_after = after;
        }
        if (replays) {
            TRY(close_all_in(r, root.text, "The WAL still has the generation's rows.", err));
            continue;
        }
        if (fresh) TRY(salvage(r, m->shard, &info, err));
        if (damaged)
            TRY(close_all_in(r, root.text,
                             fresh ? "Its SSTable was replaced." : "The generation is not needed.",
                             err));
        if (info.generation && (fresh || !damaged)) m->sstables.at[m->sstables.count++] = info;
    }
    return UPW_OK;
}

static bool is_listed(const shard_manifest *m, const sstable_info *info) {
    for (size_t i = 0; i < m->sstables.count; i++)
        if (strcmp(m->sstables.at[i].directory.text, info->directory.text) == 0) return true;
    return false;
}

upw_status repair_sstables(repair_run *r, shard_manifest *m, upw_error *err) {
    shard_manifest before;
    TRY(shard_manifest_copy(m, &before, err));
    upw_status rc;
    CHECK(choose_sstables(r, &before, m, err));
    for (size_t i = 0; i < before.sstables.count; i++) {
        const sstable_info *info = &before.sstables.at[i];
        if (is_listed(m, info)) continue;
        if (m->version == before.version)
            CHECK(shard_manifest_publish(r->store, r->env, m, true, err));
        CHECK(store_remove_tree(r->store, sstable_root(m->shard, &info->directory).text, err));
    }
done:
    shard_manifest_free(&before);
    return rc;
}
