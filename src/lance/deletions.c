/* Lance writes a short list of rows as an Arrow IPC file, and a long one as a Roaring bitmap. We
 * always write the bitmap, followed by a u64 that Lance does not read: the hash of the bitmap,
 * seeded with the file's id. Damage that disguises the hash as part of the bitmap changes the
 * number of rows, which the manifest also records. */
#include "lance/deletions.h"

#include <inttypes.h>

#include "arrow/ipc_read.h"
#include "base/hash.h"
#include "lance/publish.h"
#include "lance/roaring_bitmap.h"

enum { HASH_BYTES = 8, ARROW_SLACK_BYTES = 1 << 20 };

store_path deletions_path(const char *root, uint64_t fragment_id, const deletion_ref *file) {
    return store_join(root, "_deletions/%" PRIu64 "-%" PRIu64 "-%" PRIu64 ".%s", fragment_id,
                      file->read_version, file->id,
                      file->kind == DELETIONS_ARROW ? "arrow" : "bin");
}

static upw_status read_bitmap(slice file, const fragment_info *fragment, uint64_t *deleted,
                              upw_error *err) {
    size_t used;
    TRY(bitmap_decode(file, deleted, fragment->physical_rows, &used, err));
    if (used == file.size) return UPW_OK;
    if (file.size - used != HASH_BYTES ||
        load_u64(file.data + used) != hash_bytes(file.data, used, fragment->deletions.id))
        return FAIL(err, UPW_CORRUPT, "it fails its checksum");
    return UPW_OK;
}

static upw_status mark_rows(const array *batch, uint64_t physical_rows, uint64_t *deleted,
                            upw_error *err) {
    const array *rows = batch->child_count == 1 ? batch->children[0] : NULL;
    if (!rows || (rows->type != TYPE_UINT32 && rows->type != TYPE_INT32) || rows->null_count)
        return FAIL(err, UPW_CORRUPT, "it is not one column of 32-bit row numbers");
    for (size_t i = 0; i < rows->length; i++) {
        uint32_t row = ((const uint32_t *)rows->values)[i];
        if (row >= physical_rows)
            return FAIL(err, UPW_CORRUPT, "it deletes row %u of %" PRIu64, row, physical_rows);
        bit_set(deleted, row);
    }
    return UPW_OK;
}

static upw_status read_arrow(buffer *file, uint64_t physical_rows, uint64_t *deleted,
                             upw_error *err) {
    ipc_read_options options = {.stored = true,
                                .max_decoded_bytes = physical_rows * 5 + ARROW_SLACK_BYTES};
    ipc_reader *reader;
    TRY(ipc_open_buffer(file, &options, &reader, err));
    upw_status rc;
    for (array *batch; (rc = ipc_next(reader, &batch, err)) == UPW_OK && batch;) {
        rc = mark_rows(batch, physical_rows, deleted, err);
        array_unref(batch);
        if (rc != UPW_OK) break;
    }
    ipc_close(reader);
    return rc;
}

static upw_status read_file(buffer *file, const fragment_info *fragment, uint64_t *deleted,
                            upw_error *err) {
    if (fragment->deletions.kind == DELETIONS_ARROW)
        TRY(read_arrow(file, fragment->physical_rows, deleted, err));
    else
        TRY(read_bitmap(buffer_slice(file), fragment, deleted, err));
    uint64_t found = bits_count(deleted, 0, fragment->physical_rows);
    if (fragment->deletions.rows && found != fragment->deletions.rows)
        return FAIL(err, UPW_CORRUPT, "it deletes %" PRIu64 " rows, and the manifest says %" PRIu64,
                    found, fragment->deletions.rows);
    return UPW_OK;
}

upw_status deletions_read(store *st, const char *root, const fragment_info *fragment,
                          uint64_t *deleted, upw_error *err) {
    memset(deleted, 0, bit_words(fragment->physical_rows) * sizeof *deleted);
    if (fragment->deletions.kind == DELETIONS_NONE) return UPW_OK;
    store_path path = deletions_path(root, fragment->id, &fragment->deletions);
    buffer *file;
    TRY(store_get(st, path.text, &file, err));
    upw_status rc = read_file(file, fragment, deleted, err);
    buffer_unref(file);
    if (rc != UPW_OK) error_prefix(err, "deletion file %s/%s", st->uri, path.text);
    return rc;
}

upw_status deletions_write(store *st, env *e, const char *root, uint64_t fragment_id,
                           uint64_t read_version, const uint64_t *deleted, uint64_t physical_rows,
                           unsigned flags, deletion_ref *out, upw_error *err) {
    *out = (deletion_ref){0};
    uint64_t rows = bits_count(deleted, 0, physical_rows);
    if (rows == 0) return UPW_OK;
    deletion_ref file = {DELETIONS_BITMAP, read_version, e->random(e), rows};
    bytes bitmap = {0};
    upw_status rc = bitmap_encode(deleted, physical_rows, &bitmap, err);
    if (rc == UPW_OK) {
        uint64_t hash = hash_bytes(bitmap.data, bitmap.size, file.id);
        slice parts[] = {bytes_slice(&bitmap), slice_of(&hash, HASH_BYTES)};
        rc = store_put(st, deletions_path(root, fragment_id, &file).text, parts, COUNT_OF(parts),
                       flags, err);
    }
    bytes_free(&bitmap);
    if (rc == UPW_OK) *out = file;
    return rc;
}

bool deletions_are_ours(store *st, const char *name) {
    const char *dash = strrchr(name, '-');
    uint64_t id;
    buffer *file;
    if (!dash || !read_decimal(slice_of_text(dash + 1), &id) ||
        store_get(st, store_join("_deletions", "%s", name).text, &file, NULL) != UPW_OK)
        return false;
    size_t size = file->size - HASH_BYTES;
    bool ours =
        file->size > HASH_BYTES && load_u64(file->data + size) == hash_bytes(file->data, size, id);
    buffer_unref(file);
    return ours;
}
