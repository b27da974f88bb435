/* _pk_index/ is one of Lance's B-trees:
 *
 *   page_data.lance     values (the keys, sorted), ids (their rows)
 *   page_lookup.lance   min, max, null_count, page_idx: a row for each PAGE_ROWS keys
 *
 * A composite key is one binary value. Each column adds the byte 1, and then either its integer as
 * 8 big-endian bytes with any sign bit flipped, or its bytes with 00 as 00 FF and 00 00 at the end.
 *
 * _indices/ID/ is an IVF_FLAT index of a single partition:
 *
 *   auxiliary.idx   _rowid, flat (the vectors)
 *   index.idx       no rows, just the metric and a centroid */
#include "segment/sstable_lance.h"

#include <stdio.h>

#include "index/scalar/sorted_column.h"
#include "ivf.pb-c.h"
#include "lance/fields.h"
#include "lance/file/writer.h"

#define PAGE_ROWS_TEXT "8192"
enum { PAGE_ROWS = 8192, VECTORS_PER_BATCH = 1024 };

/* ---- Index files ---- */

typedef struct index_column {
    const char *name; /* NULL after the last. */
    type_id type;
    const field *like; /* In place of `type`: a nullable column of this field's type. */
} index_column;

/* Zeroed is safe to free. */
typedef struct index_file {
    schema *schema;
    file_writer *writer;
    builder rows;
} index_file;

static upw_status add_column(field *root, const index_column *wanted, upw_error *err) {
    field f = {0};
    upw_status rc;
    CHECK(field_init(&f, wanted->name, wanted->like ? wanted->like->type : wanted->type,
                     wanted->like != NULL, err));
    if (wanted->like) {
        f.size = wanted->like->size;
        f.unit = wanted->like->unit;
        if (wanted->like->zone) CHECK(STRDUP(f.zone, wanted->like->zone, err));
    }
    if (wanted->like && wanted->like->child_count)
        CHECK(add_column(&f, &(index_column){"item", .like = wanted->like->children}, err));
    rc = field_add_child(root, &f, err);
done:
    field_free(&f);
    return rc;
}

/* Both lists end with a zeroed entry. */
static upw_status index_file_begin(index_file *f, store *st, const char *path, file_version version,
                                   const index_column *columns, const setting *notes,
                                   upw_error *err) {
    TRY(schema_new(&f->schema, err));
    field *root = &f->schema->root;
    for (; columns->name; columns++) TRY(add_column(root, columns, err));
    for (; notes && notes->key; notes++)
        TRY(metadata_set(&root->meta, notes->key, slice_of_text(notes->value), err));
    fields_assign_ids(root, &(int32_t){0});
    TRY(builder_init(&f->rows, root, err));
    return file_writer_begin(st, path, f->schema, version, &f->writer, err);
}

/* Writes the rows that were appended to the children of `rows`. */
static upw_status index_file_drain(index_file *f, upw_error *err) {
    size_t count = f->rows.children[0].length, columns = f->schema->root.child_count;
    if (!count) return UPW_OK;
    array *batch;
    TRY(array_new_struct(columns, count, &batch, err));
    upw_status rc = UPW_OK;
    for (size_t i = 0; i < columns; i++)
        CHECK(builder_finish(&f->rows.children[i], &batch->children[i], err));
    rc = file_writer_append(f->writer, batch, err);
done:
    array_unref(batch);
    return rc;
}

/* Publishes the file if `rc` is UPW_OK, and frees it either way. */
static upw_status index_file_conclude(index_file *f, upw_status rc, upw_error *err) {
    if (rc == UPW_OK) rc = index_file_drain(f, err);
    if (rc == UPW_OK)
        rc = file_writer_finish(f->writer, PUT_SYNC, NULL, err);
    else
        file_writer_abort(f->writer);
    builder_free(&f->rows);
    schema_unref(f->schema);
    return rc;
}

static upw_status append_row_ids(builder *to, size_t first, const uint32_t *rows, size_t count,
                                 upw_error *err) {
    uint64_t ids[256];
    for (size_t done = 0; done < count; done += COUNT_OF(ids)) {
        size_t run = MIN(count - done, COUNT_OF(ids));
        for (size_t i = 0; i < run; i++) ids[i] = first + rows[done + i];
        TRY(builder_append_dense(to, ids, run, err));
    }
    return UPW_OK;
}

/* ---- The key index ---- */

static upw_status encode_key_part(const array *a, size_t row, bytes *out, upw_error *err) {
    upw_value value = value_at(a, row);
    bool is_integer = value.kind == UPW_INT || value.kind == UPW_UINT;
    slice text = is_integer ? slice_of(NULL, 0) : array_value(a, row);
    TRY(bytes_reserve(out, 1 + sizeof(uint64_t) + 2 * text.size, err));
    uint8_t *to = out->data + out->size;
    *to++ = 1;
    if (is_integer) {
        uint64_t sign = value.kind == UPW_INT ? UINT64_C(1) << 63 : 0;
        store_u64(to, __builtin_bswap64((uint64_t)value.as.integer ^ sign));
        to += sizeof(uint64_t);
    } else {
        for (size_t i = 0; i < text.size; i++) {
            *to++ = text.data[i];
            if (!text.data[i]) *to++ = 0xff;
        }
        *to++ = 0;
        *to++ = 0;
    }
    out->size = (size_t)(to - out->data);
    return UPW_OK;
}

static upw_status encode_keys(column *const *columns, size_t count, const field *as, array **out,
                              upw_error *err) {
    array *parts[UPW_MAX_KEY_COLUMNS] = {0};
    bytes key = {0};
    builder encoded = {0};
    upw_status rc;
    CHECK(builder_init(&encoded, as, err));
    for (size_t i = 0; i < count; i++)
        CHECK(column_read_all(columns[i], 0, columns[i]->rows, &parts[i], err));
    for (size_t row = 0; row < columns[0]->rows; row++) {
        key.size = 0;
        for (size_t i = 0; i < count; i++) CHECK(encode_key_part(parts[i], row, &key, err));
        CHECK(builder_append_value(&encoded, bytes_slice(&key), err));
    }
done:
    for (size_t i = 0; i < count; i++) array_unref(parts[i]);
    bytes_free(&key);
    return builder_conclude(&encoded, rc, out, err);
}

static upw_status add_key_page(index_file *data, index_file *lookup, const array *keys,
                               const uint32_t *rows, size_t count, upw_error *err) {
    TRY(builder_append_rows(&data->rows.children[0], keys, rows, count, err));
    TRY(append_row_ids(&data->rows.children[1], 0, rows, count, err));
    TRY(index_file_drain(data, err));
    builder *summary = lookup->rows.children;
    uint32_t nulls = 0, page = (uint32_t)summary->length;
    TRY(builder_append_range(&summary[0], keys, rows[0], 1, err));
    TRY(builder_append_range(&summary[1], keys, rows[count - 1], 1, err));
    TRY(builder_append_dense(&summary[2], &nulls, 1, err));
    return builder_append_dense(&summary[3], &page, 1, err);
}

static upw_status write_key_pages(store *st, const char *root, file_version version, const field *f,
                                  const array *keys, const sort_entry *order,
                                  const row_set *overruled, upw_error *err) {
    const index_column data_columns[] = {{"values", .like = f}, {"ids", TYPE_UINT64}, {0}};
    const index_column lookup_columns[] = {{"min", .like = f},
                                           {"max", .like = f},
                                           {"null_count", TYPE_UINT32},
                                           {"page_idx", TYPE_UINT32},
                                           {0}};
    const setting notes[] = {{"batch_size", PAGE_ROWS_TEXT}, {0}};
    index_file data = {0}, lookup = {0};
    uint32_t *rows;
    upw_status rc;
    CHECK(ALLOC(rows, MIN(keys->length, PAGE_ROWS), err));
    CHECK(index_file_begin(&data, st, store_join(root, "_pk_index/page_data.lance").text, version,
                           data_columns, NULL, err));
    CHECK(index_file_begin(&lookup, st, store_join(root, "_pk_index/page_lookup.lance").text,
                           version, lookup_columns, notes, err));
    for (size_t next = 0; next < keys->length;) {
        size_t count = 0;
        for (; next < keys->length && count < PAGE_ROWS; next++)
            if (!row_set_has(overruled, order[next].row)) rows[count++] = order[next].row;
        if (count) CHECK(add_key_page(&data, &lookup, keys, rows, count, err));
    }
done:
    mem_free(rows);
    return index_file_conclude(&lookup, index_file_conclude(&data, rc, err), err);
}

/* The rows of the keys that have only deleted ones, which another tool has overruled. */
static upw_status find_overruled(const view *v, const array *keys, const sort_entry *order,
                                 row_set **out, upw_error *err) {
    for (size_t first = 0, end; row_set_count(v->deleted) && first < v->rows; first = end) {
        bool all_deleted = row_set_has(v->deleted, order[first].row);
        for (end = first + 1;
             end < v->rows && array_rows_equal(keys, order[first].row, keys, order[end].row); end++)
            all_deleted &= row_set_has(v->deleted, order[end].row);
        if (all_deleted) TRY(row_set_edit(out, v->rows, err));
        for (size_t i = first; all_deleted && i < end; i++) row_set_add(*out, order[i].row);
    }
    return UPW_OK;
}

upw_status sstable_write_pk_index(store *st, const char *root, const catalog *c, const view *v,
                                  upw_error *err) {
    if (!c->key_count) return UPW_OK;
    column *columns[UPW_MAX_KEY_COLUMNS], *whole = NULL;
    TRY(view_key_columns(v, c, columns, err));
    const field composite = {.name = "key", .id = NO_FIELD_ID, .type = TYPE_BINARY};
    const field *f = c->key_count > 1 ? &composite : columns[0]->field;
    array *keys = NULL;
    sorted_column sorted = {0};
    row_set *overruled = NULL;
    upw_status rc;
    if (c->key_count > 1)
        CHECK(encode_keys(columns, c->key_count, f, &keys, err));
    else
        CHECK(column_read_all(columns[0], 0, v->rows, &keys, err));
    CHECK(column_of_array(f, keys, &whole, err));
    CHECK(sorted_column_build(whole, NULL, &sorted, err));
    CHECK(find_overruled(v, keys, sorted.entries, &overruled, err));
    rc = write_key_pages(st, root, c->manifest->file_version, f, keys, sorted.entries, overruled,
                         err);
done:
    row_set_unref(overruled);
    sorted_column_free(&sorted);
    column_free(whole);
    array_unref(keys);
    return rc;
}

/* ---- Vector indexes ---- */

typedef struct flat_index {
    store *store;
    store_path directory;
    file_version version;
    const char *metric;
    column *vectors;
} flat_index;

static upw_status read_metric(store *st, const index_info *index, const field *indexed,
                              const char **out, upw_error *err) {
    index_details *details;
    TRY(index_details_read(st, index, indexed, &details, err));
    *out =
        vector_metric_name(details->metric == UPW_METRIC_DEFAULT ? UPW_METRIC_L2 : details->metric);
    index_details_unref(details);
    return UPW_OK;
}

static upw_status add_partition(index_file *f, uint32_t rows, Pb__Ivf__Tensor *centroid,
                                upw_error *err) {
    Pb__Ivf__Partitions message = PB__IVF__PARTITIONS__INIT;
    message.n_first_rows = message.n_row_counts = 1;
    message.first_rows = &(uint64_t){0};
    message.row_counts = &rows;
    message.centroids = centroid;
    bytes packed = {0};
    upw_status rc = pb_pack(&message.base, &packed, err);
    if (rc == UPW_OK) rc = file_writer_add_buffer(f->writer, bytes_slice(&packed), err);
    bytes_free(&packed);
    return rc;
}

static upw_status add_vectors(index_file *f, const view *v, const array *vectors, size_t first,
                              upw_error *err) {
    uint32_t rows[VECTORS_PER_BATCH];
    size_t count = 0;
    for (uint32_t i = 0; i < vectors->length; i++)
        if (!array_is_null(vectors, i) && !row_set_has(v->tombstones, (uint32_t)first + i))
            rows[count++] = i;
    TRY(append_row_ids(&f->rows.children[0], first, rows, count, err));
    TRY(builder_append_rows(&f->rows.children[1], vectors, rows, count, err));
    return index_file_drain(f, err);
}

static upw_status write_flat_vectors(const flat_index *x, const view *v, upw_error *err) {
    char storage[32];
    snprintf(storage, sizeof storage, "[\"{\\\"dim\\\":%d}\"]", (int)x->vectors->field->size);
    const index_column columns[] = {
        {"_rowid", TYPE_UINT64}, {"flat", .like = x->vectors->field}, {0}};
    const setting notes[] = {
        {"storage_metadata", storage}, {"lance:ivf", "1"}, {"distance_type", x->metric}, {0}};
    index_file f = {0};
    upw_status rc;
    CHECK(index_file_begin(&f, x->store, store_join(x->directory.text, "auxiliary.idx").text,
                           x->version, columns, notes, err));
    for (size_t row = 0; row < v->rows;) {
        array *vectors;
        CHECK(column_read(x->vectors, row, MIN(v->rows - row, VECTORS_PER_BATCH), &vectors, err));
        rc = add_vectors(&f, v, vectors, row, err);
        row += vectors->length;
        array_unref(vectors);
        CHECK(rc);
    }
    rc = add_partition(&f, (uint32_t)file_writer_rows(f.writer), NULL, err);
done:
    return index_file_conclude(&f, rc, err);
}

static upw_status write_flat_description(const flat_index *x, upw_error *err) {
    char description[64];
    snprintf(description, sizeof description, "{\"type\":\"IVF_FLAT\",\"distance_type\":\"%s\"}",
             x->metric);
    const index_column columns[] = {{"__flat_marker", TYPE_UINT64}, {0}};
    const setting notes[] = {
        {"lance:flat", "[\"\"]"}, {"lance:ivf", "1"}, {"lance:index", description}, {0}};
    const field *vector = x->vectors->field, *item = vector->children;
    Pb__Ivf__Tensor centroid = PB__IVF__TENSOR__INIT;
    centroid.type = item->type == TYPE_UINT8 ? 4 : 1 + (uint32_t)(item->type - TYPE_FLOAT16);
    centroid.n_shape = 2;
    centroid.shape = (uint32_t[]){1, (uint32_t)vector->size};
    centroid.data.len = (size_t)vector->size * field_width(item);
    index_file f = {0};
    upw_status rc;
    CHECK(NEW(centroid.data.data, centroid.data.len, err));
    CHECK(index_file_begin(&f, x->store, store_join(x->directory.text, "index.idx").text,
                           x->version, columns, notes, err));
    rc = add_partition(&f, 0, &centroid, err);
done:
    mem_free(centroid.data.data);
    return index_file_conclude(&f, rc, err);
}

upw_status sstable_write_vector_indexes(store *st, env *e, const char *root, const catalog *c,
                                        const view *v, new_index **out, size_t *count,
                                        upw_error *err) {
    const manifest *m = c->manifest, *dataset = v->segment->dataset;
    VEC(new_index) made = {0};
    upw_status rc = UPW_OK;
    for (const index_info *base = m->indexes; base < END_OF(m->indexes, m->index_count); base++) {
        if (!index_is_strict(m, base) || !base->field_count ||
            base != manifest_index(m, base->name))
            continue;
        if (dataset && (manifest_index(dataset, base->name))) continue;
        ptrdiff_t position = field_child_with_id(&c->schema->root, base->field_ids[0]);
        if (position < 0 || !field_is_vector(catalog_column(c, (size_t)position))) continue;
        if (view_schema(v)->root.children[position].id != base->field_ids[0]) continue;
        new_index index = {base->name, lance_uuid_random(e), base->field_ids[0],
                           VECTOR_INDEX_TYPE_URL, .format_version = 1};
        flat_index x = {st, store_join(root, "_indices/%s", lance_uuid_text(index.id).text),
                        c->manifest->file_version};
        CHECK(read_metric(st, base, catalog_column(c, (size_t)position), &x.metric, err));
        CHECK(view_column(v, (size_t)position, &x.vectors, err));
        CHECK(write_flat_vectors(&x, v, err));
        CHECK(write_flat_description(&x, err));
        CHECK(VEC_PUSH(made, index, err));
    }
done:
    if (rc != UPW_OK) mem_free(made.at);
    *out = rc == UPW_OK ? made.at : NULL;
    *count = rc == UPW_OK ? made.count : 0;
    return rc;
}
