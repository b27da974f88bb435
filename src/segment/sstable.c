#include "segment/sstable.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/parallel.h"
#include "catalog/tombstones.h"
#include "lance/deletions.h"
#include "lance/file/encoding_hints.h"
#include "lance/file/writer.h"
#include "segment/chunks.h"
#include "segment/kill_list.h"
#include "segment/sstable_lance.h"

static upw_status stored_schema(const catalog *c, bool with_tombstones, schema **out,
                                upw_error *err) {
    TRY(schema_copy(c->fresh_schema, out, err));
    if (!with_tombstones) return UPW_OK;
    field tombstone;
    TRY(field_init(&tombstone, TOMBSTONE_COLUMN, TYPE_BOOL, false, err));
    tombstone.id = c->manifest->next_field_id;
    return field_add_child(&(*out)->root, &tombstone, err);
}

static upw_status append_chunk(file_writer *w, const chunk *rows, const array *tombstones,
                               upw_error *err) {
    if (!tombstones) return file_writer_append(w, rows->rows, err);
    array *flags = NULL, *batch = NULL;
    upw_status rc = array_slice(tombstones, rows->first_row, rows->rows->length, &flags, err);
    if (rc == UPW_OK) rc = batch_with_tombstones(rows->rows, flags, &batch, err);
    if (rc == UPW_OK) rc = file_writer_append(w, batch, err);
    array_unref(flags);
    array_unref(batch);
    return rc;
}

/* Compressing those takes several times as long as writing them. */
static bool is_mostly_long_strings(const chunks *rows) {
    enum { LONG_BYTES = 64 };
    const field *root = &rows->schema->root;
    uint64_t total = 0;
    for (size_t i = 0; i < root->child_count; i++) {
        const leaf alone = {.path = &root->children[i], .depth = 1};
        if (layout_of(alone.path->type) != LAYOUT_VARIABLE ||
            encoding_hints_of(&alone).compression == ASKED_PLAIN)
            continue;
        uint64_t size = 0;
        for (size_t k = 0; k < rows->count; k++) size += array_bytes(rows->at[k].rows->children[i]);
        if (size >= (uint64_t)rows->rows * LONG_BYTES) total += size;
    }
    return total > rows->bytes / 2;
}

bool sstable_is_worth_linking(const view *v) {
    enum { LEAST_BYTES = 4 << 20 };
    const chunks *rows = view_chunks(v);
    return (rows ? rows->bytes : view_bytes(v)) >= LEAST_BYTES && !row_set_count(v->tombstones) &&
           row_set_count(v->dead) <= v->rows / 4;
}

static upw_status write_rows(store *st, env *e, const char *root, const change *c, const view *v,
                             data_file_ref *out, upw_error *err) {
    const chunks *rows = view_chunks(v);
    array *tombstones = NULL;
    file_writer *w = NULL;
    upw_status rc;
    if (row_set_count(v->tombstones)) {
        uint64_t *words;
        TRY(row_set_flatten(v->tombstones, v->rows, &words, err));
        rc = tombstones_of(words, v->rows, &tombstones, err);
        mem_free(words);
        TRY(rc);
    }
    CHECK(file_writer_begin(st, data_file_path(e, root).text, c->schema, c->file_version, &w, err));
    if (sstable_is_worth_linking(v) && !is_mostly_long_strings(rows)) file_writer_compress(w);
    for (size_t i = 0; i < rows->count; i++) CHECK(append_chunk(w, &rows->at[i], tombstones, err));
    rc = file_writer_finish(w, PUT_SYNC, out, err);
    w = NULL;
done:
    file_writer_abort(w);
    array_unref(tombstones);
    return rc;
}

upw_status sstable_write(store *st, env *e, const catalog *c, shard_address where,
                         const view *memtable, sstable_info *info, upw_error *err) {
    uint64_t generation = memtable->segment->number;
    *info = (sstable_info){generation, generation_name_new(e, generation), view_bytes(memtable),
                           memtable->rows};
    store_path root = sstable_root(where, &info->directory);
    bool with_tombstones = row_set_count(memtable->tombstones) > 0;
    char version[24], position[24];
    snprintf(version, sizeof version, "%" PRIu64, c->version);
    snprintf(position, sizeof position, "%" PRIu64, memtable->last_position);
    const setting config[] = {{BASE_VERSION_KEY, version}, {LAST_POSITION_KEY, position}};

    schema *stored = NULL;
    data_file_ref file = {0};
    new_index *indexes = NULL;
    fragment_info rows = {.physical_rows = memtable->rows, .files = &file, .file_count = 1};
    /* A tombstone is null in every column, which the older file versions cannot say of a struct. */
    change create = {
        CHANGE_CREATE,    .file_version = with_tombstones ? FILE_V2_2 : c->manifest->file_version,
        .added = &rows,   .added_count = 1,
        .config = config, .config_count = COUNT_OF(config)};
    upw_status rc;
    CHECK(stored_schema(c, with_tombstones, &stored, err));
    create.schema = stored;
    CHECK(write_rows(st, e, root.text, &create, memtable, &file, err));
    if (memtable->deleted)
        CHECK(write_deletions(st, e, root.text, 0, memtable->deleted, &rows, err));
    if (c->key_count) CHECK(sstable_write_pk_index(st, root.text, c, memtable, err));
    CHECK(sstable_write_vector_indexes(st, e, root.text, c, memtable, &indexes, &create.index_count,
                                       err));
    create.indexes = indexes;
    CHECK(commit_change(st, e, root.text, NULL, &create, true, NULL, err));
done:
    if (rc != UPW_OK && store_remove_tree(st, root.text, NULL) != UPW_OK)
        error_append(err, "; %s is left for clean-up", root.text);
    mem_free(indexes);
    data_file_ref_free(&file);
    schema_unref(stored);
    return rc;
}

upw_status sstable_bind(resources *res, const catalog *c, view *v, upw_error *err) {
    const manifest *dataset = v->segment->dataset;
    row_source source = source_of_sstable(dataset);
    read_plan plan;
    upw_status rc = read_plan_make(&res->history, c, &source, &plan, err);
    if (rc != UPW_OK) {
        error_prefix(err, "SSTable %s", dataset->root);
        return rc;
    }
    v->stamp = plan.stamp;
    rc = view_bind_files(v, plan.read, err);
    read_plan_free(&plan);
    return rc;
}

static upw_status read_tombstones(view *v, upw_error *err) {
    const field *root = &v->segment->dataset->schema->root;
    ptrdiff_t at = field_child_named(root, TOMBSTONE_COLUMN);
    if (at < 0 || !v->rows) return UPW_OK;
    column *stored = NULL;
    array *flags = NULL;
    upw_status rc;
    CHECK(fragment_column(v->segment->data, &root->children[at], &stored, err));
    CHECK(column_read_all(stored, 0, v->rows, &flags, err));
    CHECK(row_set_edit(&v->tombstones, v->rows, err));
    for (uint32_t row = 0; row < v->rows; row++)
        if (bit_get(flags->values, row) && !array_is_null(flags, row))
            row_set_add(v->tombstones, row);
done:
    array_unref(flags);
    column_free(stored);
    return rc;
}

static upw_status open_dataset(resources *res, const catalog *c, const manifest *dataset,
                               uint64_t generation, index_set *indexes, view *out, upw_error *err) {
    *out = (view){0};
    if (c->manifest && source_of_sstable(dataset).stamp > c->version) return UPW_OK;
    if (dataset->fragment_count > 1)
        return FAIL(err, UPW_UNSUPPORTED,
                    "SSTable %s has %zu fragments; Upwell reads those with one", dataset->root,
                    dataset->fragment_count);
    const fragment_info none = {0}, *rows = dataset->fragment_count ? dataset->fragments : &none;
    TRY(view_open_files(res, SEGMENT_SSTABLE, generation, dataset->root, rows, indexes, out, err));
    out->segment->dataset = manifest_ref(dataset);
    upw_status rc = sstable_bind(res, c, out, err);
    if (rc == UPW_OK) rc = read_tombstones(out, err);
    if (rc == UPW_OK) rc = view_forget_kills(out, err);
    if (rc != UPW_OK) view_free(out);
    return rc;
}

/* Our own later versions add only indexes, so the first has the same rows. */
static upw_status load_dataset(store *st, const char *root, bool first_will_do, manifest **out,
                               upw_error *err) {
    *out = NULL;
    upw_status rc = first_will_do ? manifest_load(st, root, 1, out, err) : UPW_NOT_FOUND;
    if (rc == UPW_OK && (*out)->ours) return UPW_OK;
    manifest_unref(*out);
    if (rc != UPW_IO && rc != UPW_CANCELLED) rc = manifest_load_latest(st, root, out, err);
    if (rc != UPW_OK) error_prefix(err, "SSTable %s", root);
    return rc;
}

upw_status sstable_open(resources *res, const catalog *c, shard_address where,
                        const sstable_info *info, index_set *indexes, view *out, upw_error *err) {
    manifest *dataset;
    TRY(load_dataset(res->store, sstable_root(where, &info->directory).text, false, &dataset, err));
    upw_status rc = open_dataset(res, c, dataset, info->generation, indexes, out, err);
    manifest_unref(dataset);
    return rc;
}

typedef struct sstable_reading {
    resources *res;
    const catalog *catalog;
    uint64_t generation;
    manifest *dataset;
    view view;
    blob *kill_list;
} sstable_reading;

static upw_status read_rows_or_kills(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread;
    sstable_reading *r = context;
    return index ? kill_list_load(r->res->store, r->dataset, &r->kill_list, err)
                 : open_dataset(r->res, r->catalog, r->dataset, r->generation, NULL, &r->view, err);
}

upw_status sstable_open_for_reading(resources *res, const catalog *c, shard_address where,
                                    const sstable_info *info, view *out, upw_error *err) {
    sstable_reading r = {res, c, info->generation};
    bool remote = store_is_remote(res->store);
    TRY(load_dataset(res->store, sstable_root(where, &info->directory).text, remote, &r.dataset,
                     err));
    unsigned tasks = remote && c->key_count ? 2 : 1;
    upw_status rc = parallel_for(tasks, tasks, read_rows_or_kills, &r, err);
    if (rc != UPW_OK) view_free(&r.view);
    if (r.view.segment) r.view.segment->kill_list = blob_ref(r.kill_list);
    *out = r.view;
    blob_unref(r.kill_list);
    manifest_unref(r.dataset);
    return rc;
}
