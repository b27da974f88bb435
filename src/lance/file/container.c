#include "lance/file/container.h"

#include "base/hash.h"

/* A magic number with this many wrong bits is a damaged seal rather than chance. */
enum { SEAL_TOLERANCE_BITS = 4 };

uint64_t seal_hash(slice before, slice after) {
    return hash_bytes(after.data, after.size, hash_bytes(before.data, before.size, 0));
}

/* The checksums take a 512th of a file, and the pages' descriptions seldom more. */
uint64_t container_likely_tail(uint64_t file_size) {
    enum { LEAST = 32 << 10, MOST = 256 << 10 };
    return MIN(LEAST + file_size / 256, MOST);
}

static upw_status view(blob *b, extent at, slice *out, upw_error *err) {
    TRY(blob_need(b, at.offset, at.size, err));
    *out = slice_of(b->bytes.data + at.offset, at.size);
    return UPW_OK;
}

static extent table_entry(const uint8_t *table, uint32_t index) {
    const uint8_t *entry = table + (size_t)index * TABLE_ENTRY_BYTES;
    return (extent){load_u64(entry), load_u64(entry + 8)};
}

/* If the tail that came with a remote file proves too short, the rest takes one more request. */
static upw_status fetch_metadata(const container *c, upw_error *err) {
    enum { MOST = 16 << 20, SEAL_AND_PADDING = FILE_SEAL_BYTES + BUFFER_ALIGNMENT };
    uint64_t size = c->whole->bytes.size, start = table_entry(c->buffer_table, 0).offset;
    if (!c->whole->is_remote || start > size || size - start > MOST) return UPW_OK;
    start -= MIN(start, SEAL_AND_PADDING);
    return blobs_need(&(blob_range){c->whole, start, size - start}, 1, err);
}

/* Where the seal ends, or 0 without one. */
static upw_status find_seal(const container *c, uint64_t *out, upw_error *err) {
    extent last = table_entry(c->buffer_table, c->buffer_count - 1);
    const uint64_t ends[] = {table_entry(c->buffer_table, 0).offset, last.offset + last.size};
    *out = 0;
    for (size_t i = 0; i < COUNT_OF(ends) && !*out && c->buffer_count > 1; i++) {
        if (ends[i] < FILE_SEAL_BYTES || ends[i] > c->whole->bytes.size) continue;
        slice magic;
        TRY(view(c->whole, (extent){ends[i] - FILE_SEAL_BYTES, 8}, &magic, err));
        if (__builtin_popcountll(load_u64(magic.data) ^ FILE_SEAL_MAGIC) <= SEAL_TOLERANCE_BITS)
            *out = ends[i];
    }
    return UPW_OK;
}

static upw_status open_sealed(container *c, uint64_t seal_end, const char *name, upw_error *err) {
    slice seal, before, after;
    TRY(view(c->whole, (extent){seal_end - FILE_SEAL_BYTES, FILE_SEAL_BYTES}, &seal, err));
    uint64_t covered = load_u64(seal.data + 8);
    uint64_t sums_end = covered + round_up(covered, BLOB_BLOCK_BYTES) / BLOB_BLOCK_BYTES * 8;
    if (covered > seal_end || sums_end > seal_end - FILE_SEAL_BYTES)
        return FAIL(err, UPW_CORRUPT, "its checksums are damaged");
    TRY(view(c->whole, (extent){sums_end, seal_end - 8 - sums_end}, &before, err));
    TRY(view(c->whole, (extent){seal_end, c->whole->bytes.size - seal_end}, &after, err));
    if (seal_hash(before, after) != load_u64(seal.data + 16))
        return FAIL(err, UPW_CORRUPT, "its metadata fails its checksum");
    c->sealed = true;
    return blob_checked(c->whole, covered, covered, name, &c->pages, err);
}

static upw_status parse_version(const uint8_t *stored, file_version *out, upw_error *err) {
    unsigned major = load_u16(stored), minor = load_u16(stored + 2);
    if (major == 0 && minor < 3)
        return FAIL(err, UPW_UNSUPPORTED,
                    "it has the legacy format 0.1, which is not supported; rewrite the table with "
                    "data_storage_version=\"2.2\"");
    if (major == 0 && minor == 3)
        *out = FILE_V2_0;
    else if (major == 2 && minor <= FILE_V2_2)
        *out = minor;
    else
        return FAIL(err, UPW_UNSUPPORTED, "file version %u.%u is not supported", major, minor);
    return UPW_OK;
}

upw_status container_open(container *c, blob *file, const char *name, upw_error *err) {
    *c = (container){.whole = blob_ref(file)};
    size_t size = file->bytes.size;
    slice footer, table;
    if (size >= FOOTER_BYTES)
        TRY(view(file, (extent){size - FOOTER_BYTES, FOOTER_BYTES}, &footer, err));
    if (size < FOOTER_BYTES || memcmp(footer.data + 36, "LANC", 4) != 0)
        return FAIL(err, UPW_CORRUPT, "it does not end in a Lance footer; it may be truncated");
    c->buffer_count = load_u32(footer.data + 24);
    c->column_count = load_u32(footer.data + 28);
    extent buffers = {load_u64(footer.data + 16), (uint64_t)c->buffer_count * TABLE_ENTRY_BYTES};
    if (!c->buffer_count || !range_fits(buffers.offset, buffers.size, size) ||
        size - buffers.offset - buffers.size != FOOTER_BYTES) {
        TRY(parse_version(footer.data + 32, &c->version, err));
        return FAIL(err, UPW_CORRUPT, "its footer does not match its size");
    }
    TRY(view(file, buffers, &table, err));
    c->buffer_table = table.data;

    uint64_t seal_end;
    TRY(fetch_metadata(c, err));
    TRY(find_seal(c, &seal_end, err));
    if (seal_end)
        TRY(open_sealed(c, seal_end, name, err));
    else
        c->pages = blob_ref(file);
    TRY(parse_version(footer.data + 32, &c->version, err));
    extent columns = {load_u64(footer.data + 8), (uint64_t)c->column_count * TABLE_ENTRY_BYTES};
    TRY(view(file, columns, &table, err));
    c->column_table = table.data;
    return UPW_OK;
}

void container_close(container *c) {
    blob_unref(c->pages);
    blob_unref(c->whole);
    *c = (container){0};
}

upw_status container_column(const container *c, uint32_t index, slice *out, upw_error *err) {
    return view(c->whole, table_entry(c->column_table, index), out, err);
}

upw_status container_buffer(const container *c, uint32_t index, slice *out, upw_error *err) {
    extent at = table_entry(c->buffer_table, index);
    return view(at.offset < c->pages->bytes.size ? c->pages : c->whole, at, out, err);
}
