#include "segment/kill_list.h"

#include <inttypes.h>

#include "base/hash.h"
#include "segment/sidecar.h"

enum { COUNT_AT = 8, SEGMENT_BYTES = 12, USUAL_SEGMENTS = 256, USUAL_COPIES = 2 };

upw_status kill_list_add_segment(bytes *list, uint64_t identity, uint32_t count, upw_error *err) {
    TRY(bytes_append(list, &identity, sizeof identity, err));
    return bytes_append(list, &count, sizeof count, err);
}

static bool has_only_rows_below(slice rows, uint32_t end) {
    for (size_t at = 0; at < rows.size; at += sizeof(uint32_t))
        if (load_u32(rows.data + at) >= end) return false;
    return true;
}

bool kill_list_find(kill_list_reader *r, uint64_t identity, uint32_t segment_rows, slice *rows) {
    for (size_t passed = 0; passed < r->list.size; passed += SEGMENT_BYTES + rows->size) {
        if (r->next == r->list.size) r->next = 0;
        if (!range_fits(r->next, SEGMENT_BYTES, r->list.size)) return false;
        const uint8_t *header = r->list.data + r->next;
        *rows = slice_of(header + SEGMENT_BYTES, load_u32(header + COUNT_AT) * sizeof(uint32_t));
        if (!range_fits(r->next + SEGMENT_BYTES, rows->size, r->list.size)) return false;
        r->next += SEGMENT_BYTES + rows->size;
        if (load_u64(header) == identity) return has_only_rows_below(*rows, segment_rows);
    }
    return false;
}

/* False if the SSTable is not one that we would have written. */
static bool name_sidecar(const manifest *sstable, sidecar_name *out) {
    const fragment_info *f = sstable->fragments;
    if (!sstable->ours || sstable->fragment_count != 1 || f->file_count != 1) return false;
    uint64_t facts[] = {f->physical_rows, f->deletions.rows, f->deletions.id};
    out->identity = hash_bytes(facts, sizeof facts, sidecar_owner(f->files[0].path)) | 1;
    out->path = store_join(sstable->root, "upwell.kills-%016" PRIx64, out->identity);
    return true;
}

upw_status kill_list_store(store *st, const manifest *sstable, slice list, upw_error *err) {
    sidecar_name name;
    return name_sidecar(sstable, &name) ? sidecar_write(st, &name, list, list.size, err) : UPW_OK;
}

upw_status kill_list_load(store *st, const manifest *sstable, blob **out, upw_error *err) {
    sidecar_name name;
    *out = NULL;
    if (!name_sidecar(sstable, &name)) return UPW_OK;
    size_t expected = (size_t)USUAL_SEGMENTS * SEGMENT_BYTES +
                      sstable->fragments->physical_rows * USUAL_COPIES * sizeof(uint32_t);
    blob *stored = NULL;
    upw_status rc = sidecar_open(st, &name, expected, &stored, err);
    if (rc == UPW_OK) rc = blob_need_all(stored, err);
    if (rc == UPW_OK) *out = blob_ref(stored);
    blob_unref(stored);
    return sidecar_is_lost(rc) ? UPW_OK : rc;
}

slice kill_list_of_sidecar(const blob *sidecar) {
    if (!sidecar) return (slice){0};
    return slice_of(sidecar->bytes.data + SIDECAR_HEADER_BYTES,
                    sidecar->bytes.size - SIDECAR_HEADER_BYTES);
}
