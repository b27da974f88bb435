#include "segment/sidecar.h"

#include "base/hash.h"
#include "store/cache_trust.h"

enum { FORMAT_VERSION = 1, VERSION_AT = 8, IDENTITY_AT = 16, SIZE_AT = 24 };
enum { HEAD_SIZE_AT = 32, HEAD_SUM_AT = 56 };

uint64_t sidecar_owner(const char *data_file) {
    return hash_bytes(data_file, strlen(data_file), 0);
}

/* Whole blocks, so that they need not be verified again. */
static uint64_t head_size_for(uint64_t head_bytes) {
    return round_up(SIDECAR_HEADER_BYTES + head_bytes, BLOB_BLOCK_BYTES);
}

static uint64_t sum_head(const uint8_t *header, const uint8_t *payload, uint64_t head_size) {
    return hash_bytes(payload, head_size - SIDECAR_HEADER_BYTES,
                      hash_bytes(header, HEAD_SUM_AT, 0));
}

upw_status sidecar_write(store *st, const sidecar_name *name, slice payload, size_t head_bytes,
                         upw_error *err) {
    uint64_t head_size = MIN(head_size_for(head_bytes), SIDECAR_HEADER_BYTES + payload.size);
    uint8_t header[SIDECAR_HEADER_BYTES] = SIDECAR_MAGIC;
    store_u32(header + VERSION_AT, FORMAT_VERSION);
    store_u64(header + IDENTITY_AT, name->identity);
    store_u64(header + SIZE_AT, payload.size);
    store_u64(header + HEAD_SIZE_AT, head_size);
    store_u64(header + HEAD_SUM_AT, sum_head(header, payload.data, head_size));
    block_sums sums = {0};
    slice parts[3] = {slice_of(header, sizeof header), payload};
    upw_status rc;
    CHECK(block_sums_add(&sums, parts[0], err));
    CHECK(block_sums_add(&sums, parts[1], err));
    CHECK(block_sums_finish(&sums, err));
    parts[2] = bytes_slice(&sums.sums);
    rc = store_put(st, name->path.text, parts, COUNT_OF(parts), 0, err);
done:
    block_sums_free(&sums);
    return rc;
}

static upw_status check_header(blob *file, const sidecar_name *name, uint64_t *size,
                               upw_error *err) {
    const char *path = name->path.text;
    if (file->bytes.size < SIDECAR_HEADER_BYTES)
        return FAIL(err, UPW_CORRUPT, "sidecar %s is cut short", path);
    TRY(blob_need(file, 0, SIDECAR_HEADER_BYTES, err));
    const uint8_t *header = file->bytes.data;
    if (memcmp(header, SIDECAR_MAGIC, VERSION_AT) != 0 ||
        load_u32(header + VERSION_AT) != FORMAT_VERSION)
        return FAIL(err, UPW_CORRUPT, "%s is not a sidecar of this release", path);
    if (name->identity && load_u64(header + IDENTITY_AT) != name->identity)
        return FAIL(err, UPW_CORRUPT, "sidecar %s was made for other rows", path);
    uint64_t payload = load_u64(header + SIZE_AT);
    if (!range_fits(SIDECAR_HEADER_BYTES, payload, file->bytes.size))
        return FAIL(err, UPW_CORRUPT, "sidecar %s is cut short", path);
    *size = SIDECAR_HEADER_BYTES + payload;
    return UPW_OK;
}

static upw_status verify_head(blob *file, blob *checked, const sidecar_name *name, upw_error *err) {
    const uint8_t *header = file->bytes.data;
    uint64_t size = load_u64(header + HEAD_SIZE_AT);
    if (size < SIDECAR_HEADER_BYTES || size > checked->bytes.size)
        return blob_need(checked, 0, SIDECAR_HEADER_BYTES, err);
    TRY(blobs_need(&(blob_range){file, 0, size}, 1, err));
    if (sum_head(header, header + SIDECAR_HEADER_BYTES, size) != load_u64(header + HEAD_SUM_AT))
        return FAIL(err, UPW_CORRUPT, "%s: its first block fails its checksum", name->path.text);
    /* Elsewhere the blocks' own checksums cost no request, and so they are checked too. */
    if (file->is_remote) blob_vouch(checked, size);
    return blob_need(checked, 0, size, err);
}

upw_status sidecar_open(store *st, const sidecar_name *name, size_t expected_head_bytes, blob **out,
                        upw_error *err) {
    blob *file = NULL, *checked = NULL;
    uint64_t size;
    upw_status rc;
    CHECK(
        store_map_part(st, name->path.text, head_size_for(expected_head_bytes), false, &file, err));
    CHECK(check_header(file, name, &size, err));
    CHECK(blob_checked(file, size, size, name->path.text, &checked, err));
    CHECK(verify_head(file, checked, name, err));
    *out = checked;
    checked = NULL;
done:
    if (file && rc == UPW_CORRUPT) blob_evict(file);
    blob_unref(checked);
    blob_unref(file);
    return rc;
}
